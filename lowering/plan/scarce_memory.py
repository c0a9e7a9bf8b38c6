"""Rewrites of qk ops that save flash or RAM. They are made only where memory is scarce."""

from xdsl.ir import Operation, Use
from xdsl.rewriter import InsertPoint, Rewriter

from qdialect.ir.dtypes import I8, I16, I32
from qdialect.ir.interval import Interval
from qdialect.lowering.qk.buffers import AllocOp, ConstantOp, ViewOp
from qdialect.lowering.qk.kernels import CheckOp, ContractOp, CopyOp, IndexedOp, MapOp
from qdialect.lowering.qk.memory import Memory
from qdialect.lowering.qk.views import Buffer

_KERNEL_BYTES = 256
"""About the code of a small kernel. Layers whose biases differ in type cannot share one."""


def narrow_constants(memory: Memory) -> None:
    """Stores biases, multipliers, shifts and the like in as few bytes as they need."""
    for op in [op for op in memory.function.walk() if isinstance(op, ConstantOp)]:
        views = [use.operation for use in op.result.uses if isinstance(use.operation, ViewOp)]
        uses = [use for view in views for use in view.result.uses]
        stored = memory.buffer(op.result).stored
        if stored.dtype not in (I16, I32) or not all(map(_widens, uses)):
            continue
        known = Interval.of_array(stored)
        narrow = stored.astype(
            next(t for t in (I8, I16, I32) if known.within(Interval.of_dtype(t)))
        )
        if stored.nbytes - narrow.nbytes < (_KERNEL_BYTES if any(map(_is_bias, uses)) else 1):
            continue
        Rewriter.insert_op(new := ConstantOp(narrow), InsertPoint.before(op))
        for view in views:
            Rewriter.replace_op(view, ViewOp(new.result, *view.numbers))
        Rewriter.erase_op(op)


def _widens(use: Use) -> bool:
    """Whether the kernel takes a narrower type here. It does not for a product's two factors."""
    op = use.operation
    return isinstance(op, MapOp) or (isinstance(op, ContractOp) and use.index > 1)


def _is_bias(use: Use) -> bool:
    op = use.operation
    return isinstance(op, ContractOp) and op.operands[use.index] is op.bias


def store_state_early(memory: Memory) -> None:
    """Moves each copy into the state up as far as it can go, which frees its source.

    It stays after any kernel that can fail, since a call that fails leaves the state as it was.
    """
    interface = memory.interface
    states = {
        port.buffer for port in memory.ports[len(interface.inputs) + len(interface.outputs) :]
    }
    block = memory.function.body.block
    for op in [op for op in block.ops if isinstance(op, CopyOp) and not interface.open_axes]:
        buffers = {view.buffer for view in memory.views(op)}
        if buffers.isdisjoint(states):
            continue
        views = list(dict.fromkeys(v.owner for v in op.operands if isinstance(v.owner, ViewOp)))
        last = op.prev_op
        while last is not None and not _must_precede(last, buffers, memory):
            last = last.prev_op
        if last is not None and all(use.operation is op for v in views for use in v.result.uses):
            moved = [block.detach_op(each) for each in (*views, op)]
            Rewriter.insert_op(moved, InsertPoint.after(last))


def _must_precede(op: Operation, buffers: set[Buffer], memory: Memory) -> bool:
    """Whether `op` may fail, or makes or uses one of `buffers`."""
    if isinstance(op, AllocOp | ConstantOp):
        return memory.buffer(op.result) in buffers
    may_fail = any(isinstance(inner, CheckOp | IndexedOp) for inner in op.walk())
    return may_fail or any(view.buffer in buffers for view in memory.views(op))
