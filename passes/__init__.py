"""Rewrites and analyses from q ops to q ops. None of them knows a CPU."""

from collections.abc import Callable
from importlib import import_module

from xdsl.passes import ModulePass


def _lazy(stem: str) -> Callable[[], type[ModulePass]]:
    def load() -> type[ModulePass]:
        found: type[ModulePass] = getattr(
            import_module(f"{__name__}.{stem}"), f"{stem.title()}Pass"
        )
        return found

    return load


PASSES: dict[str, Callable[[], type[ModulePass]]] = {
    f"q-{stem}": _lazy(stem) for stem in ("declutter", "quantize", "legalize", "tabulate", "fuse")
}
"""Each pass by name, imported when it is first asked for."""
