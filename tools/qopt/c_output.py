"""`qopt -t obj` and `-t header`: an object file and the C header that declares it."""

from argparse import Namespace
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from qdialect.ir.errors import Error
from qdialect.lowering.aot import build as ahead_of_time
from qdialect.lowering.plan.to_kernels import functions_on_tensors
from qdialect.lowering.targets import Target


def emit(module: ModuleOp, target: Target, options: Namespace) -> tuple[bytes, dict[str, bytes]]:
    """The main output, and the header by its path if one is to be written too."""
    count = len(functions_on_tensors(module) or ahead_of_time.exported_functions(module))
    # Several functions keep their own names.
    name = options.name or (_stem(options) if count == 1 else None)
    built = ahead_of_time.build(module, target, name)
    header = built.header.encode()
    if options.emit == "header":
        return header, {}
    output = _regular_file(options.output_file)
    path = options.header or (output and str(output.with_suffix(".h")))
    if path and Path(path).resolve() == Path(options.output_file or "-").resolve():
        raise Error(f"the object and its header would both go to {path}; give another --header")
    return built.code, {path: header} if path else {}


def _regular_file(name: str | None) -> Path | None:
    """`None` for a standard stream, a device or a pipe."""
    if name is None or name == "-" or name.startswith("/dev/"):
        return None
    return path if (path := Path(name)).is_file() or not path.exists() else None


def _stem(options: Namespace) -> str | None:
    path = _regular_file(options.output_file) or _regular_file(options.file)
    return path.stem if path else None
