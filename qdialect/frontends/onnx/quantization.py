"""Conversions between floats and codes. Between nodes, codes are plain integers, as in the file."""

from typing import Any

import numpy as np

from qdialect import dtypes, q, types
from qdialect.builder import Tensor
from qdialect.dtypes import DType
from qdialect.errors import Error
from qdialect.frontends.graph import naming
from qdialect.frontends.onnx import schema
from qdialect.frontends.onnx.reader import Operator, converts
from qdialect.types import QuantizedType


@converts("QuantizeLinear", inputs=2, optional=1)
def quantize(op: Operator, x: Tensor, scale: Tensor, zero_point: Tensor | None = None) -> Tensor:
    _check_like_scale(op, "precision", scale)
    storage = _stated_dtype(
        op, "output_dtype", dtypes.U8 if zero_point is None else zero_point.dtype
    )
    to = _quantized_type(op, storage, len(x.shape), scale, zero_point)
    return q.storage_cast(q.quantize(x, to, profile=op.profile))


@converts("DequantizeLinear", inputs=2, optional=1)
def dequantize(op: Operator, x: Tensor, scale: Tensor, zero_point: Tensor | None = None) -> Tensor:
    _check_like_scale(op, "output_dtype", scale)
    type = _quantized_type(op, x.dtype, len(x.shape), scale, zero_point)
    return q.dequantize(q.storage_cast(x, type), profile=op.profile)


def _stated_dtype(op: Operator, attribute: str, default: DType) -> DType:
    code = op.attribute(attribute, "INT")
    return schema.dtype_of(code) if code else default


def _check_like_scale(op: Operator, attribute: str, scale: Tensor) -> None:
    if _stated_dtype(op, attribute, scale.dtype) != scale.dtype:
        raise Error(f"{attribute} is supported only if it is the scale's type, {scale.dtype}")


def _quantized_type(
    op: Operator, storage: DType, rank: int, scale: Tensor, zero_point: Tensor | None
) -> QuantizedType:
    if zero_point is not None and zero_point.dtype != storage:
        raise Error(f"the zero point must be {storage}, like the codes, not {zero_point.dtype}")
    scales = scale.constant
    zero_points = np.array(0) if zero_point is None else zero_point.constant
    if scales is None or zero_points is None:
        raise Error("the scale and the zero point must be constants")
    layout: dict[str, Any] = {}
    if scales.size == 1 == zero_points.size:
        scales, zero_points = scales.reshape(()), zero_points.reshape(())
    else:
        layout = _layout(op, rank)
    with naming(f"tensor {op.inputs[1]!r}"):
        offsets = zero_points.astype(dtypes.I64)
        return types.quantized(storage, scales, offsets, expressed=scale.dtype, **layout)


def _layout(op: Operator, rank: int) -> dict[str, Any]:
    """Which codes share a scale, as arguments of `types.quantized`."""
    axis = op.attribute("axis", "INT", 1)
    if not -rank <= axis < rank:
        raise Error(f"a tensor of rank {rank} has no axis {axis}")
    if size := op.attribute("block_size", "INT"):
        return {"blocks": dict.fromkeys(range(rank), 1) | {axis % rank: size}}
    return {"axis": axis % rank}
