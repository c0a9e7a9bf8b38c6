"""Grids for activations, and codes for the constants that meet them."""

import numpy as np

from qdialect import q
from qdialect.builder import Tensor
from qdialect.ir.dtypes import F64, I32, I64, Array, bits
from qdialect.ir.types import QuantizedType
from qdialect.passes.quantize.calibration.histogram import Range
from qdialect.passes.quantize.scheme.formats import NumberFormat

SQUASHING_OPS = {"q.softmax": 0, "q.sigmoid": 0, "q.tanh": -1}
"""The ops whose results lie below 1 whatever the data, each with its lower bound."""


def activation_grid(ends: Range, format: NumberFormat) -> QuantizedType:
    """Holds `ends` and zero."""
    low, high = min(ends[0], 0.0), max(ends[1], 0.0)
    return format.grid(*(format.fit(-1, 1) if low == high else format.fit(low, high)))


def fixed_grid(op_name: str, format: NumberFormat) -> QuantizedType:
    """The grid for the result of a squashing op, which needs no calibration."""
    if format.is_symmetric or SQUASHING_OPS[op_name] < 0:
        return format.grid(2.0 ** (1 - format.width))
    return format.grid(2.0**-format.width, format.low)


def constant_codes(values: Array, to: QuantizedType) -> Tensor:
    """The nearest codes on a grid with one scale."""
    grid = to.data
    codes = np.rint(values.astype(F64) / grid.scales[0]) + grid.zero_points[0]
    return q.constant(codes.clip(grid.minimum, grid.maximum).astype(grid.storage), to)


def least_weight_scales(bias: Array, input: Tensor) -> Array:
    """Below these the bias would not fit its accumulator.

    A step that large is still so small beside the bias that the result cannot show it.
    """
    room = 2.0 ** (22 + bits(input.dtype))
    least: Array = np.abs(bias.astype(F64)) / (_scales(input) * room)
    return least


def bias_codes(bias: Array, input: Tensor, weights: Tensor) -> Tensor:
    """`bias` in units of the product of the factors' scales."""
    codes = np.rint(bias.astype(F64) / (_scales(input) * _scales(weights)))
    fits = bits(input.dtype) == 8 and np.abs(codes).max(initial=0) < 2**31
    return q.constant(codes.clip(-(2.0**62), 2.0**62).astype(I32 if fits else I64))


def _scales(x: Tensor) -> Array:
    assert isinstance(x.element, QuantizedType)
    return x.element.data.scale.astype(F64)
