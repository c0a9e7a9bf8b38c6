"""Ops that slide a window over the middle axes of a tensor laid out as [batch, ..., channels]."""

from abc import ABC
from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.dialects.builtin import I64, DenseArrayBase
from xdsl.irdl import opt_prop_def, prop_def

from qdialect import q
from qdialect.builder import Operand, Tensor
from qdialect.ir.dtypes import Array
from qdialect.ir.limits import check_shape, check_steps
from qdialect.ir.types import Shape, shape_of
from qdialect.ops.base import QOp, register_op, require
from qdialect.ops.movement import MovementOp


def _listed(stated: Any, default: int, count: int) -> tuple[int, ...]:
    return (default,) * count if stated is None else tuple(stated.get_values())


class SlidingOp(QOp, ABC):
    strides = opt_prop_def(DenseArrayBase[I64])
    dilations = opt_prop_def(DenseArrayBase[I64])
    padding = opt_prop_def(DenseArrayBase[I64])
    """The amounts before each middle axis, then those after."""

    @property
    def spatial_rank(self) -> int:
        return len(shape_of(self.operands[0].type)) - 2

    @property
    def steps(self) -> tuple[int, ...]:
        return _listed(self.strides, 1, self.spatial_rank)

    @property
    def spacings(self) -> tuple[int, ...]:
        return _listed(self.dilations, 1, self.spatial_rank)

    @property
    def margins(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The padding before and after every axis, batch and channels included."""
        rank = self.spatial_rank
        amounts = _listed(self.padding, 0, 2 * rank)
        return (0, *amounts[:rank], 0), (0, *amounts[rank:], 0)

    def positions(self, shape: Shape, window: Shape) -> Shape:
        """The batch size, then the number of places that the window takes along each axis."""
        rank, (before, after) = self.spatial_rank, self.margins
        require(rank >= 1, "the input needs a batch axis, a channel axis and one between them")
        require(
            len(window) == len(self.steps) == len(self.spacings) == len(after) - 2 == rank,
            f"needs a window size, a stride, a dilation and two paddings for each of {rank} axes",
        )
        sizes = (*window, *self.steps, *self.spacings)
        require(
            all(size is not None and size > 0 for size in sizes) and min(*before, *after) >= 0,
            "window sizes, strides and dilations must be positive, and paddings not negative",
        )
        check_steps((*self.steps, *self.spacings))
        check_shape(window)
        check_shape(tuple((size or 0) + a + b for size, a, b in zip(shape, before, after)))
        places: list[int | None] = []
        for axis, (size, taps) in enumerate(zip(shape[1:-1], window)):
            reach = ((taps or 1) - 1) * self.spacings[axis] + 1
            room = None if size is None else size + before[axis + 1] + after[axis + 1] - reach
            require(room is None or room >= 0, f"the window is larger than axis {axis + 1}")
            places.append(room and room // self.steps[axis])
        return (shape[0], *(None if count is None else count + 1 for count in places))

    def windows_of(self, x: Array, window: Sequence[int]) -> Array:
        """A view [batch, places..., taps..., channels] of `x`, padded with zeros."""
        rank, margins = self.spatial_rank, list(zip(*self.margins))
        reach = [(taps - 1) * spacing + 1 for taps, spacing in zip(window, self.spacings)]
        padded = np.pad(x, margins) if np.any(margins) else x
        slid = np.lib.stride_tricks.sliding_window_view(padded, reach, range(1, rank + 1))  # type: ignore[call-overload]
        picked = tuple(slice(None, None, step) for step in (1, *self.steps, 1, *self.spacings))
        return np.asarray(np.moveaxis(slid[picked], rank + 1, -1))

    def build_windows(self, x: Tensor, window: Sequence[int], fill: Operand) -> Tensor:
        """Builds what `windows_of` gives, padded with `fill`."""
        padded = q.pad(x, *self.margins, fill)
        return q.apply(
            "q.windows", padded, window=window, strides=self.strides, dilations=self.dilations
        )


@register_op
class WindowsOp(SlidingOp, MovementOp):
    """`result[n, p..., k..., c] = x[n, p * stride + k * dilation..., c]`. It copies nothing."""

    name = "q.windows"
    window = prop_def(DenseArrayBase[I64])

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        require(self.padding is None, "takes no padding; use q.pad")
        window = self.window.get_values()
        return (*self.positions(shapes[0], window), *window, shapes[0][-1])

    def evaluate(self, x: Array) -> Array:
        return self.windows_of(x, self.window.get_values())
