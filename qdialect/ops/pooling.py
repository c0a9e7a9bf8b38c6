"""Average and max pooling over the middle axes of [batch, ..., channels]."""

import math
from abc import ABC
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from xdsl.dialects.builtin import I64, DenseArrayBase, IntegerAttr
from xdsl.irdl import opt_prop_def, prop_def

from qdialect import dtypes, q
from qdialect.builder import Tensor
from qdialect.dtypes import Array
from qdialect.limits import check_table
from qdialect.literals import exact_array
from qdialect.ops.base import register_op
from qdialect.ops.elementwise import RealOp, check_scales_fit
from qdialect.ops.sliding import SlidingOp
from qdialect.types import Shape, static


class PoolOp(SlidingOp, RealOp, ABC):
    window = prop_def(DenseArrayBase[I64])

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        result = (*self.positions(shapes[0], self.window.get_values()), shapes[0][-1])
        return check_scales_fit(self, shapes, result)

    @property
    def tap_axes(self) -> list[int]:
        return list(range(self.spatial_rank + 1, 2 * self.spatial_rank + 1))


@register_op
class AveragePoolOp(PoolOp):
    """The mean of each window. Padding is zeros, and counts only with `count_padding = 1`."""

    name = "q.average_pool"
    ULPS: ClassVar = 1
    count_padding = opt_prop_def(IntegerAttr)

    def sums(self, x: Tensor, to: dtypes.DType | None = None) -> Tensor:
        return q.reduce_sum(
            self.build_windows(x, self.window.get_values(), 0), self.tap_axes, to=to
        )

    def counts(self, x: Tensor) -> Array:
        """The number of terms in each sum, as i32 that broadcasts against the result."""
        window = self.window.get_values()
        if not np.any(self.margins) or (
            self.count_padding is not None and self.count_padding.value.data
        ):
            return exact_array(math.prod(window), dtypes.I32)
        shape = (1, *static(x.shape[1:-1]), 1)
        check_table(math.prod(map(sum, zip(shape, *self.margins))))
        inside = np.ones(shape, np.int32)
        found: Array = self.windows_of(inside, window).sum(tuple(self.tap_axes), np.int32)
        return np.maximum(found, 1)

    def formula(self, x: Tensor) -> Tensor:
        return self.sums(x) / self.counts(x).astype(x.dtype)


@register_op
class MaxPoolOp(PoolOp):
    """The greatest element of each window, leaving out the padding."""

    name = "q.max_pool"
    ACCEPTS: ClassVar = dtypes.NUMBERS

    def formula(self, x: Tensor) -> Tensor:
        least = -np.inf if x.dtype in dtypes.FLOATS else dtypes.limits(x.dtype)[0]
        return q.reduce_max(self.build_windows(x, self.window.get_values(), least), self.tap_axes)
