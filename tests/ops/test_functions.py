"""Element-wise functions and normalizations on plain tensors, against numpy in f64."""

import math

import numpy as np
import pytest

import qdialect as qd
from qdialect import q
from support.backends import check, same_bits

SPECIAL = np.float32(
    [0, -0.0, 0.5, -0.5, 1, -1, 2, -2, 3, -3, 1e-40, 1e30, np.inf, -np.inf, np.nan]
)


def run(function, *arrays):
    """The evaluator's result, which compiled code must give too."""
    module = qd.build(function, *(qd.tensor(x.shape, x.dtype) for x in arrays))
    result = qd.evaluate(module, *arrays)
    check(module, arrays, result, ["compiled"])
    return result


def samples(spread, shape=(2000,)):
    return np.random.default_rng(0).normal(0, spread, shape).astype(np.float32)


def assert_within_an_ulp(result, exact):
    rounded = exact.astype(np.float32)
    np.testing.assert_array_equal(np.isnan(result), np.isnan(rounded))
    is_number = ~np.isnan(rounded)
    np.testing.assert_array_max_ulp(result[is_number], rounded[is_number], 1)


@pytest.mark.parametrize("name", ["floor", "ceil"])
def test_whole_numbers_keep_the_sign_of_zero(name):
    x = np.append(samples(3), SPECIAL[:-1])
    same_bits(run(getattr(q, name), x), getattr(np, name)(x))


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_trigonometry_of_any_angle(name):
    x = np.concatenate([samples(3), samples(1e6), samples(1e30), SPECIAL])
    with np.errstate(all="ignore"):
        assert_within_an_ulp(run(getattr(q, name), x), getattr(np, name)(x.astype(float)))


def test_float_powers():
    bases, exponents = (grid.ravel() for grid in np.meshgrid(SPECIAL, SPECIAL))
    a, b = np.append(bases, abs(samples(9))), np.append(exponents, samples(5)[::-1])
    with np.errstate(all="ignore"):
        assert_within_an_ulp(run(q.pow, a, b), a.astype(float) ** b.astype(float))


def test_integer_powers_wrap():
    a, b = (grid.ravel().astype(np.int32) for grid in np.mgrid[-9:10, -3:40])
    exact = [x**y if y >= 0 else x**-y * (abs(x) == 1) for x, y in zip(a.tolist(), b.tolist())]
    same_bits(run(q.pow, a, b), np.uint32([n % 2**32 for n in exact]).view(np.int32))


@pytest.mark.parametrize("approximate", [False, True])
def test_gelu(approximate):
    x = samples(3)
    exact = [v / 2 * math.erfc(-v / math.sqrt(2)) for v in x.tolist()]
    result = run(lambda x: q.gelu(x, approximate=approximate), x)
    np.testing.assert_allclose(result, exact, 2e-5, 5e-4 if approximate else 1e-30)


def test_binary_functions():
    a, b = samples(3, (9, 20)), samples(1, (20,))
    same_bits(run(q.prelu, a, b), np.where(a < 0, a * b, a))
    same_bits(run(q.squared_difference, a, b), (a - b) ** 2)


@pytest.mark.parametrize("axis", [0, -1])
def test_normalizations(axis):
    x, along = samples(3, (7, 33)), {"axis": axis, "keepdims": True}
    wide = x.astype(float)
    expected = {
        q.log_softmax: wide - np.log(np.exp(wide).sum(**along)),
        q.l2_normalize: wide / np.linalg.norm(wide, **along),
        q.layer_norm: (wide - wide.mean(**along)) / np.sqrt(wide.var(**along) + 1e-5),
    }
    results = run(lambda x: [op(x, axis) for op in expected], x)
    np.testing.assert_allclose(results, list(expected.values()), 1e-5, 1e-6)
