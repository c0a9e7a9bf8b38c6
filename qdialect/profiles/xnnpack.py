"""XNNPACK's kernels."""

from qdialect.profiles.profile import register_profile

XNNPACK = register_profile("xnnpack", inherits="litert")
