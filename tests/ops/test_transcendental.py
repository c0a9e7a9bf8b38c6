"""The stated error of each transcendental, and the conversions of f16 and bf16."""

import bisect
import math
from fractions import Fraction

import numpy as np
import pytest
from ml_dtypes import bfloat16
from numpy import float16, float32, float64, int64, longdouble

import qdialect as qd
from qdialect import q
from qdialect.ir.registry import OPS
from support.backends import check

BACKENDS = ("evaluator", "compiled", "generic")
STATED_ULPS = {"exp": 1, "sigmoid": 3, "tanh": 3, "rsqrt": 1.5, "log": 1, "erf": 3, "elu": 2}
"""As docs/numerics.md has them."""
FUNCTIONS = {
    "exp": np.exp,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "tanh": np.tanh,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "log": np.log,
    "erf": lambda x: np.vectorize(math.erf)(x).astype(longdouble),
    "elu": lambda x: np.where(x < 0, np.expm1(x), x),
}


def arguments(dtype):
    """Of every magnitude, and densely where results are subnormal or about to overflow."""
    rng, info, count = np.random.default_rng(0), np.finfo(dtype), 50_000
    least, normal, most = np.log(float64([info.smallest_subnormal, info.tiny, info.max]))
    ranges = [(-1, 1), (-20, 20), (least - 2, most + 2), (least - 2, normal), (most - 1, most + 1)]
    specials = np.array([0, np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal], dtype)
    patterns = np.frombuffer(rng.bytes(count * info.bits // 8), dtype)
    dense = (rng.uniform(*ends, count).astype(dtype) for ends in ranges)
    return np.concatenate([specials, -specials, patterns, *dense])


@pytest.mark.parametrize("dtype", [float32, float64])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_error_in_ulps(name, dtype):
    info = np.finfo(dtype)
    if np.finfo(longdouble).nmant < info.nmant + 8:
        pytest.skip("long double is too narrow here to judge f64")
    x, module = arguments(dtype), qd.build(getattr(q, name), qd.tensor([None], dtype))
    y = qd.evaluate(module, x)
    check(module, [x], y, BACKENDS[1:])
    with np.errstate(all="ignore"):
        exact = FUNCTIONS[name](x.astype(longdouble))
        rounded = exact.astype(dtype)
    is_special = ~np.isfinite(rounded) | (x == 0)
    np.testing.assert_array_equal(y[is_special], rounded[is_special])
    np.testing.assert_array_equal(np.signbit(y[y == 0]), np.signbit(rounded[y == 0]))
    y, exact = y[~is_special], exact[~is_special]
    exponent = np.frexp(np.maximum(abs(exact), info.tiny))[1]
    ulps = abs(y - exact) / np.ldexp(longdouble(1), exponent - 1 - info.nmant)
    assert ulps.max() <= STATED_ULPS[name] == OPS[f"q.{name}"].ULPS


def check_cast(x, expected):
    """NaNs come out as the positive quiet one."""
    if expected.dtype.kind != "i":
        with np.errstate(invalid="ignore"):
            expected = np.where(np.isnan(expected), expected.dtype.type(np.nan), expected)
    module = qd.build(lambda x: q.cast(x, expected.dtype), qd.tensor([None], x.dtype))
    check(module, [x], expected, BACKENDS)


def every_value(half):
    return np.arange(65536, dtype=np.uint16).view(half)


def steps(half):
    """The finite values from 0 up, then the power of two that infinity takes the place of."""
    values = every_value(half)[: half(np.inf).view(np.uint16)].astype(float64)
    return np.append(values, 2 * values[-1] - values[-2])


def ties(half):
    return (steps(half)[:-1] + steps(half)[1:]) / 2


def nearest(x, half):
    """Exact, where ml_dtypes would round twice on its way through float32."""
    bounds = ties(half).tolist()

    def bits(value):
        index = bisect.bisect_left(bounds, abs(value))
        is_tie = index < len(bounds) and Fraction(bounds[index]) == abs(value)
        return index + (is_tie and index % 2) | (value < 0) << 15

    return np.array([bits(value) for value in x.tolist()], np.uint16).view(half)


@pytest.mark.parametrize("half", [float16, bfloat16])
class TestHalves:
    @pytest.mark.parametrize("target", [float32, float64, float16, bfloat16])
    def test_every_value(self, half, target):
        with np.errstate(all="ignore"):
            if target is not half:
                check_cast(every_value(half), every_value(half).astype(float32).astype(target))
            else:
                wide = every_value(half).astype(float32)
                check_cast(wide, wide.astype(half))

    def test_every_value_to_an_integer(self, half):
        with np.errstate(all="ignore"):
            wide = np.nan_to_num(every_value(half).astype(float64), nan=-(2**31))
        check_cast(every_value(half), wide.clip(-(2**31), 2**31 - 1).astype(np.int32))

    @pytest.mark.parametrize("source", [float32, float64])
    def test_floats_at_and_beside_every_tie(self, half, source):
        at = ties(half).astype(source)
        x = np.concatenate([at, np.nextafter(at, 0), np.nextafter(at, np.inf)])
        check_cast(np.append(x, -x), np.append(expected := nearest(x, half), -expected))

    def test_integers_at_and_beside_every_tie(self, half):
        at = ties(half)[(ties(half) >= 1) & (ties(half) < 2**63)].astype(int64)
        x = np.concatenate([at - 1, at, at + 1, [2**63 - 1]])
        x = np.concatenate([x, -x, [-(2**63)]])
        check_cast(x, nearest(x, half))
