"""`qopt -t obj` and `-t header`: an object file and the C header that declares it."""

import sys
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from xdsl.dialects.builtin import ModuleOp

from qdialect.ir.errors import Error
from qdialect.tools.common import cli
from qdialect.tools.qopt import microcontroller

if TYPE_CHECKING:
    from qdialect.lowering.targets import Target


def add_arguments(parser: cli.Parser) -> None:
    add = parser.add_argument
    add(
        "--header",
        type=cli.output_path,
        metavar="PATH",
        help="where -t obj writes the C header (default: beside OUT)",
    )
    add("--name", help="the entry symbol of -t obj and -t header (default: the file's stem)")
    add(
        "--io-in-arena",
        action="store_true",
        help="give the inputs and outputs places in the arena, which the layers then reuse",
    )
    microcontroller.add_arguments(parser)


def check_options(options: Namespace) -> None:
    if options.emit == "obj" and options.output_file is None and sys.stdout.isatty():
        raise Error("object code is binary; give -o")
    if options.header is not None and options.emit != "obj":
        raise Error("--header goes with -t obj")
    if options.name is not None and options.emit not in ("obj", "header"):
        raise Error("--name goes with -t obj or -t header")
    if options.io_in_arena and options.emit not in ("obj", "header"):
        raise Error("--io-in-arena goes with -t obj or -t header")
    microcontroller.apply_options(options)


def emit(module: ModuleOp, target: "Target", options: Namespace) -> tuple[bytes, dict[str, bytes]]:
    """The main output, and the header by its path if one is to be written too."""
    from qdialect.lowering.aot import build as ahead_of_time
    from qdialect.lowering.plan.to_kernels import functions_on_tensors

    count = len(functions_on_tensors(module) or ahead_of_time.exported_functions(module))
    # Several functions keep their own names.
    name = options.name or (_stem(options) if count == 1 else None)
    built = ahead_of_time.build(module, target, name, io_in_arena=options.io_in_arena)
    header = built.header.encode()
    if options.emit == "header":
        microcontroller.report(built, options)
        return header, {}
    output = _regular_file(options.output_file)
    path = options.header or (output and str(output.with_suffix(".h")))
    if path and Path(path).resolve() == Path(options.output_file or "-").resolve():
        raise Error(f"the object and its header would both go to {path}; give another --header")
    code = built.code
    microcontroller.report(built, options)
    return code, {path: header} if path else {}


def _regular_file(name: str | None) -> Path | None:
    """`None` for a standard stream, a device or a pipe."""
    if name is None or name == "-" or name.startswith("/dev/"):
        return None
    return path if (path := Path(name)).is_file() or not path.exists() else None


def _stem(options: Namespace) -> str | None:
    path = _regular_file(options.output_file) or _regular_file(options.file)
    return path.stem if path else None
