"""The types of a model's inputs and outputs, as TensorFlow Lite enumerates them."""

from enum import IntEnum
from typing import Any, TypeAlias

import numpy as np
from xdsl.ir import Attribute

from qdialect.ir import dtypes, types
from qdialect.ir.dtypes import DType
from qdialect.ir.errors import Error


class IODataType(IntEnum):
    """TensorFlow Lite's names and codes. A quantized member stands for its storage type."""

    IO_DATA_TYPE_UNKNOWN = 0
    UNKNOWN = 0
    FLOAT = 1
    QUANTIZED_UINT8 = 2
    INT32 = 3
    INT64 = 4
    STRING = 5
    QUANTIZED_INT16 = 6
    BOOL = 7
    COMPLEX64 = 8
    QUANTIZED_INT8 = 9
    FLOAT16 = 10

    @property
    def dtype(self) -> DType:
        """Of the arrays that are passed. Strings and unknown types have none."""
        if self not in _DTYPES:
            raise Error(f"the I/O type {self.name} is not supported")
        return _DTYPES[self]

    @property
    def is_quantized(self) -> bool:
        return self.name.startswith("QUANTIZED")

    def element(self, scale: Any = None, zero_point: Any = 0) -> Attribute:
        """The element type: the plain one, or with `scale` the quantized one."""
        if scale is None:
            return dtypes.to_type(self.dtype)
        if not self.is_quantized:
            raise Error(f"the I/O type {self.name} takes no scale")
        return types.quantized(self.dtype, scale, zero_point)

    @staticmethod
    def of(type: types.Element) -> "IODataType":
        """The member for a tensor type, an element type or a dtype; `UNKNOWN` if there is none."""
        dtype = types.dtype_of(type) if isinstance(type, Attribute) else np.dtype(type)
        if dtype.kind in "SUT":
            return IODataType.STRING
        return next((m for m, known in _DTYPES.items() if known == dtype), IODataType.UNKNOWN)

    @staticmethod
    def parse(like: "IOTypeLike") -> "IODataType":
        """The member that a code, a name in any case, a dtype or a type stands for."""
        if isinstance(like, str) and like.upper() in IODataType.__members__:
            return IODataType[like.upper()]
        try:
            if isinstance(like, int | np.integer):
                return IODataType(int(like))
            if member := IODataType.of(like):
                return member
        except (TypeError, ValueError):
            pass
        names = ", ".join(f"{member.name.lower()} ({member.value})" for member in _DTYPES)
        raise Error(f"{like!r} is not an I/O type; choose from {names}")


IOTypeLike: TypeAlias = IODataType | int | types.Element

_DTYPES = {
    IODataType.FLOAT: dtypes.F32,
    IODataType.QUANTIZED_UINT8: dtypes.U8,
    IODataType.INT32: dtypes.I32,
    IODataType.INT64: dtypes.I64,
    IODataType.QUANTIZED_INT16: dtypes.I16,
    IODataType.BOOL: dtypes.BOOL,
    IODataType.COMPLEX64: dtypes.COMPLEX64,
    IODataType.QUANTIZED_INT8: dtypes.I8,
    IODataType.FLOAT16: dtypes.F16,
}
