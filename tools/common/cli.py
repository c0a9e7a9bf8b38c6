"""What every tool shares: its common options, its way of failing and its way of writing."""

import argparse
import functools
import io
import os
import re
import shlex
import sys
import traceback
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from xdsl.dialects.builtin import ModuleOp

from qdialect import __version__, api
from qdialect.files import reporting_os_errors, write_bytes
from qdialect.frontends.messages import Cut, RefusedModelError, as_keywords
from qdialect.ir.errors import Error, printable
from qdialect.tools.common import extensions
from qdialect.tools.launch import FAILED, INTERRUPTED

_BROKEN_PIPE = 141
"""What a shell reports for a process that SIGPIPE ended."""

OUTPUT_FLAGS = "-o", "--output-file", "--output"
"""The last would otherwise be short for `--outputs` too."""

Arguments = Sequence[str] | None


class Parser(argparse.ArgumentParser):
    """A parser with the options that say how a program is read, and for which CPU."""

    def __init__(self, name: str, description: str) -> None:
        super().__init__(prog=name, description=description)
        add = self.add_argument
        add("-v", "--version", action="version", version=f"{name} {__version__}")
        add("--profile", help="whose arithmetic the quantized ops use, such as onnx or litert")
        add("--raw", action="store_true", help="apply neither tosa-to-q nor q-quantize on reading")
        add(
            "--shape",
            action="append",
            default=[],
            type=_named_shape,
            metavar="NAME=1x2x3",
            help="the shape of an input; may be repeated",
        )
        for side in ("inputs", "outputs"):
            add(
                f"--{side}",
                dest=f"cut_{side}",
                action="extend",
                type=_names,
                metavar="A,B",
                help=f"cut the model, so that the tensors of these names are its {side}",
            )
        add("--cpu", metavar="NAME", help="LLVM's name for the CPU, or generic (default: host)")
        _add_early_options(self)

    def error(self, message: str) -> NoReturn:
        # argparse would print the whole usage above the message.
        raise Error(f"{message} (see {self.prog} --help)")


def load(options: argparse.Namespace, **changes: Any) -> ModuleOp:
    """The program that the options of `Parser` and a `file` argument name."""
    return api.load(**{"path": options.file} | reading_options(options) | changes)


def reading_options(options: argparse.Namespace) -> dict[str, Any]:
    return {
        "profile": options.profile,
        "shapes": dict(options.shape),
        "raw": options.raw,
        "inputs": options.cut_inputs,
        "outputs": options.cut_outputs,
    }


def _add_early_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--load",
        action="append",
        default=[],
        metavar="FILE.py|MODULE",
        help="import your own roundings, profiles, ops and passes; may be repeated",
    )
    parser.add_argument(
        "--traceback", action="store_true", help="show the Python traceback of an error"
    )


def _early_options(arguments: Arguments) -> argparse.Namespace:
    """Those that act ahead of the others: `--load` may define their values."""
    early = argparse.ArgumentParser(add_help=False, exit_on_error=False)
    _add_early_options(early)
    try:
        return early.parse_known_args(arguments)[0]
    except argparse.ArgumentError as error:
        raise Error(str(error)) from None


def output_path(argument: str) -> str:
    """An argparse type for a file to write, whose name must not promise a model."""
    if Path(argument).suffix.lower() in (".onnx", ".tflite"):
        raise Error(f"{argument}: cannot write this under a model's name; give another suffix")
    return argument


def _named_shape(argument: str) -> tuple[str, tuple[int, ...]]:
    if (match := re.fullmatch(r"(.+)=(\d+(?:x\d+)*|)", argument)) is None:
        raise argparse.ArgumentTypeError(f"expected NAME=1x2x3, not {argument!r}")
    return match[1], tuple(map(int, re.findall(r"\d+", match[2])))


def _names(argument: str) -> list[str]:
    """A list with commas. A comma within a name has a backslash before it."""
    return [name.replace("\\,", ",") for name in re.split(r"(?<!\\),", argument)]


def _as_flags(cut: Cut) -> str:
    """As a user would type it in a shell."""
    lists = {role: ",".join(n.replace(",", "\\,") for n in names) for role, names in cut.items()}
    return printable(" ".join(f"--{role}={shlex.quote(names)}" for role, names in lists.items()))


def at_least(least: int) -> Callable[[str], int]:
    """An argparse type for whole numbers from `least` on."""

    def count(argument: str) -> int:
        if not argument.isdecimal() or int(argument) < least:
            raise argparse.ArgumentTypeError(f"expected a number from {least}, not {argument!r}")
        return int(argument)

    return count


def warn(message: object, *_: object, **__: object) -> None:
    """Also shows Python's warnings, less the line of our source that warned."""
    tell(f"warning: {message}")


def tell(text: str) -> None:
    """Prints to standard error. The text may quote a file, which must not command the terminal."""
    with suppress(OSError):
        print(*map(printable, text.split("\n")), sep="\n", file=sys.stderr, flush=True)


def command(run: Callable[[Arguments], int]) -> Callable[..., int]:
    """Makes a tool's `main`, which turns a user's mistake into a message and an exit status."""

    @functools.wraps(run)
    def main(arguments: Arguments = None) -> int:
        shows_traceback = False
        try:
            _prepare_streams()
            with warnings.catch_warnings():
                warnings.showwarning = warn
                early = _early_options(arguments)
                shows_traceback = early.traceback
                extensions.load_extensions(early.load)
                try:
                    return run(arguments)
                finally:
                    sys.stdout.flush()
        except (Exception, KeyboardInterrupt) as error:
            chain = extensions.chain_of(error)
            if shows_traceback:
                for link in reversed(chain):
                    tell("".join(traceback.format_exception(link, chain=False)))
            _drop_unwritten_output()
            if any(isinstance(link, KeyboardInterrupt) for link in chain):
                return INTERRUPTED
            if isinstance(error, BrokenPipeError):
                return _BROKEN_PIPE
            if (message := _explain(error)) is None:
                raise
            tell(f"error: {message}")
            return FAILED

    return main


def _explain(error: BaseException) -> str | None:
    """`None` for a bug of ours, which keeps its traceback."""
    if isinstance(error, RefusedModelError):
        return str(error).removesuffix(as_keywords(error.cut)) + _as_flags(error.cut)
    if isinstance(error, Error):
        place = extensions.place_of(error)
        return str(error) if place is None or place in str(error) else f"{error} (at {place})"
    if isinstance(error, MemoryError):
        return "out of memory"
    # A bug in a user's formula, recipe or pass is the user's mistake.
    if (message := extensions.blame(error)) is not None:
        return f"{message} (see --traceback)"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename or 'cannot write the output'}: {error.strerror}"
    return None


def _prepare_streams() -> None:
    if sys.stdout is None:
        # Closed, as by `>&-`. A run that prints nothing may go on, and any other has to fail.
        sys.stdout = os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
    if sys.stderr is None:
        # `print` would send messages to standard output.
        sys.stderr = os.fdopen(os.open(os.devnull, os.O_WRONLY), "w")
    if isinstance(sys.stdout, io.TextIOWrapper):
        # The locale may have no letter for a tensor's name.
        sys.stdout.reconfigure(errors="backslashreplace")


def _drop_unwritten_output() -> None:
    """Python flushes standard output once more on its way out, and would complain."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def read_standard_input() -> bytes:
    if sys.stdin is None:
        raise Error("standard input is closed; give a file")
    with reporting_os_errors("<stdin>"):
        return sys.stdin.buffer.read()


def write(path: str | None, data: bytes) -> None:
    """Writes to standard output, or replaces the file at `path` all at once or not at all."""
    if path in (None, "-"):
        sys.stdout.flush()
        sys.stdout.buffer.write(data)
        return
    assert path is not None
    write_bytes(path, data)
