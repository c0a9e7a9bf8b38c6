"""Every op class and every profile by name.

Ops and profiles add themselves here as they are defined. They are written with the builder and the
attributes, which so can find them without importing them.
"""

from typing import Any

from qdialect.ir.errors import Error, nearest

OPS: dict[str, Any] = {}
"""`ops/registration.py` fills this, and `ops/base.py` has it with its type."""


class _Profiles(dict[str, Any]):
    """A name may go on with arguments, as `npu(bits=12)` does. Only plain names are listed."""

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and super().__contains__(name.partition("(")[0])

    def __missing__(self, name: str) -> Any:
        plain, bracket, arguments = name.partition("(")
        if not bracket:
            raise KeyError(name)
        return self[plain].with_arguments(bracket + arguments)


PROFILES: dict[str, Any] = _Profiles()
"""`profiles/profile.py` fills this, and has it with its type."""

DEFAULT_PROFILE = "onnx"


def find_op(name: str) -> Any:
    if name not in OPS:
        raise Error(f"unknown op {name!r}; the nearest is {nearest(str(name), OPS)}")
    return OPS[name]
