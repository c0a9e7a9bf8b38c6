"""How elements lie in memory."""

from functools import cache

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AnyFloat,
    IntegerType,
    MemRefType,
    f32,
    f64,
    i1,
    i8,
    i16,
    i32,
    i64,
)
from xdsl.ir import Attribute

from qdialect.ir import dtypes
from qdialect.ir.dtypes import DType
from qdialect.ir.xdsl_shortcuts import flat_memref

ALIGNMENT = 64
"""Of constants and of the arena's buffers: a cache line, and the widest vector."""
SLACK = 64
"""Readable elements after each temporary and each packed constant, for loads that overshoot."""


@cache
def integer(width: int) -> IntegerType:
    """Always the same object, so that an emitter can tell types apart by their addresses."""
    return next(
        (type for type in (i1, i8, i16, i32, i64) if type.bitwidth == width), IntegerType(width)
    )


def machine_type(dtype: DType) -> IntegerType | AnyFloat:
    """What memory holds an element as. Only f32 and f64 are not just their bits."""
    if dtype in (dtypes.F32, dtypes.F64):
        return f32 if dtype == dtypes.F32 else f64
    return integer(8 * dtype.itemsize)


def buffer_type(element: Attribute, size: int = DYNAMIC_INDEX) -> MemRefType:
    return flat_memref(element, size)
