"""Reductions along constant axes, and softmax."""

import math

from qdialect import q, types
from qdialect.builder import Tensor
from qdialect.dtypes import I32
from qdialect.frontends.graph import integers_of
from qdialect.frontends.tflite.reader import (
    Operator,
    axes_of,
    axis_of,
    check_not_hybrid,
    check_stated_type,
    converts,
)


def _distinct(axes: Tensor, x: Tensor) -> list[int]:
    """An axis may be listed twice."""
    return sorted(set(axes_of(integers_of(axes, "axes"), len(x.shape))))


@converts("REDUCE_MIN", "REDUCE_MAX", inputs=2)
def extreme(op: Operator, x: Tensor, axes: Tensor) -> Tensor:
    reduce = q.reduce_min if op.name == "REDUCE_MIN" else q.reduce_max
    reduced, keep_axes = _distinct(axes, x), op.options["keep_dims"]
    return reduce(x, reduced, keep_axes=keep_axes) if reduced else x


@converts("MEAN", inputs=2)
def mean(op: Operator, x: Tensor, axes: Tensor) -> Tensor:
    check_not_hybrid(op, x)
    keep_axes = op.options["keep_dims"]
    return q.mean(x, _distinct(axes, x), keep_axes=keep_axes, to=op.to, profile=op.profile)


@converts("SUM", inputs=2)
def total(op: Operator, x: Tensor, axes: Tensor) -> Tensor:
    check_not_hybrid(op, x)
    reduced, keep_axes = _distinct(axes, x), op.options["keep_dims"]
    if (grid := types.quantization_of(x.element)) is None or not grid.is_per_tensor:
        return q.reduce_sum(x, reduced, keep_axes=keep_axes)
    # A sum of codes is a code too, with the same scale and the sum of the zero points.
    count = math.prod(types.static(tuple(x.shape[axis] for axis in reduced)))
    wide = types.quantized(I32, grid.scale.item(), count * grid.zero_points[0])
    codes = q.reduce_sum(q.storage_cast(x), reduced, keep_axes=keep_axes, to=I32)
    return q.quantize(q.storage_cast(codes, wide), op.to, profile=op.profile)


@converts("ARG_MAX", inputs=2)
def argmax(op: Operator, x: Tensor, axis: Tensor) -> Tensor:
    check_stated_type(op, "output_type")
    return q.argmax(x, axis_of(axis, len(x.shape)), to=op.to)


@converts("SOFTMAX", inputs=1)
def softmax(op: Operator, x: Tensor) -> Tensor:
    check_not_hybrid(op, x)
    return q.softmax(x, beta=op.options["beta"], to=op.to, profile=op.profile)
