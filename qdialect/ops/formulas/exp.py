"""The exponential in f32 or f64 primitives. With no library and no fma, every CPU agrees on it."""

import math
from typing import NamedTuple

from qdialect.builder import Tensor, constant
from qdialect.ir.dtypes import F32, F64, I32, I64, DType
from qdialect.ops.arithmetic import clamp
from qdialect.ops.bitwise import bitcast
from qdialect.ops.casts import cast


class _Format(NamedTuple):
    integer: DType
    fraction_bits: int
    bias: int
    degree: int
    """Of the Taylor polynomial that is good to a small part of an ulp within ln(2) / 2."""
    reach: float
    """Beyond this the result is 0 or infinite."""
    ln2: tuple[float, float]
    """A short head, whose products with exponents are exact, and the remainder."""


_FORMATS = {
    F32: _Format(I32, 23, 127, 7, 105.0, (0.693359375, -2.1219444005469057e-4)),
    F64: _Format(I64, 52, 1023, 13, 746.0, (0.6931471803691238, 1.9082149292705877e-10)),
}


def _reduce(x: Tensor) -> tuple[Tensor, Tensor]:
    """`n` and `e^r - 1`, where `x = n * ln(2) + r`."""
    format = _FORMATS[x.dtype]
    n = cast(x * math.log2(math.e), "int16", rounding="half_even")
    whole = n.to(x.dtype)
    r = x - whole * format.ln2[0] - whole * format.ln2[1]
    series = constant(1 / math.factorial(format.degree), x.dtype)
    for power in reversed(range(2, format.degree)):
        series = series * r + 1 / math.factorial(power)
    return n.to(format.integer), r + r * r * series


def _power_of_two(n: Tensor, dtype: DType) -> Tensor:
    return bitcast((n + _FORMATS[dtype].bias) << _FORMATS[dtype].fraction_bits, dtype)


def exp(x: Tensor) -> Tensor:
    reach = _FORMATS[x.dtype].reach
    n, fraction = _reduce(clamp(x, -reach, reach))
    # In two factors, since 2^n itself may be subnormal or too large.
    return (1 + fraction) * _power_of_two(n >> 1, x.dtype) * _power_of_two(n - (n >> 1), x.dtype)


def exp_minus_one(x: Tensor) -> Tensor:
    """`e^x - 1` for `x` from -80 to 80, accurate near 0 too."""
    n, fraction = _reduce(x)
    power = _power_of_two(n, x.dtype)
    return power * fraction + (power - 1)
