"""Constants, checks of scales, and `q.fused`: as a loop of its own, or as an epilogue."""

from functools import partial

from qdialect.ir import dtypes
from qdialect.lowering.kernels.check import emit_scale_check
from qdialect.lowering.kernels.elementwise import emit_map, lane_count
from qdialect.lowering.kernels.tiles import Epilogue
from qdialect.lowering.qk.views import Buffer, volume
from qdialect.lowering.scheduling.schedule import Schedule, constant_view, schedules
from qdialect.lowering.vector.primitives import emit_body
from qdialect.ops.base import QOp
from qdialect.ops.casts import CheckScaleOp, ConstantOp
from qdialect.ops.fused import FusedOp


@schedules(ConstantOp)
def _constant(schedule: Schedule, op: ConstantOp) -> None:
    schedule.views[op.result] = constant_view(op.value.array)


@schedules(FusedOp)
def _fused(schedule: Schedule, op: FusedOp) -> None:
    sums = [value for value in dict.fromkeys(op.operands) if value in schedule.awaiting_epilogue]
    for value in sums[:-1]:
        schedule.finish(value)
    outputs = [schedule.destination(result) for result in op.results]
    body = partial(emit_body, op.block)
    if sums:
        schedule.finish(
            sums[-1], Epilogue(list(map(schedule.views.get, op.operands)), outputs, body)
        )
        return
    inputs = [schedule.views[operand] for operand in op.operands]
    lanes = lane_count(schedule.target.vector_bytes, [*inputs, *outputs], op.block)
    kind = "elementwise" if all(view.is_whole for view in (*inputs, *outputs)) else "strided"
    cost = 1 + sum(inner.COST for inner in op.block.ops if isinstance(inner, QOp))
    if volume(outputs[0].shape):
        with schedule.kernel(kind, op, volume(outputs[0].shape) * cost) as kernel:
            emit_map(kernel, inputs, outputs, lanes, body)


@schedules(CheckScaleOp)
def _check_scale(schedule: Schedule, op: CheckScaleOp) -> None:
    scales = schedule.views[op.result] = schedule.dense(op.operands[0], op)
    with schedule.kernel("check", op, 0, is_shared=False) as kernel:
        schedule.status = schedule.status or Buffer(dtypes.I32, 1)
        emit_scale_check(kernel, scales, schedule.status)
