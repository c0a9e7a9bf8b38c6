"""Proofs about functions that never fall and have few results.

Two of them are equal everywhere if they agree at both ends and on both sides of every step of one.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from qdialect.ir.dtypes import Array

Function = Callable[[Array], Array]
"""Takes int64 inputs, a row for each step and then the axes of any per-channel parameters."""


@dataclass(frozen=True)
class Staircase:
    domain: tuple[Array, Array]
    """The least and the greatest input, perhaps for each channel."""
    levels: Array
    """Each result but the least, along the first axis."""
    steps: Array
    """The least input that reaches each level, or one past the domain if none does."""
    points: Array
    """The inputs on both sides of the steps, and at the ends."""
    results: Array

    @staticmethod
    def of(
        function: Function, domain: tuple[Array, Array], levels: Array, guess: Array
    ) -> "Staircase":
        """Finds the steps of `function`. A good `guess` at them only saves time."""
        before, after = domain[0] - 1, domain[1] + 1

        def reaches(x: Array, results: Array) -> Array:
            found: Array = (x >= after) | (x > before) & (results >= levels)
            return found

        high = guess.clip(domain[0], after).astype(np.int64)
        low, stride = high - 1, 1
        ends = np.stack([np.broadcast_to(end, high.shape[1:]) for end in domain])
        while True:
            points = np.concatenate([low, high, ends]).clip(*domain)
            results = function(points)
            too_high = reaches(low, results[: len(low)])
            too_low = ~reaches(high, results[len(low) : -2])
            if too_high.any() or too_low.any():
                stride *= 16
                low = (low - stride * too_high).clip(min=before)
                high = (high + stride * too_low).clip(max=after)
                continue
            if (high - low).max() == 1:
                return Staircase(domain, levels, high, points, results)
            while (high - low).max() > 1:
                middle = (low + high) // 2
                is_reached = reaches(middle, function(middle.clip(*domain)))
                low, high = np.where(is_reached, low, middle), np.where(is_reached, middle, high)

    def of_channels(self, chosen: Array) -> "Staircase":
        """The steps of only some channels, of which there is one axis."""
        low, high = self.domain
        return replace(self, domain=(low[chosen], high[chosen]), steps=self.steps[:, chosen])

    def proves(self, other: Function) -> bool:
        """Whether `other`, which must never fall either, is the same function."""
        return np.array_equal(other(self.points), self.results)

    def offsets(self, slope: Array, unit: Array) -> tuple[Array, Array]:
        """`floor((x * slope + offset) / unit)` has these steps if `least <= offset < beyond`."""
        needed = self.levels * unit - self.steps * slope
        far = np.asarray(2**61, needed.dtype)
        least = needed.max(0, where=self.steps <= self.domain[1], initial=-far)
        return least, (needed + slope).min(0, where=self.steps > self.domain[0], initial=far)
