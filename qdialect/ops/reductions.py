"""Reductions. The reduced axes stay, with size 1."""

from abc import ABC
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from xdsl.dialects.builtin import I64, DenseArrayBase
from xdsl.irdl import prop_def

from qdialect import dtypes
from qdialect.builder import Tensor
from qdialect.dtypes import F32, FLOATS, HALVES, Array, widened
from qdialect.ops.base import QOp, register_op, require
from qdialect.ops.elementwise import canonical
from qdialect.types import Shape, element_of, quantization_of


class ReductionOp(QOp, ABC):
    axes = prop_def(DenseArrayBase[I64])

    @property
    def reduced(self) -> tuple[int, ...]:
        return self.axes.get_values()

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        axes, rank = self.reduced, len(shapes[0])
        require(
            len(set(axes) & set(range(rank))) == len(axes),
            f"{list(axes)} are not distinct axes of a tensor that has {rank}",
        )
        return tuple(1 if axis in axes else size for axis, size in enumerate(shapes[0]))


class ExtremeOp(ReductionOp):
    """Quantizing is monotone, so on a quantized tensor this compares codes."""

    IS_GREATEST: ClassVar[bool]

    @property
    def is_primitive(self) -> bool:
        return self.dtype not in HALVES

    @property
    def identity(self) -> Array:
        ends = (-np.inf, np.inf) if self.dtype in FLOATS else dtypes.limits(self.dtype)
        return np.array(ends[not self.IS_GREATEST], self.dtype)

    def check_types(self) -> None:
        element, grid = element_of(self.result.type), quantization_of(self.result.type)
        require(element_of(self.operands[0].type) == element, "cannot change the element type")
        require(self.dtype in dtypes.NUMBERS, f"is not defined on {element}")
        require(grid is None or grid.is_per_tensor, "needs one scale for the whole tensor")

    def formula(self, x: Tensor) -> Tensor:
        return self.like(x.to(F32)).to(self.dtype)

    def evaluate(self, x: Array) -> Array:
        x, function = widened(x), np.maximum if self.IS_GREATEST else np.minimum
        found = function.reduce(x, self.reduced, keepdims=True, initial=widened(self.identity))
        if self.dtype in FLOATS:
            # numpy keeps whichever zero it meets first.
            winning_zero = self.dtype.type(0.0 if self.IS_GREATEST else -0.0)
            is_present = ((x == 0) & (np.signbit(x) != self.IS_GREATEST)).any(
                self.reduced, keepdims=True
            )
            found = np.where((found == 0) & is_present, winning_zero, found)
        return canonical(found).astype(self.dtype)


@register_op
class ReduceMinOp(ExtremeOp):
    """The least element along `axes`, by the rules of `q.min`; of none, the type's greatest."""

    name = "q.reduce_min"
    IS_GREATEST: ClassVar = False


@register_op
class ReduceMaxOp(ExtremeOp):
    """The greatest element along `axes`, by the rules of `q.max`; of none, the type's least."""

    name = "q.reduce_max"
    IS_GREATEST: ClassVar = True
