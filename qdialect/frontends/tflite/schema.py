"""The .tflite schema as data: what reading or writing any of its tables needs to know."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from qdialect.frontends.tflite import definitions


class Enum(NamedTuple):
    storage: str
    members: list[str]

    def name_of(self, number: int) -> str:
        is_known = 0 <= number < len(self.members)
        return self.members[number] if is_known else f"{number} (unknown to {definitions.RELEASE})"


class Field(NamedTuple):
    slot: int
    """A union takes two slots: this one for the table, and the one before for its kind."""
    type: str
    """`string`, numpy's name for a type of number, or the name of an enum, a union or a table."""
    is_vector: bool
    zero: Any
    """The empty value of the type. For an enum it is the name of the first member."""
    default: Any
    """The value when a table leaves the field out."""


def _entries(text: str) -> Iterator[tuple[str, list[str]]]:
    for entry in re.split(r"\n(?=\S)", text.strip()):
        name, *parts = entry.split()
        yield name, parts


ENUMS = {
    name: Enum(storage, members)
    for heading, members in _entries(definitions.ENUMS)
    for name, storage in [heading.split(":")]
}
UNIONS = {name: ["NONE", *tables] for name, tables in _entries(definitions.UNIONS)}
NUMBERS = {"bool", "float32", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64))}


def _field(slot: int, spelling: str, default: str) -> Field:
    type = spelling.strip("[]")
    if type != spelling:
        return Field(slot, type, True, (), ())
    if type in ENUMS:
        first = ENUMS[type].members[0]
        return Field(slot, type, False, first, default or first)
    zero = {"string": "", "float32": 0.0, "bool": False}.get(type, 0 if type in NUMBERS else None)
    return Field(slot, type, False, zero, json.loads(default) if default else zero)


def _fields(parts: list[str]) -> dict[str, Field]:
    fields, slot = {}, -1
    for part in parts:
        declaration, _, default = part.partition("=")
        name, _, type = declaration.partition(":")
        slot += 2 if type in UNIONS else 1
        if name != "-":
            fields[name] = _field(slot, type, default)
    return fields


TABLES: dict[str, dict[str, Field]] = {
    **{name: {} for tables in UNIONS.values() for name in tables[1:]},
    **{name: _fields(parts) for name, parts in _entries(definitions.TABLES)},
}


def _options_tables() -> dict[str, str]:
    by_spelling = {name.upper(): name for name in TABLES}
    tables = {
        operator: table
        for operator in ENUMS["BuiltinOperator"].members
        if (table := by_spelling.get(operator.replace("_", "") + "OPTIONS"))
    }
    for table, operators in _entries(definitions.OTHER_OPTIONS):
        tables.update(dict.fromkeys(operators, table))
    return tables


OPTIONS = _options_tables()
"""The table that holds the options of each operator that has one."""
