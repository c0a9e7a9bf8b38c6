"""gemmlowp's sigmoid and hyperbolic tangent in 16 bits, as tables of every int16.

The steps are those of `fixed_point`, with coarser constants. Results are fractions of 2^15.
"""

import math
from functools import cache

import numpy as np

from qdialect.ir.dtypes import I16, Array

_ONE = 2**15 - 1
_CODES = np.arange(-(2**15), 2**15)


@cache
def sigmoid() -> Array:
    """Of inputs with 3 bits before the point."""
    upper = _saturated(2 * _two_over_one_plus(_exp_of_negative(-abs(_CODES), 3)))
    return np.select([_CODES > 0, _CODES < 0], [upper, _ONE - upper], 2**14).astype(I16)


@cache
def tanh(integer_bits: int) -> Array:
    # Reading the same bits with one more before the point doubles them.
    shrunk = _exp_of_negative(-abs(_CODES), integer_bits + 1)
    size = _saturated(4 * (_two_over_one_plus(shrunk) - 2**13))
    return np.asarray(np.sign(_CODES) * size, I16)


def _exp_of_negative(x: Array, integer_bits: int) -> Array:
    quarter = 1 << (13 - integer_bits)
    fraction = (x & (quarter - 1)) - quarter
    # A Taylor series around -1/8 covers the last quarter.
    v = (fraction << integer_bits) + 2**12
    square = _multiply(v, v)
    high_terms = _halved(_multiply(square, square), 2) + _multiply(square, v)
    series = v + _halved(_multiply(high_terms, _fixed(1 / 3)) + square, 1)
    result = _saturated(_fixed(math.exp(-1 / 8)) + _multiply(series, _fixed(math.exp(-1 / 8))))
    # Each bit of the remaining quarters contributes one factor. From e^-16 on, that is 0.
    for bit in range(integer_bits + 2):
        reduced = _multiply(result, _fixed(math.exp(-(2.0**bit) / 4)))
        result = np.where((fraction - x) & (quarter << bit), reduced, result)
    return np.where(x < 0, result, _ONE)


def _two_over_one_plus(x: Array) -> Array:
    """Three Newton steps, with 13 bits after the point."""
    half = _halved(x + _ONE, 1)
    v = _fixed(48 / 17, 13) + _multiply(half, _fixed(-32 / 17, 13))
    for _ in range(3):
        v = v + _saturated(4 * _multiply(v, 2**13 - _multiply(half, v)))
    return v


def _multiply(a: Array, b: Array | int) -> Array:
    return np.asarray((np.multiply(a, b) + 2**14) >> 15)


def _halved(x: Array, times: int) -> Array:
    """`x / 2^times`, ties away from zero."""
    return np.asarray(np.sign(x) * ((abs(x) + (1 << (times - 1))) >> times))


def _saturated(x: Array) -> Array:
    return np.asarray(x.clip(-(2**15), _ONE))


def _fixed(real: float, fraction_bits: int = 15) -> int:
    return round(math.ldexp(real, fraction_bits))
