"""Softmax. The kernels take the result's scale and zero point to be the usual ones."""

from collections.abc import Callable
from functools import cache

import numpy as np

from qdialect import q
from qdialect.builder import Tensor
from qdialect.ir import dtypes
from qdialect.ir.dtypes import F32, F64, I16, I32, I64, U8, Array, DType
from qdialect.ops.reductions import SoftmaxOp
from qdialect.profiles.fixed_point import (
    ONE,
    divide_by_power,
    exp_of_negative,
    multiplier_and_shift,
    multiply,
    one_over_one_plus,
    rescale,
)
from qdialect.profiles.grid import Codes, Grid
from qdialect.profiles.litert.base import LITERT, MICRO, scale64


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
    radius = q.requant(q.constant(31, I64), 1 << shift, 5, to=I32)
    exponent = q.requant(-gaps, multiplier, shift, rounding="double")
    return q.select(gaps > radius, 0, exp_of_negative(exponent, 5))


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
    return _interpolated(exponentials), _interpolated(reciprocals)


def _interpolated(samples: Array) -> Array:
    """For every int16, a positive function as a fraction of 2^15, along 512 straight pieces.

    The `samples` are its values at the ends and the middles of the pieces.
    """

    def nearest(values: Array) -> Array:
        return np.asarray(np.floor(values.astype(F64) + 0.5), values.dtype)

    exact = samples * 2**15
    knots, middles = nearest(exact[::2]), nearest(exact[1::2])
    # Each knot moves by half of the error in the middle of its piece.
    errors = nearest((knots[:-1] + exact[2::2]) / 2) - middles
    knots[:-1] -= np.trunc((errors + np.sign(errors)) / 2)
    ends = np.minimum(knots, 2**15 - 1).astype(I32)[:, None]
    pieces: Array = ends[:-1] + ((np.diff(ends, axis=0) * np.arange(128) + 64) >> 7)
    return pieces.astype(I16).ravel()
