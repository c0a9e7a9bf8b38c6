"""Rules that move transposes and reshapes toward the results, where they meet and cancel.

An op with axes joins by its method `before_transpose`.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter

from qdialect import q
from qdialect.builder import Tensor, building
from qdialect.ir.constants import defined_by
from qdialect.ir.types import QuantizedType, Shape, element_of, quantization_of, shape_of
from qdialect.ops.base import QOp
from qdialect.ops.elementwise import BinaryOp, ElementwiseOp
from qdialect.ops.interfaces import inverse
from qdialect.ops.movement import ReshapeOp, TransposeOp, keeps_flat_order
from qdialect.ops.reductions import ReductionOp
from qdialect.ops.requant import RequantOp
from qdialect.passes.rules import Rule

_REACH = 64
"""How many ops a rule looks at around its own. The bound keeps the pass linear."""


def nearby(start: Operation, step: Callable[[Operation], Iterable[object]]) -> Iterator[Operation]:
    """The ops that `step` leads to from `start`, nearest first."""
    found, seen = [start], {start}
    for op in islice(found, _REACH):
        yield op
        for following in islice(step(op), _REACH):
            if isinstance(following, QOp) and following not in seen:
                seen.add(following)
                found.append(following)


def producers(op: Operation) -> Iterable[object]:
    return (operand.owner for operand in op.operands)


def sees_broadcasting(op: QOp) -> bool:
    """Whether an input is broadcast, and the op's recipe could tell."""
    shapes = {shape_of(value.type) for value in op.inputs}
    return isinstance(op, BinaryOp) and op.may_depend_on_shapes and len(shapes) > 1


def has_several_scales(x: Tensor) -> bool:
    return (grid := quantization_of(x.element)) is not None and not grid.is_per_tensor


def padded(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def with_axis_moved(element: Attribute, places: Sequence[int]) -> Attribute:
    """`element` for a tensor whose axis `i` has become axis `places[i]`."""
    grid = quantization_of(element)
    if grid is None or grid.axis is None:
        return element
    return QuantizedType(replace(grid, axis=places[grid.axis]))


def would_duplicate(op: QOp, lead: TransposeOp) -> bool:
    """Whether `lead` has to stay for another user, while sinking it past `op` makes a second."""
    shape = [shape_of(op.result.type)[axis] for axis in inverse(lead.order)]
    return not keeps_flat_order(tuple(shape), lead.order) and any(
        not isinstance(user, TransposeOp)
        and (not isinstance(user, QOp) or user.before_transpose(lead.order) is None)
        for user in islice((use.operation for use in lead.result.uses), _REACH)
    )


class SinkTranspose(Rule[QOp]):
    """`f(transpose(x), y) = transpose(f(x, y'))`, where `y'` is `y` transposed back.

    It applies if `y` is transposed alike, is a constant, or needs only a reshape. It also applies
    to a residual, which was transposed back on the way to `x`: later blocks then need no transpose.
    """

    def rewrite(self, op: QOp, rewriter: PatternRewriter) -> Tensor | None:
        for operand in op.operands:
            lead = defined_by(operand, TransposeOp)
            if lead and (changes := self.changes(op, lead)) is not None:
                operands = [self.undo(value, lead.order) for value in op.operands]
                element = with_axis_moved(element_of(op.result.type), lead.order)
                shape = tuple(shape_of(op.result.type)[axis] for axis in inverse(lead.order))
                result = op.like(*operands, to=element, shape=shape, **changes)
                with building(rewriter.insert, lead):
                    return q.transpose(result, lead.order)
        return None

    def changes(self, op: QOp, lead: TransposeOp) -> dict[str, Any] | None:
        """The properties that change if `op` moves before `lead`, or `None` if it is to stay."""
        if keeps_flat_order(shape_of(lead.input.type), lead.order):
            return None  # It moves no element, and becomes a reshape.
        if isinstance(op, ElementwiseOp) and lead.stated_shape != shape_of(op.result.type):
            return None  # The op broadcasts it, so a later transpose would be larger.
        if isinstance(op, ReductionOp) and would_duplicate(op, lead):
            return None
        grids = map(quantization_of, (*op.operand_types, op.result.type))
        if sees_broadcasting(op) or any(grid and grid.blocks for grid in grids):
            return None
        changes = op.before_transpose(lead.order)
        if changes is None or not all(self.is_free(value, lead) for value in op.operands):
            return None
        return changes

    def is_free(self, value: SSAValue, lead: TransposeOp) -> bool:
        """Whether transposing `value` back adds no work to the program."""
        y, back = Tensor(value), inverse(lead.order)
        source = defined_by(value, TransposeOp)
        if y.constant is not None or (source and source.order == lead.order):
            return True
        if not has_several_scales(y) and keeps_flat_order(padded(y.shape, len(back)), back):
            return True
        return not value.has_one_use() and any(
            value in earlier.operands
            for op in nearby(lead, producers)
            if isinstance(op, TransposeOp) and list(op.order) == back and op is not lead
            for earlier in nearby(op, producers)
        )

    def undo(self, value: SSAValue, order: Sequence[int]) -> Tensor:
        """`value` as an operand before the transpose by `order`."""
        y, back = Tensor(value), inverse(order)
        shape = padded(y.shape, len(order))
        if (source := defined_by(value, TransposeOp)) and source.order == order:
            return Tensor(source.input)
        if set(shape) == {1} and not has_several_scales(y):
            return y
        if y.constant is not None:
            element = with_axis_moved(y.element, order[len(order) - len(y.shape) :])
            array = np.array(y.constant, ndmin=len(order)).transpose(back)
            return q.constant(np.ascontiguousarray(array), element)
        if len(y.shape) == len(order):
            return q.transpose(y, back)
        return q.reshape(y, [shape[axis] for axis in back])


def axis_before(reshape: ReshapeOp, axis: int) -> int | None:
    """The axis of the operand that the reshape keeps whole as `axis`, if any."""
    before, after = shape_of(reshape.input.type), reshape.stated_shape

    def size_and_stride(shape: Shape, axis: int) -> tuple[int, int]:
        return shape[axis] or 0, math.prod(size or 0 for size in shape[axis + 1 :])

    wanted = size_and_stride(after, axis)
    found = (a for a in range(len(before)) if all(wanted) and size_and_stride(before, a) == wanted)
    return next(found, None)


class SinkReshape(Rule[ElementwiseOp]):
    """`f(reshape(x), y) = reshape(f(x, y'))` for an element-wise `f`, with no scales per axis.

    `y` is reshaped alike, is one element, or is a constant along an axis that the reshape keeps.
    It applies if `f` then joins an element-wise op before it, or the reshape nears another.
    """

    def rewrite(self, op: ElementwiseOp, rewriter: PatternRewriter) -> Tensor | None:
        if sees_broadcasting(op):
            return None
        sources = (defined_by(value, ReshapeOp) for value in op.operands)
        lead = next((s for s in sources if s and s.stated_shape == shape_of(op.result.type)), None)
        if lead is None or any(has_several_scales(Tensor(v)) for v in (*op.operands, op.result)):
            return None
        changes: dict[str, Any] = {}
        if isinstance(op, RequantOp) and op.axis is not None:
            is_axis = 0 <= op.axis.value.data < len(lead.stated_shape)
            changes["axis"] = axis_before(lead, op.axis.value.data) if is_axis else None
        operands = [y for value in op.operands if (y := self.undo(value, lead)) is not None]
        if None in changes.values() or len(operands) < len(op.operands) or not self.helps(op, lead):
            return None
        result = op.like(*operands, to=element_of(op.result.type), **changes)
        with building(rewriter.insert, lead):
            return lead.like(result)

    def helps(self, op: QOp, lead: ReshapeOp) -> bool:
        """Whether `op` would join the loop before `lead`, or `lead` would near another reshape."""

        def users(op: Operation) -> Iterable[Operation]:
            uses = op.results[0].uses if isinstance(op, ElementwiseOp) else ()
            return (use.operation for use in uses)

        joins = isinstance(lead.input.owner, ElementwiseOp) and lead.result.has_one_use()
        return joins or any(isinstance(user, ReshapeOp) for user in nearby(op, users))

    def undo(self, value: SSAValue, lead: ReshapeOp) -> Tensor | None:
        """`value` as an operand before the reshape. It builds at most a constant."""
        y, x, after = Tensor(value), Tensor(lead.input), lead.stated_shape
        if (source := defined_by(value, ReshapeOp)) and y.shape == after:
            z = Tensor(source.input)
            # Two `?` sizes could differ and still give equal numbers of elements.
            if source is lead or (z.shape == x.shape and x.shape.count(None) < 2):
                return z
        longer = [axis for axis, size in enumerate(padded(y.shape, len(after))) if size != 1]
        if not longer and len(y.shape) <= len(x.shape):
            return y
        if y.constant is None:
            return None
        if not longer:
            return q.constant(y.constant.reshape(()), y.element)
        if y.shape == after and None not in x.shape:
            return q.constant(y.constant.reshape([size or 0 for size in x.shape]), y.element)
        if len(longer) > 1 or (axis := axis_before(lead, longer[0])) is None:
            return None
        return q.constant(y.constant.reshape(-1, *[1] * (len(x.shape) - 1 - axis)), y.element)
