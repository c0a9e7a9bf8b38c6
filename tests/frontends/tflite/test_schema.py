"""Our description of the .tflite format against the code that LiteRT generates from its schema."""

import inspect

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as litert

from qdialect.frontends import allowance
from qdialect.frontends.tflite.flatbuffer import Table
from qdialect.frontends.tflite.schema import ENUMS, NUMBERS, OPTIONS, TABLES, UNIONS
from support.tflite_writer import packed

CLASSES = {name: c for name, c in vars(litert).items() if inspect.isclass(c)}


def their_name(field):
    first, *others = field.split("_")
    return first + "".join(map(str.title, others))


def test_enums_and_unions():
    theirs = {
        name: {member: number for member, number in vars(c).items() if member[0] != "_"}
        for name, c in CLASSES.items()
        if not hasattr(c, "Init") and not hasattr(c, "Pack")
    }
    ours = {name: enum.members for name, enum in ENUMS.items()} | UNIONS
    assert {name: {m: n for n, m in enumerate(ours[name])} for name in ours} == theirs


def test_tables_have_the_same_fields_and_defaults():
    def defaults(fields):
        for name, field in fields.items():
            if field.type in UNIONS:
                yield f"{their_name(name)}Type", 0
            if field.is_vector or field.type not in {*NUMBERS, *ENUMS}:
                yield their_name(name), None
            elif field.type in ENUMS:
                yield their_name(name), ENUMS[field.type].members.index(field.default)
            else:
                yield their_name(name), field.default

    theirs = {name[:-1]: vars(c()) for name, c in CLASSES.items() if hasattr(c, "Pack")}
    assert {name: dict(defaults(fields)) for name, fields in TABLES.items()} == theirs


def sample(type, salt):
    """A value for LiteRT to write, and what we should read. Each number needs all its bits."""
    if type == "string":
        return (f"text {salt}",) * 2
    if type in ("bool", "float32"):
        return (bool(salt % 2) if type == "bool" else salt + 0.25,) * 2
    if type in NUMBERS:
        limits = np.iinfo(type)
        return (limits.min + salt if limits.min else limits.max - salt,) * 2
    if type in ENUMS:
        number = -salt % len(ENUMS[type].members)
        return number, ENUMS[type].members[number]
    table, expected = CLASSES[f"{type}T"](), {}
    for name, field in TABLES[type].items():
        kind, seed = field.type, salt + field.slot
        if kind in UNIONS:
            number = 1 + seed % (len(UNIONS[kind]) - 1)
            setattr(table, f"{their_name(name)}Type", number)
            kind = UNIONS[kind][number]
        if field.is_vector:
            written, expected[name] = map(list, zip(sample(kind, seed), sample(kind, seed + 1)))
        else:
            written, expected[name] = sample(kind, seed)
        setattr(table, their_name(name), written)
    return table, (type, expected)


def decoded(value):
    if not isinstance(value, Table):
        return value
    assert not value.has_unknown_fields
    return value.kind, {
        name: [*map(decoded, value.values(name))] if field.is_vector else decoded(value[name])
        for name, field in TABLES[value.kind].items()
    }


@pytest.mark.parametrize("salt", [1, 2])
def test_every_table_is_read_as_litert_writes_it(salt):
    with allowance.for_one_model():
        for kind in TABLES:
            table, expected = sample(kind, salt)
            assert decoded(Table.root(kind, packed(table))) == expected


def test_numbers_and_enums_have_the_same_types():
    """A round trip would pass if one of our types were narrower than LiteRT's."""
    for kind, fields in TABLES.items():
        for name, field in fields.items():
            storage = ENUMS[field.type].storage if field.type in ENUMS else field.type
            if storage in NUMBERS:
                getter = their_name(name)[0].upper() + their_name(name)[1:]
                flags = getattr(flatbuffers.number_types, f"{storage.title()}Flags").__name__
                assert flags in getattr(CLASSES[kind], getter).__code__.co_names, (kind, name)


def test_every_table_of_options_belongs_to_an_operator():
    tables = {*UNIONS["BuiltinOptions"][1:], *UNIONS["BuiltinOptions2"][1:]}
    assert set(OPTIONS.values()) == tables
    assert set(OPTIONS) <= set(ENUMS["BuiltinOperator"].members)
