"""Conversions between floats and codes."""

from qdialect import q
from qdialect.builder import Tensor
from qdialect.dtypes import F16, F32
from qdialect.frontends.tflite.reader import Operator, converts, folded


@converts("QUANTIZE", inputs=1)
def quantize(op: Operator, x: Tensor) -> Tensor:
    return q.quantize(x, op.to, profile=op.profile)


@converts("DEQUANTIZE", inputs=1)
def dequantize(op: Operator, x: Tensor) -> Tensor:
    # The same operator widens the weights of a float16 model.
    return folded(x.to(F32)) if x.dtype == F16 else q.dequantize(x, profile=op.profile)
