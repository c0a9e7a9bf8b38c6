"""The tensors of a .tflite file, as plain Python values."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.ir import Attribute

from qdialect.frontends import allowance
from qdialect.frontends.tflite.definitions import RELEASE
from qdialect.frontends.tflite.flatbuffer import Table, entry
from qdialect.frontends.tflite.sparsity import Sparsity
from qdialect.ir import dtypes, limits, types
from qdialect.ir.dtypes import U8, Array, DType
from qdialect.ir.errors import Error

_DTYPES = {dtype.name.upper(): dtype for dtype in dtypes.ALL - {dtypes.I2, dtypes.U2}}


def buffer_contents(buffer: Table, contents: bytes) -> Array:
    # Beyond 2 GB, the data follows the flatbuffer. An offset of 1 is a placeholder.
    if buffer["offset"] > 1:
        return np.frombuffer(contents, U8, buffer["size"], buffer["offset"])
    return np.asarray(buffer["data"], U8)


def _refusal(tensor: Table) -> str | None:
    """The other fields that go unread only describe: a range of values, or which sizes may vary."""
    grid = tensor["quantization"]
    if tensor["external_buffer"]:
        return "tensors whose data is in another file are not supported"
    if grid and (details := grid["details"]):
        return f"scales that are stored as {details.kind} are not supported"
    if grid and grid.has_unknown_fields:
        return f"its quantization has a field that is unknown to {RELEASE}"
    return None


@dataclass(frozen=True)
class StoredTensor:
    """A tensor as the file describes it. It is checked only if the program uses it."""

    name: str
    shape: tuple[int, ...]
    type_name: str
    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int
    data: Array
    sparsity: Sparsity | None
    is_variable: bool
    refusal: str | None
    """Why a program cannot use the tensor, if it cannot."""

    @staticmethod
    def decode(tensor: Table, index: int, buffers: Sequence[Array]) -> "StoredTensor":
        grid = tensor["quantization"]
        return StoredTensor(
            name=tensor["name"] or f"tensor{index}",
            shape=tensor.values("shape"),
            type_name=tensor["type"],
            scales=grid.values("scale") if grid else (),
            zero_points=grid.values("zero_point") if grid else (),
            axis=grid["quantized_dimension"] if grid else 0,
            data=entry(buffers, tensor["buffer"]),
            sparsity=Sparsity.decode(tensor["sparsity"]) if tensor["sparsity"] else None,
            is_variable=tensor["is_variable"],
            refusal=_refusal(tensor),
        )

    def check_supported(self) -> None:
        if self.refusal:
            raise Error(self.refusal)

    @property
    def is_handle(self) -> bool:
        """Whether it names a resource variable. A handle is gone once the file is read."""
        return self.type_name == "RESOURCE"

    @property
    def is_stored(self) -> bool:
        """Whether the file holds the elements. A sparse tensor of zeros takes no bytes."""
        return bool(self.data.size or self.sparsity)

    @property
    def dtype(self) -> DType:
        if self.type_name not in _DTYPES:
            raise Error(f"the element type {self.type_name} is not supported")
        return _DTYPES[self.type_name]

    @property
    def element(self) -> Attribute:
        self.check_supported()
        # The int64 bias of a 16-bit layer has a scale too, which no kernel reads.
        if not self.scales or self.dtype not in dtypes.INTEGERS or dtypes.bits(self.dtype) > 32:
            return dtypes.to_type(self.dtype)
        zero_points = self.zero_points or (0,)
        if len(self.scales) == 1:
            if len(set(zero_points)) > 1:
                raise Error(f"has one scale and {len(zero_points)} zero points")
            return types.quantized(self.dtype, self.scales[0], zero_points[0])
        # Some converters give a bias the axis of its weights.
        axis = 0 if len(self.shape) == 1 else self.axis
        return types.quantized(self.dtype, self.scales, zero_points, axis=axis)

    def elements(self) -> Array:
        limits.check_shape(self.shape)
        if any(size < 0 for size in self.shape):
            raise Error(f"{self.data.size} bytes do not fill its shape {list(self.shape)}")
        if self.sparsity is None:
            return self._values(math.prod(self.shape)).reshape(self.shape)
        allowance.spend_on_array(self.shape, self.dtype)
        dense, places = np.zeros(self.shape, self.dtype), self.sparsity.places(self.shape)
        dense.flat[places] = self._values(places.size)
        return dense

    def _values(self, count: int) -> Array:
        width = dtypes.bits(self.dtype)
        if self.data.size != ((count + 1) // 2 if width == 4 else count * self.dtype.itemsize):
            raise Error(f"{self.data.size} bytes do not fill its shape {list(self.shape)}")
        if width == 4:
            return dtypes.unpack(self.data, self.dtype, count)
        # Kernels rely on a bool being 0 or 1.
        data = self.data != 0 if self.dtype == dtypes.BOOL else self.data
        return data.view(self.dtype)
