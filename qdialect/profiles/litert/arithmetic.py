"""Arithmetic on quantized tensors."""

import numpy as np
from xdsl.dialects.builtin import IntegerAttr

from qdialect import q
from qdialect.builder import Tensor
from qdialect.ir.dtypes import I32, I64, SIGNED
from qdialect.ops.profiled import ProfiledOp
from qdialect.profiles.fixed_point import (
    divide_by_power,
    multiplier_and_shift,
    multiply,
    reciprocal,
    rescale,
)
from qdialect.profiles.grid import Codes, Grid
from qdialect.profiles.litert.base import LITERT, MICRO, rescale_to, scale64


@MICRO.recipe("q.add", "q.sub")
def add(op: ProfiledOp, a: Codes, b: Codes, *, out: Grid) -> Tensor | None:
    """Both terms go to a fine common scale, and their sum to the result's: three roundings."""
    if max(a.bits, b.bits) > 16:
        return None
    headroom = 20 if max(a.bits, b.bits) <= 8 else 15
    common = 2 * q.max(scale64(a), scale64(b))
    terms = (rescale(x.centered(I32) << headroom, scale64(x) / common) for x in (a, b))
    return rescale_to(out, op.on_reals(*terms), common / (2.0**headroom * scale64(out)))


@LITERT.recipe("q.add", "q.sub")
def add_or_shift(op: ProfiledOp, a: Codes, b: Codes, *, out: Grid) -> Tensor | None:
    """With `pot_scale_int16` and scales that allow it, each term is only shifted."""
    flag = op.properties.get("pot_scale_int16")
    if (
        isinstance(flag, IntegerAttr)
        and flag.value.data
        and (shifts := _power_of_two_shifts(a, b, out))
    ):
        terms = (divide_by_power(x.codes, shift) for x, shift in zip((a, b), shifts))
        return out.requant(op.on_reals(*terms), 1, 0, "floor")
    return add(op, a, b, out=out)


def _power_of_two_shifts(a: Codes, b: Codes, out: Grid) -> list[int] | None:
    exponents = []
    for grid in (a, b, out):
        scale, zero_point = grid.scale.constant, grid.zero_point.constant
        if grid.bits != 16 or scale is None or scale.size != 1 or zero_point != 0:
            return None
        # LiteRT takes a scale for a power of two when its logarithm is this close to whole.
        logarithm = np.log2(float(scale.item()))
        if abs(logarithm - round(logarithm)) >= 1e-3:
            return None
        exponents.append(round(logarithm))
    shifts = [exponents[2] - exponent for exponent in exponents[:2]]
    return shifts if min(shifts) >= 0 else None


@LITERT.recipe("q.mul")
def mul(op: ProfiledOp, a: Codes, b: Codes, *, out: Grid) -> Tensor | None:
    if a.bits + b.bits > 48:
        return None
    wide = I32 if a.bits + b.bits < 32 else I64
    product = a.centered(wide) * b.centered(wide)
    return rescale_to(out, product, scale64(a) * scale64(b) / scale64(out))


@LITERT.recipe("q.squared_difference")
def squared_difference(op: ProfiledOp, a: Codes, b: Codes, *, out: Grid) -> Tensor | None:
    """As in a sum, both go to a common scale first. Its steps are as fine as the square allows."""
    if max(a.bits, b.bits) > 16:
        return None
    headroom = 7 if max(a.bits, b.bits) <= 8 else 0
    common = 2 * q.max(scale64(a), scale64(b))
    first, second = (rescale(x.centered(I32) << headroom, scale64(x) / common) for x in (a, b))
    difference = (first - second).to(I32 if headroom else I64)
    ratio = common * common / (4.0**headroom * scale64(out))
    return rescale_to(out, difference * difference, ratio)


@LITERT.recipe("q.div")
def div(op: ProfiledOp, a: Codes, b: Codes, *, out: Grid) -> Tensor | None:
    """The dividend, shifted to fill 32 bits, times the divisor's reciprocal.

    The runtimes refuse a zero divisor, and overflow when the last shift is not from 0 to 31.
    """
    if max(a.bits, b.bits) > 16:
        return None
    dividend, divisor = a.centered(I32), b.centered(I32)
    signed = q.select(divisor < 0, -dividend, dividend)
    headroom = q.leading_zeros(signed ^ signed >> 31) - 1
    inverse, inverse_shift = reciprocal(abs(divisor))
    multiplier, shift = multiplier_and_shift(scale64(a) / (scale64(b) * scale64(out)))
    quotient = q.requant(
        multiply(signed << headroom, inverse), multiplier, 31, rounding="half_up", to=I32
    )
    # The factor keeps the shift from going negative.
    codes = out.requant(
        quotient, 2**31, shift + (inverse_shift + headroom - 31).to(I64), "half_away"
    )
    least, greatest = (q.constant(end, out.dtype) for end in out.limits)
    return q.select(abs(divisor) > 0, codes, q.select(dividend > 0, greatest, least))


@LITERT.recipe("q.min", "q.max")
def extreme_code(op: ProfiledOp, a: Codes, b: Codes, *, out: Grid) -> Tensor | None:
    """The kernels compare stored integers, and never read a scale or a zero point."""
    if not a.dtype == b.dtype == out.dtype:
        return None
    return out.limit(op.on_reals(a.codes, b.codes))


@LITERT.recipe("q.neg")
def negated_code(op: ProfiledOp, x: Codes, *, out: Grid) -> Tensor | None:
    """The kernel negates stored integers too. It wraps the least, which here saturates."""
    if x.dtype != out.dtype or x.dtype not in SIGNED:
        return None
    return out.limit(q.requant(x.codes, -1, 0))
