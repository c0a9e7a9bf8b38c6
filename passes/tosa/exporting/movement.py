"""Ops that move elements."""

import math
from collections.abc import Sequence

import numpy as np
from xdsl.dialects.builtin import DenseArrayBase, i1, i8, i32

from qdialect.ir.types import Shape, shape_of, static
from qdialect.ops.base import QOp
from qdialect.ops.indexing import GatherOp
from qdialect.ops.movement import ConcatenateOp, PadOp, SliceOp, TransposeOp
from qdialect.ops.sliding import WindowsOp
from qdialect.passes.tosa.exporting.rules import Values, exports
from qdialect.passes.tosa.exporting.words import Word, alike
from qdialect.tosa.dense import I48


def movable(x: Word) -> Word:
    """No op moves an i48."""
    return x.held_as(i32) if x.element == I48 else x


def count_of(shape: Shape) -> int | None:
    return None if None in shape else math.prod(static(shape))


def transpose(x: Word, order: Sequence[int]) -> Word:
    shape = tuple(x.shape[axis] for axis in order)
    if x.array is not None:
        return x.beside(x.array.transpose(order)).like(x)
    moved = [axis for axis in order if x.shape[axis] != 1]
    if moved == sorted(moved) and shape.count(None) < 2:
        return x.reshape(shape)
    return x.through("transpose", shape, perms=DenseArrayBase.from_list(i32, list(order)))


def part(x: Word, axis: int, start: int, size: int) -> Word:
    if size == x.shape[axis]:
        return x
    if x.array is not None:
        return x.beside(x.array.take(range(start, start + size), axis)).like(x)
    starts = [start if other == axis else 0 for other in range(len(x.shape))]
    shape = (*x.shape[:axis], size, *x.shape[axis + 1 :])
    return x.through("slice", shape, x.out.shape(starts), x.out.shape(shape))


def concatenate(parts: Sequence[Word], axis: int) -> Word:
    if len(parts) == 1:
        return parts[0]
    first, *others = alike(parts)
    sizes = [x.shape[axis] for x in parts]
    total = None if None in sizes else sum(static(tuple(sizes)))
    shape = (*first.shape[:axis], total, *first.shape[axis + 1 :])
    return first.through("concat", shape, *(x.value for x in others), axis=axis)


def broadcast(x: Word, shape: Shape) -> Word:
    x = x.reshape([*[1] * (len(shape) - len(x.shape)), *x.shape])
    multiples = tuple(1 if given == wanted else wanted for given, wanted in zip(x.shape, shape))
    return x if x.shape == shape else x.through("tile", shape, x.out.shape(static(multiples)))


def take(x: Word, indices: Word, axis: int, batch_axes: int = 0) -> Word:
    """`q.gather`. TOSA's takes rows of [batch, size, columns] by indices of [batch, count]."""
    x = x.held_as(i8) if x.element == i1 else movable(x)
    batch, picked = x.shape[:batch_axes], indices.shape[batch_axes:]
    others = [other for other in range(batch_axes, len(x.shape)) if other != axis]
    rest = tuple(x.shape[other] for other in others)
    rows = transpose(x, [*range(batch_axes), axis, *others])
    rows = rows.reshape([count_of(batch), x.shape[axis], count_of(rest)])
    places = indices.held_as(i32).reshape([count_of(batch), count_of(picked)])
    found = rows.through("gather", (*places.shape, count_of(rest)), places.value)
    # The axes that came before `axis` go back before those of the indices.
    outer, order = axis - batch_axes, list(range(len(batch) + len(picked) + len(rest)))
    first = batch_axes + len(picked)
    order[batch_axes : first + outer] = [*range(first, first + outer), *range(batch_axes, first)]
    return transpose(found.reshape([*batch, *picked, *rest]), order)


@exports("reshape")
def _reshape(op: QOp, values: Values) -> Word:
    return values[op.operands[0]].reshape(shape_of(op.result.type))


@exports("transpose")
def _transpose(op: TransposeOp, values: Values) -> Word:
    return transpose(movable(values[op.input]), op.order)


@exports("broadcast")
def _broadcast(op: QOp, values: Values) -> Word:
    return broadcast(movable(values[op.operands[0]]), shape_of(op.result.type))


@exports("slice")
def _slice(op: SliceOp, values: Values) -> Word:
    x = movable(values[op.input])
    for axis, stated in enumerate(op.slices):
        if x.shape[axis] is None and stated == slice(0, 2**63 - 1, 1):
            continue
        [size] = static(x.shape[axis : axis + 1])
        picked = range(size)[stated]
        if picked.step < 0:
            x = x.through("reverse", x.shape, axis=axis)
            picked = range(size - 1 - picked.start, size - 1 - picked.stop, -picked.step)
        if picked.step == 1:
            x = part(x, axis, picked.start, len(picked))
        else:
            x = take(x, x.beside(np.array(picked)), axis)
    return x


@exports("pad")
def _pad(op: PadOp, values: Values) -> Word:
    x, fill = (values[operand] for operand in op.operands)
    x, fill = alike([x, fill.reshape([1])])
    amounts = x.out.shape([amount for margin in op.paddings for amount in margin])
    return x.through("pad", shape_of(op.result.type), amounts, fill.value)


@exports("concatenate")
def _concatenate(op: ConcatenateOp, values: Values) -> Word:
    parts = [values[operand] for operand in op.operands if 0 not in shape_of(operand.type)]
    return concatenate(parts, op.props.axis)


@exports("gather")
def _gather(op: GatherOp, values: Values) -> Word:
    x, indices = (values[operand] for operand in op.operands)
    return take(x, indices, op.props.axis, op.props.batch_axes)


@exports("windows")
def _windows(op: WindowsOp, values: Values) -> Word:
    x, rank = values[op.input], op.spatial_rank
    sizes = static(shape_of(op.result.type)[1:-1])
    for axis in reversed(range(rank)):
        starts, taps = np.arange(sizes[axis]), np.arange(sizes[rank + axis])
        indices = np.add.outer(starts * op.window_strides[axis], taps * op.window_dilations[axis])
        x = take(x, x.beside(indices), axis + 1)
    last = 2 * rank + 1
    return transpose(x, [0, *range(1, last, 2), *range(2, last, 2), last])
