"""Plain element types, as numpy dtypes and as xDSL types."""

import functools
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
import numpy.typing as npt
from xdsl.dialects.builtin import ComplexType, IntegerType, Signedness, bf16, f16, f32, f64, i1
from xdsl.ir import Attribute

from qdialect.ir.errors import Error

Array: TypeAlias = npt.NDArray[Any]
DType: TypeAlias = np.dtype[Any]


def _dtype(name: Any) -> DType:
    dtype: DType = np.dtype(name)
    return dtype


BOOL = _dtype("bool")
I4, U4 = _dtype(ml_dtypes.int4), _dtype(ml_dtypes.uint4)
I8, I16, I32, I64 = (_dtype(f"int{width}") for width in (8, 16, 32, 64))
U8, U16, U32, U64 = (_dtype(f"uint{width}") for width in (8, 16, 32, 64))
F16, F32, F64 = (_dtype(f"float{width}") for width in (16, 32, 64))
BF16 = _dtype(ml_dtypes.bfloat16)
COMPLEX64 = _dtype("complex64")

SIGNED = frozenset({I4, I8, I16, I32, I64})
UNSIGNED = frozenset({U4, U8, U16, U32, U64})
INTEGERS = SIGNED | UNSIGNED
HALVES = frozenset({F16, BF16})
FLOATS = HALVES | {F32, F64}
NUMBERS = INTEGERS | FLOATS
ALL = NUMBERS | {BOOL, COMPLEX64}


@functools.cache
def bits(dtype: DType) -> int:
    """The width of a value. In an array, 4-bit and bool values still take a byte each."""
    return {BOOL: 1, I4: 4, U4: 4}.get(dtype, 8 * dtype.itemsize)


@functools.cache
def limits(dtype: DType) -> tuple[int, int]:
    """The least and the greatest value of an integer or bool type."""
    least = -(1 << (bits(dtype) - 1)) if dtype in SIGNED else 0
    return least, least + (1 << bits(dtype)) - 1


def integer(width: int, *, signed: bool = True) -> DType:
    """The integer type of this many bits."""
    return next(dtype for dtype in (SIGNED if signed else UNSIGNED) if bits(dtype) == width)


def domain(dtype: DType) -> Array:
    """Every value of a small integer type, in rising order."""
    least, greatest = limits(dtype)
    return np.arange(least, greatest + 1).astype(dtype)


def widened(array: Array) -> Array:
    """The same values in a type that numpy can compute with."""
    return array.astype({I4: I8, U4: U8, BF16: F32}.get(array.dtype, array.dtype), copy=False)


def pack_nibbles(array: Array) -> Array:
    """4-bit values in flat order, two to a byte, the first in the low half."""
    nibbles = np.pad(array.ravel().view(U8) & 15, (0, array.size % 2))
    packed: Array = nibbles[::2] | nibbles[1::2] << 4
    return packed


def unpack_nibbles(packed: Array, dtype: DType, count: int) -> Array:
    """The first `count` values of what `pack_nibbles` made."""
    return np.stack([packed & 15, packed >> 4], axis=-1).ravel()[:count].view(dtype)


_TYPES: dict[DType, Attribute] = {
    **{dtype: IntegerType(bits(dtype)) for dtype in SIGNED},
    **{dtype: IntegerType(bits(dtype), Signedness.UNSIGNED) for dtype in UNSIGNED},
    **{BOOL: i1, F16: f16, BF16: bf16, F32: f32, F64: f64, COMPLEX64: ComplexType(f32)},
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
    return _TYPES[as_dtype(dtype)]


def from_type(element: Attribute) -> DType:
    if (dtype := _DTYPES.get(element)) is None:
        raise Error(f"the element type {element} is not supported")
    return dtype
