"""Scales and zero points for activations, weights and biases."""

import numpy as np

from qdialect import q
from qdialect.builder import Tensor
from qdialect.ir import dtypes
from qdialect.ir.dtypes import F32, F64, I32, I64, Array
from qdialect.ir.types import QuantizedType, quantized
from qdialect.passes.quantize.calibration.histogram import Range

_LEAST_SCALE = 2.0**-60
"""The product of two scales is still a normal float32."""

# Runtimes' kernels assume these results' grids: the least real number, whatever the data was.
_FIXED_LOWS = {"q.softmax": 0, "q.sigmoid": 0, "q.tanh": -1}


def activation_grid(ends: Range, bits: int) -> QuantizedType:
    """Holds `ends` and zero. 16-bit kernels take no zero point, so that grid is symmetric."""
    low, high = min(ends[0], 0.0), max(ends[1], 0.0)
    if low == high:
        low, high = -1.0, 1.0
    if bits == 16:
        return quantized("int16", max(max(-low, high) / 32767, _LEAST_SCALE))
    scale = max((high - low) / 255, _LEAST_SCALE)
    return quantized("int8", scale, round(-low / scale) - 128)


def fixed_grid(op_name: str, bits: int) -> QuantizedType | None:
    if (low := _FIXED_LOWS.get(op_name)) is None:
        return None
    if bits == 16:
        return quantized("int16", 2.0**-15)
    return quantized("int8", 2.0**-7) if low else quantized("int8", 2.0**-8, -128)


def constant_codes(values: Array, to: QuantizedType) -> Tensor:
    grid = to.data
    codes = np.rint(values.astype(F64) / grid.spread(grid.scale, values.shape))
    codes = np.clip(codes + grid.zero_points[0], grid.minimum, grid.maximum)
    return q.constant(codes.astype(I32).astype(grid.storage), to)


def weight_grid(weights: Array, axis: int | None, bits: int, least: Array) -> QuantizedType:
    """Symmetric, with a scale of at least `least` for each channel along `axis`, or one for all."""
    top = 2 ** (bits - 1) - 1
    channels = weights[None] if axis is None else np.moveaxis(weights, axis, 0)
    rows = np.abs(channels).reshape(len(channels), -1)
    scales = rows.max(1, initial=0) / top
    if bits < 8:
        scales = _clipping_scales(rows, np.maximum(scales, _LEAST_SCALE), top) * (scales > 0)
    scales = np.maximum(scales, least.max(initial=0) if axis is None else least)
    scales = np.where(scales > 0, np.maximum(scales, _LEAST_SCALE), scales.max() or 1 / top)
    storage = dtypes.integer(bits, signed=True)
    return quantized(storage, scales[0] if axis is None else scales, axis=axis, limits=(-top, top))


def _clipping_scales(rows: Array, scales: Array, top: int) -> Array:
    """With few codes, it pays to clip a channel's largest weights and round the rest finer."""
    shrinks, steps = np.linspace(1, 0.3, 15, dtype=F32), rows / scales[:, None]
    errors = [
        np.square(np.minimum(np.rint(steps / shrink), top) * shrink - steps).sum(1)
        for shrink in shrinks
    ]
    best: Array = scales * shrinks[np.argmin(errors, 0)]
    return best


def least_weight_scales(bias: Array, input_scale: float, bits: int) -> Array:
    """Below these the bias would not fit its accumulator, for activations of `bits` bits.

    A step that large is still so small beside the bias that the result cannot show it.
    """
    least: Array = np.abs(bias.astype(F64)) / (input_scale * 2.0 ** (22 + bits))
    return least


def bias_codes(bias: Array, units: Array, bits: int) -> Tensor:
    codes = np.rint(bias.astype(F64) / units).clip(-(2.0**62), 2.0**62)
    fits = bits == 8 and np.abs(codes).max(initial=0) < 2**31
    return q.constant(codes.astype(I32 if fits else I64))
