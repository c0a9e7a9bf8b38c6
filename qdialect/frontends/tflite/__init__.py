"""The .tflite reader. Importing a family of operators registers its converters."""

from qdialect.frontends.tflite import elementwise, quantization
from qdialect.frontends.tflite.reader import Reader

__all__ = ["Reader", "elementwise", "quantization"]
