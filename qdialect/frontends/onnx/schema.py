"""Decodes the protocol buffers of an .onnx file into plain Python values."""

from pathlib import Path

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from onnx import helper, numpy_helper
from onnx.checker import ValidationError

from qdialect import dtypes
from qdialect.dtypes import Array, DType
from qdialect.errors import Error
from qdialect.types import Shape

OLDEST_OPSET = 10
STANDARD_DOMAINS = ("", "ai.onnx")


def open_model(contents: bytes) -> tuple[onnx.GraphProto, int]:
    """The graph, and the version of the standard operators that it uses."""
    model = onnx.ModelProto()
    try:
        model.ParseFromString(contents)
    except DecodeError:
        model.Clear()
    # A file that is cut between two fields still parses.
    if not model.HasField("graph") or not model.opset_import:
        raise Error("the file is truncated or corrupt, or not an .onnx file")
    versions = [entry.version for entry in model.opset_import if entry.domain in STANDARD_DOMAINS]
    if (opset := max(versions, default=OLDEST_OPSET)) < OLDEST_OPSET:
        raise Error(f"opset {opset} is not supported; the oldest is {OLDEST_OPSET}")
    return model.graph, opset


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


def elements_of(tensor: onnx.TensorProto, folder: Path) -> Array:
    """The elements of a constant. They may lie in another file in the model's `folder`."""
    dtype_of(tensor.data_type)
    try:
        return numpy_helper.to_array(tensor, str(folder))
    except (ValueError, TypeError, OSError, ValidationError) as error:
        raise Error(f"its data cannot be read: {error}") from None
