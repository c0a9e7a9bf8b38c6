"""Decodes the flatbuffer of a .tflite file into plain Python values."""

import math
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import tflite
from xdsl.ir import Attribute

from qdialect import dtypes, limits, types
from qdialect.dtypes import Array, DType
from qdialect.errors import Error
from qdialect.frontends import allowance, graph

_T = TypeVar("_T")

_DTYPES = {dtype.name.upper(): dtype for dtype in dtypes.ALL}
_TABLE_BYTES = 1024
"""About what a decoded tensor or operator takes."""


@contextmanager
def decoding() -> Iterator[None]:
    """A flatbuffer is not checked as it is opened, so a bad offset shows only when it is read."""
    try:
        yield
    except (struct.error, IndexError, TypeError, ValueError, OverflowError):
        raise Error("the file is truncated or corrupt") from None


def enum_name(enum: type, code: int) -> str:
    names = (name for name, value in vars(enum).items() if value == code and name[0] != "_")
    return next(names, f"{enum.__name__} {code}")


def entry(table: Sequence[_T], index: int) -> _T:
    """`table[index]`, where a negative index is out of range too."""
    return table[range(len(table)).index(index)]


def vector(table: Any, field: str) -> list[Any]:
    """A vector of numbers; empty if it is absent."""
    if not getattr(table, f"{field}Length")():
        return []
    numbers = getattr(table, f"{field}AsNumpy")()
    allowance.spend(allowance.NUMBER_BYTES * numbers.size)
    return list(numbers.tolist())


def tables(table: Any, field: str) -> Iterator[Any]:
    """A vector of tables, one at a time, so that decoding stops at the first corrupt one."""
    at, length = getattr(table, field), getattr(table, f"{field}Length")()
    if length:
        at(length - 1)  # Raises if the vector runs past the end of the file.
    allowance.spend(_TABLE_BYTES * length)
    return map(at, range(length))


def open_model(contents: bytes) -> Any:
    if contents[4:8] != b"TFL3":
        raise Error("not a .tflite file")
    return tflite.Model.GetRootAs(contents)


def operator_name(code: Any) -> str:
    # Older files fill only the deprecated field, which stops at 127.
    builtin = max(code.BuiltinCode(), code.DeprecatedBuiltinCode())
    if builtin == tflite.BuiltinOperator.CUSTOM:
        return f"custom {_text(code.CustomCode())!r}"
    return enum_name(tflite.BuiltinOperator, builtin)


def options_of(operator: Any) -> Any:
    """The operator's table of options, as the class that the file names; `None` if it has none."""
    table = operator.BuiltinOptions()
    kind = getattr(tflite, enum_name(tflite.BuiltinOptions, operator.BuiltinOptionsType()), None)
    if table is None or kind is None:
        return None
    options = kind()
    options.Init(table.Bytes, table.Pos)
    return options


def buffer_contents(buffer: Any, contents: bytes) -> Array:
    # Beyond 2 GB, the data follows the flatbuffer. An offset of 1 is a placeholder.
    if buffer.Offset() > 1:
        return np.frombuffer(contents, np.uint8, buffer.Size(), buffer.Offset())
    data: Array = buffer.DataAsNumpy() if buffer.DataLength() else np.empty(0, np.uint8)
    return data


def _text(stored: bytes | None) -> str:
    allowance.spend(len(stored or b""))
    return graph.as_text(stored or b"")


@dataclass(frozen=True)
class StoredTensor:
    """A tensor as the file describes it. It is checked only if the program uses it."""

    name: str
    shape: tuple[int, ...]
    type_name: str
    scales: list[float]
    zero_points: list[int]
    axis: int
    data: Array
    is_sparse: bool

    @staticmethod
    def decode(tensor: Any, index: int, buffers: Sequence[Array]) -> "StoredTensor":
        grid = tensor.Quantization()
        return StoredTensor(
            name=_text(tensor.Name()) or f"tensor{index}",
            shape=tuple(vector(tensor, "Shape")),
            type_name=enum_name(tflite.TensorType, tensor.Type()),
            scales=vector(grid, "Scale") if grid else [],
            zero_points=vector(grid, "ZeroPoint") if grid else [],
            axis=grid.QuantizedDimension() if grid else 0,
            data=entry(buffers, tensor.Buffer()),
            is_sparse=tensor.Sparsity() is not None,
        )

    @property
    def dtype(self) -> DType:
        if self.type_name not in _DTYPES:
            raise Error(f"the element type {self.type_name} is not supported")
        return _DTYPES[self.type_name]

    @property
    def element(self) -> Attribute:
        # The int64 bias of a 16-bit layer has a scale too, which no kernel reads.
        if not self.scales or self.dtype not in dtypes.INTEGERS or dtypes.bits(self.dtype) > 32:
            return dtypes.to_type(self.dtype)
        zero_points = self.zero_points or [0]
        if len(self.scales) == 1:
            if len(set(zero_points)) > 1:
                raise Error(f"has one scale and {len(zero_points)} zero points")
            return types.quantized(self.dtype, self.scales[0], zero_points[0])
        # Some converters give a bias the axis of its weights.
        axis = 0 if len(self.shape) == 1 else self.axis
        return types.quantized(self.dtype, self.scales, zero_points, axis=axis)

    def elements(self) -> Array:
        if self.is_sparse:
            raise Error("sparse tensors are not supported")
        limits.check_shape(self.shape)
        count, width = math.prod(self.shape), dtypes.bits(self.dtype)
        needed = (count + 1) // 2 if width == 4 else count * self.dtype.itemsize
        if self.data.size != needed or any(size < 0 for size in self.shape):
            raise Error(f"{self.data.size} bytes do not fill its shape {list(self.shape)}")
        if width == 4:
            return dtypes.unpack_nibbles(self.data, self.dtype, count).reshape(self.shape)
        # Kernels rely on a bool being 0 or 1.
        data = self.data != 0 if self.dtype == dtypes.BOOL else self.data
        return data.view(self.dtype).reshape(self.shape)
