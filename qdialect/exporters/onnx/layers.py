"""Products, pools, reductions and softmax, in the forms that ONNX Runtime fuses."""

from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from qdialect import q
from qdialect.builder import Tensor
from qdialect.exporters.onnx.model import ModelWriter, Order, integers, natural, type_code, writes
from qdialect.exporters.writer import Outcome, as_rows
from qdialect.ir import dtypes
from qdialect.ir.errors import Error
from qdialect.ir.types import element_of, shape_of, static
from qdialect.ops.normalization import NormalizationOp, SoftmaxOp
from qdialect.ops.pooling import AveragePoolOp, PoolOp
from qdialect.ops.products import ConvOp, MatmulOp, ProductOp
from qdialect.ops.reductions import MeanOp, ReductionOp
from qdialect.ops.sliding import SlidingOp


def _channels_second(value: SSAValue) -> Order:
    first, *middle, last = natural(value)
    return (first, last, *middle)


def _sliding(op: SlidingOp) -> dict[str, Any]:
    before, after = (amounts[1:-1] for amounts in op.paddings)
    dilations = {"dilations": op.window_dilations} if max(op.window_dilations) > 1 else {}
    return {"strides": op.window_strides, "pads": [*before, *after], **dilations}


@writes("conv")
def _convolution(writer: ModelWriter, op: ConvOp) -> Outcome:
    if op.is_quantized or op.dtype not in dtypes.FLOATS:
        return False
    x, w, *bias = op.operands
    order, window = _channels_second(x), static(shape_of(w.type)[1:-1])
    inputs = [writer.name(x, order), writer.name(w, order), *map(writer.name, bias)]
    attributes = {"group": op.props.groups, "kernel_shape": window, **_sliding(op)}
    return writer.emit(op, "Conv", inputs, order, **attributes)


@writes("matmul", "fully_connected")
def _matrix_product(writer: ModelWriter, op: ProductOp) -> Outcome:
    """Only a Gemm has a bias, and it takes only matrices."""
    x, w, *bias = (Tensor(value) for value in op.inputs)
    is_matmul, to = isinstance(op, MatmulOp), element_of(op.result.type)
    if op.is_quantized:
        if len(w.shape) > 2 and bias:
            writer.differs("it adds the bias of a batched product in floats")
        if (
            op.has_run_time_scales
            or len(x.shape) == 2
            or len(w.shape) > 2
            or (is_matmul and not bias)
        ):
            return False
        return as_rows(op, lambda rows: op.like(rows, w, *bias, to=to))
    if op.dtype in dtypes.FLOATS and len(x.shape) == len(w.shape) == 2 and (bias or not is_matmul):
        return writer.emit(
            op, "Gemm", list(map(writer.name, op.operands)), transB=int(not is_matmul)
        )
    if not is_matmul:
        return False
    if bias:
        return q.matmul(x, w, to=op.dtype) + bias[0]
    factors = [
        writer.name(t.value)
        if t.dtype == op.dtype
        else writer.node("Cast", [writer.name(t.value)], to=type_code(op.dtype))
        for t in (x, w)
    ]
    return writer.emit(op, "MatMul", factors)


@writes("max_pool", "average_pool")
def _pool(writer: ModelWriter, op: PoolOp) -> Outcome:
    if op.is_quantized:
        return False
    order, window = _channels_second(x := op.input), op.props.window
    inputs, attributes = [writer.name(x, order)], {"kernel_shape": window, **_sliding(op)}
    if not isinstance(op, AveragePoolOp):
        return writer.emit(op, "MaxPool", inputs, order, **attributes)
    if window == shape_of(x.type)[1:-1] and not np.any(op.paddings):
        return writer.emit(op, "GlobalAveragePool", inputs, order)
    if op.overhang is not None:
        overhang = [*[0] * len(window), *op.props.overhang]
        attributes |= {"pads": np.subtract(attributes["pads"], overhang).tolist(), "ceil_mode": 1}
    return writer.emit(
        op, "AveragePool", inputs, order, count_include_pad=int(op.counts_padding), **attributes
    )


@writes("mean")
def _mean(writer: ModelWriter, op: MeanOp) -> Outcome:
    """ONNX Runtime has a kernel on codes for the average over all axes but the first two."""
    x, shape = Tensor(op.input), shape_of(op.result.type)
    kept = [axis for axis in natural(x.value) if axis not in op.reduced]
    is_global = len(kept) == 2 and bool(op.reduced)
    if op.is_quantized and not is_global and not op.has_run_time_scales:
        if shape.count(None) > 1:
            raise Error("it needs all but one of its `?` sizes; give the input shapes")
        rows = q.reshape(q.transpose(x, [*kept, *op.reduced]), [-1, 1, op.count(x)])
        return q.reshape(op.like(rows, to=element_of(op.result.type), axes=[2]), shape)
    if op.is_quantized or not is_global:
        return _reduction(writer, op)
    order = (*kept, *op.reduced)
    return writer.emit(op, "GlobalAveragePool", [writer.name(x.value, order)], order)


@writes("reduce_min", "reduce_max", "reduce_sum")
def _reduction(writer: ModelWriter, op: ReductionOp) -> Outcome:
    x = Tensor(op.input)
    if isinstance(op, MeanOp) and op.is_quantized:
        return False
    if x.dtype != op.dtype:
        return op.like(x.to(op.dtype))
    order = writer.order_of(x.value)
    inputs = writer.name(x.value, order), integers([order.index(axis) for axis in op.reduced])
    operator = f"Reduce{op.name.removeprefix('q.').removeprefix('reduce_').title()}"
    return writer.emit(op, operator, inputs, order) if op.reduced else x


@writes("argmax")
def _argmax(writer: ModelWriter, op: ReductionOp) -> Outcome:
    x = Tensor(op.input)
    if op.dtype != dtypes.I64:
        return op.like(x, to=dtypes.I64).to(op.dtype)
    order = writer.order_of(x.value)
    return writer.emit(
        op, "ArgMax", [writer.name(x.value, order)], order, axis=order.index(op.reduced[0])
    )


@writes("softmax", "log_softmax")
def _softmax(writer: ModelWriter, op: NormalizationOp) -> Outcome:
    if op.is_quantized:
        return False
    x = Tensor(op.input)
    if isinstance(op, SoftmaxOp) and op.props.beta != 1:
        return op.like(q.mul(x, op.props.beta), beta=1.0)
    operator = "Softmax" if isinstance(op, SoftmaxOp) else "LogSoftmax"
    return writer.emit(op, operator, [writer.name(x.value)], axis=op.props.axis)
