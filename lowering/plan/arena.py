"""`qk-plan-arena`: places the temporaries in one arena, so that those alive together stay apart."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, StringAttr, i64
from xdsl.ir import Block

from qdialect.ir.errors import error_at
from qdialect.ir.extents import Extent, Polynomial, evaluate, symbols_of, upper_bound
from qdialect.ir.integer_math import round_up
from qdialect.ir.limits import MOST_ARENA_BYTES
from qdialect.lowering.plan.choose import choose_kernels, kernel_readers
from qdialect.lowering.plan.pack import pack_weights
from qdialect.lowering.qk.buffers import AllocOp
from qdialect.lowering.qk.kernels import RowsOp
from qdialect.lowering.qk.memory import Memory, offset_of
from qdialect.lowering.qk.views import Buffer, typical
from qdialect.lowering.target_pass import TargetPass
from qdialect.lowering.vector.memory import ALIGNMENT, SLACK

_RETRIES = 24
_WIDEST_ELEMENT = 8
_Neighbours = Mapping[Buffer, list[Buffer]]
"""For each temporary, those that are alive at the same time."""


@dataclass(frozen=True)
class PlanArenaPass(TargetPass):
    """Gives each `qk.alloc` that has none an offset, and checks those that are stated."""

    name = "qk-plan-arena"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for reader in kernel_readers(op, self.target):
            choose_kernels(reader)
            pack_weights(reader)
            plan_arena(reader.memory)


def plan_arena(memory: Memory) -> None:
    """Also sets the arena's size in the function's interface."""
    ops = {
        memory.buffer(op.result): op
        for op in memory.function.walk()
        if isinstance(op, AllocOp) and not isinstance(op.parent_op(), RowsOp)
    }
    steps: list[list[Buffer]] = []
    _list_steps(memory.function.body.block, memory, steps)
    neighbours = _neighbours(
        [
            [b for b in step if b in ops]
            for step in [*steps, *([b] for b in ops.keys() - {b for s in steps for b in s})]
        ]
    )
    sizes = {buffer: _byte_size(buffer) for buffer in neighbours}
    offsets = {b: offset for b, op in ops.items() if (offset := offset_of(op)) is not None}
    _check_stated(offsets, neighbours, ops, memory)
    # The order from the bottom up is found for typical sizes, and then holds for any.
    free = {
        b: [n for n in neighbours[b] if n not in offsets] for b in neighbours if b not in offsets
    }
    trial = _best_placement(free, {buffer: typical(size) for buffer, size in sizes.items()})
    for buffer in sorted(free, key=trial.__getitem__):
        offset = upper_bound(offsets[n] + sizes[n] for n in neighbours[buffer] if n in offsets)
        ops[buffer].offset = (
            IntegerAttr(offset, i64) if isinstance(offset, int) else StringAttr(str(offset))
        )
        offsets[buffer] = offset
    total = upper_bound(at + sizes[b] + SLACK * b.dtype.itemsize for b, at in offsets.items())
    if isinstance(total, int) and total > MOST_ARENA_BYTES:
        limit = f"the limit is {MOST_ARENA_BYTES:,}"
        raise error_at(memory.function, f"its temporaries need {total:,} bytes; {limit}")
    memory.interface = replace(memory.interface, arena_bytes=total)
    memory.interface.attach_to(memory.function)


def _byte_size(buffer: Buffer) -> Extent:
    """Rounded up, so that the next buffer is aligned: to a cache line, unless that wastes much."""
    size = upper_bound([buffer.size * buffer.dtype.itemsize])
    if isinstance(size, int):
        return round_up(size, ALIGNMENT)
    return Polynomial(
        tuple(
            (monomial, round_up(factor, ALIGNMENT if factor > 4 * ALIGNMENT else _WIDEST_ELEMENT))
            for monomial, factor in size.terms
        )
    )


def _list_steps(block: Block, memory: Memory, steps: list[list[Buffer]]) -> None:
    """Adds the buffers that each op uses, in order."""
    for op in block.ops:
        if op.dialect_name() != "scf":
            steps += [[view.buffer for view in views]] if (views := memory.views(op)) else []
            continue
        start = len(steps)
        for inner in (inner for region in op.regions for inner in region.blocks):
            _list_steps(inner, memory, steps)
        if not isinstance(op, scf.IfOp):
            # What a loop takes from before it is needed again in its next turn.
            before, within = (
                {b for step in part for b in step} for part in (steps[:start], steps[start:])
            )
            steps.append(list(before & within))


def _neighbours(steps: Sequence[Sequence[Buffer]]) -> _Neighbours:
    last_use = {buffer: i for i, step in enumerate(steps) for buffer in step}
    neighbours: dict[Buffer, list[Buffer]] = {}
    alive: list[Buffer] = []
    for i, step in enumerate(steps):
        alive = [buffer for buffer in alive if last_use[buffer] >= i]
        for buffer in step:
            if buffer not in neighbours:
                neighbours[buffer] = alive.copy()
                for other in alive:
                    neighbours[other].append(buffer)
                alive.append(buffer)
    return neighbours


def _check_stated(
    offsets: Mapping[Buffer, Extent],
    neighbours: _Neighbours,
    ops: Mapping[Buffer, AllocOp],
    memory: Memory,
) -> None:
    """Offsets that depend on `?` sizes are tried with a small and a large value for those."""
    for buffer, offset in offsets.items():
        if not set(symbols_of(offset)) <= memory.sizes.keys():
            raise error_at(ops[buffer], f"the offset {offset} has a size that the function lacks")
    for size in (1, 1001):
        starts, lengths = (
            {b: evaluate(extent, lambda _: size) for b, extent in extents}  # noqa: B023
            for extents in (offsets.items(), [(b, b.size * b.dtype.itemsize) for b in offsets])
        )
        for buffer, start in starts.items():
            if start < 0 or start % buffer.dtype.itemsize:
                raise error_at(ops[buffer], "an offset is a multiple of the element's size, from 0")
            for other in (n for n in neighbours[buffer] if n in starts):
                if starts[other] <= start < starts[other] + lengths[other] and lengths[buffer] > 0:
                    where = f"the one at offset {offsets[other]}, which is in use at the same time"
                    raise error_at(ops[buffer], f"this buffer overlaps {where}")


def _best_placement(neighbours: _Neighbours, sizes: Mapping[Buffer, int]) -> dict[Buffer, int]:
    """Each buffer, from the largest, goes to the lowest offset that is free all its life.

    Then the one that ends highest is given first choice, a few times over.
    """

    def height(offsets: Mapping[Buffer, int]) -> int:
        return max((at + sizes[buffer] for buffer, at in offsets.items()), default=0)

    order = sorted(neighbours, key=sizes.__getitem__, reverse=True)
    best = latest = _first_fit(order, neighbours, sizes)
    for _ in range(_RETRIES if 0 < len(order) < 1000 else 0):
        highest = max(order, key=lambda buffer: latest[buffer] + sizes[buffer])
        order.insert(0, order.pop(order.index(highest)))
        latest = _first_fit(order, neighbours, sizes)
        best = min(best, latest, key=height)
    return best


def _first_fit(
    buffers: Sequence[Buffer], neighbours: _Neighbours, sizes: Mapping[Buffer, int]
) -> dict[Buffer, int]:
    offsets: dict[Buffer, int] = {}
    for buffer in buffers:
        offset = 0
        for start, size in sorted(
            (offsets[n], sizes[n]) for n in neighbours[buffer] if n in offsets
        ):
            if offset + sizes[buffer] <= start:
                break
            offset = max(offset, start + size)
        offsets[buffer] = offset
    return offsets
