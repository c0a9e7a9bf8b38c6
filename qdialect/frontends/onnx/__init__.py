"""The .onnx reader. Importing a family of operators registers its converters."""

from qdialect.frontends.onnx import (  # noqa: F401
    constants,
    elementwise,
    joining,
    movement,
    normalization,
    pooling,
    products,
    quantization,
    reductions,
)
from qdialect.frontends.onnx.reader import Reader

__all__ = ["Reader"]
