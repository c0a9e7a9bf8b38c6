"""An xDSL dialect and compiler for exact, fast quantized tensor arithmetic.

The names in `__all__` and in `qdialect.q.__all__` are public, as docs/compatibility.md says.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

__all__ = [
    "Accumulator",
    "ArithmeticOp",
    "Codes",
    "CompiledFunction",
    "Equivalence",
    "Error",
    "Grid",
    "IODataType",
    "Profile",
    "QFunctions",
    "Report",
    "Tensor",
    "TensorInfo",
    "accumulators",
    "build",
    "compile",
    "control",
    "costs",
    "diff",
    "equivalent",
    "evaluate",
    "load",
    "new_context",
    "parse",
    "q",
    "quantize",
    "quantized",
    "register_op",
    "register_pass",
    "register_profile",
    "register_rounding",
    "run_passes",
    "save",
    "tensor",
    "to_text",
    "trace",
]

if TYPE_CHECKING:
    from qdialect.api import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        # Looked up on first use, so that importing one layer does not import them all.
        if name not in __all__:
            raise AttributeError(f"module 'qdialect' has no attribute {name!r}")
        if name in ("control", "q"):
            return import_module(f"qdialect.{name}")
        globals()[name] = getattr(import_module("qdialect.api"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
