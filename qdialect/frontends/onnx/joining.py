"""Operators that join, split and pad tensors."""

from collections.abc import Sequence
from itertools import accumulate

from qdialect import q
from qdialect.builder import Tensor, as_tensor
from qdialect.frontends import layers
from qdialect.frontends.graph import integers_of
from qdialect.frontends.onnx import open_sizes
from qdialect.frontends.onnx.axes import (
    axes_of,
    axis_of,
)
from qdialect.frontends.onnx.folding import folded
from qdialect.frontends.onnx.nodes import Operator, converts
from qdialect.frontends.onnx.scales import Parameters, on_grid
from qdialect.frontends.onnx.size_tensors import moves, sizes_in
from qdialect.ir.errors import Error
from qdialect.ir.extents import Extent
from qdialect.ops import indexing


def _part(x: Tensor, axis: int, *bounds: int | None) -> Tensor:
    return folded(q.slice(x, [*[slice(None)] * axis, slice(*bounds)]))


def _joined(op: Operator, parts: Sequence[Tensor]) -> Tensor:
    axis = axis_of(op.attribute("axis", "INT", 0), len(parts[0].shape))
    return folded(q.concatenate(parts, axis))


@converts("Concat", inputs=1, optional=None)
@moves(slice(None))
def concat(op: Operator, *inputs: Tensor | None) -> Tensor:
    if len(parts := [x for x in inputs if x is not None]) < len(inputs):
        raise Error("has no optional inputs")
    return _joined(op, parts)


@converts("com.microsoft.QLinearConcat", inputs=5, optional=None)
def qlinear_concat(op: Operator, *inputs: Tensor) -> Tensor:
    """The result's scale and zero point come first, then each input with its own."""
    if len(inputs) % 3 != 2 or any(x is None for x in inputs):
        raise Error("needs a scale and a zero point for each input")
    to = Parameters.at(op, inputs, 0).result_like(inputs[2])
    parts = [on_grid(op, inputs, position, to) for position in range(2, len(inputs), 3)]
    return q.storage_cast(_joined(op, parts))


@converts("Split", inputs=1, optional=1)
@moves()
def split(op: Operator, x: Tensor, lengths: Tensor | None = None) -> list[Tensor]:
    axis, count = axis_of(op.attribute("axis", "INT", 0), len(x.shape)), len(op.outputs)
    if (stated := op.attribute("num_outputs", "INT", count)) != count:
        raise Error(f"has {count} outputs, but num_outputs is {stated}")
    given = op.attribute("split", "INTS") if lengths is None else sizes_in(lengths, "split")
    if not given:
        size = open_sizes.size_of(x, axis)
        each = (size + count - 1) // count
        given = [*[each] * (count - 1), size - each * (count - 1)]
    elif len(given) != count:
        raise Error(f"has {count} outputs and {len(given)} lengths")
    elif isinstance(total := sum(given), int) and x.shape[axis] not in (None, total):
        raise Error(f"the lengths {given} do not make up axis {axis}")
    if count == 1:
        return [_part(x, axis, None)]  # A runtime's fusion sees even a split that changes nothing.
    starts = accumulate(given, initial=0)
    return [open_sizes.part(x, axis, start, length) for start, length in zip(starts, given)]


@converts("Pad", inputs=1, optional=3)
def pad(
    op: Operator,
    x: Tensor,
    pads: Tensor | None = None,
    fill: Tensor | None = None,
    axes: Tensor | None = None,
) -> Tensor:
    # Before opset 11, the amounts and the value are attributes.
    rank = len(x.shape)
    amounts = op.attribute("pads", "INTS", []) if pads is None else sizes_in(pads, "pads")
    padded = axes_of(range(rank) if axes is None else integers_of(axes, "axes"), rank)
    if len(amounts) != 2 * len(padded):
        raise Error("needs two amounts for each axis")
    mode = op.choice("mode", "constant", "edge", "reflect", "wrap")
    value = op.attribute("value", "FLOAT") if fill is None else open_sizes.reshaped(fill, ())
    before, after = [0] * rank, [0] * rank
    for axis, first, last in zip(padded, amounts, amounts[len(padded) :]):
        if not (isinstance(first, int) and isinstance(last, int)):
            x = _surrounded(x, axis, first, last, mode, value)
            continue
        if min(first, last) < 0:
            if (size := x.shape[axis]) is not None:
                # Cropping more than there is takes from the padding at the other end.
                first, last = first + min(size + last, 0), last + min(size + first, 0)
            x = _part(x, axis, max(-first, 0), last if last < 0 else None)
        before[axis], after[axis] = max(first, 0), max(last, 0)
    if mode == "constant":
        return q.pad(x, before, after, value)
    for axis, (first, last) in enumerate(zip(before, after)):
        if x.shape[axis] is None and (first or last):
            x = _surrounded(x, axis, first, last, mode, value)
        elif first or last:
            head = [_flipped(_sequel(_flipped(x, axis), axis, first, mode), axis)] if first else []
            tail = [_sequel(x, axis, last, mode)] if last else []
            x = q.concatenate([*head, x, *tail], axis)
    return x


def _surrounded(
    x: Tensor, axis: int, before: Extent, after: Extent, mode: str, fill: Tensor | float | None
) -> Tensor:
    """Pads one axis, whose size or whose amounts are known only at run time."""
    sizes = open_sizes.sizes_of(x)
    size = open_sizes.value_of(sizes[axis])

    def margin(start: Extent, count: Extent) -> Tensor:
        if mode == "constant":
            element = as_tensor(0 if fill is None else fill, x.dtype)
            return open_sizes.broadcast(element, [*sizes[:axis], count, *sizes[axis + 1 :]])
        places = open_sizes.counting(count) + open_sizes.value_of(start)
        if mode == "reflect":
            places = size - 1 - abs(layers.floor_mod(places, q.max(2 * size - 2, 1)) - (size - 1))
        places = layers.floor_mod(places, size) if mode == "wrap" else q.clamp(places, 0, size - 1)
        return indexing.gather(x, places, axis)

    head = [] if before == 0 else [margin(-before, before)]
    tail = [] if after == 0 else [margin(sizes[axis], after)]
    return q.concatenate([*head, x, *tail], axis)


def _flipped(x: Tensor, axis: int) -> Tensor:
    return _part(x, axis, None, None, -1)


def _sequel(x: Tensor, axis: int, count: int, mode: str) -> Tensor:
    """The `count` elements that `mode` puts after `x`. They repeat, so few ops make many."""
    if not (size := open_sizes.static_size(x, axis)):
        raise Error(f"axis {axis} has no elements to repeat")
    if mode == "edge" or size == 1:
        period, length = _part(x, axis, -1, None), 1
    elif mode == "wrap":
        period, length = x, size
    else:
        period, length = _part(x, axis, -2, None, -1), size - 1
        if length < count:
            period, length = q.concatenate([period, _part(x, axis, 1, None)], axis), 2 * length
    while length < count:
        period, length = q.concatenate([period, period], axis), 2 * length
    return _part(period, axis, 0, count)
