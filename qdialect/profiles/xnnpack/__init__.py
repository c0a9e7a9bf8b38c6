"""LiteRT 2.4.1 with its default settings on x86-64.

The XNNPACK delegate runs the nodes that it has kernels for. LiteRT's optimized kernels run the
rest, and some of those round unlike its reference kernels. Importing a family of ops registers
its recipes.
"""

from qdialect.profiles.xnnpack import (
    activations,
    arithmetic,
    products,
    quantization,
    reductions,
    resizing,
)
from qdialect.profiles.xnnpack.base import XNNPACK

__all__ = [
    "XNNPACK",
    "activations",
    "arithmetic",
    "products",
    "quantization",
    "reductions",
    "resizing",
]
