"""Average and max pooling over the middle axes of [batch, ..., channels]."""

import math
from abc import ABC
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from xdsl.dialects.builtin import I64, DenseArrayBase, IntegerAttr
from xdsl.irdl import opt_prop_def, prop_def, traits_def

from qdialect.builder import Input, Tensor, emit
from qdialect.ir import dtypes
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import require
from qdialect.ir.limits import check_table
from qdialect.ir.literals import exact_array
from qdialect.ir.types import Shape, static
from qdialect.ops.base import ResultType
from qdialect.ops.elementwise import RealOp, check_scales_fit
from qdialect.ops.interfaces import SelectsElements
from qdialect.ops.profiled import OneInputOp
from qdialect.ops.reductions import reduce_max, reduce_sum
from qdialect.ops.registration import register_op
from qdialect.ops.sliding import SlidingOp, sliding_properties

__all__ = ["AveragePoolOp", "MaxPoolOp", "average_pool", "max_pool"]


class PoolOp(SlidingOp, OneInputOp, RealOp, ABC):
    window = prop_def(DenseArrayBase[I64])

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        result = (*self.positions(shapes[0], self.window.get_values()), shapes[0][-1])
        return check_scales_fit(self, shapes, result)

    @property
    def tap_axes(self) -> list[int]:
        return list(range(self.spatial_rank + 1, 2 * self.spatial_rank + 1))


@register_op
class AveragePoolOp(PoolOp):
    """The mean of each window. Padding is zeros, and counts only with `count_padding = 1`.

    `overhang` says how much of the padding after each middle axis is there only to complete the
    last window, as with ONNX's `ceil_mode`. That part never counts, unless a profile says so.
    """

    name = "q.average_pool"
    count_padding = opt_prop_def(IntegerAttr)
    overhang = opt_prop_def(DenseArrayBase[I64])

    def __init__(
        self,
        input: Input,
        result_type: ResultType = None,
        *,
        window: Sequence[int],
        strides: Sequence[int] | None = None,
        dilations: Sequence[int] | None = None,
        padding: Sequence[int] | None = None,
        count_padding: bool | None = None,
        overhang: Sequence[int] | None = None,
        profile: str | None = None,
    ) -> None:
        self.initialize(
            [input],
            result_type,
            window=window,
            count_padding=count_padding or None,
            overhang=overhang,
            profile=profile,
            **sliding_properties(strides, dilations, padding),
        )

    @property
    def counts_padding(self) -> bool:
        return self.count_padding is not None and bool(self.count_padding.value.data)

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        result = super().result_shape(shapes)
        if self.overhang is not None:
            amounts, after = self.overhang.get_values(), self.paddings[1][1:-1]
            require(
                len(amounts) == len(after) and all(0 <= a <= b for a, b in zip(amounts, after)),
                "the overhang must be a part of the padding after each middle axis",
            )
        return result

    def sums(self, x: Tensor, to: dtypes.DType | None = None) -> Tensor:
        return reduce_sum(self.build_windows(x, self.window.get_values(), 0), self.tap_axes, to=to)

    def counts(self, x: Tensor) -> Array:
        """The number of terms in each sum, as i32 that broadcasts against the result."""
        window = self.window.get_values()
        if not np.any(self.paddings) or (self.counts_padding and self.overhang is None):
            return exact_array(math.prod(window), dtypes.I32)
        sizes = static(x.shape[1:-1])
        check_table(math.prod(map(sum, zip((1, *sizes, 1), *self.paddings))))
        # A window is a box, so its count is the product of the counts along each axis.
        along_axes = np.ix_(*(self._counts_along(axis, size) for axis, size in enumerate(sizes)))
        found: Array = np.maximum(math.prod(along_axes), 1).astype(dtypes.I32)
        return found[np.newaxis, ..., np.newaxis]

    def _counts_along(self, axis: int, size: int) -> Array:
        """How many taps count at each place along a middle axis."""
        before, after = (amounts[axis + 1] for amounts in self.paddings)
        is_counted = np.pad(np.ones(size, bool), (before, after))
        if self.counts_padding and self.overhang is not None:
            is_counted[: is_counted.size - self.overhang.get_values()[axis]] = True
        reach = (self.window.get_values()[axis] - 1) * self.window_dilations[axis] + 1
        windows = np.lib.stride_tricks.sliding_window_view(is_counted, reach)
        return np.asarray(
            windows[:: self.window_strides[axis], :: self.window_dilations[axis]].sum(1)
        )

    def formula(self, x: Tensor) -> Tensor:
        return self.sums(x) / self.counts(x).astype(x.dtype)


@register_op
class MaxPoolOp(PoolOp):
    """The greatest element of each window, leaving out the padding."""

    name = "q.max_pool"
    traits = traits_def(SelectsElements())
    ACCEPTS: ClassVar = dtypes.NUMBERS

    def __init__(
        self,
        input: Input,
        result_type: ResultType = None,
        *,
        window: Sequence[int],
        strides: Sequence[int] | None = None,
        dilations: Sequence[int] | None = None,
        padding: Sequence[int] | None = None,
        profile: str | None = None,
    ) -> None:
        self.initialize(
            [input],
            result_type,
            window=window,
            profile=profile,
            **sliding_properties(strides, dilations, padding),
        )

    def formula(self, x: Tensor) -> Tensor:
        least = -np.inf if x.dtype in dtypes.FLOATS else dtypes.limits(x.dtype)[0]
        return reduce_max(self.build_windows(x, self.window.get_values(), least), self.tap_axes)


def max_pool(
    x: Input,
    window: Sequence[int],
    *,
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
    padding: Sequence[int] | None = None,
    to: ResultType = None,
    profile: str | None = None,
) -> Tensor:
    """Builds `q.max_pool`. The layout and `padding` are those of `conv`."""
    op = MaxPoolOp(
        x, to, window=window, strides=strides, dilations=dilations, padding=padding, profile=profile
    )
    return emit(op)


def average_pool(
    x: Input,
    window: Sequence[int],
    *,
    strides: Sequence[int] | None = None,
    padding: Sequence[int] | None = None,
    count_padding: bool = False,
    to: ResultType = None,
    profile: str | None = None,
) -> Tensor:
    """Builds `q.average_pool`. The layout and `padding` are those of `conv`."""
    op = AveragePoolOp(
        x,
        to,
        window=window,
        strides=strides,
        padding=padding,
        count_padding=count_padding,
        profile=profile,
    )
    return emit(op)
