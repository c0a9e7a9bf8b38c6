"""The dialects that lowered programs are written in."""

from functools import partial
from importlib import import_module

from xdsl.context import Context
from xdsl.ir import Dialect

_MODULES = {
    "arith": ("qdialect.lowering.workarounds", "ARITH"),
    "llvm": ("qdialect.lowering.workarounds", "LLVM"),
    "qv": ("qdialect.lowering.qv", "QV"),
    "cf": ("xdsl.dialects.cf", "Cf"),
    "math": ("xdsl.dialects.math", "Math"),
    "memref": ("qdialect.lowering.workarounds", "MEMREF"),
    "scf": ("xdsl.dialects.scf", "Scf"),
    "vector": ("xdsl.dialects.vector", "Vector"),
}


def load_dialect(name: str) -> Dialect:
    module, attribute = _MODULES[name]
    dialect: Dialect = getattr(import_module(module), attribute)
    return dialect


def register_lowered_dialects(context: Context) -> None:
    """Lets `context` parse lowered programs. A dialect is imported when the text first uses it."""
    for name in _MODULES:
        context.register_dialect(name, partial(load_dialect, name))
