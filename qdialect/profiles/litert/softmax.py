"""Softmax and its logarithm. The kernels take the result's grid to be the usual one."""

from collections.abc import Callable
from functools import cache

import numpy as np

from qdialect import q
from qdialect.builder import Tensor
from qdialect.ir import dtypes
from qdialect.ir.dtypes import F32, F64, I16, I32, I64, U8, Array, DType
from qdialect.ops.normalization import LogSoftmaxOp, SoftmaxOp
from qdialect.profiles.fixed_point import (
    ONE,
    divide_by_power,
    exp_of_negative,
    log_of_sum,
    multiplier_and_shift,
    multiply,
    one_over_one_plus,
    rescale,
)
from qdialect.profiles.grid import Codes, Grid
from qdialect.profiles.litert.base import LITERT, MICRO, scale64
from qdialect.profiles.litert.tables import interpolated


@LITERT.recipe("q.softmax")
def softmax(op: SoftmaxOp, x: Codes, *, out: Grid, tables: DType = F64) -> Tensor | None:
    """`tables` is the type in which the 16-bit kernel works out its tables."""
    axis, beta = op.axis.value.data, op.beta.value.data
    if x.varies or beta <= 0:
        return None
    if x.bits == 8 and _is_accepted(out, 2.0**-out.bits, dtypes.limits(out.dtype)[0]):
        return _in_fixed_point(below_greatest(x, axis), scale64(x) * beta, axis, out)
    if x.dtype == out.dtype == I16 and _is_accepted(out, 2.0**-15, 0):
        return _by_interpolation(below_greatest(x, axis), scale64(x) * beta, axis, out, tables)
    return None


@MICRO.recipe("q.softmax")
def softmax_with_float32_tables(op: SoftmaxOp, x: Codes, *, out: Grid) -> Tensor | None:
    return softmax(op, x, out=out, tables=F32)


@LITERT.recipe("q.log_softmax")
def log_softmax(op: LogSoftmaxOp, x: Codes, *, out: Grid) -> Tensor | None:
    """Results are in sixteenths, down from the greatest code."""
    least, greatest = dtypes.limits(out.dtype)
    if x.varies or not x.bits == out.bits == 8 or not _is_accepted(out, 1 / 16, greatest):
        return None
    axis, scale = op.axis.value.data, scale64(x)
    gaps = below_greatest(x, axis)
    grown = of_gaps(lambda gap: divide_by_power(_exp(gap, scale), 12), gaps, scale)
    total = q.reduce_sum(grown, axis, keep_axes=True, to=I64)
    logarithm = log_of_sum(q.min(total, ONE).to(I32))
    ratio = q.min(scale * 2.0**26, float(ONE))
    exponent = of_gaps(lambda gap: rescale(-gap, ratio), gaps, scale)
    codes = q.requant(
        exponent.to(I64) - logarithm.to(I64),
        1,
        22,
        rounding="half_away",
        zero_point=greatest,
        to=out.dtype,
    )
    # The kernel gives up where it fears that this difference would not fit 32 bits.
    multiplier, shift = multiplier_and_shift(ratio)
    inverse = (1 << shift).to(F64) / multiplier.to(F64)
    reach = q.min(_radius(shift) + 1, -rescale(logarithm + -(2**31), inverse))
    return out.limit(q.select(gaps < reach, codes, least))


def _is_accepted(out: Grid, scale: float, zero_point: int) -> bool:
    """False if the runtimes are known to refuse the grid. On uint8 they check nothing."""
    scales, zero_points = out.scale.constant, out.zero_point.constant
    if out.dtype == U8 or scales is None or zero_points is None:
        return out.bits <= 16
    is_usual = np.allclose(scales, scale, 1e-3, 0) and bool(np.all(zero_points == zero_point))
    return out.bits <= 16 and is_usual


def below_greatest(x: Codes, axis: int) -> Tensor:
    return q.reduce_max(x.codes, axis, keep_axes=True).to(I32) - x.codes.to(I32)


def of_gaps(function: Callable[[Tensor], Tensor], gaps: Tensor, scale: Tensor) -> Tensor:
    """`function` of the gaps between 8-bit codes: a table, if the `scale` that it uses is known."""
    table = None if scale.constant is None else function(q.constant(range(256), I32)).constant
    return function(gaps) if table is None else q.table(gaps.to(U8), table)


def _in_fixed_point(gaps: Tensor, scale: Tensor, axis: int, out: Grid) -> Tensor:
    grown = of_gaps(lambda gap: _exp(gap, scale), gaps, scale)
    # The runtimes abort once this sum reaches 512. In 64 bits, their steps serve any row.
    total = q.reduce_sum(divide_by_power(grown, 12), axis, keep_axes=True, to=I64)
    zeros = q.leading_zeros(total)
    inverse = one_over_one_plus((total << zeros >> 32 & ONE).to(I32))
    codes = q.requant(
        multiply(grown, inverse),
        1,
        75 - out.bits - zeros,
        rounding="half_away",
        zero_point=dtypes.limits(out.dtype)[0],
        to=out.dtype,
    )
    return out.limit(codes)


def _exp(gaps: Tensor, scale: Tensor) -> Tensor:
    """`e^(-gaps * scale)` as a fraction of 2^31; 0 where the exponent might not fit 5 bits."""
    multiplier, shift = multiplier_and_shift(q.min(scale * 2.0**26, float(ONE)))
    exponent = q.requant(-gaps, multiplier, shift, rounding="double")
    return q.select(gaps > _radius(shift), 0, exp_of_negative(exponent, 5))


def _radius(shift: Tensor) -> Tensor:
    return q.requant(q.constant(31, I64), 1 << shift, 5, to=I32)


def _by_interpolation(gaps: Tensor, scale: Tensor, axis: int, out: Grid, tables: DType) -> Tensor:
    """In 16 bits, with a table for `e^x` from -10 to 0 and one for `1 / (1 + x)` from 0 to 1."""
    exponentials, reciprocals = _tables(tables)
    exponent = rescale(-gaps, scale / (10 / 65535))
    grown = q.table(q.requant(exponent + 32767, 1, 0, to=I16), exponentials)
    total = q.reduce_sum(grown, axis, keep_axes=True, to=I64)
    length = 64 - q.leading_zeros(total)
    fraction = q.requant(total, 2**17, length, rounding="half_up") - 3 * 2**15
    inverse = q.table(q.requant(fraction, 1, 0, to=I16), reciprocals)
    return out.limit(q.requant(grown, inverse, length - 1, rounding="half_up"))


@cache
def _tables(dtype: DType) -> tuple[Array, Array]:
    # numpy's float32 exponential depends on the CPU.
    exponentials = np.exp(np.linspace(-10, 0, 1025)).astype(dtype)
    reciprocals = 1 / np.linspace(1, 2, 1025, dtype=dtype)
    return interpolated(exponentials * 2**15), interpolated(reciprocals * 2**15)
