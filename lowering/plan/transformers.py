"""Products in blocks, and attention."""

from xdsl.dialects.builtin import IntegerAttr, i64

from qdialect.lowering.plan.products import with_sums_first
from qdialect.lowering.plan.schedule import Schedule, schedules
from qdialect.lowering.qk.kernels import AttendOp, BlockContractOp
from qdialect.lowering.qk.views import View
from qdialect.ops.attention import AttentionOp
from qdialect.ops.blocks import BlockMatmulOp
from qdialect.ops.fused import FusedOp
from qdialect.passes.fuse.epilogues import product_of


def add_block_product(schedule: Schedule, op: BlockMatmulOp, epilogue: FusedOp | None) -> None:
    """Without an `epilogue`, it stores the totals."""
    outputs = [schedule.destination(result) for result in (epilogue or op).results]
    if outputs[0].is_empty:
        return
    others = [value for value in epilogue.operands if value is not op.result] if epilogue else []
    x, weights, scales, *zero_points = (
        schedule.views[op.input],
        *(schedule.dense(v, op) for v in op.operands[1:]),
    )
    groups = zero_points, [schedule.views[value] for value in others], outputs
    view = schedule.writer.view
    product = BlockContractOp(
        view(x),
        view(weights, "weights"),
        view(scales, "scales"),
        *(list(map(view, group)) for group in groups),
        body=with_sums_first(epilogue, op.result) if epilogue else None,
        bits=IntegerAttr(op.bits.value.data, i64),
        input_bits=op.input_bits,
    )
    schedule.add(product, op)


@schedules(BlockMatmulOp)
def _block_product(schedule: Schedule, op: BlockMatmulOp) -> None:
    if product_of(op.result.get_user_of_unique_use()) is not op.result:
        add_block_product(schedule, op, None)


@schedules(AttentionOp)
def _attend(schedule: Schedule, op: AttentionOp) -> None:
    batch, heads, length, size = schedule.sizes[op.result]
    # The heads of one query lie together, so that joining them needs no copy.
    by_query = View.temporary(op.dtype, [batch, length, heads, size]).pick([0, 2, 1, 3])
    schedule.destinations.setdefault(op.result, by_query)
    if not (output := schedule.destination(op.result)).is_empty:
        views = [schedule.writer.view(schedule.views[value]) for value in op.operands]
        kernel = AttendOp(*views[:4], views[4:], schedule.writer.view(output), scale=op.scale)
        schedule.add(kernel, op)
