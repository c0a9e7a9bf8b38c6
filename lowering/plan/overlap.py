"""Layers in place: how far a kernel's output may reach into an input that is then dead.

A kernel that goes through its pixels in order has passed the start of its input by the time it
writes the start of its output. So the two can share memory, if the output starts a little lower. A
layer whose output grows faster than its input does the same from the last row up.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from xdsl.ir import Operation
from xdsl.rewriter import Rewriter

from qdialect.ir.dtypes import Array
from qdialect.lowering.kernels.contraction import Contraction
from qdialect.lowering.kernels.from_ops import KernelReader
from qdialect.lowering.kernels.transpose import is_transposition
from qdialect.lowering.qk.buffers import ViewOp
from qdialect.lowering.qk.kernels import ContractOp, CopyOp, MapOp
from qdialect.lowering.qk.memory import Writer
from qdialect.lowering.qk.views import Buffer, View, merge_axes, number, numbers


@dataclass(frozen=True)
class Overlap:
    """The distances in bytes, from the start of `source` to that of `result`, that `op` allows."""

    op: Operation
    source: Buffer
    result: Buffer
    up_to: int
    least: int
    """Any distance up to the first is safe, and any from the second on."""
    exactly: int | None = None
    """One more between them, at which each element is written where it was read."""
    least_backward: int | None = None
    """What `least` would be if the kernel took its rows from the last to the first."""

    def clashes(self, *, may_reverse: bool) -> list[tuple[int, int]]:
        """The distances that are not safe, as ranges without their ends."""
        least = self.least
        if may_reverse and self.least_backward is not None:
            least = min(least, self.least_backward)
        if self.exactly is None:
            return [(self.up_to, least)]
        return [(self.up_to, self.exactly), (self.exactly, least)]

    def allows(self, distance: int) -> bool:
        return not any(low < distance < high for low, high in self.clashes(may_reverse=False))


@dataclass(frozen=True)
class _Visits:
    """A kernel reads and writes these views at each place along their first `rank` axes, in order.

    It may write for one place before it has read for the `lag` places before.
    """

    reads: Sequence[View]
    write: View
    rank: int
    lag: int = 0

    def _spans(self, view: View) -> tuple[Array, Array]:
        """For each place, the first byte of the view and the one after its last."""
        shape, strides = numbers(view.shape), numbers(view.strides)
        axes = np.ix_(*(np.arange(n) * stride for n, stride in zip(shape[: self.rank], strides)))
        starts = np.ravel(sum(axes, np.array(number(view.offset))))
        moves = [(n - 1) * stride for n, stride in zip(shape[self.rank :], strides[self.rank :])]
        low, high = (sum(side(move, 0) for move in moves) for side in (min, max))
        return (starts + low) * view.dtype.itemsize, (starts + high + 1) * view.dtype.itemsize

    def limits(self, source: Buffer) -> tuple[int, int]:
        """`Overlap.up_to` and `Overlap.least`."""
        starts, ends = zip(*(self._spans(view) for view in self.reads if view.buffer is source))
        first_due = (np.arange(starts[0].size) - self.lag).clip(0)
        lowest_due = np.minimum.accumulate(np.min(starts, axis=0)[::-1])[::-1][first_due]
        highest_due = np.maximum.accumulate(np.max(ends, axis=0)[::-1])[::-1][first_due]
        write_starts, write_ends = self._spans(self.write)
        return int((lowest_due - write_ends).min()), int((highest_due - write_starts).max())

    def flipped(self, axis: int) -> "_Visits":
        reads = [view.flipped(axis) for view in self.reads]
        return replace(self, reads=reads, write=self.write.flipped(axis))


def _row_axis(problem: Contraction) -> int | None:
    """The first axis of pixels, if its direction can change and leave the tiles as they are."""
    axis = next((axis for axis, size in enumerate(problem.pixels) if size != 1), None)
    return axis if problem.with_pixels_merged().x.rank > 2 else None


def overlaps_of(op: Operation, reader: KernelReader) -> Iterator[Overlap]:
    """One for each buffer that `op` reads in a known order. All sizes must be static."""
    if not isinstance(op, ContractOp | MapOp | CopyOp) or len(op.outputs) > 1 or reader.is_naive:
        return
    view, row_axis = reader.memory.view, None
    write = view(op.outputs[0])
    if isinstance(op, ContractOp):
        problem, (generator, tile) = reader.contraction(op), reader.choice(op)
        if not generator.keeps_pixel_order:
            return
        reads = [view(op.x), *problem.extras, *filter(None, [problem.bias])]
        visits, row_axis = _Visits(reads, write, write.rank - 1, tile.rows - 1), _row_axis(problem)
    elif isinstance(op, CopyOp) and is_transposition(reader.machine, view(op.inputs[0]), write):
        return
    else:
        *reads, write = merge_axes(
            [view(v).broadcast(write.shape) for v in (*op.inputs, *op.outputs)]
        )
        visits = _Visits(reads, write, write.rank - 1)
    for source in dict.fromkeys(read.buffer for read in reads):
        if source.constant is not None or write.is_empty or any(read.is_empty for read in reads):
            continue
        overlap = Overlap(op, source, write.buffer, *visits.limits(source))
        [first, *others] = [read for read in reads if read.buffer is source]
        is_alike = (first.strides, first.dtype.itemsize) == (write.strides, write.dtype.itemsize)
        if isinstance(op, MapOp) and is_alike and not others:
            distance = number(first.offset - write.offset) * write.dtype.itemsize
            overlap = replace(overlap, exactly=distance)
        if row_axis is not None:
            overlap = replace(overlap, least_backward=visits.flipped(row_axis).limits(source)[1])
        yield overlap


def reverse_rows(op: ContractOp, reader: KernelReader) -> None:
    """Makes `op` take its rows from the last to the first."""
    axis, memory = _row_axis(reader.contraction(op)), reader.memory
    assert axis is not None
    shape = memory.view(op.outputs[0]).shape
    writer = Writer(memory)
    writer.move_before(op)
    for position, operand in enumerate(op.operands):
        view = memory.view(operand)
        if position == 1 or (view.buffer.constant is not None and not any(view.strides[:-1])):
            continue  # The weights, and the constants of each channel.
        op.operands[position] = writer.view(
            (view.broadcast(shape) if position else view).flipped(axis)
        )
        if isinstance(old := operand.owner, ViewOp) and operand.first_use is None:
            Rewriter.erase_op(old)
