"""LiteRT 2.4.1's reference kernels, and tflite-micro's portable ones where they differ."""

import numpy as np

from qdialect import q
from qdialect.builder import Tensor
from qdialect.dtypes import F64, I32, I64
from qdialect.ops.base import ProfiledOp
from qdialect.profiles.fixed_point import divide_by_power, multiplier_and_shift, rescale
from qdialect.profiles.grid import Codes, Grid
from qdialect.profiles.profile import register_profile

LITERT = register_profile("litert", inherits="onnx")
MICRO = register_profile("tflite-micro", inherits="litert")


def rescale_to(out: Grid, x: Tensor, ratio: Tensor) -> Tensor:
    return out.requant(x, *multiplier_and_shift(ratio), "double")


def scale64(grid: Grid) -> Tensor:
    return grid.scale.to(F64)


@LITERT.recipe("q.quantize")
def quantize(op: ProfiledOp, x: Tensor | Codes, *, out: Grid) -> Tensor:
    if isinstance(x, Codes):
        return rescale_to(out, x.centered(), scale64(x) / scale64(out))
    return out.round(x / out.scale, "half_away")


@LITERT.recipe("q.clamp")
def clamp(op: ProfiledOp, x: Codes, low: Tensor, high: Tensor, *, out: Grid) -> Tensor:
    codes = x.codes if x.matches(out) else quantize(op, x, out=out)
    return q.clamp(codes, quantize(op, low, out=out), quantize(op, high, out=out))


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
    if "pot_scale_int16" in op.properties and (shifts := _power_of_two_shifts(a, b, out)):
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
