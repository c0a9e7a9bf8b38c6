"""Decides which element-wise ops share a loop.

Every other op is a barrier, and opens a phase. An element-wise op belongs to the latest phase
among its operands, and those of one phase and one shape form a group. That makes no cycle: data
leaves a group only for a later phase or a larger shape.
"""

from collections.abc import Hashable

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Block, Operation

from qdialect.evaluator import reads
from qdialect.ir.dtypes import BOOL
from qdialect.ir.types import dtype_of, shape_of
from qdialect.ops.base import QOp
from qdialect.ops.casts import CheckScaleOp, ConstantOp
from qdialect.ops.elementwise import ElementwiseOp
from qdialect.ops.fused import FusedOp
from qdialect.sizes import SizeAnalysis


def is_fusable(op: Operation) -> bool:
    if not isinstance(op, ElementwiseOp):
        return isinstance(op, FusedOp)
    return op.is_primitive and op.is_uniform


def _has_open_size(op: Operation) -> bool:
    types = (*op.operand_types, *op.result_types)
    return any(isinstance(type, TensorType) and None in shape_of(type) for type in types)


class Grouping:
    """The groups of a block. An existing `q.fused` counts as one element-wise op."""

    def __init__(self, block: Block) -> None:
        self._ops = list(block.ops)
        self._sizes = SizeAnalysis(block)
        self.shapes: dict[Operation, Hashable] = {
            op: (shape_of(op.results[0].type), self._sizes.of(op.results[0]))
            for op in self._ops
            if is_fusable(op)
        }
        """For each element-wise op, a key that is equal for those of provably equal shape."""
        self._avoids_temporaries = all(
            op in self.shapes or isinstance(op, CheckScaleOp) or op is block.last_op
            for op in self._ops
            if _has_open_size(op)
        )
        self._phases: dict[Operation, int] = {}
        self._producers = {
            op: [v.owner for v in reads(op) if isinstance(v.owner, Operation)] for op in self._ops
        }
        self._assign_phases()
        self._sink(self._epilogue_ends())

    def schedule(self) -> list[list[Operation]]:
        """The groups, and each other op alone, in an order in which they can run."""
        steps: dict[Hashable, list[Operation]] = {}
        for op in self._ops:
            steps.setdefault((self._phases[op], self.shapes.get(op, op)), []).append(op)
        return sorted(steps.values(), key=lambda step: self._order(step[0]))

    def is_recomputed(self, op: Operation) -> bool:
        """Whether each group that uses `op` repeats it, to avoid a temporary of unknown size."""
        return self._avoids_temporaries and op in self.shapes and _has_open_size(op)

    def _order(self, op: Operation) -> tuple[int, ...]:
        if op not in self.shapes:
            return (self._phases[op],)
        # Broadcasting only adds axes, or takes a size from 1 to `?` to any other.
        shape = shape_of(op.results[0].type)
        return self._phases[op], len(shape), sum({1: 0, None: 1}.get(size, 2) for size in shape)

    def _assign_phases(self) -> None:
        latest = 0
        for op, producers in self._producers.items():
            checks_input = isinstance(op, CheckScaleOp) and not any(map(is_fusable, producers))
            if op in self.shapes or checks_input or isinstance(op, ConstantOp):
                self._phases[op] = max((self._phases.get(p, 0) for p in producers), default=0)
            else:
                self._phases[op] = latest = latest + 1

    def _epilogue_ends(self) -> set[Operation]:
        """The ops after a barrier whose results are the narrowest yet, and so cheapest to store."""
        ends: set[Operation] = set()
        # For each op, the fewest bytes that an element had on the way from the barrier to it.
        narrowest: dict[Operation, int] = {}
        for op, producers in self._producers.items():
            if op not in self.shapes:
                if isinstance(op, QOp) and not isinstance(op, ConstantOp | CheckScaleOp):
                    narrowest[op] = op.dtype.itemsize
                continue
            phase = self._phases[op]
            widths = [
                narrowest[p] for p in producers if p in narrowest and self._phases[p] == phase
            ]
            if not widths:
                continue
            narrowest[op], dtype = min(widths), dtype_of(op.results[0].type)
            if isinstance(op, FusedOp) or (dtype != BOOL and dtype.itemsize <= narrowest[op]):
                narrowest[op] = min(dtype.itemsize, narrowest[op])
                ends.add(op)
        return ends

    def _sink(self, pinned: set[Operation]) -> None:
        """Moves each op into the group of its first user, so that its result is not stored."""
        # For each op, the last phase in which its result is still in time for all its users.
        deadlines: dict[Operation, int] = {}
        # The ops and phases for which a user of the op's own shape is in that phase.
        has_user_in_loop: set[tuple[Operation, int]] = set()
        for op in reversed(self._ops):
            is_elementwise = op in self.shapes
            may_move = is_elementwise and op in deadlines and op not in pinned
            if may_move and (op, deadlines[op]) in has_user_in_loop:
                self._phases[op] = deadlines[op]
            # A barrier comes first in its phase, so it needs its operands in the one before.
            needed_by = self._phases[op] if is_elementwise else self._phases[op] - 1
            for producer in self._producers[op]:
                deadlines[producer] = min(needed_by, deadlines.get(producer, needed_by))
                if is_elementwise and self.shapes.get(producer) == self.shapes[op]:
                    has_user_in_loop.add((producer, needed_by))
