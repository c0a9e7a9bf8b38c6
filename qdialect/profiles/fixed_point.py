"""gemmlowp's fixed-point arithmetic, on which the TensorFlow Lite kernels are built."""

from qdialect import q
from qdialect.builder import Operand, Tensor
from qdialect.dtypes import F64, I32, I64


def multiplier_and_shift(ratio: Tensor) -> tuple[Tensor, Tensor]:
    """`ratio` as `multiplier / 2^shift`, with a multiplier of 31 bits; 0 below 2^-32.

    A ratio of 2^32 or more saturates every result but 0, so it need not be met exactly.
    """
    stored = q.bitcast(ratio.to(F64), I64)
    multiplier = ((stored & (2**52 - 1) | 2**52) + 2**21) >> 22
    carry = multiplier >> 31
    shift = 1053 - (stored >> 52) - carry
    is_tiny = shift > 62
    multiplier = (multiplier >> carry) << q.clamp(-shift, 0, 2)
    return q.select(is_tiny, 0, multiplier), q.select(is_tiny, 31, q.max(shift, 0))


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
