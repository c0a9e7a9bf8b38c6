"""Ops that move elements to or from places that are known only at run time."""

import math
from abc import ABC
from collections.abc import Sequence

import numpy as np
from xdsl.dialects.builtin import I64, IntegerAttr, i32, i64
from xdsl.ir import Attribute
from xdsl.irdl import operand_def, prop_def, traits_def

from qdialect.builder import Operand, Tensor, as_tensor, constant, emit
from qdialect.ir import dtypes
from qdialect.ir.constants import constant_of
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error, require
from qdialect.ir.types import Shape, element_of, format_shape, quantization_of, shape_of
from qdialect.ops.base import QOp, ResultType, axes_of
from qdialect.ops.constraints import ANY_TENSOR, INDEX_TENSOR
from qdialect.ops.interfaces import KeepsCodes, KnownSizes, MayFail, Sizes
from qdialect.ops.registration import register_op

__all__ = ["GatherOp", "ScatterOp", "SizeOp", "gather", "scatter", "size"]

BAD_INDEX = "an index is out of range"


class IndexingOp(QOp, ABC):
    """Each index picks a slice of `x` along `axis`.

    The first `batch_axes` axes of `x` and of the indices are the same axes: each batch has its own
    indices. An index outside `[0, size)` fails the call, unless there is nothing to move.
    """

    axis = prop_def(IntegerAttr[I64], default_value=IntegerAttr(0, 64))
    batch_axes = prop_def(IntegerAttr[I64], default_value=IntegerAttr(0, 64))
    traits = traits_def(KeepsCodes(), MayFail())

    @property
    def may_fail(self) -> bool:
        x, indices = self.operands[:2]
        size, known = shape_of(x.type)[self.axis.value.data], constant_of(indices)
        return size is None or known is None or bool(((known < 0) | (known >= size)).any())

    def picked_sizes(self, known: KnownSizes) -> Sizes:
        """`picked_shape`, as formulas."""
        x, indices = map(known.of, self.operands[:2])
        axis, batch = self.axis.value.data, self.batch_axes.value.data
        for pair in zip(x[:batch], indices):
            known.equate(*pair)
        return (*x[:axis], *indices[batch:], *x[axis + 1 :])

    def picked_shape(self, x: Shape, indices: Sequence[int | None]) -> Shape:
        """The shape of all the slices that the indices pick."""
        axis, batch = self.axis.value.data, self.batch_axes.value.data
        require(0 <= axis < len(x), "the input has no such axis")
        require(
            0 <= batch <= min(axis, len(indices)),
            "batch_axes must not exceed the axis, or the number of the indices' axes",
        )
        require(_may_be_equal(x[:batch], indices[:batch]), "the batch axes must have equal sizes")
        return (*x[:axis], *indices[batch:], *x[axis + 1 :])

    def check_types(self) -> None:
        x, indices, *updates = map(element_of, self.operand_types)
        for element in (*updates, element_of(self.result.type)):
            require(element == x, f"cannot change {x} to {element}")
        grid = quantization_of(x)
        require(grid is None or grid.is_per_tensor, "needs one scale for the whole tensor")
        require(indices in (i32, i64), f"the indices must be i32 or i64, not {indices}")

    def _in_groups(self, x: Array, indices: Array) -> tuple[Array, Array]:
        """`x` as [batch, outer, size, inner], and the checked indices as [batch, count]."""
        axis, batch = self.axis.value.data, self.batch_axes.value.data
        groups = x.shape[:batch], x.shape[batch:axis], x.shape[axis : axis + 1], x.shape[axis + 1 :]
        x = x.reshape([math.prod(sizes) for sizes in groups])
        if (wrong := (indices < 0) | (indices >= x.shape[2])).any():
            raise Error(f"{BAD_INDEX}: {indices[wrong][0]}, on an axis of size {x.shape[2]}")
        return x, indices.reshape(len(x), -1)


def _may_be_equal(a: Sequence[int | None], b: Sequence[int | None]) -> bool:
    return len(a) == len(b) and all(None in sizes or sizes[0] == sizes[1] for sizes in zip(a, b))


@register_op
class GatherOp(IndexingOp):
    """`result[b, o, i, n] = x[b, o, indices[b, i], n]`, where each letter is any number of axes.

    `b` stands for the `batch_axes`, and `o` for the others before `axis`. An index out of range
    fails the call.
    """

    name = "q.gather"

    input = operand_def(ANY_TENSOR)
    indices = operand_def(INDEX_TENSOR)

    def __init__(
        self,
        input: Operand,
        indices: Operand,
        result_type: ResultType = None,
        *,
        axis: int = 0,
        batch_axes: int = 0,
    ) -> None:
        self.initialize([input, indices], result_type, axis=axis, batch_axes=batch_axes)

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        return self.picked_shape(*shapes)

    def evaluate(self, x: Array, indices: Array) -> Array:
        shape = np.array(self.picked_shape(x.shape, indices.shape), int)
        if 0 in shape:
            return np.empty(shape, x.dtype)
        x, indices = self._in_groups(x, indices)
        return np.take_along_axis(x, indices[:, None, :, None], 2).reshape(shape)

    def result_sizes(self, known: KnownSizes) -> Sizes:
        return self.picked_sizes(known)


@register_op
class ScatterOp(IndexingOp):
    """`x`, but with `result[b, o, indices[b, i], n] = updates[b, o, i, n]`, as `q.gather` reads.

    Of equal indices, the last wins. An index out of range fails the call.
    """

    name = "q.scatter"

    input = operand_def(ANY_TENSOR)
    indices = operand_def(INDEX_TENSOR)
    updates = operand_def(ANY_TENSOR)

    def __init__(
        self,
        input: Operand,
        indices: Operand,
        updates: Operand,
        result_type: ResultType = None,
        *,
        axis: int = 0,
        batch_axes: int = 0,
    ) -> None:
        self.initialize([input, indices, updates], result_type, axis=axis, batch_axes=batch_axes)

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        x, indices, updates = shapes
        wanted = self.picked_shape(x, indices)
        require(
            _may_be_equal(updates, wanted),
            f"the updates must have shape {format_shape(wanted)}, not {format_shape(updates)}",
        )
        return x

    def evaluate(self, x: Array, indices: Array, updates: Array) -> Array:
        if not updates.size:
            return x
        result, indices = self._in_groups(x.copy(), indices)
        updates = updates.reshape(*result.shape[:2], -1, result.shape[3])
        for target, places, slices in zip(result, indices, updates):
            # numpy does not say which of equal indices wins, so only the last of each is kept.
            distinct, from_end = np.unique(places[::-1], return_index=True)
            target[:, distinct] = slices[:, ::-1][:, from_end]
        return result.reshape(x.shape)

    def result_sizes(self, known: KnownSizes) -> Sizes:
        for pair in zip(self.picked_sizes(known), known.of(self.updates)):
            known.equate(*pair)
        return known.of(self.input)


@register_op
class SizeOp(QOp):
    """The size of `x` along `axis`, as an i64 of no axes. It turns a `?` into a number."""

    name = "q.size"
    traits = traits_def(KeepsCodes())

    input = operand_def(ANY_TENSOR)
    axis = prop_def(IntegerAttr[I64])

    def __init__(self, input: Operand, result_type: ResultType = None, *, axis: int) -> None:
        self.initialize([input], result_type, axis=axis)

    def default_element(self) -> Attribute:
        return i64

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        require(0 <= self.axis.value.data < len(shapes[0]), "the input has no such axis")
        return ()

    def check_types(self) -> None:
        require(element_of(self.result.type) == i64, "the result must be i64")

    def evaluate(self, x: Array) -> Array:
        return np.array(x.shape[self.axis.value.data], np.int64)

    def result_sizes(self, known: KnownSizes) -> Sizes:
        return ()

    def canonicalize(self) -> Tensor | None:
        known = shape_of(self.input.type)[self.axis.value.data]
        return None if known is None else constant(known, dtypes.I64)


def gather(x: Operand, indices: Operand, axis: int = 0, batch_axes: int = 0) -> Tensor:
    """Builds `q.gather`, which is numpy's `take` unless the two share `batch_axes`."""
    x, indices = as_tensor(x), as_tensor(indices, dtypes.I32)
    return emit(GatherOp(x, indices, axis=axes_of(x, axis)[0], batch_axes=batch_axes))


def scatter(
    x: Operand, indices: Operand, updates: Operand, axis: int = 0, batch_axes: int = 0
) -> Tensor:
    """Builds `q.scatter`: `x` with `updates` in the places that `q.gather` would read."""
    x, indices = as_tensor(x), as_tensor(indices, dtypes.I32)
    [axis] = axes_of(x, axis)
    return emit(ScatterOp(x, indices, updates, axis=axis, batch_axes=batch_axes))


def size(x: Operand, axis: int) -> Tensor:
    """The size of an axis as an int64 scalar: a constant, or `q.size` if it is a `?`."""
    x = as_tensor(x)
    [axis] = axes_of(x, axis)
    known = x.shape[axis] if 0 <= axis < len(x.shape) else None
    return emit(SizeOp(x, axis=axis)) if known is None else constant(known, dtypes.I64)
