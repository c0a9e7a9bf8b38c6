"""Compiles programs for this machine and calls them on numpy arrays."""

from qdialect.lowering.jit.function import CompiledFunction
from qdialect.lowering.jit.timing import time_steps

__all__ = ["CompiledFunction", "time_steps"]
