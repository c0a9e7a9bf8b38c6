"""Rewrites and analyses from q ops to q ops. None of them knows a CPU."""

from collections.abc import Callable
from importlib import import_module

from xdsl.passes import ModulePass


def _lazy(stem: str) -> Callable[[], type[ModulePass]]:
    def load() -> type[ModulePass]:
        module = import_module(f"{__name__}.{stem}")
        found: type[ModulePass] = getattr(module, stem.title().replace("_", "") + "Pass")
        return found

    return load


PASSES: dict[str, Callable[[], type[ModulePass]]] = {
    "q-" + stem.replace("_", "-"): _lazy(stem)
    for stem in (
        "boundary",
        "declutter",
        "quantize",
        "legalize",
        "strength_reduce",
        "tabulate",
        "fuse",
    )
}
"""Each pass by name, imported when it is first asked for."""
