"""gemmlowp's fixed-point arithmetic, on which the TensorFlow Lite kernels are built."""

import math
from typing import Any

import numpy as np

from qdialect import q
from qdialect.builder import Operand, Tensor, as_tensor
from qdialect.ir.dtypes import F64, I32, I64

ONE = 2**31 - 1
"""The nearest that a fraction of 2^31 gets to 1."""

_FRACTION_BITS, _EXPONENT_BIAS = 52, 1023
"""Of an f64."""
_MAX_SHIFT = 62


def multiplier_and_shift(ratio: Tensor) -> tuple[Tensor, Tensor]:
    """`ratio` as `multiplier / 2^shift`, with a multiplier of 31 bits; 0 below 2^-32.

    A ratio of 2^32 or more saturates every result but 0, so it need not be met exactly.
    """
    wide = ratio.to(F64)
    # The steps are the same on an array as on a tensor, and a hundred times quicker to run.
    bits: Any = q.bitcast(wide, I64) if wide.constant is None else wide.constant.view(I64)
    clamp: Any = q.clamp if wide.constant is None else np.clip

    # As `frexp` does: ratio = significand / 2^shift, where the significand has 53 bits.
    significand = (bits & (2**_FRACTION_BITS - 1)) | 2**_FRACTION_BITS
    exponent = (bits >> _FRACTION_BITS) - _EXPONENT_BIAS
    shift = _FRACTION_BITS - exponent

    # Keep 31 of those bits, rounding ties up. If that reaches 2^31, one more bit has to go.
    dropped = _FRACTION_BITS + 1 - 31
    rounded = (significand + 2 ** (dropped - 1)) >> dropped
    carry = rounded >> 31
    multiplier, shift = rounded >> carry, shift - dropped - carry

    # A shift cannot be negative, so a huge ratio enlarges the multiplier instead.
    multiplier = multiplier << clamp(-shift, 0, 2)

    # A tiny ratio becomes 0 / 2^31. With no branch to choose by, this factor is 1 or 0.
    is_in_reach = clamp(_MAX_SHIFT + 1 - shift, 0, 1)
    shift = is_in_reach * clamp(shift, 0, _MAX_SHIFT) + (1 - is_in_reach) * 31
    return as_tensor(is_in_reach * multiplier, I64), as_tensor(shift, I64)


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


def exp_of_negative(x: Tensor, integer_bits: int) -> Tensor:
    """`e^x` as a fraction of 2^31, for an int32 `x <= 0` with up to 5 bits before the point."""
    quarter = 1 << (29 - integer_bits)
    fraction = (x & (quarter - 1)) - quarter
    # A Taylor series around -1/8 covers the last quarter.
    v = (fraction << integer_bits) + 2**28
    square = multiply(v, v)
    high_terms = divide_by_power(multiply(square, square), 2) + multiply(square, v)
    series = v + divide_by_power(multiply(high_terms, _fixed(1 / 3)) + square, 1)
    result = _fixed(math.exp(-1 / 8)) + multiply(series, _fixed(math.exp(-1 / 8)))
    # Each bit of the remaining quarters contributes one factor.
    quarters = fraction - x
    for bit in range(integer_bits + 2):
        reduced = multiply(result, _fixed(math.exp(-(2.0**bit) / 4)))
        result = q.select(quarters & quarter << bit > 0, reduced, result)
    return q.select(x < 0, result, ONE)


def one_over_one_plus(x: Tensor) -> Tensor:
    """`1 / (1 + x)` on fractions of 2^31, for `x >= 0`."""
    return saturating_multiply(_two_over_one_plus(x), 2)


def one_minus_over_one_plus(x: Tensor) -> Tensor:
    """`(1 - x) / (1 + x)` on fractions of 2^31, for `x >= 0`."""
    return saturating_multiply(_two_over_one_plus(x) - 2**29, 4)


def _two_over_one_plus(x: Tensor) -> Tensor:
    """Three Newton steps, with 29 bits after the point."""
    half = (x >> 1) + 2**30
    v = _fixed(48 / 17, 29) + multiply(half, _fixed(-32 / 17, 29))
    for _ in range(3):
        v = v + saturating_multiply(multiply(v, 2**29 - multiply(half, v)), 4)
    return v


def reciprocal(x: Tensor) -> tuple[Tensor, Tensor]:
    """`1 / x` as `multiplier / 2^shift`, for an int32 `x > 0`."""
    zeros = q.leading_zeros(x)
    return one_over_one_plus((x << zeros) & ONE), 62 - zeros


def reciprocal_root(x: Tensor) -> tuple[Tensor, Tensor]:
    """`1 / sqrt(x)` as `multiplier / 2^shift`, for an int32 `x` from 1 on."""
    pairs = ((q.leading_zeros(x) - 1) >> 1) - 1
    normal = q.select(pairs < 0, x >> 2, x << 2 * q.max(pairs, 0))
    half = divide_by_power(normal >> 1, 1)
    # Five Newton steps from 1, with 28 bits after the point.
    v = q.constant(2**28, I32)
    for _ in range(5):
        cube = saturating_multiply(multiply(multiply(v, v), v), 64)
        v = saturating_multiply(multiply(v, 3 * 2**27) - multiply(half, cube), 8)
    root = multiply(v, _fixed(math.sqrt(1 / 2)))
    return q.select(x > 1, root, ONE), q.select(x > 1, 42 - pairs, 31)


def log_of_sum(x: Tensor) -> Tensor:
    """The logarithm with 26 bits after the point, of an int32 `x >= 1` that has 19."""
    root_half, fourth_root = _fixed(math.sqrt(1 / 2)), 2 ** (1 / 4)
    # Two ways to write `x` as `r * 2^n`. The one with the lesser `r` has it near 1 / fourth_root.
    zeros, other_zeros = q.leading_zeros(x), q.leading_zeros(multiply(x, root_half)) - 1
    r = q.min(
        saturating_multiply(multiply(x << (zeros - 1), root_half), 2),
        q.requant(x, 1 << other_zeros.to(I64), 0),
    )
    n = q.max(((12 - zeros) << 25) + 2**23, ((12 - other_zeros) << 25) - 2**23)
    # A quotient of polynomials around that point.
    centre = _fixed(1 / fourth_root)
    mean = q.requant(r.to(I64) + centre, 1, 1, rounding="half_away", to=I32)
    gap = 2 * (r - centre)
    square = multiply(gap, gap)
    cubic = multiply(multiply(gap, square), _fixed(11 / 240 * fourth_root))
    inner = _fixed(2 / fourth_root - fourth_root) + gap + multiply(square, _fixed(fourth_root / 20))
    inverse = one_over_one_plus(multiply(mean, inner) + multiply(gap, _fixed(fourth_root / 4)))
    fraction = multiply(divide_by_power(multiply(gap, r) + cubic, 6), inverse)
    return saturating_multiply(multiply(n, _fixed(math.log(2))) + fraction, 2)


def _fixed(real: float, fraction_bits: int = 31) -> int:
    return round(math.ldexp(real, fraction_bits))
