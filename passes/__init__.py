"""Rewrites and analyses from q ops to q ops. None of them knows a CPU."""

import dataclasses
import re
from collections.abc import Callable
from importlib import import_module
from typing import TypeVar

from xdsl.passes import ModulePass

from qdialect.ir.errors import Error

_PassT = TypeVar("_PassT", bound=ModulePass)


_LOWERING_PASSES = (
    *("q-prepare-products", "q-to-kernels", "q-to-vector", "q-to-llvm"),
    *("qk-choose-kernels", "qk-pack-weights", "qk-plan-arena"),
)
"""A later layer defines these, but their names are taken."""


def _lazy(stem: str, name: str = "") -> Callable[[], type[ModulePass]]:
    def load() -> type[ModulePass]:
        module = import_module(f"{__name__}.{stem}")
        found: type[ModulePass] = getattr(module, name or stem.title().replace("_", "") + "Pass")
        return found

    return load


PASSES: dict[str, Callable[[], type[ModulePass]]] = {
    "q-" + stem.replace("_", "-"): _lazy(stem)
    for stem in (
        "boundary",
        "inline",
        "declutter",
        "quantize",
        "blocks",
        "attention",
        "legalize",
        "strength_reduce",
        "tabulate",
        "fuse",
    )
} | {
    "tosa-to-q": _lazy("tosa.importing", "TosaToQPass"),
    "q-to-tosa": _lazy("tosa.exporting", "QToTosaPass"),
}
"""Each pass by name, imported when it is first asked for."""

_BUILT_IN = {*PASSES, *_LOWERING_PASSES}


def register_pass(pass_class: type[_PassT]) -> type[_PassT]:
    """Makes an xDSL `ModulePass` known to `qopt -p` by its `name`. Its fields are its options."""
    if not (isinstance(pass_class, type) and issubclass(pass_class, ModulePass)):
        raise Error(f"a pass is a subclass of xdsl.passes.ModulePass, unlike {pass_class!r}")
    name = getattr(pass_class, "name", None)
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_][\w-]*", name):
        raise Error(f'{pass_class.__name__} needs a name such as "my-pass", not {name!r}')
    if name in _BUILT_IN:
        raise Error(f"there is already a pass named {name}")
    if getattr(pass_class, "__abstractmethods__", None):
        raise Error(f"the pass {name} needs a method apply(self, ctx, op)")
    if "__dataclass_fields__" not in vars(pass_class):
        dataclasses.dataclass(frozen=True)(pass_class)
    PASSES[name] = lambda: pass_class
    return pass_class
