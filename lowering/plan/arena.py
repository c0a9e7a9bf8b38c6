"""`qk-plan-arena`: places the temporaries in one arena, so that those alive together stay apart."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NoReturn

from xdsl.context import Context
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, StringAttr, i64

from qdialect.ir.errors import error_at
from qdialect.ir.extents import Extent, Polynomial, evaluate, symbols_of, upper_bound
from qdialect.ir.integer_math import round_up
from qdialect.ir.limits import MAX_ARENA_BYTES
from qdialect.lowering.kernels.from_ops import KernelReader
from qdialect.lowering.plan.choose import choose_kernels, kernel_readers
from qdialect.lowering.plan.first_fit import best_placement, height
from qdialect.lowering.plan.liveness import Access, Neighbours, accesses_of, neighbours_of
from qdialect.lowering.plan.overlap import Overlap, overlaps_of, reverse_rows
from qdialect.lowering.plan.pack import pack_weights
from qdialect.lowering.qk.buffers import AllocOp
from qdialect.lowering.qk.kernels import ContractOp, RowsOp
from qdialect.lowering.qk.memory import Memory, offset_of
from qdialect.lowering.qk.views import Buffer, number, numbers, typical
from qdialect.lowering.target_pass import TargetPass
from qdialect.lowering.vector.memory import SLACK

_WIDEST_ELEMENT = 8
_LARGE_SIZE = 1001
_WORTH_REVERSING = 0.95
"""Layers that run backward share no code with those that run forward, so they must save room."""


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
    memory, core, interface = reader.memory, reader.machine.core, reader.memory.interface
    if with_ports and interface.open_axes:
        raise error_at(memory.function, "only inputs of static sizes can lie in the arena")
    ops = {
        memory.buffer(op.result): op
        for op in memory.function.walk()
        if isinstance(op, AllocOp) and not isinstance(op.parent_op(), RowsOp)
    }
    port_count = (
        len(interface.inputs) + len(interface.outputs)
        if with_ports or interface.port_offsets
        else 0
    )
    ports = [port.buffer for port in memory.ports[:port_count]]
    accesses = accesses_of(
        memory, [*ops, *ports], ports[: len(interface.inputs)], ports[len(interface.inputs) :]
    )
    neighbours = neighbours_of(accesses)
    sizes = {buffer: _byte_size(buffer, core.alignment) for buffer in neighbours}
    overlaps = (
        _overlaps(accesses, reader) if core.is_memory_scarce and not interface.open_axes else []
    )
    offsets = {b: offset for b, op in ops.items() if (offset := offset_of(op)) is not None}
    offsets.update(zip(ports, interface.port_offsets))
    _check_stated(offsets, neighbours, overlaps, ops, memory)
    if overlaps and not offsets:
        offsets.update(_place_overlapping(neighbours, sizes, overlaps, reader))
    _place_the_rest(offsets, neighbours, sizes)
    for buffer, op in ops.items():
        at = offsets[buffer]
        op.offset = IntegerAttr(at, i64) if isinstance(at, int) else StringAttr(str(at))
    total = upper_bound(at + sizes[b] + SLACK * b.dtype.itemsize for b, at in offsets.items())
    if isinstance(total, int) and total > MAX_ARENA_BYTES:
        limit = f"the limit is {MAX_ARENA_BYTES:,}"
        raise error_at(memory.function, f"its temporaries need {total:,} bytes; {limit}")
    port_offsets = numbers([offsets[port] for port in ports])
    memory.interface = replace(interface, arena_bytes=total, port_offsets=port_offsets)
    memory.interface.attach_to(memory.function)


def _place_the_rest(
    offsets: dict[Buffer, Extent], neighbours: Neighbours, sizes: Mapping[Buffer, Extent]
) -> None:
    """Adds an offset for each buffer that has none, which may be a formula in the `?` sizes.

    A trial with typical sizes decides which buffers lie below which. Each then starts where the
    highest of its neighbours below it ends, which is safe for any sizes.
    """
    unplaced = {
        buffer: [other for other in others if other not in offsets]
        for buffer, others in neighbours.items()
        if buffer not in offsets
    }
    trial = best_placement(unplaced, {buffer: typical(size) for buffer, size in sizes.items()}, {})
    for buffer in sorted(unplaced, key=trial.__getitem__):
        below = (other for other in neighbours[buffer] if other in offsets)
        offsets[buffer] = upper_bound(offsets[other] + sizes[other] for other in below)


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


def _overlaps(accesses: Sequence[Access], reader: KernelReader) -> list[Overlap]:
    """Those of kernels that are the last to use their source, and the first to use their result."""
    last_user = {buffer: access.op for access in accesses for buffer in access.buffers}
    first_user = {buffer: access.op for access in reversed(accesses) for buffer in access.buffers}
    found = []
    for op in (access.op for access in accesses if access.op is not None):
        own = [
            overlap
            for overlap in overlaps_of(op, reader)
            if last_user.get(overlap.source) is op is first_user.get(overlap.result)
            and overlap.source is not overlap.result
        ]
        # Two sources might want opposite directions.
        found += own if len(own) == 1 else [replace(o, least_backward=None) for o in own]
    return found


def _check_stated(
    offsets: Mapping[Buffer, Extent],
    neighbours: Neighbours,
    overlaps: Sequence[Overlap],
    ops: Mapping[Buffer, AllocOp],
    memory: Memory,
) -> None:
    """Offsets that depend on `?` sizes are tried with small and large values for those."""

    def refuse(buffer: Buffer, message: str) -> NoReturn:
        raise error_at(ops.get(buffer, memory.function), message)

    for buffer, offset in offsets.items():
        if not set(symbols_of(offset)) <= memory.sizes.keys():
            refuse(buffer, f"the offset {offset} has a size that the function lacks")
    safe_pairs = {
        frozenset((overlap.source, overlap.result))
        for overlap in overlaps
        if {overlap.source, overlap.result} <= offsets.keys()
        and overlap.allows(number(offsets[overlap.result] - offsets[overlap.source]))
    }
    names = list(memory.sizes)
    for large in ([], names, *([name] for name in names)):
        sizes = {name: _LARGE_SIZE if name in large else 1 for name in names}
        spans = {buffer: _bytes_of(buffer, offset, sizes) for buffer, offset in offsets.items()}
        for buffer, span in spans.items():
            if span.start < 0 or span.start % buffer.dtype.itemsize:
                refuse(buffer, "an offset is a multiple of the element's size, from 0")
            for other in neighbours[buffer]:
                if (
                    span
                    and span.start in spans.get(other, ())
                    and {buffer, other} not in safe_pairs
                ):
                    where = f"the one at offset {offsets[other]}, which is in use at the same time"
                    refuse(buffer, f"this buffer overlaps {where}")


def _bytes_of(buffer: Buffer, offset: Extent, sizes: Mapping[str, int]) -> range:
    """Where the buffer lies in the arena if the `?` sizes have these values."""
    start, count = (evaluate(extent, sizes.__getitem__) for extent in (offset, buffer.size))
    return range(start, start + count * buffer.dtype.itemsize)


def _place_overlapping(
    neighbours: Neighbours,
    extents: Mapping[Buffer, Extent],
    overlaps: Sequence[Overlap],
    reader: KernelReader,
) -> dict[Buffer, int]:
    """Also makes those kernels run backward whose overlap needs it."""
    sizes = {buffer: number(size) for buffer, size in extents.items()}
    alignment = reader.machine.core.alignment

    def place(*, may_reverse: bool) -> dict[Buffer, int]:
        clashes = {}
        for overlap in overlaps:
            unsafe = [
                (low - low % alignment, round_up(high, alignment))
                for low, high in overlap.clashes(may_reverse=may_reverse)
            ]
            clashes[overlap.source, overlap.result] = unsafe
            clashes[overlap.result, overlap.source] = [(-high, -low) for low, high in unsafe]
        return best_placement(neighbours, sizes, clashes)

    forward, either = place(may_reverse=False), place(may_reverse=True)
    if height(either, sizes) > _WORTH_REVERSING * height(forward, sizes):
        return forward
    for overlap in overlaps:
        if not overlap.allows(either[overlap.result] - either[overlap.source]):
            assert isinstance(overlap.op, ContractOp)
            reverse_rows(overlap.op, reader)
    return either
