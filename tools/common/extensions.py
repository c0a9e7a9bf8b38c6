"""Imports the code that registers a user's roundings, profiles, ops and passes."""

import os
import sys
import traceback
from collections.abc import Callable, Iterable
from functools import partial
from importlib import import_module
from importlib.metadata import entry_points
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path

from qdialect.ir.errors import Error

ENTRY_POINT_GROUP = "qdialect.extensions"

_loaded: set[Path] = set()
"""The file of each loaded module, or its folder if it is a package."""


def load_extensions(sources: Iterable[str] = ()) -> None:
    """Imports every installed extension, then each of `sources`: a .py file or a module's name."""
    import qdialect.dialect  # noqa: F401  (an extension may build on any op or profile of ours)
    from qdialect.profiles.profile import PROFILES

    for point in entry_points(group=ENTRY_POINT_GROUP):
        _load(f"the installed extension {point.name!r}", partial(_import_module, point.module))
    for source in sources:
        is_file = source.endswith(".py") or os.sep in source
        _load(f"--load {source}", partial(_import_file if is_file else _import_module, source))
    # Only now, since one file may have the recipe for an op of the next.
    for profile in PROFILES.values():
        profile.check()


def chain_of(error: BaseException) -> list[BaseException]:
    """`error`, then those that led to it, even if a `raise ... from None` hides them."""
    chain = [error]
    while (cause := chain[-1].__cause__ or chain[-1].__context__) and cause not in chain:
        chain.append(cause)
    return chain


def place_of(error: BaseException) -> str | None:
    """The last line in an extension that `error` or one of its causes passed through, if any."""
    places: list[tuple[str, int | None]] = []
    for link in chain_of(error):
        places += ((f.filename, f.lineno) for f in traceback.extract_tb(link.__traceback__))
        if isinstance(link, SyntaxError) and link.filename:
            places.append((link.filename, link.lineno))
    for file, line in reversed(places):
        if any(map(Path(file).resolve().is_relative_to, _loaded)):
            return f"{file}:{line}"
    return None


def blame(error: BaseException) -> str | None:
    """`error` in one line, with its place, if that is in an extension."""
    place = place_of(error)
    return place and f"{place}: {_describe(error)}"


def _describe(error: BaseException) -> str:
    message = error.msg if isinstance(error, SyntaxError) else str(error)
    return message if isinstance(error, Error) else f"{type(error).__name__}: {message}"


def _load(what: str, run: Callable[[], None]) -> None:
    from qdialect.ir.registry import OPS
    from qdialect.ops.base import QOp, TensorOp

    known = set(OPS)
    try:
        run()
    except (Exception, SystemExit) as error:
        raise Error(blame(error) or f"{what}: {_describe(error)}") from None
    for name, op in OPS.items():
        # Only our primitives have vector code, so an `evaluate` method would not compile.
        if name not in known and (
            op.formula in (QOp.formula, TensorOp.formula)
            or getattr(op, "evaluate", QOp.evaluate) is not QOp.evaluate
        ):
            raise Error(f"{what}: the op {name} needs a formula method, and no evaluate method")


def _search(folder: Path) -> None:
    # Last, so that a user's file can't hide a module that we import later.
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def _import_module(name: str) -> None:
    _search(Path.cwd())
    if (spec := find_spec(name)) is not None and spec.origin is not None:
        origin = Path(spec.origin).resolve()
        _loaded.add(origin.parent if spec.submodule_search_locations else origin)
    import_module(name)


def _import_file(source: str) -> None:
    path = Path(source).resolve()
    if not path.is_file():
        raise Error("no such file")
    _loaded.add(path)
    _search(path.parent)
    # Under its own name where that is free, so that an `import` of it does not run it again.
    name = path.stem
    found = find_spec(name) if name.isidentifier() and name != "__main__" else None
    if found is None or found.origin is None or Path(found.origin).resolve() != path:
        name = "_extension_" + os.fsencode(path).hex()
    if name in sys.modules:
        return
    spec = spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise Error("expected a .py file")
    sys.modules[name] = module = module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
