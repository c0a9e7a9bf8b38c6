"""Ops on plain tensors against Python's integers and numpy's floats, on extreme values."""

import math
import operator
from fractions import Fraction
from itertools import product

import ml_dtypes
import numpy as np
import pytest

import qdialect as qd
from qdialect import q
from support import backends, integers
from support.integers import TYPES, array, limits, samples, saturate, wrap

FLOATS = ["float16", "bfloat16", "float32", "float64"]
PREDICATES = ["eq", "ne", "lt", "le", "gt", "ge"]
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def check(function, inputs, expected):
    module = qd.build(function, *(qd.tensor([None], x.dtype) for x in inputs))
    backends.check(module, inputs, tuple(expected))


def one_nan(x):
    return np.where(x != x, x.dtype.type(np.nan), x)


def float_samples(dtype):
    info = ml_dtypes.finfo(np.dtype(dtype))
    special = [0, 1, 0.5, 1.5, 2.5, 3, 0.1, 127.5, 255.5, 2.0**31, 2.0**63, 2.0**64, np.inf, np.nan]
    values = np.array([*special, *map(float, (info.max, info.tiny, info.smallest_subnormal))])
    return np.concatenate([values, -values]).astype(dtype)


@pytest.mark.parametrize("dtype", TYPES)
def test_integer_ops(dtype):
    width = ml_dtypes.iinfo(np.dtype(dtype)).bits

    def count(b):
        return min(max(b, 0), width - 1)

    def divide(a, b):
        return math.trunc(Fraction(a, b)) if b else saturate(a * 2**64, dtype)

    shared = [getattr(operator, name) for name in ("add", "sub", "mul", "and_", "or_", "xor")]
    cases = [
        *((f, f) for f in [*shared, lambda a, b: -a, lambda a, b: abs(a)]),
        (q.min, min),
        (q.max, max),
        (q.div, divide),
        (operator.lshift, lambda a, b: a << count(b)),
        (operator.rshift, lambda a, b: a >> count(b)),
        (lambda a, b: q.clamp(a, b, 3), lambda a, b: min(max(a, b), 3)),
        (lambda a, b: q.select(a < b, a, 1), lambda a, b: a if a < b else 1),
        (lambda a, b: q.leading_zeros(a), lambda a, b: 0 if a < 0 else width - a.bit_length()),
    ]
    pairs = list(product(samples(dtype, 20), repeat=2))
    check(
        lambda a, b: [f(a, b) for f, _ in cases] + [q.compare(a, p, b) for p in PREDICATES],
        [array(column, dtype) for column in zip(*pairs)],
        [array([wrap(f(*pair), dtype) for pair in pairs], dtype) for _, f in cases]
        + [np.array([getattr(operator, p)(*pair) for pair in pairs]) for p in PREDICATES],
    )


@pytest.mark.parametrize("dtype", FLOATS)
def test_float_ops(dtype):
    a, b = (x.ravel() for x in np.meshgrid(*[float_samples(dtype)] * 2))
    x, y = (v.astype("float64" if dtype == "float64" else "float32") for v in (a, b))

    def pick(choose):
        ordered = [choose(p, key=lambda v: (v, math.copysign(1, v))) for p in zip(x, y)]
        return np.where((x != x) | (y != y), np.nan, ordered)

    unary = [q.neg, q.abs, q.sqrt, q.recip, q.rsqrt]
    expected = [x + y, x - y, x * y, x / y, pick(min), pick(max)]
    expected += [-x, abs(x), np.sqrt(x), 1 / x, 1 / np.sqrt(x)]
    check(
        lambda a, b: [a + b, a - b, a * b, a / b, q.min(a, b), q.max(a, b), *(f(a) for f in unary)],
        [a, b],
        [one_nan(result.astype(dtype)) for result in expected],
    )


def test_float_comparisons():
    a, b = (x.ravel() for x in np.meshgrid(*[float_samples("float32")] * 2))
    expected = [getattr(operator, predicate)(a, b) for predicate in PREDICATES]
    check(lambda a, b: [q.compare(a, p, b) for p in PREDICATES], [a, b], expected)


def test_fma_rounds_once():
    # The product is 1 + 2^-11 + 2^-24, a tie that the addend breaks though f64 would lose it.
    a = np.full(3, 1 + 2**-12, "float32")
    addend = np.float32([2**-80, -(2**-80), -1])
    expected = np.float32([1 + 2**-11 + 2**-23, 1 + 2**-11, 2**-11 + 2**-24])
    check(q.fma, [a, a, addend], [expected])


def nearest(value, dtype):
    """The float nearest to an integer, found without a float in between."""
    step = 1 << max(abs(value).bit_length() - ml_dtypes.finfo(np.dtype(dtype)).nmant - 1, 0)
    return float(round(Fraction(value, step)) * step)


@pytest.mark.parametrize("source", TYPES)
def test_casts_from_integers(source):
    near_ties = [2**60 + 2**36 + 1, 2**60 + 2**52 + 1, -(2**60) - 2**52 - 1, 2**24 + 2**16 + 1]
    values = samples(source) + [saturate(value, source) for value in near_ties]
    expected = [array([wrap(value, t) for value in values], t) for t in TYPES]
    expected += [np.array([nearest(value, t) for value in values]).astype(t) for t in FLOATS]
    expected += [np.array([value != 0 for value in values])]
    check(lambda x: [x.to(t) for t in [*TYPES, *FLOATS, "bool"]], [array(values, source)], expected)


@pytest.mark.parametrize(("source", "rounding"), list(zip(FLOATS * 2, integers.ROUND)))
def test_casts_from_floats_to_integers(source, rounding):
    def oracle(value, dtype):
        if not math.isfinite(value):
            return limits(dtype)[value > 0]
        return saturate(integers.ROUND[rounding](Fraction(value)) + 3, dtype)

    x = float_samples(source)
    check(
        lambda x: [q.cast(x, t, rounding=rounding, zero_point=3) for t in TYPES],
        [x],
        [array([oracle(float(value), t) for value in x], t) for t in TYPES],
    )


@pytest.mark.parametrize("half", FLOATS[:2])
def test_every_half_and_every_tie_between_two(half):
    every = np.arange(2**16).astype("uint16").view(half)
    wide = every.astype("float32")
    check(lambda x: x.to("float32"), [every], [one_nan(wide)])
    ties = wide[:-1] / 2 + wide[1:] / 2
    x = np.concatenate([wide, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)])
    check(lambda x: x.to(half), [x], [one_nan(x.astype(half))])


def test_bitcast_and_table():
    codes = np.arange(-128, 128).astype("int8")
    entries = np.random.default_rng(0).integers(-(2**15), 2**15, 256).astype("int16")
    expected = [codes.view("uint8"), entries]
    check(lambda x: (q.bitcast(x, "uint8"), q.table(x, entries)), [codes], expected)
