"""Large constants that wait in a temporary file, and take memory only while they are read.

Compiled code has its own copy of the weights, so a model would otherwise be in memory twice.
Mapping the model's own file would be quicker, but then a change to that could crash the process.
"""

import mmap
import tempfile
from contextlib import suppress

import numpy as np

from qdialect.ir.dtypes import U8, Array

_ALIGNMENT = 64


class _Mapping(mmap.mmap):
    """Tells a spill from a mapping of the user's, whose pages may be the only copy."""


class Spill:
    """A temporary file of a fixed size. Its arrays stay valid after `close`."""

    def __init__(self, capacity: int) -> None:
        self._file, self._used = tempfile.TemporaryFile(), 0  # noqa: SIM115
        try:
            self._file.truncate(capacity)
            self._mapped = _Mapping(self._file.fileno(), capacity, access=mmap.ACCESS_READ)
        except OSError:
            self.close()
            raise

    def has_room(self, size: int) -> bool:
        return self._used + size <= len(self._mapped)

    def add(self, data: bytes) -> Array:
        """A read-only array of these bytes."""
        self._file.seek(start := self._used)
        self._file.write(data)
        self._file.flush()
        self._used += len(data) + -len(data) % _ALIGNMENT
        return np.frombuffer(self._mapped, U8, len(data), start)

    def close(self) -> None:
        with suppress(OSError):  # What a full disk has refused is still waiting to be written.
            self._file.close()


def release(array: Array) -> None:
    """If `array` lies in a spill, gives its memory back until it is read again."""
    owner: object = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    if isinstance(owner, _Mapping) and hasattr(mmap, "MADV_DONTNEED"):
        owner.madvise(mmap.MADV_DONTNEED)
