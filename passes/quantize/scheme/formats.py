"""The number formats of weights and activations: which codes there are, and how they are scaled."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from qdialect.ir import dtypes
from qdialect.ir.dtypes import F32, F64, I8, I16, I64, MINIFLOATS, Array, DType
from qdialect.ir.errors import Error
from qdialect.ir.types import STORAGE_TYPES, QuantizedType, quantized

LEAST_SCALE = 2.0**-60
"""The product of two such scales is still a normal float32."""

_SMALL_FLOATS = {dtype.name: dtype for dtype in sorted(MINIFLOATS & STORAGE_TYPES, key=str)}


@dataclass(frozen=True)
class NumberFormat:
    """Codes from `low` to `high`, which are integers or small floats. A scale makes it a grid."""

    storage: DType
    width: int
    """The bits that a code needs. Its storage may have more."""
    low: float
    high: float
    is_symmetric: bool
    """Whether the zero point is always 0."""
    has_power_of_two_scale: bool

    @property
    def is_integer(self) -> bool:
        return self.storage not in MINIFLOATS

    @property
    def steps(self) -> float:
        """How many steps of the scale span a range."""
        return 2 * self.high if self.is_symmetric else self.high - self.low

    def fit(self, low: Any, high: Any, least: Any = 0) -> tuple[Array, Array]:
        """The scales, of at least `least`, and the zero points for ranges that include zero."""
        low, high = np.asarray(low, F64), np.asarray(high, F64)
        span = 2 * np.maximum(-low, high) if self.is_symmetric else high - low
        scales = np.maximum(span / self.steps, np.maximum(least, LEAST_SCALE))
        if self.has_power_of_two_scale:
            scales = np.exp2(np.ceil(np.log2(scales)).clip(max=127))
        zero_points = 0 * scales if self.is_symmetric else np.rint(-low / scales) + self.low
        return np.asarray(scales, F32), np.asarray(zero_points, F32)

    def nearest(self, steps: Array, zero_points: Array) -> Array:
        """`code - zero_point` for the code that is nearest to each real number of `steps`."""
        held: Array = np.minimum(np.maximum(steps, self.low - zero_points), self.high - zero_points)
        return np.rint(held) if self.is_integer else held.astype(self.storage).astype(steps.dtype)

    def stored(self, codes: Array) -> Array:
        """Codes that were computed as floats, in their storage type."""
        return (codes.astype(I64) if self.is_integer else codes).astype(self.storage)

    def grid(self, scale: Any, zero_point: Any = 0, axis: int | None = None) -> QuantizedType:
        limits = (int(self.low), int(self.high)) if self.is_integer else None
        zero_points = np.asarray(zero_point).astype(I64)
        return quantized(self.storage, scale, zero_points, axis=axis, limits=limits)


def weight_format(
    bits: object, *, symmetric: bool, power_of_two: bool, in_blocks: bool
) -> NumberFormat:
    if isinstance(bits, str) and bits in _SMALL_FLOATS:
        return _small_float(_SMALL_FLOATS[bits], power_of_two)
    if bits == "ternary":
        return NumberFormat(dtypes.I2, 2, -1, 1, True, power_of_two)
    width = _checked_width("weights have 2 to 8 bits, or are ternary or", bits, 8)
    storage = dtypes.integer(next(size for size in (2, 4, 8) if size >= width))
    high = 2 ** (width - 1) - 1
    # Runtimes' kernels want symmetric weights without the least code, except in blocks. With
    # 2 bits, that would leave ternary weights.
    low = -high if symmetric and width > 2 and not in_blocks else -high - 1
    return NumberFormat(storage, width, low, high, symmetric, power_of_two)


def activation_format(bits: object, *, symmetric: bool | None, power_of_two: bool) -> NumberFormat:
    """By default only codes of up to 8 bits have a zero point, as 16-bit kernels take none."""
    if isinstance(bits, str) and bits in _SMALL_FLOATS:
        return _small_float(_SMALL_FLOATS[bits], power_of_two)
    width = _checked_width("activations have 2 to 16 bits, or are", bits, 16)
    high, is_symmetric = 2 ** (width - 1) - 1, width > 8 if symmetric is None else symmetric
    return NumberFormat(
        I16 if width > 8 else I8, width, -high - 1, high, is_symmetric, power_of_two
    )


def _small_float(dtype: DType, power_of_two: bool) -> NumberFormat:
    high = float(dtypes.float_info(dtype).max)
    return NumberFormat(dtype, dtypes.bits(dtype), -high, high, True, power_of_two)


def _checked_width(rule: str, bits: object, most: int) -> int:
    if not isinstance(bits, int | np.integer) or not 2 <= int(bits) <= most:
        raise Error(f"{rule} one of {', '.join(_SMALL_FLOATS)}; not {bits!r}")
    return int(bits)
