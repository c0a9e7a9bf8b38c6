"""Numbers the values of any element type from 0, in rising order.

Integers and floats can then be counted and bisected alike. Each bit pattern of a float has a rank:
-0.0 comes just before 0.0, and the NaNs lie beyond the infinities.
"""

import numpy as np

from qdialect.ir import dtypes
from qdialect.ir.dtypes import U64, Array, DType


def last_rank(dtype: DType) -> int:
    return (1 << dtypes.bits(dtype)) - 1


def to_ranks(values: Array) -> Array:
    """As uint64, with at least one axis: numpy warns when a scalar wraps."""
    values = np.atleast_1d(values)
    if values.dtype not in dtypes.ANY_FLOATS:
        return np.asarray(dtypes.widened(values).astype(U64) - _least(values.dtype))
    words, sign = values.view(f"u{values.itemsize}").astype(U64), _sign_bit(values.dtype)
    return np.asarray(np.where(words & sign, last_rank(values.dtype) - words, words | sign))


def from_ranks(ranks: Array, dtype: DType) -> Array:
    if dtype not in dtypes.ANY_FLOATS:
        wide = dtypes.widened(np.empty(0, dtype)).dtype
        return np.asarray((ranks + _least(dtype)).astype(wide).astype(dtype, copy=False))
    sign = _sign_bit(dtype)
    words = np.where(ranks & sign, ranks ^ sign, last_rank(dtype) - ranks)
    return words.astype(f"u{dtype.itemsize}").view(dtype)


def _least(dtype: DType) -> np.uint64:
    return np.uint64(dtypes.limits(dtype)[0] % 2**64)


def _sign_bit(dtype: DType) -> int:
    return 1 << (dtypes.bits(dtype) - 1)
