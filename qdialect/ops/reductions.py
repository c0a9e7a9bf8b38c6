"""Reductions. The reduced axes stay, with size 1."""

import math
import operator
from abc import ABC
from collections.abc import Sequence
from functools import reduce
from typing import Any, ClassVar

import numpy as np
from xdsl.dialects.builtin import I64, DenseArrayBase, i32, i64
from xdsl.ir import Attribute
from xdsl.irdl import operand_def, prop_def, traits_def

from qdialect.builder import Input, Operand, Tensor, emit
from qdialect.ir import dtypes
from qdialect.ir.dtypes import F32, FLOATS, HALVES, Array, widened
from qdialect.ir.errors import require
from qdialect.ir.interval import Interval
from qdialect.ir.limits import check_table
from qdialect.ir.types import (
    Element,
    Shape,
    dtype_of,
    element_of,
    quantization_of,
    shape_of,
    static,
)
from qdialect.ops.base import QOp, ResultType, axes_of
from qdialect.ops.bitwise import compare, select
from qdialect.ops.casts import storage_cast
from qdialect.ops.constraints import ANY_TENSOR
from qdialect.ops.elementwise import RealOp, canonical, check_scales_fit
from qdialect.ops.indexing import size
from qdialect.ops.interfaces import (
    KeepsCodes,
    KnownSizes,
    SelectsElements,
    Sizes,
    WidensSmallFloats,
)
from qdialect.ops.movement import reshape
from qdialect.ops.profiled import OneInputOp
from qdialect.ops.registration import register_op
from qdialect.ops.summation import keeps_order_of_terms, sum_in_order

__all__ = [
    "ArgmaxOp",
    "MeanOp",
    "ReduceMaxOp",
    "ReduceMinOp",
    "ReduceSumOp",
    "argmax",
    "mean",
    "reduce_max",
    "reduce_min",
    "reduce_sum",
]


class ReductionOp(QOp, ABC):
    input = operand_def(ANY_TENSOR)
    axes = prop_def(DenseArrayBase[I64])

    def __init__(
        self, input: Operand, result_type: ResultType = None, *, axes: Sequence[int]
    ) -> None:
        self.initialize([input], result_type, axes=axes)

    @property
    def reduced(self) -> tuple[int, ...]:
        return self.axes.get_values()

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        axes, rank = self.reduced, len(shapes[0])
        require(
            len(set(axes) & set(range(rank))) == len(axes),
            f"{list(axes)} are not distinct axes of a tensor that has {rank}",
        )
        result = tuple(1 if axis in axes else size for axis, size in enumerate(shapes[0]))
        return check_scales_fit(self, shapes, result)

    def result_sizes(self, known: KnownSizes) -> Sizes:
        return tuple(1 if a in self.reduced else n for a, n in enumerate(known.of(self.input)))

    @property
    def depends_on_order(self) -> bool:
        """Whether the order in which it meets the elements may show in the result."""
        return False

    def before_transpose(self, order: Sequence[int]) -> dict[str, Any] | None:
        if self.depends_on_order and not keeps_order_of_terms(self.reduced, order):
            return None
        return {"axes": sorted(order[axis] for axis in self.reduced)}


class ExtremeOp(ReductionOp):
    """Quantizing is monotone, so on a quantized tensor this compares codes."""

    IS_GREATEST: ClassVar[bool]

    traits = traits_def(SelectsElements(), KeepsCodes(), WidensSmallFloats())

    @property
    def neutral(self) -> Array:
        ends = (-np.inf, np.inf) if self.dtype in FLOATS else dtypes.limits(self.dtype)
        return np.array(ends[not self.IS_GREATEST], self.dtype)

    def check_types(self) -> None:
        element, grid = element_of(self.result.type), quantization_of(self.result.type)
        require(element_of(self.input.type) == element, "cannot change the element type")
        require(self.dtype in dtypes.NUMBERS, f"is not defined on {element}")
        require(grid is None or grid.is_per_tensor, "needs one scale for the whole tensor")

    def evaluate(self, x: Array) -> Array:
        x, function = widened(x), np.maximum if self.IS_GREATEST else np.minimum
        found = function.reduce(x, self.reduced, keepdims=True, initial=widened(self.neutral))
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


@register_op
class ReduceSumOp(ReductionOp):
    """The sum along `axes`. Integers wrap in the result type, which may be wider than the input's.

    Floats are summed in f64, in [one order](numerics.md#sums-of-floats), and rounded at the end.
    """

    name = "q.reduce_sum"
    traits = traits_def(WidensSmallFloats())

    def check_types(self) -> None:
        source = dtype_of(self.input.type)
        is_valid = {source, self.dtype} <= dtypes.INTEGERS or source == self.dtype in FLOATS
        require(is_valid and not self.is_quantized, "sums plain integers, or floats of one type")

    def evaluate(self, x: Array) -> Array:
        if self.dtype in FLOATS:
            return canonical(sum_in_order(x, self.reduced).astype(self.dtype))
        return np.asarray(widened(x).sum(self.reduced, np.int64, keepdims=True)).astype(self.dtype)

    @property
    def depends_on_order(self) -> bool:
        return self.dtype in FLOATS

    def result_range(self, *operands: Interval) -> Interval | None:
        sizes = tuple(shape_of(self.input.type)[axis] for axis in self.reduced)
        if None in sizes:
            return None
        count = math.prod(static(sizes))
        return operands[0] * Interval(count, count)


@register_op
class MeanOp(ReductionOp, OneInputOp, RealOp):
    """The sum along `axes` over the number of its terms."""

    name = "q.mean"

    def __init__(
        self,
        input: Input,
        result_type: ResultType = None,
        *,
        axes: Sequence[int],
        profile: str | None = None,
    ) -> None:
        self.initialize([input], result_type, axes=axes, profile=profile)

    def count(self, x: Tensor) -> int:
        return math.prod(static(tuple(x.shape[axis] for axis in self.reduced)))

    def formula(self, x: Tensor) -> Tensor:
        total = reduce_sum(x, self.reduced, keep_axes=True)
        if all(x.shape[axis] is not None for axis in self.reduced):
            return total / self.count(x)
        count: Tensor = reduce(operator.mul, (size(x, axis) for axis in self.reduced))
        return total / count.to(x.dtype)

    @property
    def depends_on_order(self) -> bool:
        # The reals of bytes with one scale have so few bits that their sum in f64 is exact.
        grid = quantization_of(self.input.type)
        are_bytes = grid is not None and grid.is_per_tensor and grid.storage.itemsize == 1
        return not (grid and are_bytes and grid.expressed != dtypes.F64)


@register_op
class ArgmaxOp(ReductionOp):
    """The index of the first greatest element, or the first NaN, along the one axis in `axes`."""

    name = "q.argmax"

    def default_element(self) -> Attribute:
        return dtypes.to_type(dtypes.I64)

    def check_types(self) -> None:
        x = self.input.type
        grid = quantization_of(x)
        require(
            len(self.reduced) == 1 and shape_of(x)[self.reduced[0]] != 0,
            "needs one axis that is not empty",
        )
        require(
            dtype_of(x) in dtypes.NUMBERS and (not grid or grid.is_per_tensor),
            f"cannot order {element_of(x)}",
        )
        require(element_of(self.result.type) in (i32, i64), "the result must be i32 or i64")

    def formula(self, x: Tensor) -> Tensor:
        [axis], x = self.reduced, storage_cast(x)
        x = x.to(F32) if x.dtype in HALVES else x
        [count] = static(x.shape[axis : axis + 1])
        require(count, "needs one axis that is not empty")
        check_table(count)
        is_best = compare(x, "eq", reduce_max(x, axis, keep_axes=True)) | compare(x, "ne", x)
        indices = np.arange(count, dtype=np.int32).reshape(-1, *[1] * (len(x.shape) - 1 - axis))
        return reduce_min(select(is_best, indices, count), axis, keep_axes=True).to(self.dtype)


def _reduced(op: ReductionOp, keep_axes: bool) -> Tensor:
    kept = [size for axis, size in enumerate(shape_of(op.input.type)) if axis not in op.reduced]
    return emit(op) if keep_axes else reshape(emit(op), kept)


def reduce_min(
    x: Operand, axes: int | Sequence[int] | None = None, *, keep_axes: bool = False
) -> Tensor:
    """Builds `q.reduce_min`, by default over all axes."""
    return _reduced(ReduceMinOp(x, axes=sorted(axes_of(x, axes))), keep_axes)


def reduce_max(
    x: Operand, axes: int | Sequence[int] | None = None, *, keep_axes: bool = False
) -> Tensor:
    """Builds `q.reduce_max`, by default over all axes."""
    return _reduced(ReduceMaxOp(x, axes=sorted(axes_of(x, axes))), keep_axes)


def reduce_sum(
    x: Operand,
    axes: int | Sequence[int] | None = None,
    *,
    keep_axes: bool = False,
    to: Element | None = None,
) -> Tensor:
    """Builds `q.reduce_sum`, by default over all axes."""
    return _reduced(ReduceSumOp(x, to, axes=sorted(axes_of(x, axes))), keep_axes)


def mean(
    x: Input,
    axes: int | Sequence[int] | None = None,
    *,
    keep_axes: bool = False,
    to: ResultType = None,
    profile: str | None = None,
) -> Tensor:
    """Builds `q.mean`, by default over all axes."""
    return _reduced(MeanOp(x, to, axes=sorted(axes_of(x, axes)), profile=profile), keep_axes)


def argmax(
    x: Operand, axis: int = -1, *, keep_axes: bool = False, to: Element | None = None
) -> Tensor:
    """Builds `q.argmax`."""
    return _reduced(ArgmaxOp(x, to, axes=axes_of(x, axis)), keep_axes)
