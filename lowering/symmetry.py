"""Finds the point about which a table of 256 bytes is odd, as those of recip and tanh are."""

import itertools
from typing import NamedTuple

import numpy as np

from qdialect.dtypes import Array


class OddHalf(NamedTuple):
    """Entries are `(middle ± size) ^ result_flip`, for signed `d = (index ^ index_flip) - centre`.

    The size is `sizes[min(|d|, 127)]`, and the unsigned sum saturates. It is added where `d >= 0`,
    or the other way round if `is_falling`.
    """

    index_flip: int
    centre: int
    sizes: Array
    middle: int
    is_falling: bool
    result_flip: int


def odd_half(table: Array) -> OddHalf | None:
    """Half of `table` from which all of it follows, checked on every entry."""
    if table.size != 256:
        return None
    centres, distances = np.arange(-128, 128)[:, None], np.arange(128)
    for index_flip, result_flip, sign in itertools.product((0, 128), (0, 128), (1, -1)):
        entries = (table[np.arange(-128, 128) & 255 ^ index_flip] ^ result_flip).astype(np.int16)
        above, below = (
            entries[(centres + side + 128).clip(0, 255)] for side in (distances, -distances)
        )
        # Away from saturation, two opposite entries sum to twice the middle.
        middles = np.median((above + below)[:, 1:17], axis=1, keepdims=True).astype(np.int16) // 2
        sizes = np.maximum(sign * (above - middles), sign * (middles - below)).clip(0, 255)
        offsets = centres.T - centres
        moves = np.take_along_axis(sizes, np.abs(offsets).clip(0, 127), 1) * np.where(
            offsets < 0, -sign, sign
        )
        for row in np.flatnonzero(((middles + moves).clip(0, 255) == entries).all(1))[:1]:
            half = sizes[row].astype(np.uint8)
            return OddHalf(
                index_flip, int(row) - 128, half, int(middles[row, 0]), sign < 0, result_flip
            )
    return None
