"""Reads a tensor at constant places along an axis, through views wherever the places allow it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from qdialect.builder import Tensor, constant
from qdialect.ir.dtypes import I32, Array
from qdialect.ir.integer_math import ceil_div
from qdialect.ir.types import static
from qdialect.ops import movement
from qdialect.ops.indexing import gather
from qdialect.ops.movement import broadcast, concatenate, reshape


def part_along(x: Tensor, axis: int, *bounds: int | None) -> Tensor:
    """`x[start:stop:step]` along one axis."""
    part, size = slice(*bounds), x.shape[axis]
    is_whole = size is not None and range(size)[part] == range(size)
    return x if is_whole else movement.slice(x, [*[slice(None)] * axis, part])


def with_axes(x: Tensor, axis: int, count: int, *sizes: int | None) -> Tensor:
    """`x`, reshaped so that `sizes` take the place of `count` axes from `axis` on."""
    return reshape(x, [*x.shape[:axis], *sizes, *x.shape[axis + count :]])


class _Runs(NamedTuple):
    """Places that rise by one after every `length` of them, as those of an enlarged image do."""

    length: int
    number: int
    skipped: int
    """How much of the first run lies before the first place."""


def _runs(places: Array) -> _Runs | None:
    lengths = np.unique(places, return_counts=True)[1]
    length = int(lengths.max(initial=0))
    if length < 2:
        return None
    skipped = length - int(lengths[0])
    if not np.array_equal(places, places[0] + (np.arange(places.size) + skipped) // length):
        return None
    return _Runs(length, ceil_div(places.size + skipped, length), skipped)


def take(x: Tensor, indices: Array, axis: int) -> Tensor:
    """numpy's `take` for a vector of indices that lie within the axis."""
    steps = set(np.diff(indices).tolist()) or {1}
    if indices.size and len(steps) == 1 and (step := steps.pop()):
        stop = int(indices[-1]) + step
        return part_along(x, axis, int(indices[0]), stop if stop >= 0 else None, step)
    if (runs := _runs(indices)) is None:
        return gather(x, indices.astype(I32), axis=axis)
    sources = part_along(x, axis, int(indices[0]), int(indices[-1]) + 1)
    column = with_axes(sources, axis, 1, runs.number, 1)
    repeated = broadcast(column, [*x.shape[:axis], runs.number, runs.length, *x.shape[axis + 1 :]])
    return _joined(repeated, axis, runs, indices.size)


def _joined(x: Tensor, axis: int, runs: _Runs, size: int) -> Tensor:
    whole = with_axes(x, axis, 2, runs.number * runs.length)
    return part_along(whole, axis, runs.skipped, runs.skipped + size)


def interpolate(
    x: Tensor,
    axis: int,
    lower: Array,
    weights: Array,
    blend: Callable[[Tensor, Tensor, Tensor], Tensor],
) -> Tensor:
    """`blend(x[lower], x[lower + 1], weights)` along `axis`. A place beyond an end reads that end.

    When an image is enlarged by a whole factor, the neighbours broadcast and are never copied.
    """
    [size], inner = static(x.shape[axis : axis + 1]), [1] * (len(x.shape) - 1 - axis)
    runs = _runs(lower)
    if runs is None or lower[0] < -1 or lower[-1] >= size:
        first, second = (take(x, (lower + i).clip(0, size - 1), axis) for i in (0, 1))
        return blend(first, second, constant(weights.reshape(-1, *inner)))
    start, stop = int(lower[0]), int(lower[-1]) + 2
    pieces = [part_along(x, axis, 0, 1)] if start < 0 else []
    pieces.append(part_along(x, axis, max(start, 0), stop))
    pieces += [part_along(x, axis, size - 1, size)] if stop > size else []
    sources = concatenate(pieces, axis) if pieces[1:] else pieces[0]
    first, second = (
        with_axes(part_along(sources, axis, i, i + runs.number), axis, 1, runs.number, 1)
        for i in (0, 1)
    )
    beyond = runs.number * runs.length - runs.skipped - lower.size
    table = np.pad(weights, (runs.skipped, beyond)).reshape(runs.number, runs.length, *inner)
    return _joined(blend(first, second, constant(table)), axis, runs, lower.size)
