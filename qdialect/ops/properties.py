"""An op's properties as Python values, and checks that name a property and what it takes."""

from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
from xdsl.dialects.builtin import DenseArrayBase, FloatAttr, IntegerAttr, StringAttr, f64, i1, i64
from xdsl.ir import Attribute
from xdsl.irdl import AttrConstraint, IRDLOperation, OptionalDef

from qdialect.ir import dtypes
from qdialect.ir.accumulator import Accumulator, AccumulatorAttr
from qdialect.ir.attributes import Elements, ElementsAttr, ProfileAttr, RoundingAttr
from qdialect.ir.errors import Error
from qdialect.ir.literals import exact_array
from qdialect.ir.registry import DEFAULT_PROFILE
from qdialect.ir.segments import SEGMENTS
from qdialect.ir.xdsl_shortcuts import integer_array

_integer = lru_cache(maxsize=1024)(partial(IntegerAttr, value_type=i64))
_INTEGER = IntegerAttr(0, i64)

_KINDS: dict[str, Attribute] = {
    "an integer": _INTEGER,
    "a list of integers": DenseArrayBase.from_list(i64, [0]),
    "a float such as 1.0": FloatAttr(1.0, f64),
    "a string": StringAttr(""),
    "a rounding such as #q.rounding<floor>": RoundingAttr("floor"),
    'a profile such as #q.profile<"onnx">': ProfileAttr(DEFAULT_PROFILE),
    "an accumulator such as #q.accumulator<bits = 16>": AccumulatorAttr(Accumulator(16)),
    "an array": ElementsAttr(Elements(np.zeros(1))),
}
"""An example of each. A property takes the kinds whose example it accepts."""

_FLAGS = ("count_padding", "pot_scale_int16", "approximate")
"""Integer properties that say yes or no."""


def as_attribute(op_class: type[IRDLOperation], name: str, value: Any) -> Attribute:
    """A Python value as the attribute that the op's property `name` holds."""
    if isinstance(value, Attribute):
        return value
    accepted = _accepted_classes(op_class, name)
    if ProfileAttr in accepted:
        return ProfileAttr.checked(value)
    if RoundingAttr in accepted:
        return RoundingAttr.checked(value)
    if isinstance(value, Accumulator):
        return AccumulatorAttr(value)
    if isinstance(value, str):
        return StringAttr(value)
    if isinstance(value, np.ndarray) and ElementsAttr in accepted:
        return ElementsAttr(Elements(value))
    if isinstance(value, float | np.floating):
        return FloatAttr(float(value), f64)
    integers = exact_array(value, dtypes.I64)
    if integers.ndim > 1:
        raise Error(f"`{name}` cannot be an array of {integers.ndim} axes")
    if integers.ndim:
        return integer_array(integers, i64)
    return _integer(int(integers))


@cache
def _accepted_classes(op_class: type[IRDLOperation], name: str) -> set[type[Attribute]]:
    definition = op_class.get_irdl_definition().properties.get(name)
    return (definition and definition.constr.get_bases()) or set()


def as_python(attribute: Attribute | None) -> Any:
    """The inverse of `as_attribute`. Lists come as tuples."""
    match attribute:
        case IntegerAttr() | FloatAttr():
            return attribute.value.data
        case DenseArrayBase():
            return tuple(attribute.get_values())
        case StringAttr() | ProfileAttr() | RoundingAttr() | AccumulatorAttr():
            return attribute.data
        case ElementsAttr():
            return attribute.array
    return attribute


def check_properties(op: IRDLOperation) -> None:
    """Raises for a property that is unknown, missing or of the wrong kind."""
    declared = op.get_irdl_definition().properties
    for name, value in op.properties.items():
        if name not in declared:
            raise Error(f"has no property {name!r}")
        if name == SEGMENTS or value is declared[name].default_value:
            continue
        constraint = declared[name].constr
        is_truth = isinstance(value, IntegerAttr) and value.type == i1
        if is_truth and name not in _FLAGS and constraint.verifies(_INTEGER):
            raise Error(f"`{name}` is a number, not `true` or `false`")
        if not constraint.verifies(value):
            raise Error(f"`{name}` must be {kinds_of(constraint)}, not {_shown(value)}")
    for name, definition in declared.items():
        is_needed = name != SEGMENTS and not isinstance(definition, OptionalDef)
        if is_needed and name not in op.properties:
            raise Error(f"needs the property `{name}`")


def kinds_of(constraint: AttrConstraint) -> str:
    kinds = [kind for kind, example in _KINDS.items() if constraint.verifies(example)]
    return " or ".join(kinds) or "another attribute"


def _shown(value: Attribute) -> str:
    """As a user would write it."""
    if isinstance(value, FloatAttr) or (isinstance(value, IntegerAttr) and value.type != i1):
        return repr(value.value.data)
    is_list = isinstance(value, DenseArrayBase) and value.elt_type == i64
    return str(list(as_python(value))) if is_list else str(value)
