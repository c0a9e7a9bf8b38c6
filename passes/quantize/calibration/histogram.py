"""The distribution of a tensor's values, and the range that each method picks from it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from qdialect.ir.dtypes import F32, F64, I64, U32, Array

Range: TypeAlias = tuple[float, float]

_DROPPED_BITS = 16
"""A bin holds the floats that agree in all other bits, so it is under 1% wide at any magnitude."""
_SHRINKS = np.geomspace(1, 1 / 16, 96)


@dataclass(frozen=True, eq=False)
class Histogram:
    """Its bins do not depend on the data, so sums are the same in any order and grouping."""

    bins: Array
    counts: Array
    low: float
    high: float
    """The extremes of the values and zero, which every grid has to hold."""

    @staticmethod
    def of(values: Array) -> Histogram:
        """Infinities are left out: they saturate on any grid."""
        is_finite = np.isfinite(values)
        finite = values.ravel() if is_finite.all() else values[is_finite]
        counts = np.bincount(finite.view(U32) >> _DROPPED_BITS)
        bins = np.flatnonzero(counts)
        # Adding zero turns -0.0 into 0.0, which `min` and `max` would choose between by order.
        low, high = float(finite.min(initial=0)) + 0.0, float(finite.max(initial=0)) + 0.0
        return Histogram(bins, counts[bins], low, high)

    def __add__(self, other: Histogram) -> Histogram:
        bins = np.union1d(self.bins, other.bins)
        counts = np.zeros(len(bins), I64)
        for part in (self, other):
            counts[np.searchsorted(bins, part.bins)] += part.counts
        return Histogram(bins, counts, min(self.low, other.low), max(self.high, other.high))

    def _edges(self) -> Array:
        """The end of each bin that is farther from zero, within the extremes."""
        bits = ((self.bins + 1) << _DROPPED_BITS) - 1
        edges: Array = bits.astype(U32).view(F32).astype(F64).clip(self.low, self.high)
        return edges

    def percentile(self, percent: float) -> Range:
        """Leaves out at most `100 - percent` percent of the values at each end."""
        if self.low == self.high:
            return self.low, self.high
        edges = self._edges()
        order = np.argsort(edges, kind="stable")
        below = np.cumsum(self.counts[order])
        tail = int(below[-1] * (100 - percent) / 100)
        low, high = edges[order[np.searchsorted(below, [tail, below[-1] - 1 - tail], "right")]]
        # A sparse tensor can be zero at both percentiles.
        is_lost = max(-low, high) < np.finfo(F32).tiny
        return (self.low, self.high) if is_lost else (min(float(low), 0.0), max(float(high), 0.0))

    def least_error(self, steps: int, *, symmetric: bool) -> Range:
        """The range whose clipping and rounding to `steps` steps cost the least squared error."""
        edges = self._edges()
        lows, highs = self.low * _SHRINKS, self.high * _SHRINKS
        under = (np.maximum(lows[:, None] - edges, 0) ** 2 * self.counts).sum(1)
        over = (np.maximum(edges - highs[:, None], 0) ** 2 * self.counts).sum(1)
        widths = 2 * np.maximum.outer(-lows, highs) if symmetric else np.add.outer(-lows, highs)
        # Zeros, of which a relu makes many, are exact on every grid.
        rounded = self.counts[np.abs(edges) >= np.finfo(F32).tiny].sum()
        errors = np.add.outer(under, over) + rounded * (widths / steps) ** 2 / 12
        i, j = np.unravel_index(errors.argmin(), errors.shape)
        return float(lows[i]), float(highs[j])
