"""Places temporary buffers in one arena, so that those alive at the same time do not overlap."""

from collections.abc import Mapping, Sequence

from qdialect.lowering.qk.views import Buffer
from qdialect.lowering.vector.constant_pool import ALIGNMENT, SLACK

_RETRIES = 24


def byte_size(buffer: Buffer) -> int:
    assert isinstance(buffer.size, int)
    return -(-buffer.size * buffer.dtype.itemsize // ALIGNMENT) * ALIGNMENT


def plan_arena(steps: Sequence[Sequence[Buffer]]) -> tuple[dict[Buffer, int], int]:
    """The offset of each temporary that the steps use, and the arena's size, in bytes.

    Each buffer, from the largest, goes to the lowest offset that is free all its life. Then the one
    that ends highest is given first choice, a few times over.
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
    order = sorted(rivals, key=byte_size, reverse=True)
    best = latest = _place(order, rivals)
    for _ in range(_RETRIES if 0 < len(order) < 1000 else 0):
        highest = max(order, key=lambda buffer: latest[0][buffer] + byte_size(buffer))
        order.insert(0, order.pop(order.index(highest)))
        latest = _place(order, rivals)
        best = min(best, latest, key=lambda plan: plan[1])
    return best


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
    ends = [at + byte_size(b) + SLACK * b.dtype.itemsize for b, at in offsets.items()]
    return offsets, max(ends, default=0)
