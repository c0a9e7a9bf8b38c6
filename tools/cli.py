"""What every tool shares: its common options, its way of failing and its way of writing."""

import argparse
import functools
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

from qdialect import __version__
from qdialect.api import reporting_os_errors
from qdialect.errors import Error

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

    def error(self, message: str) -> NoReturn:
        # argparse would print the whole usage above the message.
        raise Error(f"{message} (see {self.prog} --help)")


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


def command(run: Callable[[Arguments], int]) -> Callable[..., int]:
    """Makes a tool's `main`, which turns a user's mistake into a message and an exit status."""

    @functools.wraps(run)
    def main(arguments: Arguments = None) -> int:
        try:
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
