"""Operators of several model formats that are a few q ops each. Images have their channels last."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends import allowance
from qdialect.ir import dtypes
from qdialect.ir.dtypes import FLOATS, I32, Array
from qdialect.ir.errors import Error
from qdialect.ir.integer_math import ceil_div
from qdialect.ir.types import Element, quantization_of
from qdialect.ops.formulas.sampling import part_along, take, with_axes

__all__ = [
    "argmin",
    "counting",
    "cumsum",
    "floor_div",
    "floor_mod",
    "known_size",
    "mirror_pad",
    "part_along",
    "take",
    "tile",
    "top_k",
    "transposed_conv",
    "with_axes",
]


def known_size(x: Tensor, axis: int) -> int:
    if (size := x.shape[axis]) is None:
        raise Error(f"needs a known size along axis {axis}")
    return size


def counting(count: int) -> Array:
    """The numbers below `count`, which a file may have made as large as it likes."""
    allowance.spend_on_array((count,), dtypes.I64)
    return np.arange(count)


def transposed_conv(
    x: Tensor,
    weights: Tensor,
    strides: Sequence[int],
    before: Sequence[int],
    sizes: Sequence[int],
    conv: Callable[[Tensor, Tensor, list[int]], Tensor],
) -> Tensor:
    """`y[n, p * stride + k - before..., o] += x[n, p..., c] * weights[o, k..., c]`.

    `sizes` are those of the middle axes of `y`. The results whose places leave one remainder by
    the strides, a phase, read the same few taps. So each phase is an ordinary convolution, and no
    zeros go between the inputs. `conv(x, taps, padding)` builds one, with any bias and scaling.
    """
    rank = len(strides)
    if not len(x.shape) == len(weights.shape) == rank + 2 or min(*strides, *sizes) < 1:
        raise Error(f"needs {rank + 2} axes, and positive strides and output sizes")
    allowance.spend(allowance.OPERATOR_BYTES * math.prod(map(min, strides, sizes)))

    def along(axis: int, x: Tensor, taps: Tensor, padding: list[tuple[int, int]]) -> Tensor:
        """Interleaves the phases of `axis`, within one phase of the axes before it."""
        if axis > rank:
            return conv(x, taps, [amount for side in zip(*padding) for amount in side])
        stride, size = strides[axis - 1], sizes[axis - 1]
        count, phases = ceil_div(size, stride), []
        for phase in range(min(stride, size)):
            last, first_tap = divmod(phase + before[axis - 1], stride)
            chosen = _phase_taps(taps, axis, first_tap, stride)
            start = last + 1 - known_size(chosen, axis)
            inputs, margins = _window(x, axis, start, last + count)
            phases.append(along(axis + 1, inputs, chosen, [*padding, margins]))
        if len(phases) == 1:
            return phases[0]
        joined = q.concatenate([with_axes(y, axis, 1, count, 1) for y in phases], axis + 1)
        return part_along(with_axes(joined, axis, 2, count * len(phases)), axis, 0, size)

    return along(1, x, weights, [])


def _phase_taps(weights: Tensor, axis: int, first: int, stride: int) -> Tensor:
    """Every `stride`th tap, last first. A phase that no tap reaches gets one tap of zeros."""
    taps = range(first, known_size(weights, axis), stride)
    codes = q.storage_cast(weights)
    if taps:
        chosen = part_along(codes, axis, taps[-1], None, -stride)
    else:
        shape = [*weights.shape[:axis], 1, *weights.shape[axis + 1 :]]
        chosen = q.broadcast(_zeros_of(weights), shape)
    return q.storage_cast(chosen, weights.element)


def _zeros_of(weights: Tensor) -> Tensor:
    """The codes that stand for zero, as a plain tensor that broadcasts against the weights."""
    grid = quantization_of(weights.element)
    zeros = grid.spread(grid.zero_point, weights.shape) if grid else 0
    return q.constant(zeros, weights.dtype)


def _window(x: Tensor, axis: int, start: int, stop: int) -> tuple[Tensor, tuple[int, int]]:
    """What `x` has of the places from `start` to `stop`, and how many it lacks on either side."""
    size = known_size(x, axis)
    if stop <= 0 or start >= size:
        # A convolution needs something to read, so the zeros are spelled out.
        margins = [stop - start if i == axis else 0 for i in range(len(x.shape))]
        return part_along(q.pad(x, margins, [0] * len(margins)), axis, 0, stop - start), (0, 0)
    return part_along(x, axis, max(start, 0), stop), (max(-start, 0), max(stop - size, 0))


def mirror_pad(
    x: Tensor, before: Sequence[int], after: Sequence[int], *, repeat_edge: bool
) -> Tensor:
    """`x` with its mirror image around it: numpy's "symmetric" padding, or else its "reflect"."""
    if not len(before) == len(after) == len(x.shape) or min(*before, *after, 0) < 0:
        raise Error("needs two amounts, not negative, for each axis")
    skipped = 0 if repeat_edge else 1
    for axis, (leading, trailing) in enumerate(zip(before, after)):
        if not (leading or trailing):
            continue
        if max(leading, trailing) + skipped > (size := known_size(x, axis)):
            raise Error(
                f"axis {axis} of size {size} is too short to mirror {max(leading, trailing)}"
            )
        left, right = counting(leading)[::-1] + skipped, size - 1 - skipped - counting(trailing)
        first, last = ([take(x, places, axis)] if places.size else [] for places in (left, right))
        x = q.concatenate([*first, x, *last], axis)
    return x


def tile(x: Tensor, repeats: Sequence[int]) -> Tensor:
    """`x` side by side with itself, so many times along each axis."""
    if len(repeats) != len(x.shape) or min(repeats, default=0) < 0:
        raise Error(f"needs a count, not negative, for each of {len(x.shape)} axes")
    for axis, count in reversed(list(enumerate(repeats))):
        if count != 1:
            size = known_size(x, axis)
            copies = [*x.shape[:axis], count, *x.shape[axis:]]
            x = with_axes(
                q.broadcast(with_axes(x, axis, 1, 1, size), copies), axis, 2, count * size
            )
    return x


def cumsum(x: Tensor, axis: int, *, exclusive: bool = False, reverse: bool = False) -> Tensor:
    """Running sums of plain numbers. Each step doubles how many terms a sum holds."""
    size = known_size(x, axis)

    def shifted(sums: Tensor, distance: int) -> Tensor:
        margins = [distance if i == axis else 0 for i in range(len(x.shape))]
        none = [0] * len(margins)
        if reverse:
            return q.pad(part_along(sums, axis, distance, size), none, margins)
        return q.pad(part_along(sums, axis, 0, size - distance), margins, none)

    sums = shifted(x, 1) if exclusive and size else x
    for step in range(max(size - 1, 0).bit_length()):
        sums = sums + shifted(sums, 1 << step)
    return sums


def floor_div(a: Tensor, b: Tensor) -> Tensor:
    """The quotient of plain numbers, rounded down. Floats are divided first, and so rounded."""
    if a.dtype in FLOATS:
        return q.floor(a / b)
    quotient = a / b
    return q.select(_signs_differ(a - quotient * b, b), quotient - 1, quotient)


def floor_mod(a: Tensor, b: Tensor) -> Tensor:
    """The remainder that has the sign of `b`. For f32 it is exact while `|a / b|` is below 2^29."""
    if a.dtype in FLOATS:
        wide, divisor = a.to(dtypes.F64), b.to(dtypes.F64)
        multiple = q.floor(abs(wide / divisor)) * abs(divisor)
        size = q.select(abs(wide) < abs(divisor), abs(wide), abs(wide) - multiple)
        remainder = q.select(wide < 0, -size, size).to(a.dtype)
    else:
        remainder = a - a / b * b
    return q.select(_signs_differ(remainder, b), remainder + b, remainder)


def _signs_differ(remainder: Tensor, divisor: Tensor) -> Tensor:
    if remainder.dtype in dtypes.HALVES:
        remainder, divisor = remainder.to(dtypes.F32), divisor.to(dtypes.F32)
    return q.compare(remainder, "ne", 0) & ((remainder < 0) ^ (divisor < 0))


def _in_reverse_order(x: Tensor) -> Tensor:
    """Plain numbers that fall where `x` rises. Negating the least integer would overflow."""
    codes = q.storage_cast(x)
    return q.neg(codes) if x.dtype in FLOATS else q.sub(sum(dtypes.limits(x.dtype)), codes)


def argmin(x: Tensor, axis: int, *, keep_axes: bool = False, to: Element | None = None) -> Tensor:
    """The index of the first least element."""
    return q.argmax(_in_reverse_order(x), axis, keep_axes=keep_axes, to=to)


def top_k(x: Tensor, count: int, *, largest: bool = True) -> Tensor:
    """The int32 indices of the `count` greatest along the last axis, in order; ties go by index."""
    axis = len(x.shape) - 1
    if axis < 0 or not 0 <= count <= (size := known_size(x, axis)):
        raise Error(f"cannot choose {count} elements from the last axis")
    keys = q.storage_cast(x) if largest else _in_reverse_order(x)
    keys = keys.to(dtypes.F32) if keys.dtype in dtypes.HALVES else keys
    least = -np.inf if keys.dtype in FLOATS else dtypes.limits(keys.dtype)[0]
    places = q.constant(counting(size), I32)
    allowance.spend(allowance.OPERATOR_BYTES * count)
    chosen = [part_along(keys, axis, 0, 0).to(I32)]
    is_left = q.constant(True)
    for _ in range(count):
        best = q.reduce_max(q.select(is_left, keys, least), axis, keep_axes=True)
        # A NaN is the greatest, and equals nothing.
        is_best = is_left & ((keys == best) | (keys != keys))
        chosen.append(q.reduce_min(q.select(is_best, places, size), axis, keep_axes=True))
        is_left = is_left & (places != chosen[-1])
    return q.concatenate(chosen[1:] or chosen, axis)
