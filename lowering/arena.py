"""Places temporary buffers in one arena, so that those alive at the same time do not overlap."""

from collections.abc import Callable, Mapping, Sequence

from qdialect.lowering.constants import ALIGNMENT, SLACK
from qdialect.lowering.views import Buffer


def byte_size(buffer: Buffer) -> int:
    assert isinstance(buffer.size, int)
    return -(-buffer.size * buffer.dtype.itemsize // ALIGNMENT) * ALIGNMENT


def plan_arena(steps: Sequence[Sequence[Buffer]]) -> tuple[dict[Buffer, int], int]:
    """The offset of each temporary that the steps use, and the arena's size, in bytes.

    Each buffer goes to the lowest offset that is free all its life. A few orders are tried.
    """
    last_use = {buffer: i for i, step in enumerate(steps) for buffer in step if buffer.is_temporary}
    rivals: dict[Buffer, list[Buffer]] = {}
    alive: list[Buffer] = []
    for i, step in enumerate(steps):
        alive = [buffer for buffer in alive if last_use[buffer] >= i]
        for buffer in step:
            if buffer.is_temporary and buffer not in rivals:
                rivals[buffer] = alive.copy()
                for rival in alive:
                    rivals[rival].append(buffer)
                alive.append(buffer)
    orders: list[Callable[[Buffer], int]] = [
        byte_size,
        lambda buffer: byte_size(buffer) * len(rivals[buffer]),
        lambda buffer: byte_size(buffer) + sum(map(byte_size, rivals[buffer])),
    ]
    plans = (_place(sorted(rivals, key=order, reverse=True), rivals) for order in orders)
    return min(plans, key=lambda plan: plan[1])


def _place(
    buffers: Sequence[Buffer], rivals: Mapping[Buffer, list[Buffer]]
) -> tuple[dict[Buffer, int], int]:
    offsets: dict[Buffer, int] = {}
    for buffer in buffers:
        offset = 0
        for start, size in sorted(
            (offsets[r], byte_size(r)) for r in rivals[buffer] if r in offsets
        ):
            if offset + byte_size(buffer) <= start:
                break
            offset = max(offset, start + size)
        offsets[buffer] = offset
    ends = [offset + byte_size(buffer) + SLACK for buffer, offset in offsets.items()]
    return offsets, max(ends, default=0)
