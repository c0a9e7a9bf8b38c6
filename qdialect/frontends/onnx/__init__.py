"""The .onnx reader. Importing a family of operators registers its converters."""

from qdialect.frontends.onnx import (  # noqa: F401
    activations,
    attention,
    blocks,
    constants,
    control,
    dynamic,
    einsum,
    elementwise,
    indexing,
    joining,
    logic,
    movement,
    normalization,
    pooling,
    products,
    quantization,
    recurrent,
    reductions,
    resizing,
    transposed,
)
from qdialect.frontends.onnx.reader import Reader

__all__ = ["Reader"]
