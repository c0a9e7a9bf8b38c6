"""Compiles programs for this machine and calls them on numpy arrays."""

from qdialect.lowering.jit.function import CompiledFunction, compile

__all__ = ["CompiledFunction", "compile"]
