"""Every op class by name.

Ops write their formulas with the builder and find their recipes in profiles, so neither of those
can import them.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from qdialect.ir.errors import Error, nearest

if TYPE_CHECKING:
    from qdialect.ops.base import QOp

OPS: dict[str, type[QOp]] = {}


def find_op(name: str) -> type[QOp]:
    if name not in OPS:
        # A process may build a constant before anything else has needed the dialect.
        import_module("qdialect.dialect")
    if name not in OPS:
        raise Error(f"unknown op {name!r}; the nearest is {nearest(str(name), OPS)}")
    return OPS[name]
