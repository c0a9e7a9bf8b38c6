"""Puts the factors of a dot product side by side, from vectors that each hold one of them."""

from collections.abc import Sequence

import numpy as np

from qdialect.lowering.vector.emitter import Value, integer


def channel_order(lanes: int, group: int) -> list[int]:
    """The channel in each lane of the sums. Interleaving is cheapest within blocks of 16 bytes."""
    if group == 1:
        return list(range(lanes))
    order: list[int] = np.arange(lanes).reshape(-1, group, 4).transpose(1, 0, 2).ravel().tolist()
    return order


def _unpack(a: Value, b: Value) -> list[Value]:
    """The low halves of each block of `a` and `b` interleaved, then the high ones."""
    halves = np.arange(a.lanes).reshape(-1, 2, 64 // a.bits).transpose(1, 0, 2).reshape(2, -1)
    return [
        a.shuffle([i + side for i in half for side in (0, a.lanes)], b) for half in halves.tolist()
    ]


def interleaved(vectors: Sequence[Value]) -> list[Value]:
    """As many vectors as were given, whose groups of lanes are in `channel_order`."""
    if len(vectors) == 1:
        return list(vectors)
    if len(vectors) == 2:
        return _unpack(*vectors)
    pairs = zip(_unpack(*vectors[:2]), _unpack(*vectors[2:]))
    words = (_unpack(a.bitcast(integer(16)), b.bitcast(integer(16))) for a, b in pairs)
    return [quad.bitcast(integer(8)) for both in words for quad in both]
