"""Operators that take parts of a tensor."""

from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends import layers
from qdialect.frontends.tflite.constants import computed, folded, integers_of
from qdialect.frontends.tflite.gathers import part_at
from qdialect.frontends.tflite.nodes import Operator, axes_of, axis_of, converts
from qdialect.ir.errors import Error

_MASKS = ("ellipsis", "new_axis", "shrink_axis", "begin", "end")
_MASK_BITS = 32


@converts("SLICE", inputs=3)
def slice_by_size(op: Operator, x: Tensor, begin: Tensor, size: Tensor) -> Tensor:
    """Any type; constant size. The start may be known only at run time."""
    if (begin := computed(begin)).constant is None:
        return op.copied(part_at(x, begin, integers_of(size, "size")))
    starts, sizes = integers_of(begin, "begin"), integers_of(size, "size")
    if not len(starts) == len(sizes) == len(x.shape):
        raise Error("needs a begin and a size for each axis")
    for start, count, whole in zip(starts, sizes, x.shape):
        if start < 0 or count < -1 or (whole is not None and start + max(count, 0) > whole):
            raise Error(f"the part at {starts} of size {sizes} lies outside the input")
    parts = [slice(start, None if n == -1 else start + n) for start, n in zip(starts, sizes)]
    return q.storage_cast(folded(q.slice(x, parts)), op.to)


@converts("STRIDED_SLICE", inputs=4)
def strided_slice(op: Operator, x: Tensor, begin: Tensor, end: Tensor, strides: Tensor) -> Tensor:
    """Any type, with every mask; constant bounds."""
    # As in Python's indexing, an entry may be `...`, `None`, an index or open-ended.
    columns = [integers_of(t, "begin, end and strides") for t in (begin, end, strides)]
    count = len(columns[0])
    if count > _MASK_BITS:
        raise Error(f"the begin, end and strides do not fit {len(x.shape)} axes")
    masks = [op.options[f"{name}_mask"] for name in _MASKS]
    ellipses, added, indices, open_starts, open_stops = (
        {i for i in range(count) if (mask >> i) & 1} for mask in masks
    )
    stops_are_offsets = op.options["offset"]
    skipped = len(x.shape) - count + len(ellipses | added)
    if skipped < 0 or len(ellipses) > 1 or any(len(column) != count for column in columns):
        raise Error(f"the begin, end and strides do not fit {len(x.shape)} axes")
    parts: list[slice] = []
    # For each axis of the result, that of the input; `None` for a new one.
    sources: list[int | None] = []
    for i, (start, stop, step) in enumerate(zip(*columns)):
        if i in ellipses:
            sources += range(len(parts), len(parts) + skipped)
            parts += [slice(None)] * skipped
        elif i in added:
            sources.append(None)
        elif i in indices:
            index = 0 if i in open_starts else start
            parts.append(slice(index, index + 1 or None))
        else:
            first = None if i in open_starts else start
            sources.append(len(parts))
            if stops_are_offsets:
                parts.append(_by_offset(first, stop, step, x.shape[len(parts)], i in open_stops))
            else:
                parts.append(slice(first, None if i in open_stops else stop, step))
    sources += range(len(parts), len(x.shape))
    part = folded(q.slice(x, parts))
    sizes = [1 if axis is None else part.shape[axis] for axis in sources]
    return q.storage_cast(folded(q.reshape(part, sizes)), op.to)


def _by_offset(start: int | None, offset: int, step: int, size: int | None, is_open: bool) -> slice:
    """The slice that ends `offset` places after the element at which it really starts."""
    if size is None or not step:
        raise Error("the option offset needs known sizes, and strides that are not 0")
    first = range(size)[start::step].start
    wanted = range(first, first + offset, step)
    part = slice(start, None if is_open else wanted.stop, step)
    # LiteRT sizes the result by the offset alone, and then copies the elements of this part.
    if wanted and range(size)[part] != wanted:
        raise Error(f"the offset {offset} does not fit an axis of size {size}")
    return part if wanted else slice(0)


@converts("SPLIT", inputs=2)
def split(op: Operator, axis: Tensor, x: Tensor) -> list[Tensor]:
    """Any type; constant axis."""
    op.options.ignore("num_splits")  # It repeats the number of outputs.
    along, count = axis_of(axis, len(x.shape)), len(op.results)
    if (size := x.shape[along]) is None or size % count:
        raise Error(f"cannot split axis {along} into {count} equal parts")
    return _as_outputs(op, _parts(x, along, [size // count] * count))


@converts("SPLIT_V", inputs=3)
def split_by_sizes(op: Operator, x: Tensor, sizes: Tensor, axis: Tensor) -> list[Tensor]:
    """Any type; constant sizes, of which one may be -1."""
    op.options.ignore("num_splits")
    along, lengths = axis_of(axis, len(x.shape)), integers_of(sizes, "sizes")
    size = layers.known_size(x, along)
    if -1 in lengths:
        lengths[lengths.index(-1)] = size - 1 - sum(lengths)
    if len(lengths) != len(op.results) or sum(lengths) != size or min(lengths) < 0:
        raise Error(f"cannot split axis {along} into {len(op.results)} parts of these sizes")
    return _as_outputs(op, _parts(x, along, lengths))


@converts("UNPACK", inputs=1)
def unpack(op: Operator, x: Tensor) -> list[Tensor]:
    """Any type."""
    op.options.ignore("num")  # It repeats the number of outputs.
    [axis], count = axes_of([op.options["axis"]], len(x.shape)), len(op.results)
    if x.shape[axis] != count:
        raise Error(f"has {count} outputs, but axis {axis} does not have that size")
    slabs = _parts(x, axis, [1] * count)
    return _as_outputs(op, (layers.with_axes(slab, axis, 1) for slab in slabs))


def _parts(x: Tensor, axis: int, lengths: list[int]) -> Iterator[Tensor]:
    for ends in pairwise(accumulate(lengths, initial=0)):
        yield q.slice(x, [*[slice(None)] * axis, slice(*ends)])


def _as_outputs(op: Operator, parts: Iterable[Tensor]) -> list[Tensor]:
    """Each part is finished before the next is begun, so that its ops take its own name."""
    return [q.storage_cast(part, stored.element) for part, stored in zip(parts, op.results)]
