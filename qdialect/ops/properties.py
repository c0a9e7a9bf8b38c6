"""Checks of an op's properties, with messages that name the property and what it takes."""

from xdsl.dialects.builtin import DenseArrayBase, FloatAttr, IntegerAttr, StringAttr, f64, i1, i64
from xdsl.ir import Attribute
from xdsl.irdl import AttrConstraint, IRDLOperation

from qdialect.ir.attributes import ProfileAttr, RoundingAttr
from qdialect.ir.errors import Error

_INTEGER = IntegerAttr(0, i64)

_KINDS: dict[str, Attribute] = {
    "an integer": _INTEGER,
    "a list of integers": DenseArrayBase.from_list(i64, [0]),
    "a float such as 1.0": FloatAttr(1.0, f64),
    "a string": StringAttr(""),
    "a rounding such as #q.rounding<floor>": RoundingAttr("floor"),
    'a profile such as #q.profile<"onnx">': ProfileAttr("onnx"),
}
"""An example of each. A property takes the kinds whose example it accepts."""

_FLAGS = ("count_padding", "pot_scale_int16")
"""Integer properties that say yes or no."""


def check_properties(op: IRDLOperation) -> None:
    """Raises for a property of the wrong kind. xDSL's message would give only its value."""
    declared = op.get_irdl_definition().properties
    for name, value in op.properties.items():
        if name not in declared:
            continue
        constraint = declared[name].constr
        is_truth = isinstance(value, IntegerAttr) and value.type == i1
        if is_truth and name not in _FLAGS and constraint.verifies(_INTEGER):
            raise Error(f"`{name}` is a number, not `true` or `false`")
        if not constraint.verifies(value) and (kinds := _kinds(constraint)):
            raise Error(f"`{name}` must be {kinds}, not {_shown(value)}")


def _kinds(constraint: AttrConstraint) -> str:
    return " or ".join(kind for kind, example in _KINDS.items() if constraint.verifies(example))


def _shown(value: Attribute) -> str:
    """As a user would write it."""
    if isinstance(value, FloatAttr) or (isinstance(value, IntegerAttr) and value.type != i1):
        return repr(value.value.data)
    is_list = isinstance(value, DenseArrayBase) and value.elt_type == i64
    return str(list(value.get_values())) if is_list else str(value)  # type: ignore[attr-defined]
