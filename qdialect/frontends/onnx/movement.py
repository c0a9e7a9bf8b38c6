"""Operators that move elements, and those that assemble a shape for them."""

from collections.abc import Sequence

import numpy as np

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends import allowance
from qdialect.frontends.graph import integers_of
from qdialect.frontends.onnx import open_sizes
from qdialect.frontends.onnx.open_sizes import FITS, OpenShape, Size
from qdialect.frontends.onnx.reader import Operator, converts
from qdialect.ir import dtypes, limits, types
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error
from qdialect.profiles.fusion import fusion_under


def stated_axes(op: Operator, axes: Tensor | None) -> list[int]:
    """The axes, which newer opsets give as an input and older ones as an attribute."""
    return op.attribute("axes", "INTS", []) if axes is None else integers_of(axes, "axes")


def _shape(x: Tensor) -> Sequence[Size]:
    return x.sizes.shape if isinstance(x, OpenShape) else open_sizes.sizes_of(x)


def _reshaped(x: Tensor, shape: Sequence[Size]) -> Tensor:
    if not isinstance(x, OpenShape):
        return open_sizes.reshaped(x, shape)
    places = open_sizes.reshaped(q.constant(np.zeros(x.sizes.shape, bool)), shape)
    return OpenShape(x.sizes.reshape(types.static(places.shape)))


def _kept(op: Operator, x: Tensor, result: Tensor) -> Tensor:
    """Even a reshape that changes nothing may keep a runtime from joining the ops around it."""
    if result is x and x.constant is None and fusion_under(op.profile).MINDS_SPELLING:
        return q.apply("q.reshape", x, shape=x.shape)
    return result


def _known(x: Tensor | None) -> Array:
    if x is None or (elements := open_sizes.known(x)) is None:
        raise Error("is supported only on constants and shapes")
    return elements


@converts("Identity", inputs=1)
def identity(op: Operator, x: Tensor) -> Tensor:
    return x


@converts("Reshape", inputs=2)
def reshape(op: Operator, x: Tensor, shape: Tensor) -> Tensor:
    wanted: list[Size] = (
        shape.sizes.ravel().tolist()
        if isinstance(shape, OpenShape)
        else [*integers_of(shape, "sizes")]
    )
    limits.check_shape((1,) * len(wanted))
    if wanted.count(FITS) > 1 or any(isinstance(n, int) and n < FITS for n in wanted):
        raise Error("a shape may hold one -1, and no other negative size")
    if not op.attribute("allowzero", "INT"):
        given = _shape(x)
        wanted = [
            given[open_sizes.axis_of(i, len(given))] if n == 0 else n for i, n in enumerate(wanted)
        ]
    return _kept(op, x, _reshaped(x, wanted))


@converts("Flatten", inputs=1)
def flatten(op: Operator, x: Tensor) -> Tensor:
    shape, axis = _shape(x), op.attribute("axis", "INT", 1)
    split = axis if axis == len(shape) else open_sizes.axis_of(axis, len(shape))
    matrix = [open_sizes.product(shape[:split]), open_sizes.product(shape[split:])]
    return _kept(op, x, _reshaped(x, matrix))


@converts("Squeeze", inputs=1, optional=1)
def squeeze(op: Operator, x: Tensor, axes: Tensor | None = None) -> Tensor:
    shape = _shape(x)
    if not (dropped := open_sizes.axes_of(stated_axes(op, axes), len(shape))):
        if not all(isinstance(size, int) for size in shape):
            raise Error("needs axes, as a `?` size may or may not be 1; or give the input shapes")
        dropped = [axis for axis, size in enumerate(shape) if size == 1]
    for axis in dropped:
        if isinstance(size := shape[axis], int) and size != 1:
            raise Error(f"axis {axis} has size {size}, not 1")
    return _reshaped(x, [size for axis, size in enumerate(shape) if axis not in dropped])


@converts("Unsqueeze", inputs=1, optional=1)
def unsqueeze(op: Operator, x: Tensor, axes: Tensor | None = None) -> Tensor:
    shape, added = list(_shape(x)), stated_axes(op, axes)
    limits.check_shape((1,) * (len(shape) + len(added)))
    for axis in sorted(open_sizes.axes_of(added, len(shape) + len(added))):
        shape.insert(axis, 1)
    return _reshaped(x, shape)


@converts("Transpose", inputs=1)
def transpose(op: Operator, x: Tensor) -> Tensor:
    return open_sizes.folded(q.transpose(x, op.attribute("perm", "INTS")))


@converts("Slice", inputs=3, optional=2)
def slice_(
    op: Operator,
    x: Tensor,
    starts: Tensor,
    ends: Tensor,
    axes: Tensor | None = None,
    steps: Tensor | None = None,
) -> Tensor:
    shape = _shape(x)
    first, last = integers_of(starts, "starts"), integers_of(ends, "ends")
    strides = [1] * len(first) if steps is None else integers_of(steps, "steps")
    sliced = open_sizes.axes_of(stated_axes(op, axes) or range(len(first)), len(shape))
    if not len(first) == len(last) == len(strides) == len(sliced) or 0 in strides:
        raise Error("needs a start, an end and a step other than 0 for each axis")
    parts = [slice(None)] * len(shape)
    for axis, start, end, step in zip(sliced, first, last, strides):
        # Going backwards from before the front, ONNX gives the first element and Python none.
        size = shape[axis]
        parts[axis] = slice(max(start, -size) if isinstance(size, int) else start, end, step)
    if isinstance(x, OpenShape):
        return open_sizes.as_known(np.asarray(x.sizes[tuple(parts)], object))
    return open_sizes.folded(q.slice(x, parts))


@converts("Shape", inputs=1)
def shape(op: Operator, x: Tensor) -> Tensor:
    part = slice(op.attribute("start", "INT"), op.attribute("end", "INT"))
    return open_sizes.as_known(np.array(_shape(x)[part], object))


@converts("Gather", inputs=2)
def gather(op: Operator, x: Tensor, indices: Tensor) -> Tensor:
    elements, places = _known(x), np.array(integers_of(indices, "indices"), dtypes.I64)
    axis = open_sizes.axis_of(op.attribute("axis", "INT", 0), elements.ndim)
    if ((places < -(size := elements.shape[axis])) | (places >= size)).any():
        raise Error(f"an index is out of range for the size {size}")
    before, after = elements.shape[:axis], elements.shape[axis + 1 :]
    allowance.spend_on_array((*before, *indices.shape, *after), elements.dtype)
    taken = elements.take(places.reshape(types.static(indices.shape)), axis)
    return open_sizes.as_known(np.asarray(taken, elements.dtype))
