"""Proofs about functions that never fall and have few results.

Two of them are equal everywhere if they agree at both ends and on both sides of every step of one.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from qdialect.ir.dtypes import I64, Array
from qdialect.ir.integer_math import ceil_div
from qdialect.ir.rounding import ROUNDINGS

Function = Callable[[Array], Array]
"""Takes int64 inputs, a row for each step and then the axes of any per-channel parameters."""

_SAMPLED_STEPS = 4096
_FURTHEST_LEVEL = 512
_LARGEST_PRODUCT = 2**62 - 2**31


@dataclass(frozen=True)
class Staircase:
    function: Function
    domain: tuple[Array, Array]
    """The least and the greatest input, perhaps for each channel."""
    levels: Array
    """Each result but the least, along the first axis."""
    steps: Array
    """The least input that reaches each level, or one past the domain if none does."""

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
        while True:
            results = function(np.concatenate([low, high]).clip(*domain))
            too_high = reaches(low, results[: len(low)])
            too_low = ~reaches(high, results[len(low) :])
            if too_high.any() or too_low.any():
                stride *= 16
                low = (low - stride * too_high).clip(min=before)
                high = (high + stride * too_low).clip(max=after)
                continue
            if (high - low).max() == 1:
                return Staircase(function, domain, levels, high)
            while (high - low).max() > 1:
                middle = (low + high) // 2
                is_reached = reaches(middle, function(middle.clip(*domain)))
                low, high = np.where(is_reached, low, middle), np.where(is_reached, middle, high)

    def _around(self, steps: Array) -> tuple[Array, Array]:
        """The inputs on both sides of `steps` and at the ends, and the results there."""
        ends = [np.broadcast_to(end, (1, *steps.shape[1:])) for end in self.domain]
        points = np.concatenate([steps - 1, steps, *ends]).clip(*self.domain)
        return points, self.function(points)

    @cached_property
    def _around_all(self) -> tuple[Array, Array]:
        return self._around(self.steps)

    def proves(self, other: Function) -> bool:
        """Whether `other`, which must never fall either, is the same function."""
        points, results = self._around_all
        return np.array_equal(other(points), results)

    def confirms(self, other: Function) -> bool:
        """A check on a function that has been proved equal by other means.

        It is a proof of its own unless there are many channels; then it skips some levels.
        """
        stride = ceil_div(self.steps.size, _SAMPLED_STEPS)
        points, results = self._around(np.concatenate([self.steps[:-1:stride], self.steps[-1:]]))
        return np.array_equal(other(points), results)

    def offsets(self, slope: Array, unit: Array) -> tuple[Array, Array]:
        """`floor((x * slope + offset) / unit)` has these steps if `least <= offset < beyond`."""
        needed = self.levels * unit - self.steps * slope
        far = np.asarray(2**61, needed.dtype)
        least = needed.max(0, where=self.steps <= self.domain[1], initial=-far)
        return least, (needed + slope).min(0, where=self.steps > self.domain[0], initial=far)


def requant_steps(
    multiplier: Array, shift: Array, rounding: str, domain: tuple[Array, Array], levels: Array
) -> Array:
    """The steps of `rounding(x * multiplier, shift)`, for `x` and multipliers within 32 bits.

    The result depends on `x` only through the product. So the rounding's own steps, which many
    channels share, take just one division each to become steps of `x`.
    """
    shifts, places = np.unique(shift, return_inverse=True)
    tables = np.stack([_least_products(rounding, amount) for amount in shifts.tolist()], axis=1)
    # Rounding up is rounding down from one less, and one more. These arrays are large.
    steps: Array = (tables[levels.ravel() + _FURTHEST_LEVEL] - 1).take(
        places.reshape(shift.shape), 1
    )
    if not multiplier.all():
        # With a multiplier of 0, a level is reached everywhere or nowhere.
        everywhere_or_nowhere = np.where(steps < 0, -_LARGEST_PRODUCT, _LARGEST_PRODUCT)
        steps = np.where(multiplier == 0, everywhere_or_nowhere, steps)
    steps = np.floor_divide(steps, np.maximum(multiplier, 1))
    steps += 1
    np.maximum(steps, domain[0], out=steps)
    np.minimum(steps, domain[1] + 1, out=steps)
    return steps


@cache
def _least_products(rounding: str, shift: int) -> Array:
    """For each level from `-_FURTHEST_LEVEL` on, the least product that reaches it."""
    levels, amount = np.arange(-_FURTHEST_LEVEL, _FURTHEST_LEVEL), np.array(shift, I64)
    domain = np.array(-_LARGEST_PRODUCT), np.array(_LARGEST_PRODUCT)
    guess = guessed_edges(rounding, amount, levels) * 2.0**shift
    return Staircase.of(lambda x: ROUNDINGS[rounding](x, amount), domain, levels, guess).steps


def guessed_edges(rounding: str, shift: Array, levels: Array) -> Array:
    """About the least real number that is rounded to each level."""
    edge: Array = levels - {"floor": 0, "toward_zero": levels <= 0}.get(rounding, 0.5)
    if rounding == "double":
        edge = edge - np.sign(edge) * np.where(shift > 31, 2.0 ** (30 - shift), 0)
    return edge
