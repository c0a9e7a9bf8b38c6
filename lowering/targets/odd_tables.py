"""Finds the point about which a table of 256 bytes is odd, as those of recip and tanh are."""

import itertools
from typing import NamedTuple

import numpy as np

from qdialect.ir.dtypes import Array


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
    for index_flip, result_flip, sign in itertools.product((0, 128), (0, 128), (1, -1)):
        entries = (table[np.arange(-128, 128) & 255 ^ index_flip] ^ result_flip).astype(np.int16)
        places = np.arange(256)
        # The nearest entries rule out nearly every centre, at little cost.
        for reach in (17, 256):
            places, middles, sizes = _centres(entries, places, sign, reach)
        if places.size:
            half = sizes[0, :128].astype(np.uint8)
            centre, middle = int(places[0]) - 128, int(middles[0, 0])
            return OddHalf(index_flip, centre, half, middle, sign < 0, result_flip)
    return None


def _centres(entries: Array, places: Array, sign: int, reach: int) -> tuple[Array, Array, Array]:
    """The `places` about which the entries within `reach` are odd, their middles and sizes."""
    distances = np.arange(reach)
    after, before = places[:, None] + distances, places[:, None] - distances
    above, below = entries[after.clip(max=255)], entries[before.clip(min=0)]
    # Away from saturation, two opposite entries sum to twice the middle.
    middles = np.median((above + below)[:, 1:17], axis=1, keepdims=True).astype(np.int16) // 2
    sizes = np.maximum(sign * (above - middles), sign * (middles - below)).clip(0, 255)
    moves = sign * sizes[:, distances.clip(max=127)]
    fits_above = ((middles + moves).clip(0, 255) == above) | (after > 255)
    fits_below = ((middles - moves).clip(0, 255) == below) | (before < 0) | (distances == 0)
    fits = (fits_above & fits_below).all(1)
    return places[fits], middles[fits], sizes[fits]
