"""Gathers, scatters and sizes."""

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr, i64
from xdsl.ir import Block, Operation, SSAValue

from qdialect.lowering.plan.schedule import Schedule, placements, schedules
from qdialect.lowering.qk import kernels
from qdialect.lowering.qk.buffers import StoreOp
from qdialect.lowering.qk.views import View
from qdialect.ops.indexing import GatherOp, IndexingOp, ScatterOp, SizeOp
from qdialect.ops.sized import IotaOp


def _add(
    schedule: Schedule, kernel: type[kernels.IndexedOp], op: IndexingOp, table: View, slices: View
) -> None:
    if slices.is_empty:
        return
    indices, axis = schedule.views[op.operands[1]], op.axis.value.data
    for shared in range(op.batch_axes.value.data, axis):
        indices = indices.with_axis(shared, table.shape[shared], 0)
    views = map(schedule.writer.view, (table, indices, slices))
    schedule.add(kernel(*views, axis=IntegerAttr(axis, i64)), op)


@schedules(GatherOp)
def _gather(schedule: Schedule, op: GatherOp) -> None:
    table = schedule.views[op.operands[0]]
    _add(schedule, kernels.GatherOp, op, table, schedule.destination(op.result))


def _is_last_use(value: SSAValue, op: Operation) -> bool:
    """Whether nothing reads `value` after `op`, not even in a later turn of a loop."""
    home = value.owner if isinstance(value.owner, Block) else value.owner.parent
    others = (use.operation for use in value.uses if (use.operation, use.index) != (op, 0))
    # A gather copies what it reads, where other ops may leave a view behind.
    return home is op.parent and all(
        isinstance(other, GatherOp) and other.parent is home and other.is_before_in_block(op)
        for other in others
    )


@placements(ScatterOp)
def _place_table(schedule: Schedule, op: ScatterOp) -> None:
    if _is_last_use(x := op.operands[0], op) and isinstance(x.owner, Operation):
        whole = schedule.destinations.setdefault(op.result, schedule.temporary(op.result))
        schedule.destinations[x] = whole


@schedules(ScatterOp)
def _scatter(schedule: Schedule, op: ScatterOp) -> None:
    x, _, updates = op.operands
    if x in schedule.carried and _is_last_use(x, op):
        table = schedule.views[op.result] = schedule.views[x]
    else:
        schedule.copy(schedule.views[x], table := schedule.destination(op.result), op)
    _add(schedule, kernels.ScatterOp, op, table, schedule.views[updates])


@schedules(SizeOp)
def _size(schedule: Schedule, op: SizeOp) -> None:
    writer = schedule.writer
    size = writer.index(schedule.sizes[op.operands[0]][op.axis.value.data])
    number = writer.add(arith.IndexCastOp(size, i64), op).result
    writer.add(StoreOp(number, writer.view(schedule.destination(op.result))), op)


@schedules(IotaOp)
def _iota(schedule: Schedule, op: IotaOp) -> None:
    schedule.add(kernels.IotaOp(schedule.writer.view(schedule.destination(op.result))), op)
