"""Scales an integer with one fma and no conversion, by way of floats that are whole numbers.

The f32 values from 2^23 to 2^24 are just the integers, and their bits count up with them. So adding
a constant to an integer makes it the bits of such a float, and an fma whose result lies there
rounds it to an integer, once and exactly. Beyond that range the bits still rise with the value.

The addend of that fma is a whole number too. The fraction that the steps need comes from the first
constant instead: shifting the input by one moves the result by the slope.

From its first step to its last, the form is thus a straight line that is rounded once. Its slope
and offset are known exactly, so comparing the offset with what each step demands is a proof.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from qdialect import q
from qdialect.builder import Tensor
from qdialect.ir.dtypes import F32, F64, I32, I64, Array
from qdialect.passes.strength_reduce.staircase import Staircase

_MIDDLE = 3 << 22
"""Of the whole floats."""
_MIDDLE_BITS = 0x4B400000
_WIDEST_DOMAIN = 1 << 29
"""So far from the middle, bits are still those of positive and finite floats."""
_MARGIN = 2.0**-40
"""Between an offset and its bounds. It exceeds the errors of f64 in both, and rules out ties."""
_STRETCHES = sorted({n / 64 for n in range(50, 90)}, key=lambda d: d.as_integer_ratio()[1])


class WholeFloatForm(NamedTuple):
    """Each array has a number for each channel."""

    shift: Array
    """Added to the input, it gives the bits of a whole float."""
    stretch: Array | None
    """Where no f32 slope is close enough, the product of this and another one may be."""
    slope: Array
    addend: Array

    def result(self, shifted: Tensor) -> Tensor:
        """The result, counted from the least level, for the input plus `shift`."""
        x = q.bitcast(shifted, F32)
        if self.stretch is not None:
            x = q.fma(x, self.stretch, np.float32(-_MIDDLE))
        return q.bitcast(q.fma(x, self.slope, self.addend), I32) - _MIDDLE_BITS


def whole_float_forms(
    stairs: Staircase, ratio: Array, base: int
) -> Iterator[WholeFloatForm | None]:
    """The form with one fma, then the one with two. Each is `None` unless it fits every channel."""
    channels = _Channels(stairs, ratio, base)
    if channels.may_fit:
        yield channels.fit([None])
        yield channels.fit(list(_STRETCHES))


class _Limits(NamedTuple):
    """Inputs and levels, each of which bounds its channel's offset on the same side."""

    channels: Array
    inputs: Array
    levels: Array

    def extreme(self, function: np.ufunc, slope: Array, if_none: float) -> Array:
        """The tightest bound of each channel."""
        found = np.full_like(slope, if_none)
        function.at(found, self.channels, self.levels - self.inputs * slope[self.channels])
        return found


class _Channels:
    def __init__(self, stairs: Staircase, ratio: Array, base: int) -> None:
        self.shape = stairs.steps.shape[1:]
        steps = stairs.steps.reshape(len(stairs.steps), -1)
        low, high, ratio = (np.broadcast_to(a, self.shape).ravel() for a in (*stairs.domain, ratio))
        self.centre, self.radius = (steps[0] + steps[-1]) // 2, (steps[-1] - steps[0]) // 2 + 2
        # With at most one step in the domain any gentle slope will do, and a tiny one is of no use.
        self.ratio = np.maximum(ratio, 0.5 / (high - low + 1))
        self.may_fit = ratio.max() <= 0.5 and (high - low).max() < _WIDEST_DOMAIN
        if self.may_fit:
            self._find_limits(steps, (stairs.levels.ravel() - base).astype(F64), low, high)

    def _find_limits(self, steps: Array, levels: Array, low: Array, high: Array) -> None:
        """A step must reach its level, and the input before it must not, if they can occur.

        Every slope that is tried is within 2^-22 of the ratio. That moves the offsets that two
        steps need by less than `play` against each other, so only a few can ever be the tightest.
        """
        play = 2 * self.radius * self.ratio * 2.0**-21 + 2.0**-20
        needed = steps * -self.ratio
        needed += levels[:, None]

        def limits(is_near: Array, before: int) -> _Limits:
            rows, channels = np.divmod(np.flatnonzero(is_near), self.ratio.size)
            inputs = steps[rows, channels] - before - self.centre[channels]
            return _Limits(channels, inputs.astype(F64), levels[rows])

        is_reached, is_missed = steps <= high, steps > low
        least = _where(is_reached, needed, -np.inf).max(0)
        most = _where(is_missed, needed, np.inf).min(0)
        # Not so a rounding with a kink at zero, which no straight line can follow.
        self.may_fit = bool((least - (most + self.ratio) < play).all())
        self.reaching = limits(is_reached & (needed >= least - play), 0)
        self.short = limits(is_missed & (needed <= most + play), 1)

    def fit(self, stretches: list[float | None]) -> WholeFloatForm | None:
        """Each channel gets the first stretch, and then the nearest slope, that fits it."""
        found = np.zeros((4, self.ratio.size))
        pending = np.arange(self.ratio.size)
        for stretch in stretches:
            for ulps in (0, -1, 1):
                fits, found[:, pending] = self._attempt(pending, stretch, ulps)
                if not (pending := pending[~fits]).size:
                    shift, *factors = found.reshape(4, *self.shape)
                    stretched, slope, addend = (np.asarray(factor, F32) for factor in factors)
                    return WholeFloatForm(
                        np.asarray(shift, I32),
                        None if stretch is None else stretched,
                        slope,
                        addend,
                    )
        return None

    def _attempt(self, chosen: Array, stretch: float | None, ulps: int) -> tuple[Array, Array]:
        """For some channels: whether the slope so many ulps off fits, and the parameters for it."""
        factor, taken = (1.0, 0) if stretch is None else (stretch, _MIDDLE)
        nearest = (self.ratio / factor).astype(F32)
        slopes = (nearest.view(I32) + np.int32(ulps)).view(F32).astype(F64)
        least = self.reaching.extreme(np.maximum, slopes * factor, -np.inf)[chosen]
        beyond = self.short.extreme(np.minimum, slopes * factor, np.inf)[chosen]
        slope = slopes[chosen]
        least = np.where(least == -np.inf, beyond - 1, least)
        width = np.minimum(beyond - least, 1)
        # The first fma must be exact, so its result has to stay small: `start` is put near zero.
        start = round(_MIDDLE / factor)
        exact = min(2**24 // factor.as_integer_ratio()[0], start - 2**23, 2**24 - start)
        wanted = least + width / 2 - 0.5 - (start * factor - taken) * slope
        moved = _multiple_near(slope * factor, wanted, width / 2)
        addend = _MIDDLE + np.rint(wanted - moved * slope * factor)
        offset = ((start + moved) * factor - taken) * slope + (addend - _MIDDLE) + 0.5
        fits = (least + _MARGIN < offset) & (offset < beyond - _MARGIN)
        fits &= np.abs(moved) + self.radius[chosen] < exact
        shift = _MIDDLE_BITS + (start - _MIDDLE) + moved - self.centre[chosen]
        wrapped = np.where(fits, shift, 0).astype(I64).astype(I32)
        return fits, np.stack([wrapped, np.full_like(slope, factor), slope, addend])


def _where(condition: Array, values: Array, otherwise: float) -> Array:
    """`np.where`, which is slow, and idle for most layers."""
    return values if condition.all() else np.where(condition, values, otherwise)


def _multiple_near(step: Array, target: Array, tolerance: Array) -> Array:
    """Small whole `n` with `n * step` within `tolerance` of `target` modulo 1, if there are any.

    Euclid's algorithm gives multiples of `step` that come ever closer to a whole number. Each
    corrects what the ones before have left.
    """
    total, rest = np.zeros_like(step), target - np.rint(target)
    coarse, fine = (np.zeros_like(step), np.ones_like(step)), (np.ones_like(step), step)
    while (is_open := (np.abs(rest) >= tolerance) & (tolerance > 0) & (fine[1] != 0)).any():
        times = np.where(is_open, np.rint(rest / fine[1]), 0)
        total, rest = total + times * fine[0], rest - times * fine[1]
        quotient = np.rint(coarse[1] / fine[1])
        finer = coarse[0] - quotient * fine[0], np.where(is_open, coarse[1] - quotient * fine[1], 0)
        coarse, fine = fine, finer
    return total
