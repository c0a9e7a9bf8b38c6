"""`qk-pack-weights`: lays out each contraction's operands as its kernel reads them."""

from dataclasses import dataclass, replace

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from qdialect.ir.dtypes import BF16, F16, F32, Array
from qdialect.ir.errors import Error, error_at
from qdialect.lowering.kernels import blocks
from qdialect.lowering.kernels.contraction import Packing
from qdialect.lowering.kernels.from_ops import KernelReader, tile_of
from qdialect.lowering.kernels.matmul import pack_constant
from qdialect.lowering.plan.choose import choose_kernels, kernel_readers
from qdialect.lowering.plan.scarce_memory import narrow_constants
from qdialect.lowering.plan.schedule import add_copies
from qdialect.lowering.qk.buffers import ConstantOp, ViewOp
from qdialect.lowering.qk.kernels import BlockContractOp, ContractOp
from qdialect.lowering.qk.memory import Writer
from qdialect.lowering.qk.views import Buffer, View
from qdialect.lowering.target_pass import TargetPass

_PACKED_OTHERWISE = (
    "the weights were packed for another kernel, dot or number of lanes; change those before "
    "qk-pack-weights"
)


@dataclass(frozen=True)
class PackWeightsPass(TargetPass):
    """Puts weights in the order in which their kernel reads them.

    Constant weights become a new constant, and others are copied at each call. An input that the
    kernel would read beyond is copied to the arena, whose buffers allow that. Where memory is
    scarce, the constants of each channel are narrowed too.
    """

    name = "qk-pack-weights"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for reader in kernel_readers(op, self.target):
            choose_kernels(reader)
            pack_weights(reader)


def pack_weights(reader: KernelReader) -> None:
    writer = Writer(reader.memory)
    ops = reader.memory.function.walk()
    for op in [op for op in ops if isinstance(op, ContractOp | BlockContractOp)]:
        writer.move_before(op)
        try:
            if isinstance(op, ContractOp):
                _pack(op, reader, writer)
            else:
                _pack_blocks(op, reader, writer)
        except Error as error:
            raise error_at(op, error) from None
    if reader.machine.core.is_memory_scarce:
        narrow_constants(reader.memory)


def _pack(op: ContractOp, reader: KernelReader, writer: Writer) -> None:
    problem, (generator, tile) = reader.contraction(op), reader.choice(op)
    if generator.reads_beyond_input(problem, tile) and not problem.x.buffer.has_slack:
        x = reader.memory.view(op.x)
        roomy = Buffer(x.dtype, x.buffer.size)
        add_copies(
            writer, [(View.whole(x.buffer, [roomy.size]), View.whole(roomy, [roomy.size]))], op
        )
        _replace_operand(op, 0, writer.view(replace(x, buffer=roomy), "factors"))
    weights, wanted = problem.weights, generator.packed_shape(problem, tile)
    if wanted is None:
        return
    if op.packed is not None:
        if weights.shape[-len(wanted) :] != tuple(wanted) or not weights.is_contiguous:
            raise Error(_PACKED_OTHERWISE)
        return
    if (constant := weights.constant) is not None:
        packed = View.of_constant(generator.pack(problem, reader.machine, tile, constant))
    else:
        packed = _pack_at_run_time(generator.run_time_packing(problem, tile), weights, writer, op)
    _replace_operand(op, 1, writer.view(packed, "weights"))
    op.packed = UnitAttr()


def _narrowest_scales(scales: Array) -> Array:
    """In 16 bits if that loses nothing, as with a model that was trained or stored in 16."""
    for dtype in (BF16, F16) if np.isfinite(scales).all() else ():
        with np.errstate(over="ignore"):
            narrow = scales.astype(dtype)
        if (narrow.astype(F32) == scales).all():
            return narrow
    return scales


def _pack_blocks(op: BlockContractOp, reader: KernelReader, writer: Writer) -> None:
    tile, given = tile_of(op), [op.weights, op.scales, op.zero_points]
    views = [reader.memory.view(value) for value in given if value]
    width = tile.vectors * tile.lanes
    if op.packed is not None:
        if views[0].shape[3:] != (width, 4) or not all(view.is_contiguous for view in views):
            raise Error(_PACKED_OTHERWISE)
        return
    for position, view in enumerate(views, 1):
        packing = blocks.panels(view.shape, width)
        if (constant := view.constant) is None:
            packed = _pack_at_run_time(packing, view, writer, op)
        else:
            constant = _narrowest_scales(constant) if position == 2 else constant
            packed = View.of_constant(pack_constant(packing, constant, constant.dtype))
        _replace_operand(op, position, writer.view(packed, op.operands[position].name_hint))
    op.packed = UnitAttr()


def _pack_at_run_time(packing: Packing, weights: View, writer: Writer, origin: Operation) -> View:
    padded = inside = View.temporary(weights.dtype, packing.padded)
    for axis, size in enumerate(packing.given):
        inside = inside.crop(axis, 0, size)
    # Both steps only split axes, which any strides can express.
    destination, split = inside.reshape(weights.shape), padded.reshape(packing.split)
    assert destination is not None and split is not None
    if inside != padded:
        add_copies(writer, [(View.of_constant(np.zeros((), weights.dtype)), padded)], origin)
    add_copies(writer, [(weights, destination)], origin)
    source = split.pick(packing.permutation)
    add_copies(writer, [(source, packed := View.temporary(weights.dtype, source.shape))], origin)
    return packed


def _replace_operand(op: Operation, position: int, view: SSAValue) -> None:
    """Also erases the old view and its constant, unless others use them."""
    unused: object = op.operands[position].owner
    op.operands[position] = view
    while isinstance(unused, ViewOp | ConstantOp) and unused.result.first_use is None:
        source = unused.buffer.owner if isinstance(unused, ViewOp) else None
        Rewriter.erase_op(unused)
        unused = source
