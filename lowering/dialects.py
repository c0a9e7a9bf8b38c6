"""The dialects that lowered programs are written in."""

from functools import cache, partial
from importlib import import_module

from xdsl.context import Context
from xdsl.ir import Dialect

_MODULES = {
    "arith": ("qdialect.lowering.xdsl_fixes", "arith_dialect"),
    "llvm": ("qdialect.lowering.xdsl_fixes", "llvm_dialect"),
    "qv": ("qdialect.lowering.vector.qv", "QV"),
    "cf": ("xdsl.dialects.cf", "Cf"),
    "math": ("xdsl.dialects.math", "Math"),
    "memref": ("qdialect.lowering.xdsl_fixes", "memref_dialect"),
    "scf": ("xdsl.dialects.scf", "Scf"),
    "vector": ("xdsl.dialects.vector", "Vector"),
}


@cache
def load_dialect(name: str) -> Dialect:
    module, attribute = _MODULES[name]
    found = getattr(import_module(module), attribute)
    dialect: Dialect = found if isinstance(found, Dialect) else found()
    return dialect


def register_lowered_dialects(context: Context) -> None:
    """Lets `context` parse lowered programs. A dialect is imported when the text first uses it."""
    for name in _MODULES:
        context.register_dialect(name, partial(load_dialect, name))
