"""Arithmetic on extents agrees with arithmetic on the numbers that they stand for."""

import operator

import pytest
from hypothesis import given
from hypothesis import strategies as st

import qdialect as qd
from qdialect.ir.extents import evaluate, exact_quotient, parse_extent, symbol, upper_bound

SIZES = {"a": 7, "b": 12}


def _combine(children):
    def apply(function, x, y):
        return function(x[0], y[0]), function(x[1], y[1])

    functions = st.sampled_from([operator.add, operator.mul])
    divisors = st.integers(1, 9).map(lambda n: (n, n))
    dividing = st.sampled_from([operator.floordiv, operator.mod])
    return st.builds(apply, functions, children, children) | st.builds(
        apply, dividing, children, divisors
    )


LEAVES = st.sampled_from([*((symbol(s), n) for s, n in SIZES.items()), (0, 0), (3, 3), (8, 8)])
PAIRS = st.recursive(LEAVES, _combine, max_leaves=6)
"""An extent and its value."""


@given(PAIRS, PAIRS)
def test_extents(x, y):
    (a, a_value), (b, b_value) = x, y
    assert evaluate(a - b, SIZES.get) == a_value - b_value
    assert parse_extent(str(a - b)) == a - b
    assert b == 0 or exact_quotient(a * b, b) == a
    assert evaluate(upper_bound([a, b]), SIZES.get) >= max(a_value, b_value)


def test_what_does_not_divide_or_parse():
    assert exact_quotient(symbol("a") * 3, 2) is exact_quotient(symbol("a"), symbol("b")) is None
    with pytest.raises(qd.Error, match="not a sum of products"):
        parse_extent("print(1)")
