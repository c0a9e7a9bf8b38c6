"""Integer arithmetic on Python's unbounded integers and fractions, as an oracle."""

import math
import random
from fractions import Fraction

import ml_dtypes
import numpy as np

TYPES = [f"{sign}int{width}" for width in (4, 8, 16, 32, 64) for sign in ("", "u")]
HALF = Fraction(1, 2)
ROUND = {
    "floor": math.floor,
    "toward_zero": math.trunc,
    "half_up": lambda x: math.floor(x + HALF),
    "half_away": lambda x: math.floor(x + HALF) if x > 0 else math.ceil(x - HALF),
    "half_even": round,
}
ROUNDINGS = [*ROUND, "double"]


def limits(dtype):
    info = ml_dtypes.iinfo(np.dtype(dtype))
    return int(info.min), int(info.max)


def saturate(value, dtype):
    least, greatest = limits(dtype)
    return max(least, min(value, greatest))


def wrap(value, dtype):
    least, greatest = limits(dtype)
    return (value - least) % (greatest - least + 1) + least


def array(values, dtype):
    return np.array(values, "uint64" if dtype == "uint64" else "int64").astype(dtype)


def samples(dtype, count=40):
    """`count` values: the extremes, those around zero, and some of every magnitude."""
    least, greatest = limits(dtype)
    values = [least, least + 1, greatest - 1, greatest, greatest // 2 + 1, *range(-3, 4), 6, -6]
    generator = random.Random(dtype)
    while len(values) < count:
        drop = generator.randrange(greatest.bit_length())
        values.append(generator.randint(least, greatest) >> drop)
    return [saturate(value, dtype) for value in values[:count]]


def requant(x, multiplier, shift, rounding, zero_point, dtype):
    if rounding != "double":
        rounded = ROUND[rounding](Fraction(x * multiplier, 2**shift))
    else:
        first = ROUND["half_up"](Fraction(x * multiplier, 2 ** min(shift, 31)))
        rounded = ROUND["half_away"](Fraction(first, 2 ** max(shift - 31, 0)))
    return saturate(rounded + zero_point, dtype)
