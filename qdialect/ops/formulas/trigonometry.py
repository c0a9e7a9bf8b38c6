"""Sine and cosine in f64 primitives, by way of the angle's fraction of a whole turn."""

import math
from fractions import Fraction

from qdialect.builder import Tensor, constant
from qdialect.ir.dtypes import F32, F64, DType
from qdialect.ops import arithmetic
from qdialect.ops.arithmetic import clamp
from qdialect.ops.bitwise import bitcast, select
from qdialect.ops.formulas.polynomial import polynomial

_PI = Fraction("3.14159265358979323846264338327950288419716939937510582097494459230781640628620899")
_DIGIT_BITS = 26
_DIGITS = [
    math.ldexp(int(2**place / (2 * _PI)) % 2**_DIGIT_BITS, -place)
    for place in range(_DIGIT_BITS, 9 * _DIGIT_BITS, _DIGIT_BITS)
]
"""They add up to `1 / (2 * pi)`, closely enough for any angle below 2^128."""
_TERMS = {F32: 7, F64: 11}
"""Of the sine's Taylor series, for angles up to a quarter turn."""


def sin(x: Tensor) -> Tensor:
    turns = _turns(x)
    # The sine is symmetric about a quarter turn.
    folded = select(abs(turns) > 0.25, select(turns > 0, 0.5 - turns, -0.5 - turns), turns)
    # A tiny angle is its own sine, and its turns could underflow.
    return select(abs(x) < 2.0**-30, x, _sine_of_turns(folded, x.dtype))


def cos(x: Tensor) -> Tensor:
    return _sine_of_turns(0.25 - abs(_turns(x)), x.dtype)


def _turns(x: Tensor) -> Tensor:
    """`x / (2 * pi)` less the nearest whole number. Each product with a digit is exact."""
    parts = [x.to(F64)]
    if x.dtype == F64:
        head = bitcast(bitcast(x, "int64") & -(2**_DIGIT_BITS), F64)
        parts = [head, x - head]
    total = constant(0, F64)
    for digit in _DIGITS:
        for part in parts:
            total = _fraction(total + _fraction(part * digit))
    return total


def _fraction(x: Tensor) -> Tensor:
    return x - arithmetic.round(x)


def _sine_of_turns(turns: Tensor, dtype: DType) -> Tensor:
    angle = turns * math.tau
    series = [(-1) ** k / math.factorial(2 * k + 1) for k in range(_TERMS[dtype])]
    return clamp(angle * polynomial(angle * angle, series), -1, 1).to(dtype)
