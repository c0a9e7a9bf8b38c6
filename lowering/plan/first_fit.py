"""Finds offsets for buffers of known sizes, such that the arena is small."""

from collections.abc import Mapping, Sequence
from functools import partial

from qdialect.lowering.plan.liveness import Neighbours
from qdialect.lowering.qk.views import Buffer

Clashes = Mapping[tuple[Buffer, Buffer], list[tuple[int, int]]]
"""For two neighbours that may overlap, the unsafe distances from the first to the second."""

_RETRIES = 24
_MAX_RETRIED_BUFFERS = 1000


def height(offsets: Mapping[Buffer, int], sizes: Mapping[Buffer, int]) -> int:
    return max((at + sizes[buffer] for buffer, at in offsets.items()), default=0)


def best_placement(
    neighbours: Neighbours, sizes: Mapping[Buffer, int], clashes: Clashes
) -> dict[Buffer, int]:
    """Each buffer, from the largest, goes to the lowest offset that is free all its life.

    Then the one that ends highest is given first choice, a few times over. Layers that write just
    below their input also try an order in which the last buffer comes first.
    """
    order = sorted(neighbours, key=sizes.__getitem__, reverse=True)
    trials = [_first_fit(order, neighbours, sizes, clashes)]
    for _ in range(_RETRIES if 0 < len(order) < _MAX_RETRIED_BUFFERS else 0):
        highest = max(order, key=lambda buffer: trials[-1][buffer] + sizes[buffer])
        order.insert(0, order.pop(order.index(highest)))
        trials.append(_first_fit(order, neighbours, sizes, clashes))
    if clashes:
        trials.append(_first_fit(list(neighbours)[::-1], neighbours, sizes, clashes))
    return min(trials, key=partial(height, sizes=sizes))


def _first_fit(
    buffers: Sequence[Buffer],
    neighbours: Neighbours,
    sizes: Mapping[Buffer, int],
    clashes: Clashes,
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
