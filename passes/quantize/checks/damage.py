"""Tells the ordinary noise of a grid from the loss of a tensor, or of a part of one.

Each function takes a tensor as the float program has it and as it has become, with an array for
each set of inputs.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qdialect.ir.dtypes import F64, Array

MIN_TENSOR_DECIBELS = 18
"""One op on 8-bit codes usually leaves 30 to 45 dB."""
_MIN_SLICE_DECIBELS = 12
_MIN_VARIATION_DECIBELS = 3
_MAX_CHANGED_SHARE = 1 / 3

_MIN_ELEMENTS = 4
"""Fewer values may lie near zero by chance."""
_MIN_SLICE_ELEMENTS = 6
_UNIT_RATIO = 16
"""A slice that varies so many times less than the others is taken to be in other units."""


class Damage(NamedTuple):
    part: str
    """What is lost, with `{}` for the tensor's name."""
    measure: str


def decibels(signal: float, noise: float) -> float:
    if not noise:
        return math.inf
    return 10 * math.log10(signal / noise) if signal / noise > 0 else -math.inf


def _signal_and_noise(exact: Array, got: Array) -> tuple[Array, Array]:
    """Infinities of the float program count as neither; a new one, or a NaN, is endless noise."""
    is_finite = np.isfinite(exact)
    signal = np.where(is_finite, exact, 0).astype(F64)
    noise = np.where(is_finite, got, 0) - signal
    return signal, np.where(np.isnan(noise), np.inf, noise)


def _flat(arrays: Sequence[Array]) -> Array:
    return np.concatenate([array.ravel() for array in arrays])


def _below(limit: float, part: str, signal: Array, noise: Array) -> Damage | None:
    ratio = decibels(float(signal @ signal), float(noise @ noise))
    if ratio >= limit or np.count_nonzero(signal) < _MIN_ELEMENTS:
        return None
    return Damage(part, f"a signal-to-noise ratio of {ratio:.1f} dB")


def of_whole(exact: Sequence[Array], got: Sequence[Array]) -> Damage | None:
    return _below(MIN_TENSOR_DECIBELS, "{}", *_signal_and_noise(_flat(exact), _flat(got)))


def of_decisions(exact: Sequence[Array], got: Sequence[Array]) -> Damage | None:
    """For integers and truths, such as an argmax's, of which near ties always change a few."""
    changed = _flat(exact) != _flat(got)
    if changed.sum() < max(_MIN_ELEMENTS, _MAX_CHANGED_SHARE * changed.size):
        return None
    return Damage("{}", f"{changed.mean():.0%} of its elements changed")


def of_variation(exact: Sequence[Array], got: Sequence[Array]) -> Damage | None:
    """A grid holds zero, so values that lie close together far from it can all get one code."""
    signal, noise = _signal_and_noise(_flat(exact), _flat(got))
    if not signal.size or signal.min() == signal.max():
        return None
    return _below(_MIN_VARIATION_DECIBELS, "the variation of {}", signal - signal.mean(), noise)


def of_sources(
    exact: Sequence[Array], got: Sequence[Array], sources: Sequence[Array]
) -> Damage | None:
    """Judges the elements that came from each operand as a tensor of their own."""
    signal, noise = _signal_and_noise(_flat(exact), _flat(got))
    labels = _flat(sources)
    for source in np.unique(labels):
        own, part = labels == source, f"the part of {{}} that comes from operand {source}"
        if damage := _below(MIN_TENSOR_DECIBELS, part, signal[own], noise[own]):
            return damage
    return None


def of_slices(exact: Sequence[Array], got: Sequence[Array]) -> Damage | None:
    """Looks along each axis for a channel, row or column that is lost beside larger ones."""
    pairs = [_signal_and_noise(*pair) for pair in zip(exact, got) if pair[0].size]
    for axis in range(exact[0].ndim):
        if len(sizes := {signal.shape[axis] for signal, _ in pairs}) != 1:
            continue
        size = sizes.pop()
        signal, noise = (
            np.concatenate([np.moveaxis(a, axis, 0).reshape(size, -1) for a in side], axis=1)
            for side in zip(*pairs)
        )
        power, error = np.square(signal).sum(1), np.square(noise).sum(1)
        is_noisy = power < error * 10 ** (_MIN_SLICE_DECIBELS / 10)
        if signal.shape[1] < _MIN_SLICE_ELEMENTS or is_noisy.all():
            continue
        # A channel that a relu has nearly shut is small too, as is a logit that stays near zero.
        is_dense = np.count_nonzero(signal, axis=1) > signal.shape[1] / 2
        variances = signal.var(1)
        is_small = variances * _UNIT_RATIO**2 < variances[~is_noisy].mean()
        for index in np.flatnonzero(is_noisy & is_dense & is_small):
            part = f"index {index} along axis {axis} of {{}}"
            return _below(_MIN_SLICE_DECIBELS, part, signal[index], noise[index])
    return None
