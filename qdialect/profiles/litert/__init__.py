"""LiteRT 2.4.1's reference kernels, and tflite-micro's portable ones where they differ.

Importing a family of ops registers its recipes.
"""

from qdialect.profiles.litert import (
    arithmetic,
    normalization,
    pooling,
    products,
    quantization,
    rectifiers,
    recurrent,
    resizing,
    softmax,
    transcendental,
)
from qdialect.profiles.litert.base import LITERT, MICRO

__all__ = [
    "LITERT",
    "MICRO",
    "arithmetic",
    "normalization",
    "pooling",
    "products",
    "quantization",
    "rectifiers",
    "recurrent",
    "resizing",
    "softmax",
    "transcendental",
]
