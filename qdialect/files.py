"""Reads and writes whole files. A failure is an `Error` that names the file."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from qdialect.ir.errors import Error


@contextmanager
def reporting_os_errors(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Error(f"{os.fspath(path)}: {error.strerror or error}") from None


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    with reporting_os_errors(path):
        return Path(path).read_bytes()


def write_bytes(path: str | os.PathLike[str], data: bytes) -> None:
    """Replaces the file all at once, or not at all."""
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
