"""ONNX Runtime's fused kernels."""

from qdialect.profiles.profile import register_profile

ONNXRUNTIME = register_profile("onnxruntime", inherits="onnx")
