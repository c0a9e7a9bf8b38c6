"""Softmax, and the layers that only training makes more than a scale and a shift."""

import math

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends.onnx import open_sizes
from qdialect.frontends.onnx.reader import Operator, converts
from qdialect.frontends.onnx.scales import Parameters
from qdialect.ir import types
from qdialect.ir.errors import Error


def _rows(op: Operator, x: Tensor, opset: int, default_axis: int) -> tuple[Tensor, int]:
    """`x` and the axis of its softmax. Before opset 13, the later axes are part of it."""
    axis = open_sizes.axis_of(op.attribute("axis", "INT", default_axis), len(x.shape))
    if opset < 13 and x.shape[axis + 1 :]:
        x = q.reshape(x, [*x.shape[:axis], math.prod(types.static(x.shape[axis:]))])
    return x, axis


@converts("Softmax", inputs=1)
def softmax(op: Operator, x: Tensor) -> Tensor:
    rows, axis = _rows(op, x, op.opset, default_axis=1 if op.opset < 13 else -1)
    return q.reshape(q.softmax(rows, axis, profile=op.profile), x.shape)


@converts("com.microsoft.QLinearSoftmax", inputs=2, optional=3)
def qlinear_softmax(op: Operator, *inputs: Tensor) -> Tensor:
    rows, axis = _rows(op, inputs[0], op.attribute("opset", "INT", op.opset), default_axis=-1)
    codes = Parameters.at(op, inputs, 1).holding(rows)
    to = Parameters.at(op, inputs, 3).result_like(rows)
    result = q.apply("q.softmax", codes, to=to, axis=axis, profile=op.profile)
    return q.storage_cast(q.reshape(result, inputs[0].shape))


@converts("BatchNormalization", inputs=5)
def batch_normalization(op: Operator, x: Tensor, *statistics: Tensor) -> Tensor:
    if op.attribute("training_mode", "INT"):
        raise Error("training is not supported")
    op.allow("momentum")  # Only training uses it.
    fold, ones = open_sizes.folded, [1] * (len(x.shape) - 2)
    scale, bias, mean, variance = (
        fold(q.reshape(fold(values.to(x.dtype)), [*values.shape, *ones])) for values in statistics
    )
    deviation = fold(q.sqrt(fold(variance + op.attribute("epsilon", "FLOAT", 1e-5))))
    factor = fold(scale / deviation)
    return x * factor + fold(bias - fold(mean * factor))


@converts("Dropout", inputs=1, optional=2)
def dropout(
    op: Operator, x: Tensor, ratio: Tensor | None = None, training: Tensor | None = None
) -> list[Tensor]:
    if training is not None and (training.constant is None or training.constant.any()):
        raise Error("training is not supported")
    op.allow("ratio", "seed")  # Only training uses them.
    if not any(op.outputs[1:]):
        return [x]
    return [x, q.compare(x, "eq", x) | q.compare(x, "ne", x)]
