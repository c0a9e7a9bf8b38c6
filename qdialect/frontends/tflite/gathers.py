"""Operators that read or write at places which a tensor gives. One out of range fails the call."""

import math
from collections.abc import Sequence

import numpy as np

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends import layers
from qdialect.frontends.tflite import hybrid
from qdialect.frontends.tflite.constants import computed, folded
from qdialect.frontends.tflite.kernels import refuse_for_micro
from qdialect.frontends.tflite.nodes import Operator, axes_of, converts
from qdialect.ir.dtypes import F32, I32, I64, SIGNED
from qdialect.ir.errors import Error
from qdialect.ir.types import dtype_of, quantization_of, static
from qdialect.ops.indexing import gather, scatter


@converts("GATHER", inputs=2)
def gather_along(op: Operator, x: Tensor, indices: Tensor) -> Tensor:
    """Any type, along any axis, with or without `batch_dims`."""
    [axis], batch_axes = axes_of([op.options["axis"]], len(x.shape)), op.options["batch_dims"]
    batch_axes += len(indices.shape) if batch_axes < 0 else 0
    return op.copied(_picked(q.storage_cast(x), _as_indices(indices), axis, batch_axes))


@converts("GATHER_ND", inputs=2)
def gather_nd(op: Operator, x: Tensor, indices: Tensor) -> Tensor:
    """Any type."""
    last = len(indices.shape) - 1
    if last < 0 or (count := layers.known_size(indices, last)) > len(x.shape):
        raise Error(f"the last axis of the indices must have a size of at most {len(x.shape)}")
    sizes = [layers.known_size(x, axis) for axis in range(count)]
    dtype = I32 if indices.dtype != I64 and math.prod(sizes) < 2**30 else I64
    places = _as_indices(indices).to(dtype)
    strides = np.array([math.prod(sizes[axis + 1 :]) for axis in range(count)], dtype)
    # One index beyond its axis must spoil the sum, even if that would lie within the tensor.
    is_outside = (places < 0) | (places >= np.array(sizes, dtype))
    is_wrong = q.reduce_max(is_outside.to(dtype), last) > 0
    flat = q.select(is_wrong, -1, q.reduce_sum(places * strides, last))
    rows = layers.with_axes(q.storage_cast(x), 0, count, math.prod(sizes))
    return op.copied(_picked(rows, flat, 0))


@converts("EMBEDDING_LOOKUP", inputs=2)
def embedding_lookup(op: Operator, indices: Tensor, table: Tensor) -> Tensor:
    """Any type. A quantized table, with one scale or one for each row, may give float32."""
    places, grid = _as_indices(indices), quantization_of(table.element)
    if grid is None or dtype_of(op.to) != F32:
        return op.copied(_picked(q.storage_cast(table), places, 0))
    codes, scales = hybrid.codes_and_scales(table, 0)
    rows = _picked(codes, places, 0).to(F32)
    if scales.size == 1:
        return rows * float(scales[0])
    refuse_for_micro(op, "a table with a scale for each row")
    column = q.constant(scales.reshape(-1, *[1] * (len(table.shape) - 1)))
    return rows * gather(column, places)


@converts("DYNAMIC_UPDATE_SLICE", inputs=3)
def update_slice(op: Operator, x: Tensor, update: Tensor, start: Tensor) -> Tensor:
    """Any type. The start moves as far as it must for the update to fit."""
    rank = len(x.shape)
    if start.shape != (rank,) or len(update.shape) != rank:
        raise Error(f"needs an update of {rank} axes, and a start for each")
    starts = _as_indices(start)

    def updated(block: Tensor, axes: Sequence[int]) -> Tensor:
        """`block` is larger than the update only along `axes`."""
        if not axes:
            return q.storage_cast(update)
        axis, *others = axes
        size, count = layers.known_size(block, axis), layers.known_size(update, axis)
        if count > size:
            raise Error(f"the update is larger than the input along axis {axis}")
        places = _from(q.clamp(starts[axis : axis + 1], 0, size - count), count)
        part = gather(block, places, axis) if others else block
        return scatter(block, places, updated(part, others), axis)

    partial = [axis for axis in range(rank) if update.shape[axis] != x.shape[axis]]
    return op.copied(updated(q.storage_cast(x), partial))


def part_at(x: Tensor, begin: Tensor, sizes: Sequence[int]) -> Tensor:
    """The part of these sizes that starts where only a run can tell. -1 is a whole axis."""
    if begin.shape != (len(x.shape),) or len(sizes) != len(x.shape) or min(sizes, default=0) < -1:
        raise Error("needs a begin and a size for each axis")
    starts, codes = _as_indices(begin), q.storage_cast(x)
    for axis, size in enumerate(sizes):
        start = computed(_element(starts, axis))
        if start.constant is None or start.constant.any() or size not in (-1, x.shape[axis]):
            count = layers.known_size(x, axis) if size == -1 else size
            if size == -1 and start.constant is not None:
                count -= int(start.constant.item())
            codes = _picked(codes, _from(start, max(count, 0)), axis)
    return codes


def _element(vector: Tensor, index: int) -> Tensor:
    """`vector[index : index + 1]`. If the vector joins single numbers, it is that one itself."""
    joining = vector.value.owner
    if getattr(joining, "name", None) == "q.concatenate":
        parts = [Tensor(operand) for operand in joining.operands]  # type: ignore[union-attr]
        if all(part.shape == (1,) for part in parts):
            return parts[index]
    return vector[index : index + 1]


def _from(start: Tensor, count: int) -> Tensor:
    return start + layers.counting(count).astype(start.dtype)


def _as_indices(x: Tensor) -> Tensor:
    if x.dtype not in SIGNED:
        raise Error(f"indices are signed integers, not {x.dtype}")
    return q.storage_cast(x).to(I64 if x.dtype == I64 else I32)


def _picked(x: Tensor, indices: Tensor, axis: int, batch_axes: int = 0) -> Tensor:
    """`q.gather`, or views if the indices are known."""
    known, size = computed(indices).constant, x.shape[axis] if axis < len(x.shape) else None
    if known is None or size is None or batch_axes or not known.size:
        return gather(x, indices, axis, batch_axes)
    if (wrong := known[(known < 0) | (known >= size)]).size:
        raise Error(f"the index {wrong[0]} is out of range for an axis of size {size}")
    taken = folded(layers.take(x, known.ravel().astype(I64), axis))
    return folded(layers.with_axes(taken, axis, 1, *static(indices.shape)))
