"""The dialects that lowered programs, and the branches and loops of any, are written in."""

from functools import cache, partial
from importlib import import_module

from xdsl.context import Context
from xdsl.ir import Dialect

_MODULES = {
    "arith": ("qdialect.lowering.xdsl_fixes.dialects", "arith_dialect"),
    "llvm": ("qdialect.lowering.xdsl_fixes.dialects", "llvm_dialect"),
    "qv": ("qdialect.lowering.vector.dialect", "QV"),
    "qk": ("qdialect.lowering.qk.dialect", "QK"),
    "math": ("xdsl.dialects.math", "Math"),
    "memref": ("qdialect.lowering.xdsl_fixes.dialects", "memref_dialect"),
    "scf": ("xdsl.dialects.scf", "Scf"),
    "tensor": ("xdsl.dialects.tensor", "Tensor"),
    "vector": ("qdialect.lowering.xdsl_fixes.dialects", "vector_dialect"),
    "ub": ("xdsl.dialects.ub", "UB"),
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
