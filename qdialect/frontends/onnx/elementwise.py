"""Element-wise arithmetic."""

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends.onnx.reader import Operator, converts

_UNARY = {"Reciprocal": "q.recip", "Sqrt": "q.sqrt"}
_BINARY = {"Add": "q.add", "Sub": "q.sub", "Mul": "q.mul"}


@converts(*_UNARY, inputs=1)
def unary(op: Operator, x: Tensor) -> Tensor:
    return q.apply(_UNARY[op.name], x, profile=op.profile)


@converts(*_BINARY, inputs=2)
def binary(op: Operator, a: Tensor, b: Tensor) -> Tensor:
    return q.apply(_BINARY[op.name], a, b, profile=op.profile)
