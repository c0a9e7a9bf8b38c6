"""Floats are added in one stated order, and the manual's bounds on their error hold."""

import math
from fractions import Fraction

import numpy as np
import pytest

import qdialect as qd
from qdialect import q
from support import backends
from support.products import conv_sums

EVERY_WAY = ("evaluator", "compiled", "generic")


def cancelling(seed, shape, dtype):
    """Floats of which a few huge ones cancel, so that any change of order shows."""
    rng = np.random.default_rng(seed)
    huge = rng.choice([1e30, -1e30], shape)
    return np.where(rng.random(shape) < 0.1, huge, rng.normal(size=shape)).astype(dtype)


def stated_sum(rows):
    """The manual's order, in plain Python, for a list of rows."""
    sums = [0.0] * 8
    for row in rows:
        for position, term in enumerate(row):
            sums[position % 8] += float(term)
    while half := len(sums) // 2:
        sums = [a + b for a, b in zip(sums[:half], sums[half:])]
    return sums[0]


def test_huge_terms_that_cancel():
    x = np.float32([1e30, -1e30, 1, *[0] * 13])
    module = qd.build(q.reduce_sum, qd.tensor([16], "float32"))
    backends.check(module, [x], np.float32(0), backends.ALL)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_sums_follow_the_stated_order_in_any_layout(dtype, is_transposed):
    x = cancelling(0, (5, 3, 21), dtype)
    expected = (
        [[stated_sum([row]) for row in plane] for plane in x],
        [stated_sum([plane.ravel()]) for plane in x],
        [stated_sum(x[:, j]) for j in range(3)],
        [stated_sum(x[..., k].reshape(-1, 1)) for k in range(21)],
    )

    def main(given):
        x = q.transpose(given) if is_transposed else given
        return [q.reduce_sum(x, axes) for axes in ([2], [1, 2], [0, 2], [0, 1])]

    given = np.ascontiguousarray(x.T) if is_transposed else x
    module = qd.build(main, qd.tensor(given.shape, dtype))
    backends.check(module, [given], tuple(np.array(e, dtype) for e in expected), EVERY_WAY)


def test_a_column_has_the_same_sum_alone():
    x = cancelling(1, (40, 3), "float64")
    run = qd.compile(qd.build(lambda x: q.reduce_sum(x, 0), qd.tensor([40, None], "float64")))
    backends.same_bits(run(x[:, :1]), run(x)[:1])


@pytest.mark.parametrize(("groups", "inputs"), [(1, 4), (4, 1), (2, 2)])
def test_products_are_added_one_by_one(groups, inputs):
    x, bias = cancelling(2, (1, 5, 6, 4), "float32"), np.float32([1, 2, 3, 4])
    w = np.random.default_rng(3).choice(np.float32([1, -1]), (4, 3, 3, inputs))
    expected = np.zeros((1, 3, 4, 4))
    for i, j, c in np.ndindex(w.shape[1:]):
        one_tap = np.zeros(w.shape)
        one_tap[:, i, j, c] = w[:, i, j, c]
        expected += conv_sums(x.astype(float), one_tap, [1, 1], [1, 1], [0] * 4, groups)
    module = qd.build(lambda x: q.conv(x, w, bias, groups=groups), qd.tensor(x.shape, "float32"))
    backends.check(module, [x], (expected + bias).astype(np.float32), EVERY_WAY)


def test_the_error_of_a_sum():
    x = cancelling(4, (200, 300), "float32")
    sums = qd.evaluate(qd.build(lambda x: q.reduce_sum(x, 1), qd.tensor(x.shape, "float32")), x)
    for row, found in zip(x.tolist(), sums):
        allowed = np.spacing(abs(found)) / 2 + len(row) * 2.0**-53 * math.fsum(map(abs, row))
        assert abs(Fraction(float(found)) - sum(map(Fraction, row))) <= allowed


@pytest.mark.parametrize("deviation", [0.5, 2, 8])
def test_the_error_of_a_softmax(deviation):
    x = np.random.default_rng(5).normal(0, deviation, (2000, 50)).astype(np.float32)
    found = qd.evaluate(qd.build(q.softmax, qd.tensor(x.shape, "float32")), x)
    gaps = x.max(1, keepdims=True).astype(float) - x
    exact = np.exp(-gaps) / np.exp(-gaps).sum(1, keepdims=True)
    ulps = abs(found - exact) / np.spacing(exact.astype(np.float32))
    assert (ulps <= 4 + gaps).all()
