"""The one order in which floats are added, by the evaluator here and by compiled code.

The order depends only on which axes are summed and on their sizes. So a row has the same sum alone
as in a batch, in any layout and on any CPU.
"""

import math
from collections.abc import Sequence

import numpy as np

from qdialect.ir.dtypes import F32, F64, U32, U64, Array

PARTIAL_SUMS = 8
"""So many interleaved sums let a vector unit add up a row."""
_TERMS_AT_ONCE = 1 << 22


def row_axes(axes: Sequence[int], rank: int) -> list[int]:
    """The last axes of a tensor, as far as all of them are summed."""
    first = rank
    while first - 1 in axes:
        first -= 1
    return list(range(first, rank))


def _one_by_one(terms: Array, axis: int) -> Array:
    """`0 + terms[0] + terms[1] + ...` along `axis`. numpy's own `sum` adds in pairs."""
    if not terms.shape[axis]:
        return np.asarray(terms.sum(axis))
    return np.asarray(np.cumsum(terms, axis).take(-1, axis) + 0.0)


def sum_in_order(x: Array, axes: Sequence[int]) -> Array:
    """The f64 sum over `axes`, which stay with size 1.

    Term `j` of each row goes to partial sum `j % 8`, one row after the other. Then the upper half
    of the partial sums is added to the lower half, until one is left.
    """
    along = row_axes(axes, x.ndim)
    across = [axis for axis in sorted(axes) if axis not in along]
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    results, rows, length = (math.prod(x.shape[a] for a in g) for g in (kept, across, along))
    terms = x.transpose(*kept, *across, *along).astype(F64).reshape(results, rows, length)
    width = PARTIAL_SUMS if length > 1 else 1
    terms = np.pad(terms, [(0, 0), (0, 0), (0, -length % width)])
    sums = _one_by_one(terms.reshape(results, rows * terms.shape[2] // width, width), 1)
    while width := width // 2:
        sums = sums[:, :width] + sums[:, width:]
    return sums.reshape([1 if axis in axes else size for axis, size in enumerate(x.shape)])


def matmul_in_order(a: Array, b: Array, bias: Array) -> Array:
    """`a @ b + bias` for f32 values held in f64: the products one by one, the bias, then to f32.

    BLAS adds in an order of its own, but far sooner. Its sum stands wherever no order could round
    to another f32, which is nearly everywhere. The rest is added up again.
    """
    depth = a.shape[-1]
    estimate = a @ b + 0.0
    # By Cauchy and Schwarz, no partial sum exceeds this. Each addition errs by 2^-53 of it at most.
    largest = np.linalg.norm(a, axis=-1, keepdims=True) * np.linalg.norm(b, axis=-2, keepdims=True)
    doubt = largest * (depth * 2.0**-51)
    low, high = ((end + bias).astype(F32) for end in (estimate - doubt, estimate + doubt))
    places = np.argwhere((low.view(U32) != high.view(U32)) | ~np.isfinite(doubt))
    batch = low.shape[:-2]
    rows, columns = (np.broadcast_to(m, (*batch, *m.shape[-2:])) for m in (a, b.mT))
    addends, step = np.broadcast_to(bias, low.shape), max(_TERMS_AT_ONCE // max(depth, 1), 1)
    for start in range(0, len(places), step):
        *matrix, i, j = at = tuple(places[start : start + step].T)
        low[at] = _one_by_one(rows[*matrix, i] * columns[*matrix, j], 1) + addends[at]
    result: Array = low
    return result


def matmul_by_fma(a: Array, b: Array) -> Array:
    """`total = fma(a[:, k], b[k], total)` by rising `k`, for matrices of f32."""
    total = np.zeros((len(a), b.shape[1]), F32)
    for column, row in zip(np.ascontiguousarray(a.T, F64), np.ascontiguousarray(b, F64)):
        products = np.multiply.outer(column, row)
        wide = products + total
        # Rounding twice can err only at a tie between two f32, or where those are subnormal.
        is_tie = wide.view(U64) << 35 == 1 << 63
        doubtful = np.flatnonzero(is_tie | (np.abs(wide) < 2.0**-126))
        wide.put(doubtful, sum_to_odd(products.take(doubtful), total.take(doubtful).astype(F64)))
        total = wide.astype(F32)
    return total


def sum_to_odd(a: Array, b: Array) -> Array:
    """`a + b` in f64, rounded to odd. Rounding that to f32 is the same as rounding the true sum."""
    total = np.asarray(a + b)
    virtual = total - a
    error = (a - (total - virtual)) + (b - virtual)
    must_move = (np.abs(error) > 0) & (total.view(U64) & 1 == 0)
    return np.where(must_move, np.nextafter(total, np.copysign(np.inf, error)), total)


def keeps_order_of_terms(axes: Sequence[int], order: Sequence[int]) -> bool:
    """Whether a float sum over `axes` would add its terms in the same order before a transpose."""
    moved = [order[axis] for axis in sorted(axes)]
    row_ranks = {len(row_axes(summed, len(order))) for summed in (axes, moved)}
    return moved == sorted(moved) and len(row_ranks) == 1
