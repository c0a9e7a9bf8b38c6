"""Row kernels: reductions, with the element-wise work around them, as one `qk.rows`.

A softmax or a normalization goes over its input several times. Done row by row, the later passes
find the row in cache, and what lies between them needs room for only a few rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import IndexType, IntegerAttr, i64
from xdsl.ir import Block, Operation, Region, SSAValue

from qdialect.ir.constants import constant_of
from qdialect.ir.extents import Extent, symbol
from qdialect.ir.types import dtype_of
from qdialect.lowering.plan.schedule import Schedule
from qdialect.lowering.qk.kernels import RowsOp
from qdialect.lowering.qk.memory import row_symbols
from qdialect.lowering.qk.views import View, typical, volume
from qdialect.ops.fused import FusedOp
from qdialect.ops.reductions import ReductionOp
from qdialect.passes.fuse.epilogues import product_of

_MAX_ROWS = 64
"""In one block: enough to fill the vectors of the work that is done once for each row."""


@dataclass
class RowGroup:
    ops: list[Operation]
    rows: tuple[Extent, ...]
    """The leading sizes, which all of the ops keep. The other axes make up one row."""

    def row_bytes(self, schedule: Schedule) -> int:
        """What one row of all the results takes."""
        return sum(
            typical(volume(schedule.sizes[value][len(self.rows) :])) * dtype_of(value.type).itemsize
            for op in self.ops
            for value in op.results
        )


def _row_groups(schedule: Schedule, ops: Sequence[Operation]) -> Iterator[RowGroup]:
    """Runs of neighbouring ops that hold a reduction, and that feed each other row by row."""
    ops = [op for op in ops if not op.results or constant_of(op.results[0]) is None]
    free = 0  # The ops before this place are taken.
    for place, op in enumerate(ops):
        if place < free or not isinstance(op, ReductionOp) or not op.reduced:
            continue
        shape = schedule.sizes[op.result]
        group, start, end = RowGroup([op], shape[: min(op.reduced)]), place, place + 1
        while start > free and _can_join(schedule, ops[start - 1], group):
            start -= 1
            group.ops.insert(0, ops[start])
        while end < len(ops) and _can_join(schedule, ops[end], group):
            group.ops.append(ops[end])
            end += 1
        is_empty = 0 in schedule.sizes[op.operands[0]]
        fits = group.row_bytes(schedule) <= schedule.core.middle_cache
        if len(group.ops) > 1 and fits and not is_empty:
            free = end
            yield group


def _can_join(schedule: Schedule, op: Operation, group: RowGroup) -> bool:
    if isinstance(op, ReductionOp):
        keeps_rows = min(op.reduced, default=0) >= len(group.rows)
    else:
        keeps_rows = isinstance(op, FusedOp) and product_of(op) is None
    if not keeps_rows:
        return False
    shape, rank = schedule.sizes[op.results[0]], len(schedule.sizes[group.ops[0].results[0]])
    theirs = {value for other in group.ops for value in (*other.operands, *other.results)}
    is_linked = not theirs.isdisjoint([*op.operands, *op.results])
    has_same_rows = len(shape) == rank and shape[: len(group.rows)] == group.rows
    return is_linked and has_same_rows and 0 not in shape


class RowSchedule(Schedule):
    """Makes one kernel of each group of rows."""

    def add_ops(self, ops: Sequence[Operation]) -> None:
        # A group runs in the place of its last op, after the constants that lie within it.
        groups = {op: group for group in _row_groups(self, ops) for op in group.ops}
        for op in ops:
            if op not in groups:
                super().add_ops([op])
            elif op is groups[op].ops[-1]:
                _add_rows(self, groups[op])


class _Block(Schedule):
    """Schedules the ops of a group on one block of rows. Its temporaries belong to the kernel."""

    def temporary(self, value: SSAValue) -> View:
        view = super().temporary(value)
        self.writer.buffer(view.buffer, is_local=True)
        return view


def _add_rows(schedule: Schedule, group: RowGroup) -> None:
    rows, rank = group.rows or (1,), len(schedule.sizes[group.ops[0].results[0]])
    step = max(min(schedule.core.near_cache // group.row_bytes(schedule), _MAX_ROWS), 1)
    *indices, count = map(symbol, row_symbols(len(rows)))
    counts: list[Extent] = [*[1] * (len(rows) - 1), count]
    if isinstance(rows[-1], int):
        step = min(step, rows[-1])
    if rows[-1] % step == 0:
        counts[-1] = step

    def cropped(view: View) -> View:
        view = view.broadcast([*[1] * (rank - view.rank), *view.shape])
        for axis in range(len(group.rows)):
            if view.shape[axis] != 1:
                view = view.crop(axis, indices[axis], counts[axis])
        return view

    results = [value for op in group.ops for value in op.results]
    given = [value for op in group.ops for value in op.operands if value not in results]
    views = {value: cropped(schedule.views[value]) for value in given}
    lead = tuple(counts[: len(group.rows)])
    sizes = {value: lead + schedule.sizes[value][len(lead) :] for value in results}
    block = _Block(
        schedule.writer,
        sizes | {value: view.shape for value, view in views.items()},
        schedule.ranges,
        schedule.machine,
    )
    block.views.update(views)
    for value in results:
        if any(use.operation not in group.ops for use in value.uses):
            block.destinations[value] = cropped(schedule.destination(value))

    body = Block(arg_types=[IndexType()] * (len(rows) + 1))
    with schedule.writer.inside_rows(body):
        block.add_ops(group.ops)
    limits = list(map(schedule.writer.index, rows))
    schedule.add(RowsOp(limits, body=Region(body), block=IntegerAttr(step, i64)), group.ops[-1])
