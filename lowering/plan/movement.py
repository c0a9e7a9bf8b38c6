"""Ops that move elements. Most only change a view; the others make room for their producers."""

from collections.abc import Iterator

from qdialect.ir.extents import Extent
from qdialect.lowering.plan.schedule import Schedule, add_copies, placements, schedules
from qdialect.lowering.qk.views import Buffer, View, row_major
from qdialect.ops.casts import ConstantOp
from qdialect.ops.movement import BroadcastOp, ConcatenateOp, PadOp, ReshapeOp, SliceOp, TransposeOp
from qdialect.ops.products import ConvOp
from qdialect.ops.sized import BroadcastToOp, ReshapeToOp
from qdialect.ops.sliding import WindowsOp


@schedules(ConstantOp)
def _constant(schedule: Schedule, op: ConstantOp) -> None:
    schedule.views[op.result] = View.of_constant(op.value.array)


@schedules(ReshapeOp, ReshapeToOp)
def _reshape(schedule: Schedule, op: ReshapeOp | ReshapeToOp) -> None:
    schedule.views[op.result] = schedule.reshaped(op.operands[0], schedule.sizes[op.result], op)


@placements(ReshapeOp, ReshapeToOp)
def _place_reshaped(schedule: Schedule, op: ReshapeOp | ReshapeToOp) -> None:
    wanted = schedule.destinations.get(op.result)
    if wanted and (view := wanted.reshape(schedule.sizes[op.operands[0]])):
        schedule.destinations.setdefault(op.operands[0], view)


@schedules(TransposeOp)
def _transpose(schedule: Schedule, op: TransposeOp) -> None:
    schedule.views[op.result] = schedule.views[op.operands[0]].pick(op.order)


@schedules(BroadcastOp, BroadcastToOp)
def _broadcast(schedule: Schedule, op: BroadcastOp | BroadcastToOp) -> None:
    schedule.views[op.result] = schedule.views[op.operands[0]].broadcast(schedule.sizes[op.result])


@schedules(SliceOp)
def _slice(schedule: Schedule, op: SliceOp) -> None:
    schedule.views[op.result] = schedule.views[op.operands[0]].slice(op.slices)


@schedules(WindowsOp)
def _windows(schedule: Schedule, op: WindowsOp) -> None:
    x = schedule.views[op.operands[0]]
    schedule.views[op.result] = x.windows(
        op.window.get_values(), op.window_strides, op.window_dilations
    )


def _room(schedule: Schedule, op: PadOp | ConcatenateOp) -> View:
    """A temporary for the result. Under sliding windows, a row shares its border with the next."""
    whole, users = schedule.temporary(op.result), [use.operation for use in op.result.uses]
    if not isinstance(op, PadOp) or not all(isinstance(u, ConvOp | WindowsOp) for u in users):
        return whole
    periods = [size - min(padding) for size, padding in zip(whole.shape, op.paddings)]
    strides = row_major([*periods[:-1], whole.shape[-1]])
    span = 1 + sum((size - 1) * stride for size, stride in zip(whole.shape, strides))
    return whole if 0 in periods else View(Buffer(whole.dtype, span), whole.shape, strides)


def _parts(schedule: Schedule, op: PadOp | ConcatenateOp) -> Iterator[View]:
    """Where each input lies within the result."""
    if op.result not in schedule.destinations:
        schedule.destinations[op.result] = _room(schedule, op)
    whole = schedule.destinations[op.result]
    if isinstance(op, PadOp):
        yield _interior(whole, op, whole.rank)
        return
    axis = op.axis.value.data
    start: Extent = 0
    for size in (schedule.sizes[value][axis] for value in op.operands):
        yield whole.crop(axis, start, size)
        start += size


def _interior(whole: View, op: PadOp, axis_count: int) -> View:
    """`whole` less the padding of its first axes."""
    for axis, (before, after) in enumerate(op.paddings[:axis_count]):
        whole = whole.crop(axis, before, whole.shape[axis] - before - after)
    return whole


def _borders(whole: View, op: PadOp) -> Iterator[View]:
    for axis, (before, after) in enumerate(op.paddings):
        inner = _interior(whole, op, axis)
        yield inner.crop(axis, 0, before)
        yield inner.crop(axis, inner.shape[axis] - after, after)


@placements(PadOp, ConcatenateOp)
def _place_parts(schedule: Schedule, op: PadOp | ConcatenateOp) -> None:
    for value, part in zip(op.operands, _parts(schedule, op)):
        schedule.destinations.setdefault(value, part)


@schedules(PadOp, ConcatenateOp)
def _assemble(schedule: Schedule, op: PadOp | ConcatenateOp) -> None:
    whole = schedule.destination(op.result)
    for value, part in zip(op.operands, _parts(schedule, op)):
        schedule.copy(schedule.views[value], part, op)
    if isinstance(op, PadOp):
        fill = schedule.views[op.operands[1]]
        add_copies(schedule.writer, [(fill, border) for border in _borders(whole, op)], op)
