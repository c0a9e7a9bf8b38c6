"""Reads the elements that a model keeps in other files, which must lie within its folder."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

import numpy as np
import onnx

from qdialect.frontends import allowance
from qdialect.ir.dtypes import U8, Array
from qdialect.ir.errors import Error
from qdialect.ir.spill import Spill

_LARGE_FILE, _LARGE_TENSOR = 1 << 24, 1 << 14
_spills: ContextVar[tuple[dict[Path, Spill], ExitStack]] = ContextVar("spills")


@contextmanager
def for_one_model() -> Iterator[None]:
    with ExitStack() as stack:
        stack.callback(_spills.reset, _spills.set(({}, stack)))
        yield


def read(tensor: onnx.TensorProto, folder: Path, size: int) -> Array:
    """The `size` bytes of `tensor`, read-only."""
    entries = {entry.key: entry.value for entry in tensor.external_data}
    path = _within(folder, location := os.fsdecode(entries.get("location", "")))
    offset, length = _count(entries.get("offset", "0")), _count(entries.get("length", str(size)))
    if length != size:
        raise Error(f"its shape needs {size} bytes, not {length}")
    try:
        # Opening a pipe would wait for a writer.
        if not path.is_file():
            raise Error(f"there is no file {location!r}")
        if offset + size > (whole := path.stat().st_size):
            raise Error(f"it ends at byte {offset + size}, and {location!r} has only {whole}")
        allowance.grant(path, whole)
        allowance.spend(size)
        with path.open("rb") as file:
            file.seek(offset)
            data = file.read(size)
    except OSError as error:
        raise Error(f"{location!r}: {error.strerror}") from None
    if len(data) != size:
        raise Error(f"{location!r} was shortened while it was read")
    # Without room for temporary files, the weights stay in memory.
    with suppress(OSError):
        spills, stack = _spills.get()
        if path not in spills and whole >= _LARGE_FILE:
            spills[path] = stack.enter_context(closing(Spill(whole + whole // 128)))
        if path in spills and size >= _LARGE_TENSOR and spills[path].has_room(size):
            return spills[path].add(data)
    return np.frombuffer(data, U8)


def _within(folder: Path, location: str) -> Path:
    if "\0" not in location and not os.path.isabs(location):
        path = Path(os.path.realpath(folder / location))
        if path.is_relative_to(os.path.realpath(folder)):
            return path
    raise Error(f"{location!r} lies outside the model's folder")


def _count(digits: str) -> int:
    if not (digits.isascii() and digits.isdigit() and len(digits) <= 20):
        raise Error(f"{digits!r} is not a number of bytes")
    return int(digits)
