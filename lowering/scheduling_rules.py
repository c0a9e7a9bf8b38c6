"""What each primitive adds to the schedule: a kernel, or just another view of its operand."""

from typing import Any

from qdialect import dtypes
from qdialect.lowering.kernels.check import emit_scale_check
from qdialect.lowering.kernels.elementwise import emit_map, lane_count
from qdialect.lowering.kernels.reduction import Reducer, emit_reduction
from qdialect.lowering.primitives import emit_body
from qdialect.lowering.schedule import Schedule, constant_view, places, schedules
from qdialect.lowering.views import Buffer, volume
from qdialect.ops.base import QOp
from qdialect.ops.casts import CheckScaleOp, ConstantOp
from qdialect.ops.fused import FusedOp
from qdialect.ops.movement import BroadcastOp, ReshapeOp, SliceOp, TransposeOp
from qdialect.ops.reductions import ExtremeOp, ReduceMaxOp, ReduceMinOp, ReductionOp


@schedules(ConstantOp)
def _constant(schedule: Schedule, op: ConstantOp) -> None:
    schedule.views[op.result] = constant_view(op.value.array)


def body_cost(op: FusedOp) -> int:
    return 1 + sum(inner.COST for inner in op.block.ops if isinstance(inner, QOp))


@schedules(FusedOp)
def _fused(schedule: Schedule, op: FusedOp) -> None:
    inputs = [schedule.views[operand] for operand in op.operands]
    outputs = [schedule.destination(result) for result in op.results]
    lanes = lane_count(schedule.target.vector_bytes, [*inputs, *outputs], op.block)
    kind = "elementwise" if all(view.is_whole for view in (*inputs, *outputs)) else "strided"
    if volume(outputs[0].shape):
        with schedule.kernel(kind, op, volume(outputs[0].shape) * body_cost(op)) as kernel:
            emit_map(kernel, inputs, outputs, lanes, lambda x, n: emit_body(kernel, op.block, x, n))


@schedules(CheckScaleOp)
def _check_scale(schedule: Schedule, op: CheckScaleOp) -> None:
    scales = schedule.views[op.result] = schedule.dense(op.operands[0], op)
    with schedule.kernel("check", op, 0, is_shared=False) as kernel:
        schedule.status = schedule.status or Buffer(dtypes.I32, 1)
        emit_scale_check(kernel, scales, schedule.status)


@schedules(ReshapeOp)
def _reshape(schedule: Schedule, op: ReshapeOp) -> None:
    shape = schedule.shape(op.result)
    view = schedule.views[op.operands[0]].reshape(shape)
    view = view or schedule.dense(op.operands[0], op).reshape(shape)
    assert view is not None
    schedule.views[op.result] = view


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


def _same(x: Any) -> Any:
    return x


@schedules(ReduceMinOp, ReduceMaxOp)
def _extreme(schedule: Schedule, op: ExtremeOp) -> None:
    def combine(a: Any, b: Any) -> Any:
        return a.extreme(b, greatest=op.IS_GREATEST)

    lanes = schedule.target.vector_bytes // op.dtype.itemsize
    _reduce(schedule, op, Reducer(op.identity, _same, combine, _same, lanes))


def _reduce(schedule: Schedule, op: ReductionOp, reducer: Reducer) -> None:
    result = schedule.destination(op.result)
    if volume(result.shape):
        source = schedule.views[op.operands[0]]
        with schedule.kernel("reduction", op, volume(source.shape)) as kernel:
            emit_reduction(kernel, source, op.reduced, result, reducer)
