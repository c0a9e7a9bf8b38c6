"""The inputs and outputs of a program, and the check of arrays against them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute

from qdialect.ir import dtypes, program, types
from qdialect.ir.dtypes import Array, DType
from qdialect.ir.errors import Error
from qdialect.ir.io_types import IODataType
from qdialect.ir.literals import exact_array
from qdialect.ir.state import input_count
from qdialect.ir.types import Shape, fits, format_shape


@dataclass(frozen=True)
class TensorInfo:
    """An input or an output of a program."""

    name: str
    shape: Shape
    """`None` stands for a size that is read at each call."""
    dtype: DType
    """Of the arrays that are passed: the storage type, if the tensor is quantized."""
    scale: Any
    """A float, an array of them if per axis or blocked, or `None` if the tensor is plain."""
    zero_point: Any

    @property
    def io_type(self) -> IODataType:
        """TensorFlow Lite's code for `dtype`; `UNKNOWN` if it has none."""
        return IODataType.of(self.dtype)

    @staticmethod
    def of(name: str, type: Attribute) -> "TensorInfo":
        scale: Any = None
        zero_point: Any = None
        if (grid := types.quantization_of(type)) is not None:
            scale, zero_point = grid.scale, grid.zero_point
            if grid.is_per_tensor:
                scale, zero_point = grid.scales[0], grid.zero_points[0]
        return TensorInfo(name, types.shape_of(type), types.dtype_of(type), scale, zero_point)


def inputs_of(function: FuncOp) -> tuple[TensorInfo, ...]:
    return tuple(map(TensorInfo.of, program.input_names(function), function.function_type.inputs))


def outputs_of(function: FuncOp) -> tuple[TensorInfo, ...]:
    return tuple(map(TensorInfo.of, program.output_names(function), function.function_type.outputs))


def states_of(function: FuncOp) -> tuple[TensorInfo, ...]:
    state_types = function.function_type.inputs.data[input_count(function) :]
    return tuple(map(TensorInfo.of, program.state_names(function), state_types))


def check_array(info: TensorInfo, array: Array, role: str) -> None:
    """Raises unless `array` has the dtype and the static sizes of `info`."""
    needs = []
    if array.dtype != info.dtype:
        needs.append(f"dtype {info.dtype}, not {array.dtype}")
    if not fits(array.shape, info.shape):
        needs.append(f"shape {format_shape(info.shape)}, not {format_shape(array.shape)}")
    if needs:
        raise Error(f"{role} {info.name!r} must have {', and '.join(needs)}")


def checked_inputs(infos: Sequence[TensorInfo], given: Sequence[Any]) -> list[Array]:
    """`given` as contiguous, aligned, native arrays. Python numbers and lists take the dtype."""
    if len(given) != len(infos):
        names = ", ".join(repr(info.name) for info in infos)
        raise Error(f"the program takes {len(infos)} inputs ({names}), not {len(given)}")
    arrays = []
    for info, value in zip(infos, given):
        if isinstance(value, int | float | list | tuple) and not isinstance(value, np.generic):
            value = exact_array(value, info.dtype)
        array = np.asarray(value)
        native = array.dtype if array.dtype.isnative else array.dtype.newbyteorder()
        array = np.require(array, native, ["C", "A", "E"])
        check_array(info, array, "input")
        # Equal dtypes, such as `long` and `long long`, can be distinct objects.
        arrays.append(_clean(array.view(info.dtype)))
    return arrays


def _clean(array: Array) -> Array:
    """An array of under 8 bits made as a view of bytes may have stray high bits."""
    if array.dtype == dtypes.BOOL:
        return np.asarray(array.view(dtypes.U8) != 0)
    return dtypes.low_bits(array, array.dtype) if dtypes.is_sub_byte(array.dtype) else array
