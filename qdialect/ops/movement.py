"""Ops that only move elements. They take any element type, and keep it."""

import math
from abc import ABC
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np
from xdsl.dialects.builtin import I64, DenseArrayBase, IntegerAttr
from xdsl.ir import Attribute
from xdsl.irdl import prop_def

from qdialect.ir.dtypes import Array
from qdialect.ir.limits import check_shape, check_steps
from qdialect.ir.types import (
    QuantizedType,
    Shape,
    element_of,
    format_shape,
    quantization_of,
    shape_of,
    static,
)
from qdialect.ops.base import QOp, register_op, require


class MovementOp(QOp, ABC):
    @property
    def is_primitive(self) -> bool:
        return True

    @property
    def stated_shape(self) -> Shape:
        return shape_of(self.result.type)

    def check_types(self) -> None:
        element = element_of(self.result.type)
        for type in self.operand_types:
            require(element_of(type) == element, f"cannot change {element_of(type)} to {element}")
        grid = quantization_of(element)
        require(grid is None or grid.is_per_tensor, "needs one scale for the whole tensor")


@register_op
class ReshapeOp(MovementOp):
    """The same elements, in the same flat order, in the shape of the result type.

    The result's last `?` is whatever fits; the others are the input's, in order.
    """

    name = "q.reshape"

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        [given], wanted = shapes, list(self.stated_shape)
        mismatch = f"cannot reshape {format_shape(given)} to {format_shape(self.stated_shape)}"
        copied = [n for n, stated in zip(given, shape_of(self.operands[0].type)) if stated is None]
        opened = [axis for axis, size in enumerate(wanted) if size is None]
        require(len(opened) <= len(copied), f"{mismatch}: the result has more `?` sizes")
        if None in given:
            return self.stated_shape
        for axis, size in zip(opened[:-1], copied):
            wanted[axis] = size
        count, known = math.prod(static(given)), math.prod(n for n in wanted if n is not None)
        if opened:
            wanted[opened[-1]] = count // known if known else copied[-1]
        require(math.prod(static(tuple(wanted))) == count, mismatch)
        return tuple(wanted)

    def evaluate(self, x: Array) -> Array:
        return x.reshape(static(self.result_shape([x.shape])))


@register_op
class TransposeOp(MovementOp):
    """Axis `i` of the result is axis `permutation[i]` of `x`. A quantized axis moves along."""

    name = "q.transpose"
    permutation = prop_def(DenseArrayBase[I64])

    @property
    def order(self) -> tuple[int, ...]:
        return self.permutation.get_values()

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        is_permutation = sorted(self.order) == list(range(len(shapes[0])))
        require(is_permutation, f"{list(self.order)} does not permute {len(shapes[0])} axes")
        return tuple(shapes[0][axis] for axis in self.order)

    def default_element(self) -> Attribute:
        grid = quantization_of(self.operands[0].type)
        if grid is None or grid.axis not in self.order:
            return super().default_element()
        return QuantizedType(replace(grid, axis=self.order.index(grid.axis)))

    def check_types(self) -> None:
        grid, element = quantization_of(self.result.type), self.default_element()
        require(element_of(self.result.type) == element, f"the result must hold {element}")
        require(grid is None or not grid.blocks, "cannot move blocks of scales")

    def evaluate(self, x: Array) -> Array:
        return x.transpose(self.order)


@register_op
class BroadcastOp(MovementOp):
    """`x`, repeated as numpy broadcasts it, to the shape of the result type."""

    name = "q.broadcast"

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        declared, wanted = shape_of(self.operands[0].type), self.stated_shape
        added = len(wanted) - len(declared)
        require(
            added >= 0
            and None not in wanted[:added]
            and all(a == b or (a == 1 and b is not None) for a, b in zip(declared, wanted[added:])),
            f"cannot broadcast {format_shape(declared)} to {format_shape(wanted)}",
        )
        return tuple(shapes[0][i - added] if n is None else n for i, n in enumerate(wanted))

    def evaluate(self, x: Array) -> Array:
        return np.broadcast_to(x, static(self.result_shape([x.shape])))


@register_op
class SliceOp(MovementOp):
    """`x[start:stop:step]` along each axis, as in Python: ends may be negative or out of range."""

    name = "q.slice"
    starts = prop_def(DenseArrayBase[I64])
    stops = prop_def(DenseArrayBase[I64])
    steps = prop_def(DenseArrayBase[I64])

    @property
    def slices(self) -> tuple[slice, ...]:
        return tuple(map(slice, *(p.get_values() for p in (self.starts, self.stops, self.steps))))

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        require(
            len(self.starts) == len(self.stops) == len(self.steps) == len(shapes[0]),
            "needs a start, a stop and a step for each axis",
        )
        require(all(self.steps.get_values()), "a step cannot be 0")
        check_steps(self.steps.get_values())
        return tuple(n and len(range(n)[part]) for n, part in zip(shapes[0], self.slices))

    def evaluate(self, x: Array) -> Array:
        return np.asarray(x[self.slices])


@register_op
class PadOp(MovementOp):
    """`x`, with `before` and `after` more elements along each axis. They are the scalar `fill`."""

    name = "q.pad"
    ARITY: ClassVar = (2,)
    before = prop_def(DenseArrayBase[I64])
    after = prop_def(DenseArrayBase[I64])

    @property
    def margins(self) -> list[tuple[int, int]]:
        return list(zip(self.before.get_values(), self.after.get_values()))

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        require(not shapes[1], "the fill must be a tensor of no axes")
        require(
            len(self.before) == len(self.after) == len(shapes[0])
            and all(min(margin) >= 0 for margin in self.margins),
            "needs two amounts, not negative, for each axis",
        )
        check_shape(tuple(map(sum, self.margins)))  # A `?` size would hide them.
        return tuple(None if n is None else n + sum(m) for n, m in zip(shapes[0], self.margins))

    def evaluate(self, x: Array, fill: Array) -> Array:
        result = np.full(static(self.result_shape([x.shape, ()])), fill)
        result[tuple(slice(m[0], m[0] + n) for m, n in zip(self.margins, x.shape))] = x
        return result


@register_op
class ConcatenateOp(MovementOp):
    """The inputs, one after the other along `axis`."""

    name = "q.concatenate"
    ARITY: ClassVar = range(1, 1 << 16)
    axis = prop_def(IntegerAttr)

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        axis, rank = self.axis.value.data, len(shapes[0])
        mismatch = f"cannot join {', '.join(map(format_shape, shapes[:8]))} along axis {axis}"
        require(0 <= axis < rank and all(len(shape) == rank for shape in shapes), mismatch)
        result: list[int | None] = []
        for position, sizes in enumerate(zip(*shapes)):
            known = set(sizes) - {None}
            require(position == axis or len(known) < 2, mismatch)
            total = None if None in sizes else sum(sizes)
            result.append(total if position == axis else next(iter(known), None))
        return tuple(result)

    def evaluate(self, *inputs: Array) -> Array:
        return np.concatenate(inputs, self.axis.value.data)
