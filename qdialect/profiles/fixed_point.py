"""gemmlowp's fixed-point arithmetic, on which the TensorFlow Lite kernels are built."""

from typing import Any

import numpy as np

from qdialect import q
from qdialect.builder import Operand, Tensor, as_tensor
from qdialect.dtypes import F64, I32, I64


def multiplier_and_shift(ratio: Tensor) -> tuple[Tensor, Tensor]:
    """`ratio` as `multiplier / 2^shift`, with a multiplier of 31 bits; 0 below 2^-32.

    A ratio of 2^32 or more saturates every result but 0, so it need not be met exactly.
    """
    wide = ratio.to(F64)
    # The steps are the same on an array as on a tensor, and a hundred times quicker to run.
    stored: Any = q.bitcast(wide, I64) if wide.constant is None else wide.constant.view(I64)
    clamp: Any = q.clamp if wide.constant is None else np.clip
    multiplier = ((stored & (2**52 - 1) | 2**52) + 2**21) >> 22
    carry = multiplier >> 31
    shift = 1053 - (stored >> 52) - carry
    is_usable = clamp(63 - shift, 0, 1)
    multiplier = is_usable * (multiplier >> carry) << clamp(-shift, 0, 2)
    return as_tensor(multiplier, I64), as_tensor(31 + is_usable * (clamp(shift, 0, 62) - 31), I64)


def rescale(x: Tensor, ratio: Tensor) -> Tensor:
    """`x * ratio` in int32, with double rounding."""
    return q.requant(x, *multiplier_and_shift(ratio), rounding="double", to=I32)


def multiply(a: Tensor, b: Operand) -> Tensor:
    """The product of two fractions of 2^31, ties up, saturating."""
    return q.requant(a, b, 31, rounding="half_up", to=I32)


def divide_by_power(x: Tensor, exponent: Operand) -> Tensor:
    """`x / 2^exponent`, ties away from zero."""
    return q.requant(x, 1, exponent, rounding="half_away", to=I32)


def saturating_multiply(x: Tensor, factor: int) -> Tensor:
    return q.requant(x, factor, 0, to=I32)
