"""Where the elements of a tensor are: a buffer, an offset and a stride for each axis."""

from __future__ import annotations

import builtins
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import as_strided

from qdialect.ir import dtypes
from qdialect.ir.dtypes import Array, DType
from qdialect.ir.errors import NEEDS_STATIC_SIZE, OpenSizeError
from qdialect.ir.extents import Extent, evaluate, exact_quotient, keeps_all
from qdialect.ir.interval import Interval
from qdialect.lowering.vector.floats import Magnitude
from qdialect.lowering.vector.lanes import Known, known_of
from qdialect.lowering.vector.memory import SLACK

_TYPICAL_SIZE = 32


def volume(shape: Sequence[Extent]) -> Extent:
    return math.prod(shape)


def number(extent: Extent) -> int:
    """A size or a stride that has to be static."""
    if not isinstance(extent, int):
        raise OpenSizeError(NEEDS_STATIC_SIZE)
    return extent


def numbers(extents: Sequence[Extent]) -> tuple[int, ...]:
    return tuple(map(number, extents))


def typical(extent: Extent) -> int:
    """A number to tune for: the extent when each `?` size is moderate."""
    return int(evaluate(extent, lambda _: _TYPICAL_SIZE))


def row_major(shape: Sequence[Extent]) -> tuple[Extent, ...]:
    return tuple(volume(shape[axis + 1 :]) for axis in range(len(shape)))


@dataclass(eq=False)
class Buffer:
    """An argument of the program, a constant, or else a temporary in the arena."""

    dtype: DType
    size: Extent
    is_argument: bool = False
    constant: Array | None = None

    @staticmethod
    def of_constant(array: Array) -> Buffer:
        """Integers of 64 bits take 32 if they fit."""
        if array.dtype == dtypes.I64 and Interval.of_array(array).signed_bits <= 32:
            array = array.astype(dtypes.I32)
        return Buffer(array.dtype, array.size, constant=array)

    @property
    def is_temporary(self) -> bool:
        return not self.is_argument and self.constant is None

    @property
    def is_packed(self) -> bool:
        """Whether several elements share each byte."""
        return self.constant is not None and dtypes.values_per_byte(self.dtype) > 1

    @property
    def has_slack(self) -> bool:
        """Whether a load may run past the end."""
        return self.is_temporary or self.is_packed

    @cached_property
    def known(self) -> Known:
        found = None if self.constant is None else known_of(self.constant)
        return found.coarse() if isinstance(found, Magnitude) else found

    @property
    def stored(self) -> Array:
        """A constant as it lies in memory."""
        assert self.constant is not None
        if self.is_packed:
            return np.pad(dtypes.pack(self.constant), (0, SLACK))
        return self.constant


@dataclass(frozen=True)
class View:
    """Element `i` lies at `offset + sum(i * strides)` in the buffer."""

    buffer: Buffer
    shape: tuple[Extent, ...]
    strides: tuple[Extent, ...]
    offset: Extent = 0

    @staticmethod
    def whole(buffer: Buffer, shape: Sequence[Extent]) -> View:
        return View(buffer, tuple(shape), row_major(shape))

    @staticmethod
    def of_constant(array: Array) -> View:
        return View.whole(Buffer.of_constant(array), array.shape)

    @staticmethod
    def temporary(dtype: DType, shape: Sequence[Extent]) -> View:
        """New room in the arena."""
        return View.whole(Buffer(dtype, volume(shape)), shape)

    @property
    def dtype(self) -> DType:
        return self.buffer.dtype

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_empty(self) -> bool:
        return 0 in self.shape

    @property
    def is_contiguous(self) -> bool:
        axes = zip(self.shape, self.strides, row_major(self.shape))
        return all(size == 1 or stride == dense for size, stride, dense in axes)

    @property
    def is_whole(self) -> bool:
        """Whether this is all of its buffer, in order."""
        return self.is_contiguous and volume(self.shape) == self.buffer.size

    @property
    def constant(self) -> Array | None:
        """The elements, if they are known and the layout is static."""
        layout = (self.offset, *self.shape, *self.strides)
        if (stored := self.buffer.constant) is None or not all(isinstance(n, int) for n in layout):
            return None
        strides = [stride * stored.itemsize for stride in numbers(self.strides)]
        flat = stored.ravel()[number(self.offset) :]
        return as_strided(flat, numbers(self.shape), strides, writeable=False)

    def windows(
        self, window: Sequence[int], strides: Sequence[int], dilations: Sequence[int]
    ) -> View:
        """[batch, places..., taps..., channels], for a window that slides over the middle axes."""
        batch, *sizes, channels = self.shape
        batch_stride, *pixel_strides, channel_stride = self.strides
        reaches = [(taps - 1) * dilation + 1 for taps, dilation in zip(window, dilations)]
        places = [(n - reach) // s + 1 for n, reach, s in zip(numbers(sizes), reaches, strides)]
        moves = [
            step * n for steps in (strides, dilations) for step, n in zip(steps, pixel_strides)
        ]
        return replace(
            self,
            shape=(batch, *places, *window, channels),
            strides=(batch_stride, *moves, channel_stride),
        )

    def pick(self, axes: Sequence[int]) -> View:
        """Just these axes, in this order."""
        shape = tuple([self.shape[axis] for axis in axes])
        strides = tuple([self.strides[axis] for axis in axes])
        return View(self.buffer, shape, strides, self.offset)

    def with_axis(self, position: int, size: Extent, stride: Extent) -> View:
        """With one more axis, which comes before the one at `position`."""
        shape = (*self.shape[:position], size, *self.shape[position:])
        strides = (*self.strides[:position], stride, *self.strides[position:])
        return View(self.buffer, shape, strides, self.offset)

    def crop(self, axis: int, start: Extent, size: Extent, step: int = 1) -> View:
        """Only `size` places along `axis`, from `start` on."""
        stride = self.strides[axis]
        others = self.pick([other for other in range(self.rank) if other != axis])
        cropped = others.with_axis(axis, size, stride if size in (0, 1) else stride * step)
        return replace(cropped, offset=self.offset + (start * stride if size != 0 else 0))

    def flipped(self, axis: int) -> View:
        """With `axis` running from its last place to its first."""
        return self.crop(axis, self.shape[axis] - 1, self.shape[axis], -1)

    def slice(self, parts: Sequence[builtins.slice]) -> View:
        """As Python slices. An axis of `?` size has to stay whole."""
        view = self
        for axis, (size, part) in enumerate(zip(self.shape, parts)):
            if isinstance(size, int) or not keeps_all(part):
                kept = range(number(size))[part]
                view = view.crop(axis, kept.start, len(kept), kept.step)
        return view

    def reshape(self, shape: Sequence[Extent]) -> View | None:
        """The same elements in another shape, if strides can express that."""
        if self.is_contiguous or 0 in shape:
            return replace(self, shape=tuple(shape), strides=row_major(shape))
        [merged] = merge_axes([self])
        runs = list(zip(merged.shape, merged.strides))
        strides, (left, stride) = [], runs.pop()
        for size in reversed(shape):
            if left == 1 and runs:
                left, stride = runs.pop()
            if (rest := exact_quotient(left, size)) is None:
                return None
            strides.append(stride)
            left, stride = rest, stride * size
        return replace(self, shape=tuple(shape), strides=tuple(reversed(strides)))

    def is_same_place(self, other: View) -> bool:
        a, b = (view.broadcast(other.shape) for view in (self, other))
        return (a.buffer, a.offset, a.strides) == (b.buffer, b.offset, b.strides)

    def broadcast(self, shape: Sequence[Extent]) -> View:
        own = (0 if size == 1 else stride for size, stride in zip(self.shape, self.strides))
        strides = (*[0] * (len(shape) - self.rank), *own)
        return View(self.buffer, tuple(shape), strides, self.offset)


def merge_axes(views: Sequence[View]) -> list[View]:
    """The same walk over views of one shape, in as few axes as possible, and at least one."""
    axes: list[tuple[Extent, list[Extent]]] = []
    for axis, size in enumerate(views[0].shape):
        strides = [view.strides[axis] for view in views]
        if size == 1:
            continue
        if axes and axes[-1][1] == [stride * size for stride in strides]:
            size = axes.pop()[0] * size
        axes.append((size, strides))
    axes = axes or [(1, [1] * len(views))]
    shape = tuple(size for size, _ in axes)
    return [
        View(view.buffer, shape, tuple([strides[i] for _, strides in axes]), view.offset)
        for i, view in enumerate(views)
    ]


def merge_some_axes(views: Sequence[View], axes: range) -> list[View]:
    """`merge_axes` for a range of axes, on which the views agree. The others stay."""
    return [
        replace(
            view,
            shape=(*view.shape[: axes.start], *merged.shape, *view.shape[axes.stop :]),
            strides=(*view.strides[: axes.start], *merged.strides, *view.strides[axes.stop :]),
        )
        for view, merged in zip(views, merge_axes([view.pick(axes) for view in views]))
    ]
