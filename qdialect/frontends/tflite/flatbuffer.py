"""Reads the tables of a .tflite file by the names of their fields."""

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import flatbuffers
import numpy as np
from flatbuffers import number_types

from qdialect.frontends import allowance, graph
from qdialect.frontends.tflite.schema import ENUMS, NUMBERS, TABLES, UNIONS, Field
from qdialect.ir.errors import Error

_T = TypeVar("_T")

_FLAGS = {name: getattr(number_types, f"{name.title()}Flags") for name in NUMBERS}
_TABLE_BYTES = 1024
"""About what a decoded tensor or operator takes."""


@contextmanager
def decoding() -> Iterator[None]:
    """A flatbuffer is not checked as it is opened, so a bad offset shows only when it is read."""
    try:
        yield
    except (struct.error, IndexError, TypeError, ValueError, OverflowError):
        raise Error("the file is truncated or corrupt") from None


def entry(table: Sequence[_T], index: int) -> _T:
    """`table[index]`, where a negative index is out of range too."""
    return table[range(len(table)).index(index)]


class Table:
    """One table of a file. `kind` is its name in the schema. Use it within `decoding`."""

    def __init__(self, kind: str, contents: bytes, position: int) -> None:
        self.kind = kind
        self._stored = flatbuffers.table.Table(contents, position)

    @staticmethod
    def root(kind: str, contents: bytes) -> "Table":
        return Table(kind, contents, flatbuffers.table.Table(contents, 0).Indirect(0))

    def __getitem__(self, name: str) -> Any:
        """A field, as a number, a string, the name of an enum's member, a `Table` or `None`.

        A vector of numbers is an array over the file's own bytes. Other vectors are iterated, so
        that decoding stops at the first corrupt element.
        """
        field = TABLES[self.kind][name]
        if not (offset := self._offset(field.slot)):
            return field.default
        if field.is_vector:
            return self._vector(field.type, offset)
        kind = self._kind_in_union(field) if field.type in UNIONS else field.type
        return None if kind == "NONE" else self._value(kind, self._stored.Pos + offset)

    def values(self, name: str) -> tuple[Any, ...]:
        """A vector, with Python's numbers."""
        vector = self[name]
        if not isinstance(vector, np.ndarray):
            return tuple(vector)
        allowance.spend(allowance.NUMBER_BYTES * vector.size)
        return tuple(vector.tolist())

    @property
    def has_unknown_fields(self) -> bool:
        """Whether a newer schema wrote the table, and filled a field that ours lacks."""
        stored = self._stored
        # The table of offsets starts with its own size and that of the table, two bytes each.
        offsets = stored.Pos - stored.Get(number_types.SOffsetTFlags, stored.Pos)
        slots = stored.Get(number_types.VOffsetTFlags, offsets) // 2 - 2
        known = max((field.slot + 1 for field in TABLES[self.kind].values()), default=0)
        allowance.spend(allowance.NUMBER_BYTES * max(slots, 0))
        return any(self._offset(slot) for slot in range(known, slots))

    def _offset(self, slot: int) -> int:
        """Where a field lies within the table; 0 if it is left out."""
        return int(self._stored.Offset(4 + 2 * slot))

    def _kind_in_union(self, field: Field) -> str:
        offset = self._offset(field.slot - 1)
        number = self._value("uint8", self._stored.Pos + offset) if offset else 0
        kinds = UNIONS[field.type]
        return kinds[number] if number < len(kinds) else f"{field.type} {number}"

    def _value(self, type: str, position: int) -> Any:
        if type in NUMBERS:
            return self._stored.Get(_FLAGS[type], position)
        if type in ENUMS:
            return ENUMS[type].name_of(self._value(ENUMS[type].storage, position))
        if type == "string":
            text = self._stored.String(position)
            allowance.spend(len(text))
            return graph.as_text(text)
        return Table(type, self._stored.Bytes, self._stored.Indirect(position))

    def _vector(self, type: str, offset: int) -> Any:
        storage = ENUMS[type].storage if type in ENUMS else type if type in NUMBERS else "uint32"
        # This raises if the vector runs past the end of the file.
        elements = self._stored.GetVectorAsNumpy(_FLAGS[storage], offset)
        if type in NUMBERS:
            return elements
        allowance.spend(_TABLE_BYTES * elements.size)
        start = self._stored.Vector(offset)
        positions = range(start, start + elements.nbytes, elements.itemsize)
        return (self._value(type, position) for position in positions)
