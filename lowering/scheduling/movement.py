"""Ops that move elements. Most only change a view; the others make room for their producers."""

from collections.abc import Iterator

from qdialect.lowering.kernels.elementwise import emit_copy
from qdialect.lowering.qk.views import Buffer, View, numbers, row_major, volume
from qdialect.lowering.scheduling.schedule import Schedule, places, schedules
from qdialect.ops.movement import BroadcastOp, ConcatenateOp, PadOp, ReshapeOp, SliceOp, TransposeOp
from qdialect.ops.products import ConvOp
from qdialect.ops.sliding import WindowsOp


@schedules(ReshapeOp)
def _reshape(schedule: Schedule, op: ReshapeOp) -> None:
    schedule.views[op.result] = schedule.reshaped(op.operands[0], schedule.shape(op.result), op)


@places(ReshapeOp)
def _place_reshaped(schedule: Schedule, op: ReshapeOp) -> None:
    home = schedule.homes.get(op.result)
    if home and (view := home.reshape(schedule.shape(op.operands[0]))):
        schedule.homes.setdefault(op.operands[0], view)


@schedules(TransposeOp)
def _transpose(schedule: Schedule, op: TransposeOp) -> None:
    schedule.views[op.result] = schedule.views[op.operands[0]].pick(op.order)


@schedules(BroadcastOp)
def _broadcast(schedule: Schedule, op: BroadcastOp) -> None:
    schedule.views[op.result] = schedule.views[op.operands[0]].broadcast(schedule.shape(op.result))


@schedules(SliceOp)
def _slice(schedule: Schedule, op: SliceOp) -> None:
    schedule.views[op.result] = schedule.views[op.operands[0]].slice(op.slices)


@schedules(WindowsOp)
def _windows(schedule: Schedule, op: WindowsOp) -> None:
    x = schedule.views[op.operands[0]]
    schedule.views[op.result] = x.windows(op.window.get_values(), op.steps, op.spacings)


def _room(schedule: Schedule, op: PadOp | ConcatenateOp) -> View:
    """A temporary for the result. Under sliding windows, a row shares its border with the next."""
    whole, users = schedule.temporary(op.result), [use.operation for use in op.result.uses]
    if not isinstance(op, PadOp) or not all(isinstance(u, ConvOp | WindowsOp) for u in users):
        return whole
    sizes = numbers(whole.shape)
    periods = [size - min(margins) for size, margins in zip(sizes, op.margins)]
    strides = numbers(row_major([*periods[:-1], sizes[-1]]))
    span = 1 + sum((size - 1) * stride for size, stride in zip(sizes, strides))
    return View(Buffer(whole.dtype, span), sizes, strides) if all(periods) else whole


def _parts(schedule: Schedule, op: PadOp | ConcatenateOp) -> Iterator[View]:
    """Where each input lies within the result."""
    if op.result not in schedule.homes:
        schedule.homes[op.result] = _room(schedule, op)
    whole, start = schedule.homes[op.result], 0
    if isinstance(op, PadOp):
        yield whole.slice(_interior(whole, op))
        return
    for value in op.operands:
        parts = [slice(None)] * len(whole.shape)
        size = numbers(schedule.shape(value))[op.axis.value.data]
        parts[op.axis.value.data], start = slice(start, start + size), start + size
        yield whole.slice(parts)


def _interior(whole: View, op: PadOp) -> list[slice]:
    return [slice(m[0], size - m[1]) for m, size in zip(op.margins, numbers(whole.shape))]


def _borders(whole: View, op: PadOp) -> Iterator[View]:
    inside = _interior(whole, op)
    for axis, part in enumerate(inside):
        for side in (slice(part.start), slice(part.stop, None)):
            yield whole.slice([*inside[:axis], side, *[slice(None)] * (len(inside) - 1 - axis)])


@places(PadOp, ConcatenateOp)
def _place_parts(schedule: Schedule, op: PadOp | ConcatenateOp) -> None:
    for value, part in zip(op.operands, _parts(schedule, op)):
        schedule.homes.setdefault(value, part)


@schedules(PadOp, ConcatenateOp)
def _assemble(schedule: Schedule, op: PadOp | ConcatenateOp) -> None:
    whole = schedule.destination(op.result)
    for value, part in zip(op.operands, _parts(schedule, op)):
        schedule.copy(schedule.views[value], part, op)
    if isinstance(op, PadOp) and (borders := [b for b in _borders(whole, op) if volume(b.shape)]):
        work = sum(numbers([volume(border.shape) for border in borders]))
        with schedule.kernel("border", op, work // 4) as kernel:
            for border in borders:
                emit_copy(kernel, schedule.views[op.operands[1]], border)
