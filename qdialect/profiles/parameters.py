"""The arguments in a profile's name, as in `npu(bits=12, rounding=half_up)`."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import TypeAlias

from qdialect.ir.attributes import check_known
from qdialect.ir.errors import Error

Argument: TypeAlias = bool | int | float | str | None

ACCUMULATOR_PARAMETERS: Mapping[str, Argument] = {
    "accumulator_bits": None,
    "overflow": "saturate",
    "every": 1,
    "spill": None,
}
"""Those of `onnx`, which the other profiles inherit. With bits, they make an `Accumulator`."""

_ENTRY = re.compile(r"\s*(\w+)\s*=\s*([\w.+-]+)\s*", re.ASCII)
_WORDS: Mapping[str, Argument] = {"true": True, "false": False, "none": None}
_KINDS = {bool: "true or false", int: "an integer", float: "a number", str: "a word"}


def check_parameters(defaults: Mapping[str, Argument]) -> dict[str, Argument]:
    if not isinstance(defaults, Mapping):
        raise Error('`parameters` maps names to defaults, as {"bits": 16} does')
    for name, default in defaults.items():
        if not isinstance(name, str) or not name.isidentifier() or name == "out":
            raise Error(f"a profile cannot have a parameter named {name!r}")
        if default is not None and type(default) not in _KINDS:
            raise Error(f"the default of {name} must be a number, a word, a truth value or None")
    return dict(defaults)


def format_arguments(arguments: Mapping[str, Argument]) -> str:
    return f"({', '.join(f'{name}={value}' for name, value in arguments.items())})"


def parse_arguments(
    profile: str, text: str, defaults: Mapping[str, Argument]
) -> dict[str, Argument]:
    """An argument is `none`, or of the same kind as its default."""
    entries = [_ENTRY.fullmatch(part) for part in text[1:-1].split(",") if part.strip()]
    if not text.endswith(")") or None in entries:
        raise Error(f"a profile's arguments are written as in npu(bits=12), unlike {text!r}")
    arguments: dict[str, Argument] = {}
    for name, word in (entry.groups() for entry in entries if entry):
        default = defaults[check_known(f"parameter of {profile}", name, defaults)]
        value = _value_of(word)
        if type(default) is float and type(value) is int:
            value = float(word)
        if None not in (value, default) and type(value) is not type(default):
            raise Error(f"the parameter {name} is {_KINDS[type(default)]}, not {word}")
        if name in arguments:
            raise Error(f"the parameter {name} is given twice")
        arguments[name] = value
    return arguments


def _value_of(word: str) -> Argument:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(word)
    return _WORDS.get(word.lower(), word)
