"""`qk-plan-arena`: places the temporaries in one arena, so that those alive together stay apart."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, StringAttr, i64
from xdsl.ir import Block, Operation

from qdialect.ir.errors import error_at
from qdialect.ir.extents import Extent, Polynomial, evaluate, symbols_of, upper_bound
from qdialect.ir.integer_math import round_up
from qdialect.ir.limits import MAX_ARENA_BYTES
from qdialect.lowering.kernels.from_ops import KernelReader
from qdialect.lowering.plan.choose import choose_kernels, kernel_readers
from qdialect.lowering.plan.overlap import Overlap, overlaps_of, turn_rows
from qdialect.lowering.plan.pack import pack_weights
from qdialect.lowering.qk.buffers import AllocOp
from qdialect.lowering.qk.kernels import ContractOp, RowsOp
from qdialect.lowering.qk.memory import Memory, offset_of
from qdialect.lowering.qk.views import Buffer, number, numbers, typical
from qdialect.lowering.target_pass import TargetPass
from qdialect.lowering.vector.memory import SLACK

_RETRIES = 24
_WIDEST_ELEMENT = 8
_WORTH_TURNING = 0.95
"""Layers that run backward share no code with those that run forward, so they must save room."""
_Neighbours = Mapping[Buffer, list[Buffer]]
"""For each temporary, those that are alive at the same time."""
_Clashes = Mapping[tuple[Buffer, Buffer], list[tuple[int, int]]]
"""For two neighbours that may overlap, the unsafe distances from the first to the second."""


class _Step(NamedTuple):
    op: Operation | None
    buffers: list[Buffer]


@dataclass(frozen=True)
class PlanArenaPass(TargetPass):
    """Gives each `qk.alloc` that has none an offset, and checks those that are stated.

    Where memory is scarce, a layer may write over the part of its input that it has passed.
    """

    name = "qk-plan-arena"

    ports: bool = False
    """Also gives the inputs and outputs places in the arena, which temporaries then reuse."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for reader in kernel_readers(op, self.target):
            choose_kernels(reader)
            pack_weights(reader)
            plan_arena(reader, with_ports=self.ports)


def plan_arena(reader: KernelReader, *, with_ports: bool = False) -> None:
    """Also sets the arena's size in the function's interface."""
    memory, core, face = reader.memory, reader.machine.core, reader.memory.interface
    if with_ports and face.open_axes:
        raise error_at(memory.function, "only inputs of static sizes can lie in the arena")
    ops = {
        memory.buffer(op.result): op
        for op in memory.function.walk()
        if isinstance(op, AllocOp) and not isinstance(op.parent_op(), RowsOp)
    }
    port_count = len(face.inputs) + len(face.outputs) if with_ports or face.port_offsets else 0
    ports = [port.buffer for port in memory.ports[:port_count]]
    steps = _steps(memory, [*ops, *ports], ports[: len(face.inputs)], ports[len(face.inputs) :])
    neighbours = _neighbours([step.buffers for step in steps])
    sizes = {buffer: _byte_size(buffer, core.alignment) for buffer in neighbours}
    overlaps = _overlaps(steps, reader) if core.is_memory_scarce and not face.open_axes else []
    offsets = {b: offset for b, op in ops.items() if (offset := offset_of(op)) is not None}
    offsets.update(zip(ports, face.port_offsets))
    _check_stated(offsets, neighbours, overlaps, ops, memory)
    if overlaps and not offsets:
        offsets.update(_place_overlapping(neighbours, sizes, overlaps, reader))
    # The order from the bottom up is found for typical sizes, and then holds for any.
    free = {
        b: [n for n in neighbours[b] if n not in offsets] for b in neighbours if b not in offsets
    }
    trial = _best_placement(free, {buffer: typical(size) for buffer, size in sizes.items()}, {})
    for buffer in sorted(free, key=trial.__getitem__):
        below = (offsets[n] + sizes[n] for n in neighbours[buffer] if n in offsets)
        offsets[buffer] = upper_bound(below)
    for buffer, op in ops.items():
        at = offsets[buffer]
        op.offset = IntegerAttr(at, i64) if isinstance(at, int) else StringAttr(str(at))
    total = upper_bound(at + sizes[b] + SLACK * b.dtype.itemsize for b, at in offsets.items())
    if isinstance(total, int) and total > MAX_ARENA_BYTES:
        limit = f"the limit is {MAX_ARENA_BYTES:,}"
        raise error_at(memory.function, f"its temporaries need {total:,} bytes; {limit}")
    port_offsets = numbers([offsets[port] for port in ports])
    memory.interface = replace(face, arena_bytes=total, port_offsets=port_offsets)
    memory.interface.attach_to(memory.function)


def _byte_size(buffer: Buffer, alignment: int) -> Extent:
    """Rounded up, so that the next buffer is aligned: as the core asks, unless that wastes much."""
    size = upper_bound([buffer.size * buffer.dtype.itemsize])
    if isinstance(size, int):
        return round_up(size, alignment)
    return Polynomial(
        tuple(
            (monomial, round_up(factor, alignment if factor > 4 * alignment else _WIDEST_ELEMENT))
            for monomial, factor in size.terms
        )
    )


def _steps(
    memory: Memory, placed: Sequence[Buffer], first: list[Buffer], last: list[Buffer]
) -> list[_Step]:
    """The uses of the `placed` buffers in order. Some are alive at the start, some at the end."""
    steps = [_Step(None, first)]
    _list_steps(memory.function.body.block, memory, steps)
    steps.append(_Step(None, last))
    used, wanted = {buffer for step in steps for buffer in step.buffers}, set(placed)
    steps += [_Step(None, [buffer]) for buffer in placed if buffer not in used]
    return [_Step(op, [b for b in buffers if b in wanted]) for op, buffers in steps]


def _list_steps(block: Block, memory: Memory, steps: list[_Step]) -> None:
    """Adds the buffers that each op uses, in order."""
    for op in block.ops:
        if op.dialect_name() != "scf":
            if views := memory.views(op):
                steps.append(_Step(op, [view.buffer for view in views]))
            continue
        start = len(steps)
        for inner in (inner for region in op.regions for inner in region.blocks):
            _list_steps(inner, memory, steps)
        if not isinstance(op, scf.IfOp):
            # What a loop takes from before it is needed again in its next turn.
            before, within = (
                {b for step in part for b in step.buffers}
                for part in (steps[:start], steps[start:])
            )
            steps.append(_Step(None, list(before & within)))


def _overlaps(steps: Sequence[_Step], reader: KernelReader) -> list[Overlap]:
    """Those of kernels that are the last to use their source, and the first to use their result."""
    last_user = {buffer: step.op for step in steps for buffer in step.buffers}
    first_user = {buffer: step.op for step in reversed(steps) for buffer in step.buffers}
    found = []
    for op in (step.op for step in steps if step.op is not None):
        own = [
            overlap
            for overlap in overlaps_of(op, reader)
            if last_user.get(overlap.source) is op is first_user.get(overlap.result)
            and overlap.source is not overlap.result
        ]
        # Two sources might want opposite directions.
        found += own if len(own) == 1 else [replace(o, least_backward=None) for o in own]
    return found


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
    overlaps: Sequence[Overlap],
    ops: Mapping[Buffer, AllocOp],
    memory: Memory,
) -> None:
    """Offsets that depend on `?` sizes are tried with a small and a large value for those."""
    for buffer, offset in offsets.items():
        if not set(symbols_of(offset)) <= memory.sizes.keys():
            raise error_at(
                ops.get(buffer, memory.function),
                f"the offset {offset} has a size that the function lacks",
            )
    safe = {
        frozenset((o.source, o.result))
        for o in overlaps
        if {o.source, o.result} <= offsets.keys()
        and o.allows(number(offsets[o.result] - offsets[o.source]))
    }
    for size in (1, 1001):
        starts, lengths = (
            {b: evaluate(extent, lambda _: size) for b, extent in extents}  # noqa: B023
            for extents in (offsets.items(), [(b, b.size * b.dtype.itemsize) for b in offsets])
        )
        for buffer, start in starts.items():
            if start < 0 or start % buffer.dtype.itemsize:
                raise error_at(
                    ops.get(buffer, memory.function),
                    "an offset is a multiple of the element's size, from 0",
                )
            for other in (n for n in neighbours[buffer] if n in starts and {buffer, n} not in safe):
                if starts[other] <= start < starts[other] + lengths[other] and lengths[buffer] > 0:
                    where = f"the one at offset {offsets[other]}, which is in use at the same time"
                    raise error_at(
                        ops.get(buffer, memory.function), f"this buffer overlaps {where}"
                    )


def _place_overlapping(
    neighbours: _Neighbours,
    extents: Mapping[Buffer, Extent],
    overlaps: Sequence[Overlap],
    reader: KernelReader,
) -> dict[Buffer, int]:
    """Also turns the kernels that need it to run backward."""
    sizes = {buffer: number(size) for buffer, size in extents.items()}
    alignment = reader.machine.core.alignment

    def place(*, may_turn: bool) -> dict[Buffer, int]:
        clashes = {}
        for overlap in overlaps:
            unsafe = [
                (low - low % alignment, round_up(high, alignment))
                for low, high in overlap.clashes(may_turn=may_turn)
            ]
            clashes[overlap.source, overlap.result] = unsafe
            clashes[overlap.result, overlap.source] = [(-high, -low) for low, high in unsafe]
        return _best_placement(neighbours, sizes, clashes)

    forward, either = place(may_turn=False), place(may_turn=True)
    if _height(either, sizes) > _WORTH_TURNING * _height(forward, sizes):
        return forward
    for overlap in overlaps:
        if not overlap.allows(either[overlap.result] - either[overlap.source]):
            assert isinstance(overlap.op, ContractOp)
            turn_rows(overlap.op, reader)
    return either


def _height(offsets: Mapping[Buffer, int], sizes: Mapping[Buffer, int]) -> int:
    return max((at + sizes[buffer] for buffer, at in offsets.items()), default=0)


def _best_placement(
    neighbours: _Neighbours, sizes: Mapping[Buffer, int], clashes: _Clashes
) -> dict[Buffer, int]:
    """Each buffer, from the largest, goes to the lowest offset that is free all its life.

    Then the one that ends highest is given first choice, a few times over. Layers that write just
    below their input also try an order in which the last buffer comes first.
    """
    order = sorted(neighbours, key=sizes.__getitem__, reverse=True)
    trials = [_first_fit(order, neighbours, sizes, clashes)]
    for _ in range(_RETRIES if 0 < len(order) < 1000 else 0):
        highest = max(order, key=lambda buffer: trials[-1][buffer] + sizes[buffer])
        order.insert(0, order.pop(order.index(highest)))
        trials.append(_first_fit(order, neighbours, sizes, clashes))
    if clashes:
        trials.append(_first_fit(list(neighbours)[::-1], neighbours, sizes, clashes))
    return min(trials, key=partial(_height, sizes=sizes))


def _first_fit(
    buffers: Sequence[Buffer],
    neighbours: _Neighbours,
    sizes: Mapping[Buffer, int],
    clashes: _Clashes,
) -> dict[Buffer, int]:
    offsets: dict[Buffer, int] = {}
    for buffer in buffers:
        unsafe = [
            (offsets[n] + low, offsets[n] + high)
            for n in neighbours[buffer]
            if n in offsets
            for low, high in clashes.get((n, buffer), [(-sizes[buffer], sizes[n])])
        ]
        offset = 0
        for low, high in sorted(unsafe):
            if offset <= low:
                break
            offset = max(offset, high)
        offsets[buffer] = offset
    return offsets
