"""The one meaning of "these bits differ"."""

from typing import Any, NamedTuple

import numpy as np

from qdialect.ir import dtypes
from qdialect.ir.dtypes import Array


def differing(a: Array, b: Array) -> Array:
    """Where the bits differ. So -0.0 is not 0.0, but all NaNs count as one value."""
    a, b = dtypes.widened(a), dtypes.widened(b)
    if a.dtype.kind == "c":
        return np.asarray(differing(a.real, b.real) | differing(a.imag, b.imag))
    if a.dtype.kind != "f":
        return np.asarray(a != b)
    is_other_value = (a != b) | (np.signbit(a) != np.signbit(b))
    return np.asarray(is_other_value & ~(np.isnan(a) & np.isnan(b)))


class Difference(NamedTuple):
    """The first element at which two arrays of one shape differ."""

    place: tuple[int, ...]
    ours: Any
    theirs: Any
    elements: int
    """How many elements differ in all."""


def first_difference(ours: Array, theirs: Array) -> Difference | None:
    if not (wrong := differing(ours, theirs)).any():
        return None
    place = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
    return Difference(place, ours[place], theirs[place], int(wrong.sum()))
