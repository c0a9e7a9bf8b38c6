"""Writes the tables of a .tflite file from dicts, by the names of their fields."""

from collections.abc import Mapping
from typing import Any

import flatbuffers
import numpy as np
from flatbuffers import number_types

from qdialect.frontends.tflite.schema import ENUMS, NUMBERS, TABLES, UNIONS, Field
from qdialect.ir.errors import Error

_ALIGNMENT = 16
"""Kernels read the elements of a constant where they lie in the file."""


def encode(model: Mapping[str, Any]) -> bytes:
    """An enum's value is the name of a member, and a union's is a kind with its table."""
    builder = flatbuffers.Builder()
    try:
        builder.Finish(_table(builder, "Model", model), b"TFL3")
    except flatbuffers.builder.BuilderSizeError:
        raise Error("it would be larger than 2 GB") from None
    return bytes(builder.Output())


def _table(builder: Any, kind: str, values: Mapping[str, Any]) -> int:
    fields = TABLES[kind]
    # What a table points to has to be written before it.
    offsets = {
        name: _pointed_to(builder, fields[name], value)
        for name, value in values.items()
        if fields[name].is_vector or fields[name].type not in {*NUMBERS, *ENUMS}
    }
    builder.StartObject(max((field.slot + 1 for field in fields.values()), default=0))
    for name, value in values.items():
        field = fields[name]
        if field.type in UNIONS:
            builder.PrependUint8Slot(field.slot - 1, UNIONS[field.type].index(value[0]), 0)
        if name in offsets:
            builder.PrependUOffsetTRelativeSlot(field.slot, offsets[name], 0)
        elif value != field.default:
            enum = ENUMS.get(field.type)
            flags = getattr(number_types, f"{(enum.storage if enum else field.type).title()}Flags")
            builder.Prepend(flags, enum.members.index(value) if enum else value)
            builder.Slot(field.slot)
    return int(builder.EndObject())


def _pointed_to(builder: Any, field: Field, value: Any) -> int:
    if field.type == "string":
        return int(builder.CreateString(value, errors="backslashreplace"))
    if field.type in UNIONS:
        return _table(builder, *value)
    if not field.is_vector:
        return _table(builder, field.type, value)
    if field.type in NUMBERS:
        numbers = np.asarray(value, field.type)
        if field.type == "uint8":
            builder.Prep(_ALIGNMENT, numbers.size)
        return int(builder.CreateNumpyVector(numbers))
    tables = [_table(builder, field.type, element) for element in value]
    builder.StartVector(4, len(tables), 4)
    for table in reversed(tables):
        builder.PrependUOffsetTRelative(table)
    return int(builder.EndVector())
