"""Plain element types, as numpy dtypes and as xDSL types."""

import functools
import math
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
import numpy.typing as npt
from xdsl.dialects import builtin
from xdsl.dialects.builtin import ComplexType, IntegerType, Signedness, bf16, f16, f32, f64, i1
from xdsl.ir import Attribute

from qdialect.ir.errors import Error
from qdialect.ir.integer_math import ceil_div
from qdialect.ir.xdsl_shortcuts import remembered

Array: TypeAlias = npt.NDArray[Any]
DType: TypeAlias = np.dtype[Any]


def _dtype(name: Any) -> DType:
    dtype: DType = np.dtype(name)
    return dtype


BOOL = _dtype("bool")
I2, U2 = _dtype(ml_dtypes.int2), _dtype(ml_dtypes.uint2)
I4, U4 = _dtype(ml_dtypes.int4), _dtype(ml_dtypes.uint4)
I8, I16, I32, I64 = (_dtype(f"int{width}") for width in (8, 16, 32, 64))
U8, U16, U32, U64 = (_dtype(f"uint{width}") for width in (8, 16, 32, 64))
F16, F32, F64 = (_dtype(f"float{width}") for width in (16, 32, 64))
BF16 = _dtype(ml_dtypes.bfloat16)
COMPLEX64 = _dtype("complex64")

_NARROW: dict[DType, Attribute] = {
    I2: IntegerType(2),
    U2: IntegerType(2, Signedness.UNSIGNED),
    I4: IntegerType(4),
    U4: IntegerType(4, Signedness.UNSIGNED),
    _dtype(ml_dtypes.float4_e2m1fn): builtin.f4E2M1FN,
    _dtype(ml_dtypes.float6_e2m3fn): builtin.f6E2M3FN,
    _dtype(ml_dtypes.float6_e3m2fn): builtin.f6E3M2FN,
    _dtype(ml_dtypes.float8_e4m3fn): builtin.f8E4M3FN,
    _dtype(ml_dtypes.float8_e4m3fnuz): builtin.f8E4M3FNUZ,
    _dtype(ml_dtypes.float8_e5m2): builtin.f8E5M2,
    _dtype(ml_dtypes.float8_e5m2fnuz): builtin.f8E5M2FNUZ,
    _dtype(ml_dtypes.float8_e8m0fnu): builtin.f8E8M0FNU,
}
"""The types of up to a byte that numpy lacks. All else about one follows from its row."""

_NARROW_INTEGERS = {dtype: t for dtype, t in _NARROW.items() if isinstance(t, IntegerType)}
_NARROW_SIGNED = {
    d for d, t in _NARROW_INTEGERS.items() if t.signedness.data != Signedness.UNSIGNED
}

SIGNED = frozenset({I8, I16, I32, I64, *_NARROW_SIGNED})
UNSIGNED = frozenset({U8, U16, U32, U64, *_NARROW_INTEGERS}) - SIGNED
INTEGERS = SIGNED | UNSIGNED
HALVES = frozenset({F16, BF16})
FLOATS = HALVES | {F32, F64}
NUMBERS = INTEGERS | FLOATS
"""The types that have arithmetic."""
MINIFLOATS = frozenset(_NARROW) - INTEGERS
"""Floats of up to 8 bits. They are stored, moved and cast, and have no arithmetic of their own."""
ANY_FLOATS = FLOATS | MINIFLOATS
ALL = NUMBERS | MINIFLOATS | {BOOL, COMPLEX64}


def float_info(dtype: DType) -> Any:
    """`np.finfo`, also for the floats that numpy lacks."""
    return ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]


@functools.cache
def bits(dtype: DType) -> int:
    """The width of a value. In an array, one of under 8 bits still takes a byte."""
    if dtype in _NARROW_INTEGERS:
        return int(_NARROW_INTEGERS[dtype].width.data)
    if dtype in MINIFLOATS:
        return int(float_info(dtype).bits)
    return 1 if dtype == BOOL else 8 * dtype.itemsize


def is_sub_byte(dtype: DType) -> bool:
    """Whether a value takes only the low bits of its byte, and the others are zero."""
    return dtype != BOOL and bits(dtype) < 8


def low_bits(array: Array, dtype: DType) -> Array:
    """The low bits of each byte of `array`, as a value of `dtype`."""
    return np.asarray(array.view(U8) & ((1 << bits(dtype)) - 1)).view(dtype)


@functools.cache
def limits(dtype: DType) -> tuple[int, int]:
    """The least and the greatest value of an integer or bool type.

    For a minifloat, the integers that enclose its finite values.
    """
    if dtype in MINIFLOATS:
        return math.floor(float(float_info(dtype).min)), math.ceil(float(float_info(dtype).max))
    least = -(1 << (bits(dtype) - 1)) if dtype in SIGNED else 0
    return least, least + (1 << bits(dtype)) - 1


@functools.cache
def integer(width: int, *, signed: bool = True) -> DType:
    """The integer type of this many bits."""
    return next(dtype for dtype in (SIGNED if signed else UNSIGNED) if bits(dtype) == width)


def domain(dtype: DType) -> Array:
    """Every value of a small integer type, in rising order."""
    least, greatest = limits(dtype)
    return np.arange(least, greatest + 1).astype(dtype)


_WIDER = {
    **{dtype: I8 if dtype in SIGNED else U8 for dtype in _NARROW_INTEGERS},
    **dict.fromkeys((BF16, *MINIFLOATS), F32),
}


def widened(array: Array) -> Array:
    """The same values in a type that numpy can compute with."""
    return array.astype(_WIDER.get(array.dtype, array.dtype), copy=False)


def values_per_byte(dtype: DType) -> int:
    """How many values share a byte when they are packed."""
    return 8 // bits(dtype) if is_sub_byte(dtype) else 1


def packed_size(count: int, dtype: DType) -> int:
    """The number of bytes that `pack` makes of `count` values."""
    return ceil_div(count, values_per_byte(dtype)) * dtype.itemsize


def pack(array: Array) -> Array:
    """The values in flat order, as bytes. Of those that share a byte, the first is the lowest."""
    flat, per_byte = np.ascontiguousarray(array).ravel().view(U8), values_per_byte(array.dtype)
    if per_byte == 1:
        return flat
    fields = np.pad(low_bits(flat, array.dtype).view(U8), (0, -flat.size % per_byte))
    shifted = (fields[i::per_byte] << (i * bits(array.dtype)) for i in range(per_byte))
    return np.asarray(functools.reduce(np.bitwise_or, shifted))


def unpack(packed: Array, dtype: DType, count: int) -> Array:
    """The first `count` values of what `pack` made."""
    if not is_sub_byte(dtype):
        return packed.view(dtype)[:count]
    fields = [packed >> (i * bits(dtype)) for i in range(values_per_byte(dtype))]
    return low_bits(np.stack(fields, axis=-1).ravel()[:count], dtype)


_TYPES: dict[DType, Attribute] = {
    **{dtype: IntegerType(bits(dtype)) for dtype in SIGNED},
    **{dtype: IntegerType(bits(dtype), Signedness.UNSIGNED) for dtype in UNSIGNED},
    **{BOOL: i1, F16: f16, BF16: bf16, F32: f32, F64: f64, COMPLEX64: ComplexType(f32)},
    **_NARROW,
}
_DTYPES = {element: dtype for dtype, element in _TYPES.items()}


def as_dtype(like: npt.DTypeLike) -> DType:
    """The supported dtype that a name, a scalar class or a dtype stands for."""
    try:
        dtype = _dtype(like)
    except TypeError:
        raise Error(f"{like!r} is not an element type") from None
    if dtype not in ALL:
        raise Error(f"the element type {dtype} is not supported")
    return dtype


def to_type(dtype: npt.DTypeLike) -> Attribute:
    return _TYPES[dtype if isinstance(dtype, np.dtype) and dtype in ALL else as_dtype(dtype)]


@remembered
def from_type(element: Attribute) -> DType:
    if (dtype := _DTYPES.get(element)) is None:
        raise Error(f"the element type {element} is not supported")
    return dtype
