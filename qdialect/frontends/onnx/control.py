"""Branches and loops."""

from collections.abc import Callable, Sequence

import numpy as np
from xdsl.ir import Block

from qdialect import builder, control, q
from qdialect.builder import Tensor
from qdialect.frontends.onnx import open_sizes
from qdialect.frontends.onnx.axes import axis_moved, axis_of, filled_up, with_ones
from qdialect.frontends.onnx.indexing import taken
from qdialect.frontends.onnx.nodes import Operator, Subgraph, converts
from qdialect.frontends.onnx.size_tensors import SizeIsOne, size_in
from qdialect.ir.dtypes import BOOL, I64, DType
from qdialect.ir.errors import Error
from qdialect.ir.extents import Extent
from qdialect.ops import indexing

Turn = Callable[..., Sequence[Tensor]]
"""From the number of a turn and the carried tensors, it gives the next ones, then its outputs."""

Slot = tuple[Sequence[Extent], DType]
"""The sizes and the element type of an output of each turn."""


_UNCOUNTED = "the shapes of its results depend on when its condition fails"


def _apart(body: Turn) -> Turn:
    """`body`, as that of a branch or a loop."""

    def build(*inputs: Tensor) -> Sequence[Tensor]:
        with open_sizes.for_one_graph():
            return body(*inputs)

    return build


def _truth(x: Tensor) -> bool | None:
    if x.dtype != BOOL or set(x.shape) - {1}:
        raise Error(f"a condition must be one bool, not {x.value.type}")
    return None if x.constant is None else bool(x.constant.item())


@converts("If", inputs=1)
def branch(op: Operator, condition: Tensor) -> Sequence[Tensor]:
    then, otherwise = op.subgraph("then_branch"), op.subgraph("else_branch")
    if (truth := _truth(condition)) is not None:
        return then() if truth else otherwise()
    if (squeezed := _squeezed(condition, then, otherwise)) is not None:
        return [squeezed]
    try:
        results: Sequence[Tensor] = control.cond(condition, _apart(then), _apart(otherwise))
    except Error as error:
        if "passes on" not in str(error):
            raise
        raise Error(f"its branches must give tensors of the same shapes: {error}") from None
    return results


def _squeezed(condition: Tensor, then: Subgraph, otherwise: Subgraph) -> Tensor | None:
    """PyTorch squeezes a `?` axis only if it is 1. A rank has to be known, so here it must be 1."""
    names = [[op.name for op in b.operators if op.name != "Constant"] for b in (then, otherwise)]
    if not isinstance(condition, SizeIsOne) or names != [["Squeeze"], ["Identity"]]:
        return None
    results = [*then(), *otherwise()]
    counts = [open_sizes.sizes_of(x).count(condition.size) for x in results]
    return results[0] if len(counts) == 2 and counts[0] < counts[1] else None


def repeated(
    turns: Extent, turn: Turn, carried: Sequence[Tensor], slots: Sequence[Slot]
) -> list[Tensor]:
    """The last carried tensors, then the outputs of all turns along a new first axis."""
    if turns == 1:
        results = turn(q.constant(0, I64), *carried)
        return [*results[: len(carried)], *(with_ones(y, 0) for y in results[len(carried) :])]

    def body(step: Tensor, *given: Tensor) -> Sequence[Tensor]:
        results = turn(step, *given[: len(carried)])
        pairs = zip(given[len(carried) :], results[len(carried) :])
        return [*results[: len(carried)], *(indexing.scatter(all_, step, y) for all_, y in pairs)]

    stacks = [
        open_sizes.broadcast(q.constant(np.zeros((), dtype)), [turns, *sizes])
        for sizes, dtype in slots
    ]
    return list(control.for_loop(open_sizes.value_of(turns), _apart(body), *carried, *stacks))


def _tried(turn: Turn, carried: Sequence[Tensor]) -> list[Slot]:
    """The outputs of any turn, from ops that are built only to be looked at."""
    block = Block(arg_types=[x.value.type for x in (q.constant(0, I64), *carried)])
    step, *unknown = map(Tensor, block.args)
    # A first value stands for the later ones, unless it would be folded.
    given = [Tensor(x.value) if None in x.shape else other for x, other in zip(carried, unknown)]
    for x in given:
        open_sizes.sizes_of(x)
    try:
        with builder.building(block.add_op), open_sizes.for_one_graph():
            results = turn(step, *given)
            slots: list[Slot] = [(open_sizes.sizes_of(y), y.dtype) for y in results[len(carried) :]]
    finally:
        block.drop_all_references()
    if [y.value.type for y in results[: len(carried)]] != [x.value.type for x in carried]:
        raise Error("a tensor that it carries must keep its shape, unless the turns are counted")
    if not all(open_sizes.is_stated(size) for sizes, _ in slots for size in sizes):
        raise Error("cannot tell the `?` sizes of its outputs; give the input shapes")
    return slots


@converts("Loop", inputs=0, optional=None)
def loop(op: Operator, *inputs: Tensor | None) -> Sequence[Tensor]:
    (limit, condition), given = filled_up(inputs, 2), inputs[2:]
    body, carried = op.subgraph("body"), [x for x in given if x is not None]
    condition = q.constant(True) if condition is None else condition
    if len(body.outputs) <= len(carried) or len(carried) < len(given):
        raise Error("its body must give a condition, and each tensor that it carries")
    goes_on: list[bool | None] = [_truth(condition)]

    def turn(step: Tensor, *carried: Tensor) -> Sequence[Tensor]:
        truth, *results = body(step, q.constant(np.ones(condition.shape, bool)), *carried)
        goes_on.append(_truth(truth))
        return results

    try:
        slots = _tried(turn, carried)
        if slots and (limit is None or not all(goes_on)):
            raise Error(_UNCOUNTED)
    except Error:
        if limit is None or limit.constant is None:
            raise
        return _unrolled(body, size_in(limit, "count"), condition, carried)
    if limit is not None and all(goes_on):
        if not slots:
            return list(control.for_loop(limit, _apart(turn), *carried))
        turns = size_in(limit, "count of a loop that gives an output for each turn")
        return repeated(max(turns, 0) if isinstance(turns, int) else turns, turn, carried, slots)

    def is_due(step: Tensor, truth: Tensor, *carried: Tensor) -> Tensor:
        return truth if limit is None else truth & (step < limit)

    def next_turn(step: Tensor, *carried: Tensor) -> Sequence[Tensor]:
        truth, *results = body(step, *carried)
        return [step + 1, q.reshape(truth, condition.shape), *results]

    first = q.constant(0, I64), condition, *carried
    return list(control.while_loop(is_due, _apart(next_turn), *first)[2:])


def _unrolled(
    body: Subgraph, limit: Extent, condition: Tensor, carried: Sequence[Tensor]
) -> Sequence[Tensor]:
    """Each turn on its own, so that shapes may depend on its number."""
    outputs: list[Sequence[Tensor]] = []
    assert isinstance(limit, int)
    for step in range(limit):
        if (truth := _truth(condition)) is None:
            raise Error(_UNCOUNTED)
        if not truth:
            break
        condition, *results = body(q.constant(step, I64), condition, *carried)
        carried = results[: len(carried)]
        outputs.append(results[len(carried) :])
    return [*carried, *(q.concatenate([with_ones(y, 0) for y in ys]) for ys in zip(*outputs))]


@converts("Scan", inputs=1, optional=None)
def scan(op: Operator, *given: Tensor | None) -> Sequence[Tensor]:
    body, inputs = op.subgraph("body"), [x for x in given if x is not None]
    scanned = op.attribute("num_scan_inputs", "INT", 0)
    if not 0 < scanned <= len(inputs) == len(given) or len(body.outputs) < len(inputs) - scanned:
        raise Error(f"cannot scan {scanned} of its inputs")
    carried = inputs[:-scanned]

    def layout(side: str, count: int) -> list[tuple[int, int]]:
        axes, directions = (
            op.attribute(f"scan_{side}_{name}", "INTS", [0] * count)
            for name in ("axes", "directions")
        )
        if not len(axes) == len(directions) == count:
            raise Error(f"needs an axis and a direction for each of {count} {side}s")
        return list(zip(axes, directions))

    sequences = [
        in_time_order(axis_moved(x, axis_of(axis, len(x.shape)), 0), is_reversed)
        for x, (axis, is_reversed) in zip(inputs[-scanned:], layout("input", scanned))
    ]

    def turn(step: Tensor, *carried: Tensor) -> Sequence[Tensor]:
        return body(*carried, *(taken(x, step, 0) for x in sequences))

    for x in sequences:
        builder.placed(x)
    turns, slots = open_sizes.size_of(sequences[0], 0), _tried(turn, carried)
    results = repeated(turns, turn, carried, slots)
    outputs = [
        axis_moved(in_time_order(y, is_reversed), 0, axis_of(axis, len(y.shape)))
        for y, (axis, is_reversed) in zip(results[len(carried) :], layout("output", len(slots)))
    ]
    return [*results[: len(carried)], *outputs]


def in_time_order(x: Tensor, is_reversed: int) -> Tensor:
    """`x`, or `x` backwards along its first axis."""
    size = open_sizes.size_of(x, 0)
    return open_sizes.part(x, 0, size - 1, size, -1) if is_reversed and size != 0 else x
