"""Vectors of any element type, and how they go to and from memory."""

from typing import TypeAlias

import numpy as np

from qdialect.ir import dtypes
from qdialect.ir.dtypes import F32, F64, Array, DType
from qdialect.ir.interval import Interval
from qdialect.lowering.vector.emitter import Emitter, Value, vector
from qdialect.lowering.vector.floats import Floats, Magnitude
from qdialect.lowering.vector.integers import Integers
from qdialect.lowering.vector.memory import machine_type

Lanes: TypeAlias = Integers | Floats
"""Types that are only moved about (the small floats, complex64) are `Integers` of their bits."""

Known: TypeAlias = Interval | Magnitude | None
"""What is known of a tensor's elements beyond their type."""


def _as_bits(array: Array) -> Array:
    is_number = array.dtype in dtypes.INTEGERS or array.dtype == dtypes.BOOL
    return array if is_number else array.view(f"u{array.itemsize}")


def type_range(dtype: DType) -> Interval:
    if dtype in dtypes.MINIFLOATS:
        return Interval.of_width(dtypes.bits(dtype), signed=False)
    return Interval.of_dtype(_as_bits(np.empty(0, dtype)).dtype)


def known_of(array: Array) -> Known:
    return (
        Magnitude.of_array(array)
        if array.dtype in (F32, F64)
        else Interval.of_array(_as_bits(array))
    )


def splat(emitter: Emitter, scalar: Array, lanes: int) -> Lanes:
    stored = Integers(emitter, lanes, Interval.of_array(_as_bits(scalar)))
    if scalar.dtype not in (F32, F64):
        return stored
    if np.isnan(scalar):
        return Floats(
            stored.at(8 * scalar.itemsize).bitcast(machine_type(scalar.dtype)), Magnitude()
        )
    type = vector(machine_type(scalar.dtype), lanes)
    return Floats(emitter.constant(scalar.item(), type), Magnitude.of_array(scalar))


def from_memory(loaded: Value, dtype: DType, known: Known = None) -> Lanes:
    if loaded.is_float:
        return Floats(loaded, known if isinstance(known, Magnitude) else Magnitude())
    if dtypes.is_sub_byte(dtype):
        return Integers.wrapping(loaded, type_range(dtype))
    if dtype == dtypes.BOOL:
        return Integers.of(loaded.compare("ne", 0), type_range(dtype))
    return Integers.of(loaded, known if isinstance(known, Interval) else type_range(dtype))


def to_memory(x: Lanes, dtype: DType) -> Value:
    if isinstance(x, Floats):
        return x.canonical()
    if dtypes.is_sub_byte(dtype) and dtype in dtypes.SIGNED:
        return x.at(8) & ((1 << dtypes.bits(dtype)) - 1)
    return x.at(8 * dtype.itemsize)
