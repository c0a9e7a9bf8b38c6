"""State: tensors that the caller keeps from one call of a program to the next.

The function stays pure. Its last arguments are marked with their initial values, and as many of
its last results are the values that those arguments have in the next call, in the same order.
"""

from collections.abc import Sequence

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr
from xdsl.dialects.func import FuncOp

from qdialect.ir.attributes import Elements, ElementsAttr
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error
from qdialect.ir.types import dtype_of, format_shape, shape_of

INITIAL = "q.state"
"""The key of a state's initial value among the attributes of its argument."""


def mark_states(function: FuncOp, initial: Sequence[Array]) -> None:
    """Makes the last arguments and results states, one for each of these values."""
    count = len(function.function_type.inputs)
    if len(initial) > count:
        raise Error(f"{len(initial)} states need as many arguments, not {count}")
    if not initial:
        return
    entries = [dict(entry.data) for entry in function.arg_attrs or [DictionaryAttr({})] * count]
    for entry, array in zip(entries[count - len(initial) :], initial):
        entry[INITIAL] = ElementsAttr(Elements(array))
    function.arg_attrs = ArrayAttr(map(DictionaryAttr, entries))
    check_states(function)


def initial_states(function: FuncOp) -> list[Array]:
    marks = (entry.data.get(INITIAL) for entry in function.arg_attrs or ())
    return [mark.array for mark in marks if isinstance(mark, ElementsAttr)]


def input_count(function: FuncOp) -> int:
    """The arguments that a caller passes: all but the states."""
    return len(function.function_type.inputs) - len(initial_states(function))


def output_count(function: FuncOp) -> int:
    """The results that a caller gets: all but the states."""
    return len(function.function_type.outputs) - len(initial_states(function))


def check_states(function: FuncOp) -> None:
    is_marked = [INITIAL in entry.data for entry in function.arg_attrs or ()]
    initial = initial_states(function)
    if sum(is_marked) != len(initial):
        raise Error(f"{INITIAL} must be an initial value, as in #q.elements<dense<0> : ...>")
    if is_marked != sorted(is_marked):
        raise Error("the states must be the last arguments")
    if output_count(function) < 0:
        raise Error(f"it must return the next value of each of its {len(initial)} states")
    before = function.function_type.inputs.data[input_count(function) :]
    after = function.function_type.outputs.data[output_count(function) :]
    for array, old, new in zip(initial, before, after):
        if (array.dtype, array.shape) != (dtype_of(old), shape_of(old)):
            raise Error(
                f"a state of {old} cannot start as {array.dtype} {format_shape(array.shape)}"
            )
        if new != old:
            raise Error(f"the last results are the next states, so {new} must be {old}")
