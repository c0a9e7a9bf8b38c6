"""Roots, exponentials and logarithms. Most are tables, but tflite-micro has fixed-point steps."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from qdialect import q
from qdialect.builder import Tensor
from qdialect.ir import dtypes
from qdialect.ir.dtypes import F64, I8, I16, I32, I64, Array
from qdialect.ops.formulas.erf import erfc
from qdialect.ops.functions import GeluOp
from qdialect.ops.profiled import ProfiledOp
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
from qdialect.profiles.litert import tables
from qdialect.profiles.litert.base import LITERT, MICRO, scale64


@LITERT.recipe("q.sqrt")
def sqrt(op: ProfiledOp, x: Codes, *, out: Grid) -> Tensor:
    return out.round(q.sqrt(x.real()) / out.scale, "toward_zero")


@LITERT.recipe("q.rsqrt")
def rsqrt(op: ProfiledOp, x: Codes, *, out: Grid) -> Tensor | None:
    if x.bits <= 8:
        return _fixed_point_rsqrt(x, (q.sqrt(x.scale) * out.scale).to(F64), out)
    return _tabulated(lambda v: q.select(v > 0, 1 / q.sqrt(v), 32767 * out.scale), x, out)


@MICRO.recipe("q.rsqrt")
def rsqrt_without_table(op: ProfiledOp, x: Codes, *, out: Grid) -> Tensor | None:
    return _fixed_point_rsqrt(x, q.sqrt(scale64(x)) * scale64(out), out) if x.bits <= 16 else None


def _fixed_point_rsqrt(x: Codes, divisor: Tensor, out: Grid) -> Tensor:
    """Zero gives the maximum. The runtimes refuse a negative input; it gives the minimum."""
    steps = x.centered(I32)
    root, root_shift = reciprocal_root(q.max(steps, 1))
    fine = q.requant(root, 2**20, root_shift, rounding="half_up")
    multiplier, shift = multiplier_and_shift(1 / divisor)
    codes = out.requant(fine, multiplier, shift + 20, "double")
    least, greatest = (q.constant(end, out.dtype) for end in out.limits)
    return q.select(steps > 0, codes, q.select(steps < 0, least, greatest))


@LITERT.recipe("q.exp", "q.elu")
def float_table(op: ProfiledOp, x: Codes, *, out: Grid) -> Tensor | None:
    return _tabulated(partial(_in_c, op.on_reals), x, out)


@LITERT.recipe("q.log")
def log(op: ProfiledOp, x: Codes, *, out: Grid) -> Tensor | None:
    least = (dtypes.limits(out.dtype)[0] - out.offset) * out.scale
    return _tabulated(lambda v: q.select(v > 0, _in_c(q.log, v), least), x, out)


@LITERT.recipe("q.gelu")
def gelu(op: GeluOp, x: Codes, *, out: Grid) -> Tensor | None:
    def function(v: Tensor) -> Tensor:
        inner = op.argument(v)
        return 0.5 * v * (1 + _in_c(q.tanh, inner) if op.is_approximate else _in_c(erfc, inner))

    return _tabulated(function, x, out)


@LITERT.recipe("q.tanh")
def tanh(op: ProfiledOp, x: Codes, *, out: Grid) -> Tensor | None:
    if x.bits <= 8:
        return _entries(_in_c(q.tanh, x.real()), out)
    scale = scale_for_table(x, out, is_tanh=True)
    return None if scale is None else out.limit(tables.tanh(_in_table_steps(x, scale)))


@LITERT.recipe("q.sigmoid")
def sigmoid(op: ProfiledOp, x: Codes, *, out: Grid) -> Tensor | None:
    if x.bits <= 8:
        return _entries(_logistic(x), out)
    scale = scale_for_table(x, out, is_tanh=False)
    return None if scale is None else out.limit(tables.sigmoid(_in_table_steps(x, scale)))


def _in_c(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """Going through float64 rounds correctly, as the C library nearly always does."""
    return function(x.to(F64)).to(x.dtype)


def _tabulated(function: Callable[[Tensor], Tensor], x: Codes, out: Grid) -> Tensor | None:
    """For 8 bits a table has every code. For 16 it is interpolated."""
    if x.bits <= 8:
        return _entries(function(x.real()), out)
    if not _are_symmetric_shorts(x, out):
        return None
    first, last = x.scale * -32768, x.scale * 32767
    step = (last - first) / 512
    knots = first + q.constant(range(513), x.scale.dtype) * step
    gain = 65536 / (out.scale * 32767 - out.scale * -32768)
    at_knots, at_middles, [at_end] = (
        _known(function(points) * gain)
        for points in (knots, knots[:-1] + step / 2, q.reshape(last, [1]))
    )
    samples = np.insert(at_knots, np.arange(1, 513), at_middles)
    return out.limit(q.table(x.codes, tables.interpolated(samples, at_end)))


def _known(x: Tensor) -> Array:
    assert x.constant is not None
    return x.constant


def _are_symmetric_shorts(*grids: Grid) -> bool:
    """Whether all are int16, with one constant scale and no zero point."""
    return all(
        grid.dtype == I16
        and grid.scale.constant is not None
        and not grid.scale.shape
        and grid.zero_point.constant is not None
        and not grid.zero_point.constant.any()
        for grid in grids
    )


def whole_scales(*, is_tanh: bool) -> tuple[float, ...]:
    """The scales whose steps are a whole number of the table's."""
    return (2.0**-12, 2.0**-11) if is_tanh else (2.0**-12,)


def scale_for_table(x: Codes, out: Grid, *, is_tanh: bool) -> float | None:
    """The input's scale, or a whole one that is near. `None` if the int16 kernel refuses."""

    def is_near(scale: float, other: float) -> bool:
        return abs(math.log2(scale / other)) < 1e-3

    if not _are_symmetric_shorts(x, out) or not is_near(float(_known(out.scale)), 2.0**-15):
        return None
    scale = float(_known(x.scale))
    return next((whole for whole in whole_scales(is_tanh=is_tanh) if is_near(scale, whole)), scale)


def _in_table_steps(x: Codes, scale: float) -> Tensor:
    """The reals in steps of `2^-12 / 3`, by a multiplier of 15 bits."""
    multiplier, shift = scale * 3 * 2**12, 0
    while multiplier <= 32767 / 2 and shift <= 30:
        multiplier, shift = 2 * multiplier, shift + 1
    steps = q.requant(x.codes, int(min(multiplier, 2**31)), shift, rounding="half_up", to=I32)
    return q.max(steps, -ONE)


def _logistic(x: Codes) -> Tensor:
    return 1 / (1 + _in_c(q.exp, -x.real()))


def _entries(reals: Tensor, out: Grid) -> Tensor:
    return out.round(reals.to(out.scale.dtype) * (1 / out.scale), "half_away")


@MICRO.recipe("q.sigmoid")
def fixed_point_sigmoid(op: ProfiledOp, x: Codes, *, out: Grid) -> Tensor | None:
    """The kernel takes the result's scale to be 1/256. It refuses any zero point but -128."""
    if not x.dtype == out.dtype == I8:
        return sigmoid(op, x, out=out) if x.dtype == I16 else None
    w, is_in_range = _with_four_integer_bits(x)
    upper = q.select(is_in_range, one_over_one_plus(exp_of_negative(-abs(w), 4)), ONE)
    result = q.select(x.centered() < 0, ONE - upper, upper)
    codes = out.requant(q.select(q.compare(w, "eq", 0), 2**30, result), 1, 23, "half_away")
    return q.select(out.zero_point > -128, _entries(_logistic(x), out), codes)


@MICRO.recipe("q.tanh")
def fixed_point_tanh(op: ProfiledOp, x: Codes, *, out: Grid) -> Tensor | None:
    """The kernel takes the result's scale to be 1/128, and its zero point to be 0."""
    if not x.dtype == out.dtype == I8:
        return tanh(op, x, out=out) if x.dtype == I16 else None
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
