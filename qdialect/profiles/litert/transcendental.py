"""Roots and exponentials. LiteRT tabulates most in floats; tflite-micro uses fixed point."""

from qdialect import q
from qdialect.builder import Tensor
from qdialect.ir.dtypes import F64, I8, I32, I64
from qdialect.ops.base import ProfiledOp
from qdialect.profiles.fixed_point import (
    ONE,
    divide_by_power,
    exp_of_negative,
    multiplier_and_shift,
    one_minus_over_one_plus,
    one_over_one_plus,
    reciprocal_root,
)
from qdialect.profiles.grid import Codes, Grid
from qdialect.profiles.litert.base import LITERT, MICRO, scale64


@LITERT.recipe("q.sqrt")
def sqrt(op: ProfiledOp, x: Codes, *, out: Grid) -> Tensor:
    return out.round(q.sqrt(x.real()) / out.scale, "toward_zero")


@LITERT.recipe("q.rsqrt")
def rsqrt(op: ProfiledOp, x: Codes, *, out: Grid) -> Tensor | None:
    """Zero gives the maximum. The runtimes refuse a negative input; it gives the minimum."""
    if x.bits > 8:
        return None
    steps = x.centered(I32)
    root, root_shift = reciprocal_root(q.max(steps, 1))
    fine = q.requant(root, 2**20, root_shift, rounding="half_up")
    multiplier, shift = multiplier_and_shift(1 / (q.sqrt(x.scale) * out.scale).to(F64))
    codes = out.requant(fine, multiplier, shift + 20, "double")
    least, greatest = (q.constant(end, out.dtype) for end in out.limits)
    return q.select(steps > 0, codes, q.select(steps < 0, least, greatest))


@LITERT.recipe("q.exp", "q.tanh")
def float_table(op: ProfiledOp, x: Codes, *, out: Grid) -> Tensor | None:
    # Going through float64 rounds correctly, as the C library nearly always does.
    return _entries(op.on_reals(x.real().to(F64)), out) if x.bits <= 8 else None


@LITERT.recipe("q.sigmoid")
def sigmoid_table(op: ProfiledOp, x: Codes, *, out: Grid) -> Tensor | None:
    return _entries(_logistic(x), out) if x.bits <= 8 else None


def _logistic(x: Codes) -> Tensor:
    return 1 / (1 + q.exp(-x.real().to(F64)).to(x.scale.dtype))


def _entries(reals: Tensor, out: Grid) -> Tensor:
    return out.round(reals.to(out.scale.dtype) * (1 / out.scale), "half_away")


@MICRO.recipe("q.sigmoid")
def fixed_point_sigmoid(op: ProfiledOp, x: Codes, *, out: Grid) -> Tensor | None:
    """The kernel takes the result's scale to be 1/256. It refuses any zero point but -128."""
    if not x.dtype == out.dtype == I8:
        return None
    w, is_in_range = _with_four_integer_bits(x)
    upper = q.select(is_in_range, one_over_one_plus(exp_of_negative(-abs(w), 4)), ONE)
    result = q.select(x.centered() < 0, ONE - upper, upper)
    codes = out.requant(q.select(q.compare(w, "eq", 0), 2**30, result), 1, 23, "half_away")
    return q.select(out.zero_point > -128, _entries(_logistic(x), out), codes)


@MICRO.recipe("q.tanh")
def fixed_point_tanh(op: ProfiledOp, x: Codes, *, out: Grid) -> Tensor | None:
    """The kernel takes the result's scale to be 1/128, and its zero point to be 0."""
    if not x.dtype == out.dtype == I8:
        return None
    w, is_in_range = _with_four_integer_bits(x)
    # Reading the same bits with one more before the point doubles them.
    size = q.select(is_in_range, one_minus_over_one_plus(exp_of_negative(-abs(w), 5)), ONE)
    steps = divide_by_power(q.select(x.centered() < 0, -size, size), 24)
    return out.limit(q.requant(steps, 1, 0, to=I8))


def _with_four_integer_bits(x: Codes) -> tuple[Tensor, Tensor]:
    """The reals in int32, and where the kernel trusts them to fit."""
    steps = x.centered(I32)
    multiplier, shift = multiplier_and_shift(scale64(x) * 2.0**27)
    # From a scale of 8 on, the kernel's radius is 0 and even zero would saturate.
    radius = q.max(q.requant(q.constant(15, I64), 1 << q.min(shift, 58), 4, to=I32), 1)
    return q.requant(steps, multiplier, shift, rounding="double"), abs(steps) < radius
