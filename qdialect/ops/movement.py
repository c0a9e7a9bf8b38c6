"""Ops that only move elements. They take any element type, and keep it."""

import builtins
import math
from abc import ABC
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from xdsl.dialects.builtin import I64, DenseArrayBase, IntegerAttr, TensorType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import operand_def, prop_def, traits_def, var_operand_def

from qdialect.builder import Operand, Tensor, as_tensor, constant, emit, slice_bounds
from qdialect.ir import extents
from qdialect.ir.constants import defined_by
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import NEEDS_STATIC_SIZE, Error, OpenSizeError, require
from qdialect.ir.interval import Interval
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
from qdialect.ops.base import QOp, ResultType, axes_of
from qdialect.ops.constraints import ANY_TENSOR
from qdialect.ops.interfaces import KeepsCodes, KnownSizes, SelectsElements, Sizes, inverse
from qdialect.ops.registration import register_op

__all__ = [
    "BroadcastOp",
    "ConcatenateOp",
    "PadOp",
    "ReshapeOp",
    "SliceOp",
    "TransposeOp",
    "broadcast",
    "concatenate",
    "pad",
    "reshape",
    "slice",
    "transpose",
]


def keeps_flat_order(shape: Shape, order: Sequence[int]) -> bool:
    """Whether transposing a tensor of `shape` moves only axes of size 1."""
    longer = [axis for axis in order if shape[axis] != 1]
    return longer == sorted(longer)


class MovementOp(QOp, ABC):
    """Where an element goes depends only on its place."""

    traits = traits_def(SelectsElements(), KeepsCodes())

    def result_range(self, *operands: Interval) -> Interval:
        return reduce(Interval.union, operands)

    @property
    def stated_shape(self) -> Shape:
        return shape_of(self.result.type)

    def check_types(self) -> None:
        element = element_of(self.result.type)
        for type in self.operand_types:
            if element_of(type) != element:
                raise Error(f"cannot change {element_of(type)} to {element}")
        grid = quantization_of(element)
        require(grid is None or grid.is_per_tensor, "needs one scale for the whole tensor")


class ShapedOp(MovementOp, ABC):
    """A movement that is given by the shape of its result."""

    input = operand_def(ANY_TENSOR)

    def __init__(self, input: Operand, result_type: TensorType | Sequence[int | None]) -> None:
        """`result_type` may be only the shape."""
        if isinstance(result_type, TensorType):
            self.initialize([input], result_type)
        else:
            self.initialize([input], None, shape=result_type)

    def identity(self) -> SSAValue:
        return self.input


@register_op
class ReshapeOp(ShapedOp):
    """The same elements, in the same flat order, in the shape of the result type.

    The result's last `?` is whatever fits; the others are the input's, in order.
    """

    name = "q.reshape"

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        [given], wanted = shapes, list(self.stated_shape)
        mismatch = f"cannot reshape {format_shape(given)} to {format_shape(self.stated_shape)}"
        copied = [n for n, stated in zip(given, shape_of(self.input.type)) if stated is None]
        opened = [axis for axis, size in enumerate(wanted) if size is None]
        require(len(opened) <= len(copied), f"{mismatch}: the result has more `?` sizes")
        if None in given:
            return self.stated_shape
        for axis, size in zip(opened[:-1], copied):
            wanted[axis] = size
        count, known = math.prod(static(given)), math.prod(n for n in wanted if n is not None)
        if opened and known:
            wanted[opened[-1]] = count // known
        elif opened:
            # Any size would fit. It is the one that would if the copied sizes were not 0.
            rest = math.prod(n for n in shape_of(self.input.type) if n is not None)
            rest *= math.prod(static(tuple(copied[len(opened) - 1 :])))
            stated = math.prod(n for n in self.stated_shape if n is not None)
            wanted[opened[-1]] = rest // stated if stated else copied[-1]
        require(math.prod(static(tuple(wanted))) == count, mismatch)
        return tuple(wanted)

    def evaluate(self, x: Array) -> Array:
        return x.reshape(static(self.result_shape([x.shape])))

    def result_sizes(self, known: KnownSizes) -> Sizes:
        given, stated = known.of(self.input), self.stated_shape
        if None not in stated:
            known.equate(math.prod(given), math.prod(static(stated)))
            return static(stated)
        copied = (n for n, declared in zip(given, shape_of(self.input.type)) if declared is None)
        sizes = [next(copied) if n is None else n for n in stated]
        last = max(axis for axis, n in enumerate(stated) if n is None)
        if (others := math.prod([*sizes[:last], *sizes[last + 1 :]])) == 0:
            raise OpenSizeError(NEEDS_STATIC_SIZE)
        if (rest := extents.exact_quotient(math.prod(given), others)) is None:
            raise OpenSizeError(f"needs {math.prod(given)} to be a multiple of {others}")
        return (*sizes[:last], rest, *sizes[last + 1 :])

    def canonicalize(self) -> Tensor | None:
        """Two reshapes are the second, if the number of elements alone decides its `?` size."""
        inner, shape = defined_by(self.input, ReshapeOp), self.stated_shape
        if inner is None or (None in shape and (shape.count(None) > 1 or 0 in shape)):
            return None
        return self.like(Tensor(inner.input))


@register_op
class TransposeOp(MovementOp):
    """Axis `i` of the result is axis `permutation[i]` of `x`. A quantized axis moves along."""

    name = "q.transpose"

    input = operand_def(ANY_TENSOR)
    permutation = prop_def(DenseArrayBase[I64])

    def __init__(
        self, input: Operand, result_type: ResultType = None, *, permutation: Sequence[int]
    ) -> None:
        self.initialize([input], result_type, permutation=permutation)

    @property
    def order(self) -> tuple[int, ...]:
        return self.permutation.get_values()

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        is_permutation = sorted(self.order) == list(range(len(shapes[0])))
        require(is_permutation, f"{list(self.order)} does not permute {len(shapes[0])} axes")
        return tuple(shapes[0][axis] for axis in self.order)

    def default_element(self) -> Attribute:
        grid = quantization_of(self.input.type)
        if grid is None or grid.axis not in self.order:
            return super().default_element()
        return QuantizedType(replace(grid, axis=self.order.index(grid.axis)))

    def check_types(self) -> None:
        grid, element = quantization_of(self.result.type), self.default_element()
        if element_of(self.result.type) != element:
            raise Error(f"the result must hold {element}")
        require(grid is None or not grid.blocks, "cannot move blocks of scales")

    def evaluate(self, x: Array) -> Array:
        return x.transpose(self.order)

    def result_sizes(self, known: KnownSizes) -> Sizes:
        return tuple(known.of(self.input)[axis] for axis in self.order)

    def identity(self) -> SSAValue | None:
        return self.input if list(self.order) == sorted(self.order) else None

    def canonicalize(self) -> Tensor | None:
        """Two transposes are one. One that moves only axes of size 1 and no scales is a reshape."""
        if inner := defined_by(self.input, TransposeOp):
            return transpose(inner.input, [inner.order[axis] for axis in self.order])
        if (grid := quantization_of(self.input.type)) and not grid.is_per_tensor:
            return None
        is_reshape = keeps_flat_order(shape_of(self.input.type), self.order)
        return reshape(self.input, self.stated_shape) if is_reshape else None


@register_op
class BroadcastOp(ShapedOp):
    """`x`, repeated as numpy broadcasts it, to the shape of the result type."""

    name = "q.broadcast"

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        declared, wanted = shape_of(self.input.type), self.stated_shape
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

    def result_sizes(self, known: KnownSizes) -> Sizes:
        given, stated = known.of(self.input), self.stated_shape
        return tuple(given[axis] if n is None else n for axis, n in enumerate(stated, -len(stated)))


def _permuted_lists(op: QOp, order: Sequence[int]) -> dict[str, Any]:
    """`before_transpose` for an op whose properties each have an entry for each axis."""
    return {name: [old[axis] for axis in inverse(order)] for name, old in vars(op.props).items()}


@register_op
class SliceOp(MovementOp):
    """`x[start:stop:step]` along each axis, as in Python: ends may be negative or out of range."""

    name = "q.slice"

    input = operand_def(ANY_TENSOR)
    starts = prop_def(DenseArrayBase[I64])
    stops = prop_def(DenseArrayBase[I64])
    steps = prop_def(DenseArrayBase[I64])

    def __init__(
        self,
        input: Operand,
        result_type: ResultType = None,
        *,
        starts: Sequence[int],
        stops: Sequence[int],
        steps: Sequence[int],
    ) -> None:
        self.initialize([input], result_type, starts=starts, stops=stops, steps=steps)

    @property
    def slices(self) -> tuple[builtins.slice, ...]:
        return tuple(
            map(builtins.slice, *(p.get_values() for p in (self.starts, self.stops, self.steps)))
        )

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

    def result_sizes(self, known: KnownSizes) -> Sizes:
        for declared, part in zip(shape_of(self.input.type), self.slices):
            if declared is None and not extents.keeps_all(part):
                raise OpenSizeError(NEEDS_STATIC_SIZE)
        pairs = zip(known.of(self.input), self.stated_shape)
        return tuple(size if stated is None else stated for size, stated in pairs)

    def before_transpose(self, order: Sequence[int]) -> dict[str, Any]:
        return _permuted_lists(self, order)

    def identity(self) -> SSAValue | None:
        sizes = [2**63 - 1 if n is None else n for n in shape_of(self.input.type)]
        keeps_all = all(range(n)[part] == range(n) for n, part in zip(sizes, self.slices))
        return self.input if keeps_all else None


@register_op
class PadOp(MovementOp):
    """`x`, with `before` and `after` more elements along each axis. They are the scalar `fill`."""

    name = "q.pad"

    input = operand_def(ANY_TENSOR)
    fill = operand_def(ANY_TENSOR)
    before = prop_def(DenseArrayBase[I64])
    after = prop_def(DenseArrayBase[I64])

    def __init__(
        self,
        input: Operand,
        fill: Operand,
        result_type: ResultType = None,
        *,
        before: Sequence[int],
        after: Sequence[int],
    ) -> None:
        self.initialize([input, fill], result_type, before=before, after=after)

    @property
    def paddings(self) -> list[tuple[int, int]]:
        return list(zip(self.before.get_values(), self.after.get_values()))

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        require(not shapes[1], "the fill must be a tensor of no axes")
        require(
            len(self.before) == len(self.after) == len(shapes[0])
            and all(min(amounts) >= 0 for amounts in self.paddings),
            "needs two amounts, not negative, for each axis",
        )
        check_shape(tuple(map(sum, self.paddings)))  # A `?` size would hide them.
        return tuple(None if n is None else n + sum(m) for n, m in zip(shapes[0], self.paddings))

    def evaluate(self, x: Array, fill: Array) -> Array:
        result = np.full(static(self.result_shape([x.shape, ()])), fill)
        result[tuple(builtins.slice(m[0], m[0] + n) for m, n in zip(self.paddings, x.shape))] = x
        return result

    def result_sizes(self, known: KnownSizes) -> Sizes:
        return tuple(n + sum(amounts) for n, amounts in zip(known.of(self.input), self.paddings))

    def before_transpose(self, order: Sequence[int]) -> dict[str, Any]:
        return _permuted_lists(self, order)

    def identity(self) -> SSAValue | None:
        return None if any(map(any, self.paddings)) else self.input


@register_op
class ConcatenateOp(MovementOp):
    """The inputs, one after the other along `axis`."""

    name = "q.concatenate"

    parts = var_operand_def(ANY_TENSOR)
    axis = prop_def(IntegerAttr)

    def __init__(
        self, parts: Sequence[Operand], result_type: ResultType = None, *, axis: int
    ) -> None:
        self.initialize(parts, result_type, axis=axis)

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

    def result_sizes(self, known: KnownSizes) -> Sizes:
        result = []
        for axis, sizes in enumerate(zip(*map(known.of, self.parts))):
            is_joined = axis == self.axis.value.data
            result.append(sum(sizes) if is_joined else reduce(known.equate, sizes))
        return tuple(result)

    def before_transpose(self, order: Sequence[int]) -> dict[str, Any]:
        return {"axis": order[self.axis.value.data]}

    def identity(self) -> SSAValue | None:
        return self.parts[0] if len(self.parts) == 1 else None


def reshape(x: Operand, shape: Sequence[int | None]) -> Tensor:
    """Builds `q.reshape`. A size of -1 is whatever fits; `None` is a `?`."""
    x = as_tensor(x)
    sizes = [None if size == -1 else size for size in shape]
    if None not in x.shape and sizes.count(None) == 1:
        rest = math.prod(size for size in sizes if size is not None)
        sizes[sizes.index(None)] = math.prod(static(x.shape)) // (rest or 1)
    return x if tuple(sizes) == x.shape else emit(ReshapeOp(x, sizes))


def transpose(x: Operand, permutation: Sequence[int] | None = None) -> Tensor:
    """Builds `q.transpose`; by default it reverses the axes."""
    x = as_tensor(x)
    order = axes_of(x, None)[::-1] if permutation is None else axes_of(x, permutation)
    return x if order == axes_of(x, None) else emit(TransposeOp(x, permutation=order))


def broadcast(x: Operand, shape: Sequence[int | None]) -> Tensor:
    """Builds `q.broadcast`, unless `x` already has that shape."""
    x = as_tensor(x)
    return x if tuple(shape) == x.shape else emit(BroadcastOp(x, shape))


def slice(x: Operand, parts: Sequence[builtins.slice]) -> Tensor:
    """Builds `q.slice` from a Python slice for each leading axis, as `x[1:, ::2]` does."""
    x = as_tensor(x)
    return emit(SliceOp(x, **slice_bounds(parts, len(x.shape))))


def pad(
    x: Operand, before: Sequence[int], after: Sequence[int], fill: Operand | None = None
) -> Tensor:
    """Builds `q.pad`. For a quantized `x`, `fill` is a code: by default, the zero point."""
    x = as_tensor(x)
    if len(before) == len(after) == len(x.shape) and not any((*before, *after)):
        return x
    if not isinstance(fill, Tensor | SSAValue | Operation):
        grid = quantization_of(x.element)
        fill = constant((grid.zero_points[0] if grid else 0) if fill is None else fill, x.element)
    return emit(PadOp(x, fill, before=before, after=after))


def concatenate(inputs: Sequence[Operand], axis: int = 0) -> Tensor:
    """Builds `q.concatenate`."""
    if not inputs:
        raise Error("q.concatenate needs at least one input")
    return emit(ConcatenateOp(inputs, axis=axes_of(inputs[0], axis)[0]))
