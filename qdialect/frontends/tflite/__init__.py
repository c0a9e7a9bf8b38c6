"""The .tflite reader. Importing a family of operators registers its converters."""

from qdialect.frontends.tflite import (
    activations,
    elementwise,
    joining,
    movement,
    products,
    quantization,
    reductions,
    slicing,
    windows,
)
from qdialect.frontends.tflite.reader import Reader

__all__ = [
    "Reader",
    "activations",
    "elementwise",
    "joining",
    "movement",
    "products",
    "quantization",
    "reductions",
    "slicing",
    "windows",
]
