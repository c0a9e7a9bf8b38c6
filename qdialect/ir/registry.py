"""Every op class and every profile by name.

Ops and profiles add themselves here as they are defined. They are written with the builder and the
attributes, which so can find them without importing them.
"""

from typing import Any

from qdialect.ir.errors import Error, nearest

OPS: dict[str, Any] = {}
"""`ops/base.py` fills this, and has it with its type."""

PROFILES: dict[str, Any] = {}
"""`profiles/profile.py` fills this, and has it with its type."""

DEFAULT_PROFILE = "onnx"


def find_op(name: str) -> Any:
    if name not in OPS:
        raise Error(f"unknown op {name!r}; the nearest is {nearest(str(name), OPS)}")
    return OPS[name]
