"""Programs as .tflite files. Importing a family of ops registers its rules."""

from qdialect.exporters.tflite import elementwise, layers, movement
from qdialect.exporters.tflite.model import ModelWriter

__all__ = ["ModelWriter", "elementwise", "layers", "movement"]
