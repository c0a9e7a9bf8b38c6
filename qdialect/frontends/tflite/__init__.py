"""The .tflite reader. Importing a family of operators registers its converters."""

from qdialect.frontends.tflite import activations, elementwise, movement, quantization, reductions
from qdialect.frontends.tflite.reader import Reader

__all__ = ["Reader", "activations", "elementwise", "movement", "quantization", "reductions"]
