"""Operators that read or write at indices. A negative index counts from the end."""

from collections.abc import Callable, Sequence
from functools import reduce

from qdialect import control, q
from qdialect.builder import Tensor
from qdialect.frontends import layers
from qdialect.frontends.onnx import open_sizes
from qdialect.frontends.onnx.axes import along, axis_moved, axis_of, check_rank, with_ones
from qdialect.frontends.onnx.folding import worked_out
from qdialect.frontends.onnx.nodes import Operator, converts
from qdialect.frontends.onnx.open_sizes import merged, reshaped, sizes_of, value_of
from qdialect.frontends.onnx.size_tensors import moves, size_in
from qdialect.ir.dtypes import FLOATS, I32, I64
from qdialect.ir.errors import Error
from qdialect.ir.extents import Extent
from qdialect.ops import indexing

_COMBINATIONS: dict[str, Callable[..., Tensor]] = {
    "add": q.add,
    "mul": q.mul,
    "max": q.max,
    "min": q.min,
    "mean": q.add,
}


def from_front(indices: Tensor, size: Extent) -> Tensor:
    if indices.dtype not in (I32, I64):
        raise Error(f"the indices must be int32 or int64, not {indices.dtype}")
    wrapped = indices + value_of(size).to(indices.dtype)
    return worked_out(q.select(indices < 0, wrapped, indices))


def taken(x: Tensor, places: Tensor, axis: int) -> Tensor:
    """numpy's `take`, for places that are not negative. Regular constant ones make a view."""
    known, size = places.constant, x.shape[axis]
    if known is None or size is None or not known.size:
        return indexing.gather(x, places, axis)
    if not 0 <= known.min() <= known.max() < size:
        raise Error(f"an index is out of range for the size {size}")
    if known.ndim > 1 or x.constant is not None:
        return indexing.gather(x, places, axis)
    return layers.with_axes(layers.take(x, known.ravel(), axis), axis, 1, *known.shape)


@converts("Gather", inputs=2)
@moves()
def gather(op: Operator, x: Tensor, indices: Tensor) -> Tensor:
    axis = axis_of(op.attribute("axis", "INT", 0), len(x.shape))
    return taken(x, from_front(indices, open_sizes.size_of(x, axis)), axis)


def _flat_places(
    x: Tensor, given: dict[int, Tensor], count: int, frame: Sequence[Extent]
) -> Tensor:
    """Places in the first `count` axes of `x`, once those are merged; -1 for any out of range.

    An axis that has no `given` indices, which have the sizes `frame`, is that axis of the frame.
    """
    flat, tests = q.constant(0, I64), []
    for axis, size in enumerate(sizes_of(x)[:count]):
        if axis in given:
            places = from_front(given[axis], size).to(I64)
        else:
            places = along(open_sizes.counting(frame[axis]), axis, len(frame))
        tests += [places >= 0, places < value_of(size)]
        flat = flat * value_of(size) + places
    return worked_out(q.select(reduce(lambda a, b: a & b, tests), flat, -1))


def _places_of_elements(op: Operator, x: Tensor, indices: Tensor) -> Tensor:
    check_rank(indices, "indices", rank := len(x.shape))
    axis = axis_of(op.attribute("axis", "INT", 0), rank)
    return _flat_places(x, {axis: indices}, rank, sizes_of(indices))


def _places_of_slices(x: Tensor, indices: Tensor, batch_axes: int) -> tuple[Tensor, int]:
    """For rows of indices: their places, and how many leading axes of `x` those count through."""
    last = axis_of(-1, len(indices.shape))
    *frame, length = *sizes_of(indices)[:last], open_sizes.static_size(indices, last)
    if not (0 <= batch_axes <= last and 0 < length <= len(x.shape) - batch_axes):
        raise Error(f"rows of {length} indices do not fit {len(x.shape) - batch_axes} axes")
    columns = {
        batch_axes + column: taken(indices, q.constant(column, I64), last)
        for column in range(length)
    }
    return _flat_places(x, columns, batch_axes + length, frame), batch_axes + length


@converts("GatherElements", inputs=2)
def gather_elements(op: Operator, x: Tensor, indices: Tensor) -> Tensor:
    places = _places_of_elements(op, x, indices)
    return indexing.gather(merged(x, 0, len(x.shape)), places)


@converts("GatherND", inputs=2)
def gather_nd(op: Operator, x: Tensor, indices: Tensor) -> Tensor:
    places, count = _places_of_slices(x, indices, op.attribute("batch_dims", "INT", 0))
    return indexing.gather(merged(x, 0, count), places)


@converts("ScatterElements", "Scatter", inputs=3)
def scatter_elements(op: Operator, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    return _scattered(op, x, _places_of_elements(op, x, indices), len(x.shape), updates)


@converts("ScatterND", inputs=3)
def scatter_nd(op: Operator, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    return _scattered(op, x, *_places_of_slices(x, indices, 0), updates)


def _scattered(op: Operator, x: Tensor, places: Tensor, count: int, updates: Tensor) -> Tensor:
    table, reduction = merged(x, 0, count), op.choice("reduction", "none", *_COMBINATIONS)
    if reduction == "none":
        return reshaped(indexing.scatter(table, places, updates), sizes_of(x))
    updates, places = (merged(each, 0, len(places.shape)) for each in (updates, places))
    result = _combined(table, places, updates, _COMBINATIONS[reduction])
    if reduction == "mean":
        terms, ones = (
            open_sizes.broadcast(q.constant(1, I32), sizes_of(y)[:1]) for y in (table, places)
        )
        counts = along(_combined(terms, places, ones, q.add), 0, len(table.shape)).to(x.dtype)
        result = result / counts if x.dtype in FLOATS else layers.floor_div(result, counts)
    return reshaped(result, sizes_of(x))


def _combined(
    table: Tensor, places: Tensor, updates: Tensor, combine: Callable[..., Tensor]
) -> Tensor:
    """Equal places take their updates one after the other."""

    def one_update(step: Tensor, table: Tensor) -> Tensor:
        place, update = (indexing.gather(each, step) for each in (places, updates))
        return indexing.scatter(table, place, combine(indexing.gather(table, place), update))

    result: Tensor = control.for_loop(indexing.size(places, 0), one_update, table)
    return result


@converts("TensorScatter", inputs=2, optional=1)
def tensor_scatter(
    op: Operator, cache: Tensor, update: Tensor, starts: Tensor | None = None
) -> Tensor:
    check_rank(update, "update", len(cache.shape))
    check_rank(starts, "write indices", 1)
    axis = axis_of(op.attribute("axis", "INT", -2), len(cache.shape))
    places = open_sizes.counting(open_sizes.size_of(update, axis))
    if starts is not None:
        places = with_ones(starts, 1) + places
    if op.choice("mode", "linear", "circular") == "circular":
        places = layers.floor_mod(places, indexing.size(cache, axis))
    return indexing.scatter(cache, places, update, axis, batch_axes=len(places.shape) - 1)


@converts("ReverseSequence", inputs=2)
def reverse_sequence(op: Operator, x: Tensor, lengths: Tensor) -> Tensor:
    batch, time = op.attribute("batch_axis", "INT", 1), op.attribute("time_axis", "INT", 0)
    check_rank(lengths, "lengths", 1)
    if {batch, time} != {0, 1} or len(x.shape) < 2:
        raise Error("the batch and the time must be the first two axes")
    steps, ends = open_sizes.counting(open_sizes.size_of(x, time)), with_ones(lengths.to(I64), 1)
    places = q.select(steps < ends, ends - 1 - steps, steps)
    return axis_moved(indexing.gather(axis_moved(x, batch, 0), places, 1, 1), 0, batch)


@converts("TopK", inputs=2)
def top_k(op: Operator, x: Tensor, count: Tensor) -> list[Tensor]:
    axis, last = axes = [axis_of(a, len(x.shape)) for a in (op.attribute("axis", "INT", -1), -1)]
    op.allow("sorted")  # Sorted results are right either way.
    if not isinstance(wanted := size_in(count, "count"), int):
        raise Error("the count must be constant; give the input shapes")
    rows = axis_moved(x, *axes)
    places = layers.top_k(rows, wanted, largest=bool(op.attribute("largest", "INT", 1)))
    values = axis_moved(indexing.gather(rows, places, last, last), last, axis)
    return [values, axis_moved(places, last, axis).to(I64)]
