"""Decodes the protocol buffers of an .onnx file into plain Python values."""

import math
from pathlib import Path
from typing import TypeAlias

import numpy as np
import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from onnx import helper, numpy_helper

from qdialect.frontends import allowance, graph
from qdialect.frontends.onnx import external
from qdialect.ir import dtypes, limits
from qdialect.ir.dtypes import Array, DType
from qdialect.ir.errors import Error
from qdialect.ir.integer_math import ceil_div
from qdialect.ir.types import Shape

STANDARD_DOMAINS = ("", "ai.onnx")

Stored: TypeAlias = onnx.TensorProto | onnx.SparseTensorProto


def open_model(contents: bytes) -> onnx.ModelProto:
    model = onnx.ModelProto()
    try:
        model.ParseFromString(contents)
    except DecodeError:
        model.Clear()
    # A file that is cut between two fields still parses.
    if not model.HasField("graph") or not model.opset_import:
        raise Error("the file is truncated or corrupt, or not an .onnx file")
    return model


def opset_of(model: onnx.ModelProto, default: int) -> int:
    """The version of the standard operators that the model uses."""
    versions = (entry.version for entry in model.opset_import if entry.domain in STANDARD_DOMAINS)
    return max(versions, default=default)


def stated_types(main: onnx.GraphProto) -> dict[str, onnx.TypeProto]:
    return {entry.name: entry.type for entry in (*main.value_info, *main.output, *main.input)}


def dtype_of(code: int) -> DType:
    """The dtype for a `TensorProto.DataType`."""
    if code in helper.get_all_tensor_dtypes():
        if (dtype := helper.tensor_dtype_to_np_dtype(code)) in dtypes.ALL:
            return dtype
        raise Error(f"the element type {onnx.TensorProto.DataType.Name(code)} is not supported")
    raise Error(f"the element type {code} is not supported")


def shape_of(type: onnx.TypeProto.Tensor) -> Shape | None:
    """The stated shape. A size that is named, negative or absent is open."""
    if not type.HasField("shape"):
        return None
    return tuple(
        size.dim_value if size.HasField("dim_value") and size.dim_value >= 0 else None
        for size in type.shape.dim
    )


def elements_of(tensor: Stored, folder: Path) -> Array:
    """The elements of a constant. They may lie in another file in the model's `folder`."""
    if min(shape := tuple(tensor.dims), default=0) < 0:
        raise Error(f"a size cannot be negative, as in {list(shape)}")
    limits.check_shape(shape)
    if isinstance(tensor, onnx.SparseTensorProto):
        values, indices = (elements_of(part, folder) for part in (tensor.values, tensor.indices))
        return _dense(values, indices, shape)
    dtype = dtype_of(tensor.data_type)
    count = math.prod(shape)
    width = dtypes.bits(dtype) if dtypes.is_sub_byte(dtype) else 8 * dtype.itemsize
    size = ceil_div(count * width, 8)
    with graph.naming("its data cannot be read"):
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            data = external.read(tensor, folder, size)
            if dtype != dtypes.BOOL and not dtypes.is_sub_byte(dtype):
                return data.view(dtype).reshape(shape)
            tensor = onnx.TensorProto(data_type=tensor.data_type, dims=shape, raw_data=bytes(data))
        if tensor.HasField("raw_data") and (stored := len(tensor.raw_data)) != size:
            raise Error(f"{stored} bytes do not fill its shape {list(shape)}")
        try:
            elements = numpy_helper.to_array(tensor)
        except (ValueError, TypeError) as error:
            raise Error(error) from None
    # Kernels rely on a bool being 0 or 1.
    return np.asarray(elements.view(dtypes.U8) != 0) if dtype == dtypes.BOOL else elements


def _dense(values: Array, indices: Array, shape: tuple[int, ...]) -> Array:
    """Each value has a flat index, or a row of indices."""
    allowance.spend_on_array(shape, values.dtype)
    dense = np.zeros(shape, values.dtype)
    target, rows = (dense.reshape(-1), indices[:, None]) if indices.ndim == 1 else (dense, indices)
    is_valid = values.ndim == 1 and rows.shape == (values.size, target.ndim) and target.ndim
    if not is_valid or rows.dtype != dtypes.I64 or ((rows < 0) | (rows >= target.shape)).any():
        raise Error(f"its sparse indices do not fit its values and its shape {list(shape)}")
    target[tuple(rows.T)] = values
    return dense
