"""Keeps the memory that reading a model takes in proportion to the size of its files.

A file can refer to one stored value any number of times, and each operator that is worked out
while reading can double a constant. So a few kilobytes could otherwise ask for terabytes.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from qdialect.ir import limits, types
from qdialect.ir.dtypes import DType
from qdialect.ir.errors import Error
from qdialect.ir.types import Shape

BYTES_FOR_ANY_MODEL = 1 << 28
BYTES_PER_STORED_BYTE = 32
NUMBER_BYTES = 32
"""What a Python number in a list takes."""
OPERATOR_BYTES = 4096
"""About what the ops of one operator take."""


@dataclass
class _Allowance:
    left: int
    files: set[Path] = field(default_factory=set)


_current: ContextVar[_Allowance] = ContextVar("allowance")


@contextmanager
def for_one_model() -> Iterator[None]:
    token = _current.set(_Allowance(BYTES_FOR_ANY_MODEL))
    try:
        yield
    finally:
        _current.reset(token)


def grant(file: Path, size: int) -> None:
    """Allows for one of the model's files, however often it is opened."""
    if file not in (allowance := _current.get()).files:
        allowance.files.add(file)
        allowance.left += BYTES_PER_STORED_BYTE * size


def spend(size: int) -> None:
    """Call this before taking `size` bytes."""
    allowance = _current.get()
    allowance.left -= size
    if allowance.left < 0:
        raise Error("the model unfolds to far more data than its file holds")


def is_spent() -> bool:
    return _current.get().left < 0


def spend_on_array(shape: Shape, dtype: DType) -> None:
    limits.check_shape(shape)
    spend(math.prod(types.static(shape)) * dtype.itemsize)
