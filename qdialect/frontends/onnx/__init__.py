"""The .onnx reader. Importing a family of operators registers its converters."""

from qdialect.frontends.onnx import constants, elementwise, movement, quantization, reductions
from qdialect.frontends.onnx.reader import Reader

__all__ = ["Reader", "constants", "elementwise", "movement", "quantization", "reductions"]
