"""What every tool shares: its common options, its way of failing and its way of writing."""

import argparse
import functools
import io
import os
import re
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

from xdsl.dialects.builtin import ModuleOp

from qdialect import __version__, api
from qdialect.api import reporting_os_errors
from qdialect.errors import Error
from qdialect.tools import extensions

FAILED = 2
"""The exit status after an error. 1 is kept for a comparison that finds a difference."""

# What a shell reports for a process that SIGINT or SIGPIPE ended.
_INTERRUPTED, _BROKEN_PIPE = 130, 141

Arguments = Sequence[str] | None


class Parser(argparse.ArgumentParser):
    """A parser with the options that say how a program is read, and for which CPU."""

    def __init__(self, name: str, description: str) -> None:
        super().__init__(prog=name, description=description)
        add = self.add_argument
        add("-v", "--version", action="version", version=f"{name} {__version__}")
        add("--profile", help="whose arithmetic the quantized ops use, such as onnx or litert")
        add("--raw", action="store_true", help="do not apply q-quantize to an .onnx file")
        add(
            "--shape",
            action="append",
            default=[],
            type=_named_shape,
            metavar="NAME=1x2x3",
            help="the shape of an input; may be repeated",
        )
        add("--cpu", metavar="NAME", help="LLVM's name for the CPU, or generic (default: host)")
        _add_load_option(self)

    def error(self, message: str) -> NoReturn:
        # argparse would print the whole usage above the message.
        raise Error(f"{message} (see {self.prog} --help)")


def load(options: argparse.Namespace) -> ModuleOp:
    """The program that the options of `Parser` and a `file` argument name."""
    return api.load(
        options.file, profile=options.profile, shapes=dict(options.shape), raw=options.raw
    )


def _add_load_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--load",
        action="append",
        default=[],
        metavar="FILE.py|MODULE",
        help="import your own roundings, profiles, ops and passes; may be repeated",
    )


def _load_extensions(arguments: Arguments) -> None:
    """Acts on `--load` ahead of the other options, whose values it may define."""
    early = argparse.ArgumentParser(add_help=False, exit_on_error=False)
    _add_load_option(early)
    try:
        sources = early.parse_known_args(arguments)[0].load
    except argparse.ArgumentError as error:
        raise Error(str(error)) from None
    extensions.load_extensions(sources)


def _named_shape(argument: str) -> tuple[str, tuple[int, ...]]:
    if (match := re.fullmatch(r"(.+)=(\d+(?:x\d+)*|)", argument)) is None:
        raise argparse.ArgumentTypeError(f"expected NAME=1x2x3, not {argument!r}")
    return match[1], tuple(map(int, re.findall(r"\d+", match[2])))


def at_least(least: int) -> Callable[[str], int]:
    """An argparse type for whole numbers from `least` on."""

    def count(argument: str) -> int:
        if not argument.isdecimal() or int(argument) < least:
            raise argparse.ArgumentTypeError(f"expected a number from {least}, not {argument!r}")
        return int(argument)

    return count


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    # Python would add the line of our source that warned, which tells a user nothing.
    print(f"warning: {message}", file=sys.stderr)


def command(run: Callable[[Arguments], int]) -> Callable[..., int]:
    """Makes a tool's `main`, which turns a user's mistake into a message and an exit status."""

    @functools.wraps(run)
    def main(arguments: Arguments = None) -> int:
        if isinstance(sys.stdout, io.TextIOWrapper):
            # The locale may have no letter for a tensor's name.
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            with warnings.catch_warnings():
                warnings.showwarning = _show_warning
                _load_extensions(arguments)
                status = run(arguments)
            sys.stdout.flush()
            return status
        except Error as error:
            print(f"error: {error}", file=sys.stderr)
        except MemoryError:
            print("error: out of memory", file=sys.stderr)
        except KeyboardInterrupt:
            return _INTERRUPTED
        except BrokenPipeError:
            # Python flushes standard output once more on its way out, and would complain.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return _BROKEN_PIPE
        except Exception as error:
            # A bug in a user's formula, recipe or pass is the user's mistake; ours keeps its trace.
            if (message := extensions.blame(error)) is None:
                raise
            print(f"error: {message}", file=sys.stderr)
        return FAILED

    return main


def write(path: str | None, data: bytes) -> None:
    """Writes to standard output, or replaces the file at `path` all at once or not at all."""
    if path in (None, "-"):
        sys.stdout.flush()
        sys.stdout.buffer.write(data)
        return
    assert path is not None
    with reporting_os_errors(path):
        if Path(path).exists() and not Path(path).is_file():
            # A device or a pipe has to be written to, not replaced.
            Path(path).write_bytes(data)
            return
        target = Path(os.path.realpath(path))
        # In a folder of its own the draft gets a new file's permissions, unlike mkstemp's.
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".qdialect-") as folder:
            draft = Path(folder, "draft")
            draft.write_bytes(data)
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
