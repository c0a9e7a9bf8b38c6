"""Reads the elements that a model keeps in other files, which must lie within its folder."""

import os
from pathlib import Path

import onnx

from qdialect.frontends import allowance
from qdialect.ir.errors import Error


def read(tensor: onnx.TensorProto, folder: Path, size: int) -> bytes:
    """The `size` bytes of `tensor`."""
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
            return file.read(size)
    except OSError as error:
        raise Error(f"{location!r}: {error.strerror}") from None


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
