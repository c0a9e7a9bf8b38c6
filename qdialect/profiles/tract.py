"""tract's arithmetic."""

from qdialect.profiles.profile import register_profile

TRACT = register_profile("tract", inherits="onnx")
