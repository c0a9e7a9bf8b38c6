"""Tells an op's inputs from their run-time scales and zero points.

An input `x` that may have them is followed by the optional operands `x_scale` and `x_zero_point`.
Those of the result come last. MLIR's `operandSegmentSizes` says which of them are present.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from xdsl.dialects.builtin import DenseArrayBase, i32
from xdsl.ir import Attribute
from xdsl.irdl import IRDLOperation, OptionalDef, SameVariadicOperandSize, VariadicDef

from qdialect.ir.errors import Error

SEGMENTS = "operandSegmentSizes"
RESULT = "result"
SUFFIXES = ("_scale", "_zero_point")

_BAD_PARAMETERS = "a tensor takes a run-time scale and at most one zero point"
_MAX_INPUTS = 1 << 16


class Layout(NamedTuple):
    """What an op class declares of its operands."""

    inputs: tuple[str, ...]
    counts: Sequence[int]
    """The numbers of inputs that an op may have. Those that may be left out are the last."""
    scaled: frozenset[str]
    """The inputs that may have run-time parameters, and `RESULT` if that may."""

    def check_count(self, count: int) -> None:
        if count not in self.counts:
            is_open = len(self.counts) > 4
            wanted = f"at least {self.counts[0]}" if is_open else " or ".join(map(str, self.counts))
            raise Error(f"takes {wanted} inputs, not {count}")


@cache
def layout_of(op_class: type[IRDLOperation]) -> Layout:
    definition = op_class.get_irdl_definition()
    declared = dict(definition.operands)
    scaled = frozenset(name for name in (*declared, RESULT) if name + SUFFIXES[0] in declared)
    parameters = {name + suffix for name in scaled for suffix in SUFFIXES}
    inputs = {name: operand for name, operand in declared.items() if name not in parameters}
    open_ended = [operand for operand in inputs.values() if isinstance(operand, VariadicDef)]
    required = len(inputs) - len(open_ended)
    counts: Sequence[int] = range(required, len(inputs) + 1)
    if not all(isinstance(operand, OptionalDef) for operand in open_ended):
        counts = range(max(required, 1), _MAX_INPUTS)
    elif any(isinstance(option, SameVariadicOperandSize) for option in definition.options):
        counts = required, len(inputs)
    return Layout(tuple(inputs), counts, scaled)


@cache
def segment_sizes(op_class: type[IRDLOperation], parameters: tuple[int, ...]) -> Attribute:
    """The property for an op whose inputs, and then its result, have this many `parameters` each.

    That is 0, or 1 for a scale, or 2 for a scale and a zero point.
    """
    layout = layout_of(op_class)
    if not parameters or not set(parameters) <= {0, 1, 2}:
        raise Error(_BAD_PARAMETERS)
    layout.check_count(len(parameters) - 1)
    given = dict(zip(layout.inputs, parameters[:-1])) | {RESULT: parameters[-1]}
    sizes: list[int] = []
    for name in (*layout.inputs, RESULT):
        count = given.get(name, 0)
        if name != RESULT:
            sizes.append(int(name in given))
        if name in layout.scaled:
            sizes += [int(count > 0), int(count > 1)]
        elif count:
            raise Error(f"`{name}` takes no run-time scale")
    return DenseArrayBase.from_list(i32, sizes)


def parameter_counts(op: IRDLOperation) -> tuple[int, ...]:
    """The inverse of `segment_sizes`. It is empty if the op has no run-time scale."""
    sizes = op.properties.get(SEGMENTS)
    return _decoded(type(op), sizes.data.data) if isinstance(sizes, DenseArrayBase) else ()


@cache
def _decoded(op_class: type[IRDLOperation], stored: bytes) -> tuple[int, ...]:
    # Keyed by bytes, since every pass asks this of every op, and attributes are slow to hash.
    names = [name for name, _ in op_class.get_irdl_definition().operands]
    sizes = dict(zip(names, memoryview(stored).cast("i"))) if len(stored) % 4 == 0 else {}
    present = [name for name in layout_of(op_class).inputs if sizes.get(name)]
    counts = tuple(sum(sizes.get(name + s, 0) for s in SUFFIXES) for name in (*present, RESULT))
    return counts if any(counts) else ()


def check_operands(op: IRDLOperation) -> None:
    """Raises unless the op has a fitting number of inputs, and segment sizes that describe them."""
    layout, counts = layout_of(type(op)), parameter_counts(op)
    input_count = len(op.operands) - sum(counts)
    layout.check_count(input_count)
    if layout.scaled:
        if counts and len(counts) != input_count + 1:
            raise Error(f"`{SEGMENTS}` does not add up to the number of operands")
        expected = segment_sizes(type(op), counts or (0,) * (input_count + 1))
        stated = op.properties.get(SEGMENTS)
        if stated is not expected and stated != expected:
            raise Error(f"`{SEGMENTS}` does not fit the operands; {_BAD_PARAMETERS}")
