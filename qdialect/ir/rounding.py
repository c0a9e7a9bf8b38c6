"""The ways to round `product / 2^shift` to an integer.

A rounding is a plain function of integers that never overflow. The evaluator calls it on numpy
arrays and the compiler on vector lanes, so it is written once, and it may not branch. The built-in
ones keep to what numpy computes exactly; a user's is traced and checked.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from qdialect.ir.dtypes import I64, Array, widened
from qdialect.ir.errors import Error
from qdialect.ir.traced_rounding import MAX_SHIFT, TracedRounding, magnitude

Exact: TypeAlias = Any
"""Integers of unbounded width: numpy arrays, or lanes of compiled code."""

Rounding: TypeAlias = Callable[[Exact, Exact], Exact]

ROUNDINGS: dict[str, Rounding] = {}


def register_rounding(rounding: Rounding) -> Rounding:
    """Makes `rounding(product, shift)` available as `#q.rounding<its name>`.

    It replaces a user's earlier rounding of that name, as when a notebook's cell is run again.
    """
    if not callable(rounding) or not hasattr(rounding, "__name__"):
        raise Error(f"a rounding is a named function of (product, shift), unlike {rounding!r}")
    earlier = ROUNDINGS.get(rounding.__name__)
    if earlier is not None and not isinstance(earlier, TracedRounding):
        raise Error(f"there is already a rounding named {rounding.__name__}")
    ROUNDINGS[rounding.__name__] = TracedRounding(rounding)
    return rounding


def _built_in(rounding: Rounding) -> Rounding:
    ROUNDINGS[rounding.__name__] = rounding
    return rounding


def longest_shift(largest_product: int, rounding: Rounding | None = None) -> int:
    """The shift that may stand for any longer one.

    A built-in rounding treats all values under a quarter alike. A user's need not: it may dither.
    """
    return MAX_SHIFT if isinstance(rounding, TracedRounding) else largest_product.bit_length() + 2


def _half(shift: Exact) -> Exact:
    return (1 << shift) >> 1


@_built_in
def floor(product: Exact, shift: Exact) -> Exact:
    """Toward minus infinity: an arithmetic shift."""
    return product >> shift


@_built_in
def toward_zero(product: Exact, shift: Exact) -> Exact:
    """Drops the fraction, as C's division does."""
    return (product + (product < 0) * ((1 << shift) - 1)) >> shift


@_built_in
def half_up(product: Exact, shift: Exact) -> Exact:
    """To nearest; ties toward plus infinity."""
    return (product + _half(shift)) >> shift


@_built_in
def half_away(product: Exact, shift: Exact) -> Exact:
    """To nearest; ties away from zero."""
    return (product + _half(shift) - ((product < 0) & (shift > 0))) >> shift


@_built_in
def half_even(product: Exact, shift: Exact) -> Exact:
    """To nearest; ties to the even neighbour."""
    is_odd = (product >> shift) & (shift > 0)
    return (product + (_half(shift) - (shift > 0)) + is_odd) >> shift


@_built_in
def double(product: Exact, shift: Exact) -> Exact:
    """gemmlowp's and TOSA's: `half_up` by at most 31 bits, then `half_away` by the rest."""
    first = shift.clip(0, 31)
    return half_away(half_up(product, first), (shift - 31).clip(0, None))


def requantize(
    x: Array, multiplier: Array, shift: Array, zero_point: Array, rounding: Rounding
) -> Array:
    """`round(x * multiplier / 2^shift) + zero_point`, in int64 if that is safe, else unbounded."""
    shape = np.broadcast_shapes(x.shape, multiplier.shape, shift.shape, zero_point.shape)
    # On arrays of no axes, numpy would return Python's integers, which lack `clip`.
    x, multiplier, shift, zero_point = (
        np.atleast_1d(a if a.dtype == object else widened(a))
        for a in (x, multiplier, shift, zero_point)
    )
    product = max(magnitude(x), 1) * max(magnitude(multiplier), 1)
    shift = shift.clip(0, min(magnitude(shift), longest_shift(product, rounding))).astype(I64)
    fits = product + (2 << magnitude(shift)) + magnitude(zero_point) < 1 << 63
    kind = I64 if fits else np.dtype(object)
    rounded = rounding(x.astype(kind, copy=False) * multiplier.astype(kind), shift.astype(kind))
    if isinstance(rounding, TracedRounding):
        # Its result may be of any size, and need not depend on every parameter.
        is_small = magnitude(rounded) + magnitude(zero_point) < 1 << 63
        kind = I64 if is_small else np.dtype(object)
        rounded = np.broadcast_to(rounded.astype(kind), shape or (1,))
    result: Array = (rounded + zero_point.astype(kind)).reshape(shape)
    return result
