"""Pools and the mean. The pools work on stored integers, and read no scale or zero point."""

import numpy as np

from qdialect import q
from qdialect.builder import Tensor
from qdialect.ir.dtypes import I32, I64, DType
from qdialect.ops.pooling import AveragePoolOp, MaxPoolOp
from qdialect.ops.reductions import MeanOp
from qdialect.profiles.fixed_point import multiplier_and_shift
from qdialect.profiles.grid import Codes, Grid
from qdialect.profiles.litert.base import LITERT, rescale_to, scale64


@LITERT.recipe("q.max_pool")
def greatest_code(op: MaxPoolOp, x: Codes, *, out: Grid) -> Tensor | None:
    return out.limit(op.on_reals(x.codes)) if _share_codes(x, out) else None


@LITERT.recipe("q.average_pool")
def average_code(op: AveragePoolOp, x: Codes, *, out: Grid) -> Tensor | None:
    """The quotient of the sum and the count, ties away from zero."""
    counts = op.counts(x.codes)
    most = int(counts.max(initial=1))
    # With these many bits, rounding the reciprocal up moves no quotient as far as the next tie.
    shift = x.bits + 2 * most.bit_length() + 1
    if not _share_codes(x, out) or shift > 62:
        return None
    reciprocals = q.constant((np.int64(1 << shift) + counts - 1) // counts)
    dtype = _sum_type(x, most)
    if op.counts_padding:
        # LiteRT has no such option. Padding that counts is a real zero, and so the zero point.
        sums = op.sums(x.centered(), dtype) + x.zero_point.to(dtype) * counts.astype(dtype)
    else:
        sums = op.sums(x.codes, dtype)
    return out.limit(q.requant(sums, reciprocals, shift, rounding="half_away", to=out.dtype))


@LITERT.recipe("q.mean")
def mean(op: MeanOp, x: Codes, *, out: Grid) -> Tensor | None:
    """The count divides the multiplier once that is an integer, and the quotient is floored."""
    count = op.count(x.codes)
    if count == 1:
        return rescale_to(out, x.centered(), scale64(x) / scale64(out))
    if x.bits > 16 or x.varies or not count:
        return None
    dtype = _sum_type(x, count)
    total = q.reduce_sum(x.codes, op.reduced, keep_axes=True, to=dtype)
    multiplier, shift = multiplier_and_shift(scale64(x) / scale64(out))
    extra = q.min(62 - shift, min(count.bit_length() - 1, 32))
    steps = total - x.zero_point.to(dtype) * count
    return out.requant(steps, (multiplier << extra) / count, shift + extra, "double")


def _share_codes(x: Codes, out: Grid) -> bool:
    return x.dtype == out.dtype and not x.varies and not out.varies


def _sum_type(x: Codes, count: int) -> DType:
    return I32 if count << x.bits < 2**31 else I64
