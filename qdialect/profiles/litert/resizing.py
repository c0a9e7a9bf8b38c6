"""Bilinear resizing. The kernels work on stored integers, and read no scale or zero point."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qdialect import q
from qdialect.builder import Tensor
from qdialect.ir.dtypes import F32, I32, I64, U8, Array
from qdialect.ir.types import static
from qdialect.ops.formulas.sampling import interpolate, take
from qdialect.ops.resizing import ResizeBilinearOp
from qdialect.profiles.grid import Codes, Grid
from qdialect.profiles.litert.base import LITERT

AXES = (2, 1)
"""The width goes first, so that the larger second step works on whole rows."""
_BITS = 10
_EXACT_BITS = 14
"""With at most so many in both weights together, no step of the uint8 kernel rounds."""


class Places(NamedTuple):
    """Where the results lie along an axis of the input, with so many `bits` after the point."""

    steps: Array
    bits: int

    def reduced(self) -> "Places":
        """The same places with as few bits as will do."""
        common = int(np.bitwise_or.reduce(self.steps, initial=1 << self.bits))
        zeros = (common & -common).bit_length() - 1
        return Places(self.steps >> zeros, self.bits - zeros)


def blended(x: Codes, places: Sequence[Places], out: Grid, rounding: str) -> Tensor:
    """The exact interpolation at these places along `AXES`, rounded once."""
    total, shift = x.codes, 0
    for axis, (steps, bits) in zip(AXES, map(Places.reduced, places)):
        if not bits:
            total = take(total, steps.clip(0, static(total.shape[axis : axis + 1])[0] - 1), axis)
            continue
        shift += bits
        wide = I32 if x.bits + shift < 31 else I64

        def blend(a: Tensor, b: Tensor, weight: Tensor, bits: int = bits) -> Tensor:
            a, b = a.to(weight.dtype), b.to(weight.dtype)
            return (a << bits) + (b - a) * weight

        total = interpolate(total, axis, steps >> bits, (steps % 2**bits).astype(wide), blend)
    return out.limit(q.requant(total, 1, shift, rounding=rounding, to=out.dtype))


@LITERT.recipe("q.resize_bilinear")
def resize_bilinear(op: ResizeBilinearOp, x: Codes, *, out: Grid) -> Tensor | None:
    if not x.matches(out) or x.varies or x.bits not in (8, 16):
        return None
    if x.dtype != U8:
        return blended(x, [_in_fixed_point(op, x, axis) for axis in AXES], out, "half_away")
    coordinates = [op.coordinates(x.codes, axis) for axis in AXES]
    scaled = [np.ldexp(along.astype(float), _EXACT_BITS) for along in coordinates]
    places = [Places(along.astype(I64), _EXACT_BITS).reduced() for along in scaled]
    if (
        not any((along % 1).any() for along in scaled)
        and sum(p.bits for p in places) <= _EXACT_BITS
    ):
        return blended(x, places, out, "half_up")
    return out.limit(_in_floats(x.codes, *coordinates))


def _in_fixed_point(op: ResizeBilinearOp, x: Codes, axis: int) -> Places:
    """The step between results is rounded first, so the places drift."""
    given, wanted = op.spans(x.codes, axis)
    step = ((given << _BITS) + wanted // 2) // wanted
    first = step // 2 - 2 ** (_BITS - 1) if op.has_half_pixels else 0
    return Places(first + step * np.arange(op.count(axis)), _BITS)


def _in_floats(x: Tensor, across: Array, down: Array) -> Tensor:
    """Four products of a code and two weights, added in the kernel's order."""

    def neighbours(coordinates: Array, axis: int) -> list[tuple[Array, Array]]:
        [size] = static(x.shape[axis : axis + 1])
        lower, upper = np.floor(coordinates).clip(0), np.ceil(coordinates)
        weight = (coordinates - lower).reshape(-1, *[1] * (3 - axis))
        first, second = (places.astype(I64).clip(0, size - 1) for places in (lower, upper))
        return [(first, 1 - weight), (second, weight)]

    terms = [
        take(strip, rows, 1).to(F32) * row_weight * column_weight
        for columns, column_weight in neighbours(across, 2)
        for strip in [take(x, columns, 2)]
        for rows, row_weight in neighbours(down, 1)
    ]
    return q.cast(sum(terms[1:], terms[0]) + 0.5, U8, rounding="toward_zero")
