"""Programs as .onnx files in Q/DQ form. Importing a family of ops registers its rules."""

from qdialect.exporters.onnx import elementwise, layers, movement, transformers
from qdialect.exporters.onnx.model import ModelWriter

__all__ = ["ModelWriter", "elementwise", "layers", "movement", "transformers"]
