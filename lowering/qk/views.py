"""Where the elements of a tensor are: a buffer, an offset and a stride for each axis."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import mul
from typing import TypeAlias, cast

from numpy.lib.stride_tricks import as_strided

from qdialect.ir.dtypes import Array, DType
from qdialect.lowering.vector.lanes import Known
from qdialect.passes.analysis.sizes import Symbol


@dataclass(frozen=True)
class Product:
    """A size or a stride that depends on `?` sizes."""

    factor: int
    symbols: tuple[Symbol, ...]

    def __mul__(self, other: Extent) -> Extent:
        if isinstance(other, int):
            return Product(self.factor * other, self.symbols) if other else 0
        return Product(self.factor * other.factor, tuple(sorted(self.symbols + other.symbols)))

    __rmul__ = __mul__


Extent: TypeAlias = int | Product


def volume(shape: Sequence[Extent]) -> Extent:
    return math.prod(shape)


def numbers(extents: Sequence[Extent]) -> tuple[int, ...]:
    """Sizes or strides that are static, as all are outside element-wise programs."""
    assert all(isinstance(extent, int) for extent in extents)
    return cast(tuple[int, ...], tuple(extents))


def row_major(shape: Sequence[Extent]) -> tuple[Extent, ...]:
    return tuple(volume(shape[axis + 1 :]) for axis in range(len(shape)))


@dataclass(eq=False)
class Buffer:
    """An argument of the program, a constant, or else a temporary in the arena."""

    dtype: DType
    size: Extent
    argument: int | None = None
    constant: Array | None = None
    is_packed: bool = False
    """Whether 4-bit elements lie two to a byte."""

    @property
    def is_temporary(self) -> bool:
        return self.argument is None and self.constant is None

    @property
    def has_slack(self) -> bool:
        """Whether a load may run past the end."""
        return self.is_temporary or self.is_packed


@dataclass(frozen=True)
class View:
    buffer: Buffer
    shape: tuple[Extent, ...]
    strides: tuple[Extent, ...]
    offset: int = 0
    known: Known = None

    @staticmethod
    def whole(buffer: Buffer, shape: Sequence[Extent], known: Known = None) -> View:
        return View(buffer, tuple(shape), row_major(shape), 0, known)

    @property
    def dtype(self) -> DType:
        return self.buffer.dtype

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
        """The elements, if they are known."""
        if (stored := self.buffer.constant) is None or self.buffer.is_packed:
            return None
        strides = [stride * stored.itemsize for stride in numbers(self.strides)]
        return as_strided(
            stored.ravel()[self.offset :], numbers(self.shape), strides, writeable=False
        )

    def windows(self, window: Sequence[int], steps: Sequence[int], spacings: Sequence[int]) -> View:
        """[batch, places..., taps..., channels], for a window that slides over the middle axes."""
        batch, *sizes, channels = numbers(self.shape)
        first, *strides, last = numbers(self.strides)
        places = (
            (n - (k - 1) * d - 1) // s + 1 for n, k, s, d in zip(sizes, window, steps, spacings)
        )
        moves = (*map(mul, strides, steps), *map(mul, strides, spacings))
        return replace(
            self, shape=(batch, *places, *window, channels), strides=(first, *moves, last)
        )

    def pick(self, axes: Sequence[int]) -> View:
        """Just these axes, in this order."""
        shape, strides = (tuple(part[axis] for axis in axes) for part in (self.shape, self.strides))
        return replace(self, shape=shape, strides=strides)

    def slice(self, parts: Sequence[slice]) -> View:
        sizes, strides = numbers(self.shape), numbers(self.strides)
        ranges = [range(size)[part] for size, part in zip(sizes, parts)]
        return replace(
            self,
            shape=tuple(map(len, ranges)),
            strides=tuple(
                r.step * stride if len(r) > 1 else stride for r, stride in zip(ranges, strides)
            ),
            offset=self.offset + sum(r.start * stride for r, stride in zip(ranges, strides) if r),
        )

    def reshape(self, shape: Sequence[Extent]) -> View | None:
        """The same elements in another shape, if strides can express that."""
        if self.is_contiguous or not volume(shape):
            return replace(self, shape=tuple(shape), strides=row_major(shape))
        [merged] = merge_axes([self])
        runs = list(zip(numbers(merged.shape), numbers(merged.strides)))
        strides, (left, stride) = [], runs.pop()
        for size in reversed(numbers(shape)):
            if left == 1 and runs:
                left, stride = runs.pop()
            if left % size:
                return None
            strides.append(stride)
            left, stride = left // size, stride * size
        return replace(self, shape=tuple(shape), strides=tuple(reversed(strides)))

    def is_same_place(self, other: View) -> bool:
        a, b = (view.broadcast(other.shape) for view in (self, other))
        return (a.buffer, a.offset, a.strides) == (b.buffer, b.offset, b.strides)

    def broadcast(self, shape: Sequence[Extent]) -> View:
        own = (0 if size == 1 else stride for size, stride in zip(self.shape, self.strides))
        strides = (*[0] * (len(shape) - len(self.shape)), *own)
        return replace(self, shape=tuple(shape), strides=strides)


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
        replace(view, shape=shape, strides=tuple(strides[i] for _, strides in axes))
        for i, view in enumerate(views)
    ]
