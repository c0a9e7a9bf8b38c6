"""The op and attribute classes of the q dialect: `from qdialect.ops import AddOp`.

Each module here holds a family of ops, with their functions for `qdialect.q`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qdialect.classes import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        # Looked up on first use, so that importing one family does not import them all.
        if name[0].isupper() or name == "__all__":
            classes = import_module("qdialect.classes").CLASSES
            globals().update(classes, __all__=sorted(classes))
        if name not in globals():
            raise AttributeError(f"module 'qdialect.ops' has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return __getattr__("__all__")
