"""Ops that slide a window over the middle axes of a tensor laid out as [batch, ..., channels]."""

from abc import ABC
from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.dialects.builtin import I64, DenseArrayBase
from xdsl.irdl import operand_def, opt_prop_def, prop_def

from qdialect.builder import Operand, Tensor, emit
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import NEEDS_STATIC_SIZE, OpenSizeError, require
from qdialect.ir.limits import check_shape, check_steps
from qdialect.ir.types import Shape, shape_of, static
from qdialect.ops.base import QOp, ResultType
from qdialect.ops.constraints import ANY_TENSOR
from qdialect.ops.interfaces import KnownSizes, Sizes
from qdialect.ops.movement import MovementOp, pad
from qdialect.ops.registration import register_op

__all__ = ["WindowsOp"]


def _listed(stated: Any, default: int, count: int) -> tuple[int, ...]:
    return (default,) * count if stated is None else tuple(stated.get_values())


def sliding_properties(
    strides: Sequence[int] | None, dilations: Sequence[int] | None, padding: Sequence[int] | None
) -> dict[str, Any]:
    """The properties of a sliding op, less those that say nothing."""
    given = {"strides": (strides, 1), "dilations": (dilations, 1), "padding": (padding, 0)}
    return {
        name: values
        for name, (values, default) in given.items()
        if values is not None and np.any(np.not_equal(values, default))
    }


class SlidingOp(QOp, ABC):
    strides = opt_prop_def(DenseArrayBase[I64])
    dilations = opt_prop_def(DenseArrayBase[I64])
    padding = opt_prop_def(DenseArrayBase[I64])
    """The amounts before each middle axis, then those after."""

    @property
    def spatial_rank(self) -> int:
        return len(shape_of(self.operands[0].type)) - 2

    @property
    def window_strides(self) -> tuple[int, ...]:
        return _listed(self.strides, 1, self.spatial_rank)

    @property
    def window_dilations(self) -> tuple[int, ...]:
        return _listed(self.dilations, 1, self.spatial_rank)

    @property
    def paddings(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The padding before and after every axis, batch and channels included."""
        rank = self.spatial_rank
        amounts = _listed(self.padding, 0, 2 * rank)
        return (0, *amounts[:rank], 0), (0, *amounts[rank:], 0)

    def positions(self, shape: Shape, window: Shape) -> Shape:
        """The batch size, then the number of places that the window takes along each axis."""
        rank, (before, after) = self.spatial_rank, self.paddings
        require(rank >= 1, "the input needs a batch axis, a channel axis and one between them")
        require(
            len(window)
            == len(self.window_strides)
            == len(self.window_dilations)
            == len(after) - 2
            == rank,
            f"needs a window size, a stride, a dilation and two paddings for each of {rank} axes",
        )
        sizes = (*window, *self.window_strides, *self.window_dilations)
        require(
            all(size is not None and size > 0 for size in sizes) and min(*before, *after) >= 0,
            "window sizes, strides and dilations must be positive, and paddings not negative",
        )
        check_steps((*self.window_strides, *self.window_dilations))
        check_shape(window)
        check_shape(tuple((size or 0) + a + b for size, a, b in zip(shape, before, after)))
        places: list[int | None] = []
        for axis, (size, taps) in enumerate(zip(shape[1:-1], window)):
            reach = ((taps or 1) - 1) * self.window_dilations[axis] + 1
            room = None if size is None else size + before[axis + 1] + after[axis + 1] - reach
            require(room is None or room >= 0, f"the window is larger than axis {axis + 1}")
            places.append(room and room // self.window_strides[axis])
        return (shape[0], *(None if count is None else count + 1 for count in places))

    def windows_of(self, x: Array, window: Sequence[int]) -> Array:
        """A view [batch, places..., taps..., channels] of `x`, padded with zeros."""
        rank, paddings = self.spatial_rank, list(zip(*self.paddings))
        reach = [(taps - 1) * dilation + 1 for taps, dilation in zip(window, self.window_dilations)]
        padded = np.pad(x, paddings) if np.any(paddings) else x
        slid = np.lib.stride_tricks.sliding_window_view(padded, reach, range(1, rank + 1))  # type: ignore[call-overload]
        picked = tuple(
            slice(None, None, step) for step in (1, *self.window_strides, 1, *self.window_dilations)
        )
        return np.asarray(np.moveaxis(slid[picked], rank + 1, -1))

    def build_windows(self, x: Tensor, window: Sequence[int], fill: Operand) -> Tensor:
        """Builds what `windows_of` gives, padded with `fill`."""
        padded = pad(x, *self.paddings, fill)
        strides, dilations = self.props.strides, self.props.dilations
        return emit(WindowsOp(padded, window=window, strides=strides, dilations=dilations))

    def sizes_with_open_batch(self, known: KnownSizes) -> Sizes:
        """Only the batch may be open: whether a window fits an axis is no equation."""
        _, *others = shape_of(self.result.type)
        if None in others:
            raise OpenSizeError(NEEDS_STATIC_SIZE)
        return (known.of(self.operands[0])[0], *static(tuple(others)))


@register_op
class WindowsOp(SlidingOp, MovementOp):
    """`result[n, p..., k..., c] = x[n, p * stride + k * dilation..., c]`. It copies nothing."""

    name = "q.windows"

    input = operand_def(ANY_TENSOR)
    window = prop_def(DenseArrayBase[I64])

    def __init__(
        self,
        input: Operand,
        result_type: ResultType = None,
        *,
        window: Sequence[int],
        strides: Sequence[int] | None = None,
        dilations: Sequence[int] | None = None,
    ) -> None:
        self.initialize([input], result_type, window=window, strides=strides, dilations=dilations)

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        require(self.padding is None, "takes no padding; use q.pad")
        window = self.window.get_values()
        return (*self.positions(shapes[0], window), *window, shapes[0][-1])

    def evaluate(self, x: Array) -> Array:
        return self.windows_of(x, self.window.get_values())

    def result_sizes(self, known: KnownSizes) -> Sizes:
        return self.sizes_with_open_batch(known)
