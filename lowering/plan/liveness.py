"""Finds which buffers are alive at the same time, and so cannot share memory."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from xdsl.dialects import scf
from xdsl.ir import Block, Operation

from qdialect.lowering.qk.memory import Memory
from qdialect.lowering.qk.views import Buffer

Neighbours = Mapping[Buffer, list[Buffer]]
"""For each buffer, those that are alive at the same time."""


class Access(NamedTuple):
    """A moment at which some buffers are needed: by a kernel, or else by the caller or a loop."""

    op: Operation | None
    buffers: list[Buffer]


def accesses_of(
    memory: Memory, placed: Sequence[Buffer], inputs: list[Buffer], outputs: list[Buffer]
) -> list[Access]:
    """Those to the `placed` buffers, in order. The caller has `inputs` first, `outputs` last."""
    accesses = [Access(None, inputs)]
    _add_accesses(memory.function.body.block, memory, accesses)
    accesses.append(Access(None, outputs))
    used, wanted = _buffers_of(accesses), set(placed)
    accesses += [Access(None, [buffer]) for buffer in placed if buffer not in used]
    return [Access(op, [b for b in buffers if b in wanted]) for op, buffers in accesses]


def _add_accesses(block: Block, memory: Memory, accesses: list[Access]) -> None:
    for op in block.ops:
        if op.dialect_name() != "scf":
            if views := memory.views(op):
                accesses.append(Access(op, [view.buffer for view in views]))
            continue
        start = len(accesses)
        for inner in (inner for region in op.regions for inner in region.blocks):
            _add_accesses(inner, memory, accesses)
        if not isinstance(op, scf.IfOp):
            # What a loop takes from before it is needed again in its next turn.
            from_before = _buffers_of(accesses[:start]) & _buffers_of(accesses[start:])
            accesses.append(Access(None, list(from_before)))


def _buffers_of(accesses: Sequence[Access]) -> set[Buffer]:
    return {buffer for access in accesses for buffer in access.buffers}


def neighbours_of(accesses: Sequence[Access]) -> Neighbours:
    """A buffer is alive from its first access to its last."""
    last_use = {buffer: time for time, access in enumerate(accesses) for buffer in access.buffers}
    neighbours: dict[Buffer, list[Buffer]] = {}
    alive: list[Buffer] = []
    for time, access in enumerate(accesses):
        alive = [buffer for buffer in alive if last_use[buffer] >= time]
        for buffer in access.buffers:
            if buffer not in neighbours:
                neighbours[buffer] = alive.copy()
                for other in alive:
                    neighbours[other].append(buffer)
                alive.append(buffer)
    return neighbours
