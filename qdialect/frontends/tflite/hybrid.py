"""Hybrid layers: float activations and quantized weights.

As it runs, the kernel quantizes each row or image of its input to int8, on a grid that just covers
it. It sums the products in integers, and scales the sums back to floats.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends.tflite.constants import folded
from qdialect.frontends.tflite.delegation import takes_window
from qdialect.frontends.tflite.nodes import Operator
from qdialect.ir.dtypes import F32, F64, I4, I8, I16, U8, Array
from qdialect.ir.errors import Error
from qdialect.ir.types import dtype_of, quantization_of


class Quantized(NamedTuple):
    """Floats as `steps * scale`. The scale has the same axes, of size 1 where it is shared."""

    steps: Tensor
    scale: Tensor


Quantizer: TypeAlias = Callable[[Tensor, list[int]], Quantized]

_DELEGATED = ("CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "BATCH_MATMUL")


def is_hybrid(op: Operator, x: Tensor, w: Tensor) -> bool:
    return x.dtype == dtype_of(op.to) == F32 and quantization_of(w.element) is not None


def codes_and_scales(w: Tensor, axis: int) -> tuple[Tensor, Array]:
    """Weights as int8, and one scale or one for each place on `axis`. No zero point is read."""
    grid = quantization_of(w.element)
    if grid is None or w.dtype not in (I4, I8, U8):
        raise Error(
            f"the weights of a hybrid layer have 4 or 8 bits and a scale, unlike {w.element}"
        )
    if not grid.is_per_tensor and grid.axis != axis % len(w.shape):
        raise Error("the scales of the weights must lie along the output's channels")
    # Old converters wrote signed bytes, and called them uint8.
    codes = q.bitcast(q.storage_cast(w), I8) if w.dtype == U8 else q.storage_cast(w).to(I8)
    return folded(codes), np.array(grid.scales, F32)


def symmetric(x: Tensor, axes: list[int]) -> Quantized:
    """Each quantizer makes a grid for every place on the other axes. Zeros get the scale 1."""
    reach = q.reduce_max(abs(x), axes, keep_axes=True)
    reach = q.select(reach > 0, reach, 127)
    return Quantized(q.cast(x * (127 / reach), I8, rounding="half_away"), reach / 127)


def asymmetric(x: Tensor, axes: list[int]) -> Quantized:
    least, greatest = (end.to(F64) for end in _ends(x, axes))
    step = q.select(least < greatest, (greatest - least) / 255, 1)
    zero_point = q.cast(-128 - least / step, I8, rounding="half_away")
    scale = step.to(F32)
    codes = q.cast(zero_point.to(F32) + x * (1 / scale), I8, rounding="half_away")
    return Quantized(codes.to(I16) - zero_point.to(I16), scale)


def _as_xnnpack(x: Tensor, axes: list[int]) -> Quantized:
    least, greatest = _ends(x, axes)
    gain = q.select(least < greatest, 255 / (greatest - least), 1)
    low, high = least * gain, greatest * gain
    offset = q.select((low - 128) + (high + 127) > 0, -128 - low, 127 - high)
    zero_point = q.cast(offset, I8, rounding="half_even")
    codes = q.cast(x * gain, I8, rounding="half_even", zero_point=zero_point)
    return Quantized(codes.to(I16) - zero_point.to(I16), 1 / gain)


def _ends(x: Tensor, axes: list[int]) -> tuple[Tensor, Tensor]:
    """Of the range that holds the elements and 0."""
    least, greatest = (find(x, axes, keep_axes=True) for find in (q.reduce_min, q.reduce_max))
    return q.min(least, 0), q.max(greatest, 0)


def quantizer(op: Operator, w: Tensor, is_asymmetric: bool) -> Quantizer:
    """That of XNNPACK if it runs the layer, and otherwise one of LiteRT's."""
    takes_nibbles = op.name == "FULLY_CONNECTED" and (w.shape[-1] or 0) % 2 == 0
    takes_weights = w.dtype == I8 or (w.dtype == I4 and takes_nibbles)
    is_taken = op.name in _DELEGATED and takes_weights and takes_window(op, w.shape)
    if op.runtime == "xnnpack" and is_taken:
        return _as_xnnpack
    return asymmetric if is_asymmetric else symmetric


def stated_quantizer(op: Operator, w: Tensor) -> Quantizer:
    return quantizer(op, w, op.options["asymmetric_quantize_inputs"])


def product(x: Tensor, codes: Tensor, scales: Array, quantize: Quantizer) -> Tensor:
    """`x @ (codes * scales)`, with a grid for each row of `x`."""
    steps, scale = quantize(x, [-1])
    return q.matmul(steps, codes).to(F32) * (scale * scales)


def fully_connected(op: Operator, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    codes, scales = codes_and_scales(w, 0)
    result = product(x, folded(q.transpose(codes)), scales, stated_quantizer(op, w))
    return result if bias is None else result + bias


def matmul(op: Operator, x: Tensor, w: Tensor) -> Tensor:
    return product(x, *codes_and_scales(w, -1), stated_quantizer(op, w))


def conv(op: Operator, x: Tensor, w: Tensor, bias: Tensor | None = None, **layout: Any) -> Tensor:
    """LiteRT's kernel for weights with one scale is symmetric, and its others are not."""
    codes, scales = codes_and_scales(w, 0)
    is_ordinary = op.name == "CONV_2D" and layout["groups"] == 1
    quantize = quantizer(op, w, not is_ordinary or len(set(scales.tolist())) > 1)
    # XNNPACK runs a pointwise layer as a fully connected one, with a grid for each pixel.
    is_pointwise = is_ordinary and {*w.shape[1:3], *layout["strides"]} == {1}
    is_dense = quantize is _as_xnnpack and is_pointwise and (w.shape[0], w.shape[3]) != (1, 1)
    steps, scale = quantize(x, [3] if is_dense else [1, 2, 3])
    sums = q.conv(steps, codes, **layout).to(F32)
    result = sums * (scale * scales[0]) if quantize is symmetric else sums * scales * scale
    return result if bias is None else result + bias


def transposed_conv(
    op: Operator, x: Tensor, w: Tensor, spread: Callable[..., Tensor], bias: Tensor | None = None
) -> Tensor:
    """`spread(x, w, conv)` builds the layer from ordinary convolutions."""
    codes, scales = codes_and_scales(w, 0)
    steps, scale = quantizer(op, w, True)(x, [1, 2, 3])
    sums = spread(steps, codes, lambda x, taps, padding: q.conv(x, taps, padding=padding))
    result = sums.to(F32) * scales * scale
    return result if bias is None else result + bias
