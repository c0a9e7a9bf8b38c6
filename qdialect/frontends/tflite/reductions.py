"""Reductions along constant axes, and the other operators that work along whole rows."""

import math

import numpy as np

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends import layers
from qdialect.frontends.tflite import delegation
from qdialect.frontends.tflite.constants import integer_of, integers_of
from qdialect.frontends.tflite.elementwise import summed_as_micro
from qdialect.frontends.tflite.kernels import check_activations, check_not_hybrid, check_plain
from qdialect.frontends.tflite.nodes import Operator, axes_of, axis_of, check_stated_type, converts
from qdialect.ir import types
from qdialect.ir.dtypes import BOOL, I16, I32, U8
from qdialect.ir.errors import Error
from qdialect.ops.indexing import gather


def _distinct(axes: Tensor, x: Tensor) -> list[int]:
    """An axis may be listed twice."""
    return sorted(set(axes_of(integers_of(axes, "axes"), len(x.shape))))


@converts("REDUCE_MIN", "REDUCE_MAX", inputs=2)
def extreme(op: Operator, x: Tensor, axes: Tensor) -> Tensor:
    """Quantized or plain; constant axes."""
    reduce = q.reduce_min if op.name == "REDUCE_MIN" else q.reduce_max
    reduced, keep_axes = _distinct(axes, x), op.options["keep_dims"]
    return reduce(x, reduced, keep_axes=keep_axes) if reduced else x


@converts("MEAN", "SUM", inputs=2)
def mean_or_sum(op: Operator, x: Tensor, axes: Tensor) -> Tensor:
    """Quantized or float32; constant axes."""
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


@converts("REDUCE_ALL", "REDUCE_ANY", inputs=2)
def all_or_any(op: Operator, x: Tensor, axes: Tensor) -> Tensor:
    """Bool; constant axes."""
    reduce = q.reduce_min if op.name == "REDUCE_ALL" else q.reduce_max
    return reduce(x.to(U8), _distinct(axes, x), keep_axes=op.options["keep_dims"]) > 0


@converts("REDUCE_PROD", inputs=2)
def product(op: Operator, x: Tensor, axes: Tensor) -> Tensor:
    """Plain numbers; constant axes."""
    check_plain(op, x)
    for axis in (reduced := _distinct(axes, x)):
        while (size := layers.known_size(x, axis)) != 1:
            # Ones fill the axis up to two equal halves.
            half, none = max((size + 1) // 2, 1), [0] * len(x.shape)
            x = q.pad(x, none, [*none[:axis], 2 * half - size, *none[axis + 1 :]], 1)
            x = layers.part_along(x, axis, 0, half) * layers.part_along(x, axis, half, None)
    kept = [size for axis, size in enumerate(x.shape) if axis not in reduced]
    return x if op.options["keep_dims"] else q.reshape(x, kept)


@converts("ARG_MAX", "ARG_MIN", inputs=2)
def place_of_extreme(op: Operator, x: Tensor, axis: Tensor) -> Tensor:
    """Quantized or plain; constant axis."""
    check_stated_type(op, "output_type")
    find = q.argmax if op.name == "ARG_MAX" else layers.argmin
    return find(x.to(U8) if x.dtype == BOOL else x, axis_of(axis, len(x.shape)), to=op.to)


@converts("TOPK_V2", inputs=2)
def top_k(op: Operator, x: Tensor, count: Tensor) -> list[Tensor]:
    """Quantized or plain; constant count."""
    if len(op.results) != 2:
        raise Error("needs 2 outputs")
    places, last = layers.top_k(x, integer_of(count, "count")), len(x.shape) - 1
    return [op.copied(gather(x, places, last, last)), q.cast(places, op.results[1].element)]


@converts("CUMSUM", inputs=2)
def cumsum(op: Operator, x: Tensor, axis: Tensor) -> Tensor:
    """Plain numbers, or int8 as in tflite-micro; constant axis."""
    along = axis_of(axis, len(x.shape))
    direction = {name: op.options[name] for name in ("exclusive", "reverse")}
    return summed_as_micro(op, [x], lambda terms: layers.cumsum(terms, along, **direction))


@converts("L2_NORMALIZATION", inputs=1)
def l2_normalization(op: Operator, x: Tensor) -> Tensor:
    """Float32, int8 or uint8."""
    check_activations(op, x)
    return q.l2_normalize(x, epsilon=float(np.float32(1e-6)), to=op.to, profile=op.profile)


@converts("LOG_SOFTMAX", inputs=1)
def log_softmax(op: Operator, x: Tensor) -> Tensor:
    """Float32, int8 or uint8."""
    check_activations(op, x)
    return q.log_softmax(x, to=op.to, profile=op.profile)


@converts("SOFTMAX", inputs=1)
def softmax(op: Operator, x: Tensor) -> Tensor:
    """Quantized or float32."""
    check_not_hybrid(op, x)
    check_activations(op, x, others=[I16])
    return q.softmax(x, beta=op.options["beta"], to=op.to, profile=op.profile)
