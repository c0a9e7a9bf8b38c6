"""How elements lie in memory."""

from functools import lru_cache

from xdsl.dialects.builtin import DYNAMIC_INDEX, AnyFloat, IntegerType, MemRefType, f32, f64
from xdsl.ir import Attribute

from qdialect.ir import dtypes
from qdialect.ir.dtypes import DType

ALIGNMENT = 64
"""Of constants and of the arena's buffers: a cache line, and the widest vector."""
SLACK = 64
"""Readable elements after each temporary and each packed constant, for loads that overshoot."""


@lru_cache
def machine_type(dtype: DType) -> IntegerType | AnyFloat:
    """What memory holds an element as. Only f32 and f64 are not just their bits."""
    if dtype in (dtypes.F32, dtypes.F64):
        return f32 if dtype == dtypes.F32 else f64
    return IntegerType(8 * dtype.itemsize)


@lru_cache
def buffer_type(element: Attribute, size: int = DYNAMIC_INDEX) -> MemRefType:
    return MemRefType(element, [size])
