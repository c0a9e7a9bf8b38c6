"""Element-wise loops, reductions and checks of scales."""

from xdsl.dialects.builtin import DenseArrayBase, IntegerAttr, StringAttr, i64

from qdialect.ir import dtypes
from qdialect.ir.dtypes import F64, FLOATS, I32
from qdialect.ir.errors import Error
from qdialect.lowering.plan.products import add_contraction
from qdialect.lowering.plan.schedule import Schedule, schedules
from qdialect.lowering.plan.transformers import add_block_product
from qdialect.lowering.qk.kernels import CheckOp, MapOp, ReduceOp
from qdialect.lowering.qk.views import merge_axes
from qdialect.ops.blocks import BlockMatmulOp
from qdialect.ops.casts import CheckScaleOp
from qdialect.ops.fused import FusedOp
from qdialect.ops.products import ConvOp, MatmulOp
from qdialect.ops.reductions import ExtremeOp, ReduceMaxOp, ReduceMinOp, ReduceSumOp, ReductionOp
from qdialect.ops.summation import PARTIAL_SUMS, row_axes
from qdialect.passes.fuse.epilogues import can_absorb, product_of


@schedules(FusedOp)
def _fused(schedule: Schedule, op: FusedOp) -> None:
    if (sums := product_of(op)) is not None:
        if not can_absorb(op, sums, schedule.sizes.get):
            raise Error("an epilogue must be the only user of a product, and have its shape")
        if isinstance(product := sums.owner, ConvOp | MatmulOp):
            add_contraction(schedule, product, op)
        else:
            assert isinstance(product, BlockMatmulOp)
            add_block_product(schedule, product, op)
        return
    outputs = [schedule.destination(result) for result in op.results]
    if not outputs[0].is_empty:
        view = schedule.writer.view
        inputs = [view(schedule.views[operand]) for operand in op.operands]
        schedule.add(MapOp(inputs, list(map(view, outputs)), body=op.body.clone()), op)


@schedules(CheckScaleOp)
def _check_scale(schedule: Schedule, op: CheckScaleOp) -> None:
    scales = schedule.views[op.result] = schedule.dense(op.operands[0], op)
    schedule.add(CheckOp(schedule.writer.view(scales)), op)


@schedules(ReduceMinOp, ReduceMaxOp, ReduceSumOp)
def _reduce(schedule: Schedule, op: ReductionOp) -> None:
    source, result = schedule.views[op.operands[0]], schedule.destination(op.result)
    if result.is_empty:
        return
    kind, accumulator, partial_sums = "sum", op.dtype, None
    if isinstance(op, ExtremeOp):
        kind = "max" if op.IS_GREATEST else "min"
    elif op.dtype in FLOATS:
        accumulator, partial_sums = F64, IntegerAttr(PARTIAL_SUMS, i64)
        [row] = merge_axes([source.pick(row_axes(op.reduced, source.rank))])
        source = source if row.rank == 1 else schedule.dense(op.operands[0], op)
    elif schedule.ranges[op.result].signed_bits <= 32:
        accumulator = I32
    reduce = ReduceOp(
        *map(schedule.writer.view, (source, result)),
        kind=StringAttr(kind),
        axes=DenseArrayBase.from_list(i64, op.reduced),
        accumulator=dtypes.to_type(accumulator),
        partial_sums=partial_sums,
    )
    schedule.add(reduce, op)
