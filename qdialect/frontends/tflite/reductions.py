"""Reductions along constant axes, and softmax."""

import math

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends.graph import integers_of
from qdialect.frontends.tflite import delegation
from qdialect.frontends.tflite.kernels import check_activations, check_not_hybrid
from qdialect.frontends.tflite.reader import Operator, axes_of, axis_of, check_stated_type, converts
from qdialect.ir import types
from qdialect.ir.dtypes import I16, I32


def _distinct(axes: Tensor, x: Tensor) -> list[int]:
    """An axis may be listed twice."""
    return sorted(set(axes_of(integers_of(axes, "axes"), len(x.shape))))


@converts("REDUCE_MIN", "REDUCE_MAX", inputs=2)
def extreme(op: Operator, x: Tensor, axes: Tensor) -> Tensor:
    reduce = q.reduce_min if op.name == "REDUCE_MIN" else q.reduce_max
    reduced, keep_axes = _distinct(axes, x), op.options["keep_dims"]
    return reduce(x, reduced, keep_axes=keep_axes) if reduced else x


@converts("MEAN", "SUM", inputs=2)
def mean_or_sum(op: Operator, x: Tensor, axes: Tensor) -> Tensor:
    check_not_hybrid(op, x)
    check_activations(op, x)
    delegation.check_modelled(op)
    reduced, keep_axes = _distinct(axes, x), op.options["keep_dims"]
    if op.name == "SUM":
        if (grid := types.quantization_of(x.element)) is None or x.dtype == I32:
            total = q.reduce_sum(q.storage_cast(x), reduced, keep_axes=keep_axes)
            return total if grid is None else q.storage_cast(total, op.to)
        # A sum of codes is a code too, with the same scale and the sum of the zero points. The
        # runtimes scale it with their kernel for MEAN, as the mean of that one number.
        count = math.prod(types.static(tuple(x.shape[axis] for axis in reduced)))
        wide = types.quantized(I32, grid.scale.item(), count * grid.zero_points[0])
        x = q.storage_cast(q.reduce_sum(q.storage_cast(x), reduced, keep_axes=True, to=I32), wide)
    return q.mean(x, reduced, keep_axes=keep_axes, to=op.to, profile=op.profile)


@converts("ARG_MAX", inputs=2)
def argmax(op: Operator, x: Tensor, axis: Tensor) -> Tensor:
    check_stated_type(op, "output_type")
    return q.argmax(x, axis_of(axis, len(x.shape)), to=op.to)


@converts("SOFTMAX", inputs=1)
def softmax(op: Operator, x: Tensor) -> Tensor:
    check_not_hybrid(op, x)
    check_activations(op, x, others=[I16])
    return q.softmax(x, beta=op.options["beta"], to=op.to, profile=op.profile)
