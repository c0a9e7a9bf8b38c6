"""A program in a form that another process, on any CPU, can compile again."""

from collections.abc import Iterator
from importlib import import_module
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from qdialect import text
from qdialect.ir.attributes import RoundingAttr
from qdialect.ir.errors import Error
from qdialect.lowering.dialects import register_lowered_dialects
from qdialect.ops.profiled import ProfiledOp
from qdialect.profiles.profile import PROFILES


class Source(NamedTuple):
    text: str
    extensions: tuple[str, ...]
    """The modules that define the user's ops, roundings and recipes that the program needs."""

    @staticmethod
    def of(module: ModuleOp) -> "Source":
        modules = {getattr(code, "__module__", "") for code in _definitions(module)}
        # A script can't be imported by name; it has to register its own in the worker.
        ours = ("", "__main__", "__mp_main__", "qdialect", "xdsl")
        foreign = sorted(name for name in modules if name.partition(".")[0] not in ours)
        return Source(text.to_text(module), tuple(foreign))

    def parse(self) -> ModuleOp:
        for name in self.extensions:
            try:
                import_module(name)
            except ImportError as error:
                raise Error(f"the pickled function needs the extension {name}: {error}") from None
        register_lowered_dialects(context := text.language_context())
        return text.parse(context, self.text, "<pickled function>")


def _definitions(module: ModuleOp) -> Iterator[object]:
    for op in module.walk():
        yield type(op)
        yield from (p.function for p in op.properties.values() if isinstance(p, RoundingAttr))
        if isinstance(op, ProfiledOp) and op.is_quantized:
            profile = PROFILES[op.profile.data]
            # All of its own recipes, as only their module can register the profile's name.
            yield from profile.recipes.values()
            yield from (recipe for _, recipe in profile.candidates(op.name))
