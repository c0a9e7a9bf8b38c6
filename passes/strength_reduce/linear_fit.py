"""Finds integers with `y = clamp(round((A*a + B*b + C) / 2^n))` on a whole table of results.

For slopes (A, B) an offset exists just when no two points of the table contradict each other,
and two that do rule out a half plane of slopes. So each failed try cuts a polygon of the slopes
that remain, and the next try is near its middle, on ever finer grids.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from qdialect.ir.dtypes import Array

_LONGEST_SHIFT = 30
_STEEPEST = 256.0
_NEARBY = sorted(itertools.product(range(-2, 3), repeat=2), key=lambda step: math.hypot(*step))

_Point = tuple[float, float]


class LinearForm(NamedTuple):
    """The properties of a `q.weighted_sum`."""

    weights: tuple[int, ...]
    offset: int
    shift: int
    zero_point: int = 0
    rounding: str = "floor"


class _Cut(NamedTuple):
    """The slopes `s` with `a * s[0] + b * s[1] <= limit`."""

    a: float
    b: float
    limit: float

    def excess(self, slopes: _Point) -> float:
        return self.a * slopes[0] + self.b * slopes[1] - self.limit

    def clip(self, polygon: list[_Point]) -> list[_Point]:
        kept = []
        for p, q in zip(polygon, polygon[1:] + polygon[:1]):
            here, there = self.excess(p) - 1e-11, self.excess(q) - 1e-11
            if here <= 0:
                kept.append(p)
            if here * there < 0:
                t = here / (here - there)
                kept.append((p[0] + t * (q[0] - p[0]), p[1] + t * (q[1] - p[1])))
        return kept


def linear_forms(a: Array, b: Array, results: Array, *, slack: float = 0) -> Iterator[LinearForm]:
    """Forms that may give `results`, cheapest first. All are flat arrays, a point to an element.

    With `slack`, a form's sum may lie that far outside the range that gives its result.
    """
    points = np.stack([a, b, results]).astype(np.float64)
    # Where a result is clamped, the sum is bounded on one side only.
    sides = results > results.min(), results < results.max()
    floors, ceilings = (np.ascontiguousarray(points.compress(side, axis=1)) for side in sides)
    if not floors.size:
        return
    floors[2] -= slack / 2
    ceilings[2] += 1 + slack / 2
    polygon = [(x * _STEEPEST, y * _STEEPEST) for x, y in ((-1, -1), (1, -1), (1, 1), (-1, 1))]
    cuts: list[_Cut] = []
    tried: set[_Point] = set()
    with_ties: list[LinearForm] = []
    shift, last_play = 0, 4.0
    while polygon and shift <= _LONGEST_SHIFT:
        unit = 2.0**-shift
        x, y = (round(sum(axis) / len(polygon) / unit) for axis in zip(*polygon))
        nearby = (((x + dx) * unit, (y + dy) * unit) for dx, dy in _NEARBY)
        allowed = (s for s in nearby if s not in tried and all(c.excess(s) <= 0 for c in cuts))
        if (slopes := next(allowed, None)) is None or max(map(abs, slopes)) > _STEEPEST:
            shift += 1
            continue
        tried.add(slopes)
        # These are exact in f64: 8 bits times at most 39.
        normal = np.array([-slopes[0], -slopes[1], 1.0])
        least, most = normal @ floors, normal @ ceilings
        i, j = least.argmax(), most.argmin()
        weights, offset = (round(slopes[0] / unit), round(slopes[1] / unit)), round(least[i] / unit)
        if slack and least[i] < most[j]:
            yield LinearForm(weights, round((least[i] + most[j]) / 2 / unit), shift)
        elif least[i] < most[j]:
            yield LinearForm(weights, _roundest(offset, round(most[j] / unit) - 1), shift)
        elif least[i] == most[j] and shift:
            with_ties += _tie_forms(weights, offset, shift, int(floors[2, least == least[i]].min()))
        cuts.append(_Cut(*(ceilings[:, j] - floors[:, i]).tolist()))
        polygon = cuts[-1].clip(polygon)
        # Within the slopes that remain, a point this far from the tightest can never overtake it.
        reach = sum(max(*axis, s) - min(*axis, s) for axis, s in zip(zip(*polygon), slopes))
        if polygon and (play := 256 * reach + 2.0**-20) < last_play / 8:
            floors = floors.compress(least >= least[i] - play, axis=1)
            ceilings, last_play = ceilings.compress(most <= most[j] + play, axis=1), play
    yield from with_ties


def _roundest(low: int, high: int) -> int:
    """The number in this range with the most low zero bits, which then need no addition."""
    return next(high >> n << n for n in reversed(range(48)) if high >> n << n >= low)


def _tie_forms(
    weights: tuple[int, int], offset: int, shift: int, first_up: int
) -> Iterator[LinearForm]:
    """Forms for slopes that fit but for ties. `first_up` is the least result of a tie gone up."""
    for rounding, zero_point in (("half_even", 0), ("half_even", 1), ("half_away", first_up - 1)):
        yield LinearForm(
            weights, offset - ((2 * zero_point + 1) << (shift - 1)), shift, zero_point, rounding
        )
