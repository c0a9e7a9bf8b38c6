"""`q.requant` against Python's unbounded integers."""

from itertools import cycle, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import qdialect as qd
from qdialect import q
from support import backends, integers
from support.integers import ROUNDINGS, TYPES, array, samples

MULTIPLIERS = [-(2**63), 2**63 - 1, 1518500250, -3, 0]
SHIFTS = [0, 1, 31, 32, 63, 64, 126, 127, 200]


def check(values, source, cases, which=("evaluator", "folder", "compiled")):
    """Each case is (multiplier, shift, rounding, zero point, result type)."""
    module = qd.build(
        lambda x: [q.requant(x, m, s, rounding=r, zero_point=z, to=t) for m, s, r, z, t in cases],
        qd.tensor([None], source),
    )
    expected = (array([integers.requant(x, *case) for x in values], case[-1]) for case in cases)
    backends.check(module, [array(values, source)], tuple(expected), which)


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_widest_products(rounding):
    pairs = product(MULTIPLIERS[:2], [0, 63, 64, 126, 200])
    check(samples("int64"), "int64", [(m, s, rounding, 0, "int64") for m, s in pairs])


@pytest.mark.parametrize("source", TYPES)
def test_every_pair_of_types(source):
    roundings = cycle(ROUNDINGS[TYPES.index(source) % 6 :] + ROUNDINGS)
    cases = [(3 << 30, 33, r, -3, target) for target, r in zip(TYPES, roundings)]
    check(samples(source), source, cases)


@pytest.mark.parametrize("source", ["int8", "uint8", "int32"])
def test_ties(source):
    values = [integers.saturate(x, source) for x in range(-128, 256)]
    ratios = [(1, 2), (2**30, 33)]
    cases = [(m, s, r, 1, "int8") for (m, s), r in product(ratios, ROUNDINGS)]
    check(values, source, cases, backends.ALL)


@pytest.mark.sampled(2)
@pytest.mark.parametrize("source", ["int8", "int32", "int64", "uint64"])
def test_parameters_as_operands(source):
    rows = list(product(samples(source, 16), MULTIPLIERS, [-5, *SHIFTS], [0, -7]))
    dtypes = [source, "int64", "int32", "int8"]
    targets = list(zip(ROUNDINGS, cycle(["int64", "uint64", "int8"])))
    module = qd.build(
        lambda x, m, s, z: [q.requant(x, m, s, rounding=r, zero_point=z, to=t) for r, t in targets],
        *(qd.tensor([None], dtype) for dtype in dtypes),
    )
    expected = tuple(
        array([integers.requant(x, m, max(s, 0), r, z, t) for x, m, s, z in rows], t)
        for r, t in targets
    )
    backends.check(module, list(map(array, zip(*rows), dtypes)), expected)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_per_axis(axis):
    x = array(samples("int32", 27), "int32").reshape(3, 3, 3)
    multipliers, shifts = [2**30, -(2**63), 5], [31, 70, 0]
    module = qd.build(
        lambda x: [q.requant(x, multipliers, shifts, axis=axis, rounding=r) for r in ROUNDINGS],
        qd.tensor(x.shape, "int32"),
    )
    expected = tuple(np.empty_like(x) for _ in ROUNDINGS)
    for (result, rounding), at in product(zip(expected, ROUNDINGS), np.ndindex(x.shape)):
        parameters = multipliers[at[axis]], shifts[at[axis]]
        result[at] = integers.requant(int(x[at]), *parameters, rounding, 0, "int32")
    backends.check(module, [x], expected, ("evaluator", "folder", "compiled"))


def test_the_longest_shift():
    cases = [(2**63 - 1, 2**32 - 1, rounding, 7, "int8") for rounding in ROUNDINGS]
    module = qd.build(
        lambda x: [q.requant(x, m, s, rounding=r, zero_point=z, to=t) for m, s, r, z, t in cases],
        qd.tensor([], "int64"),
    )
    backends.check(module, [np.int64(-1)], tuple(np.int8([6, 7, 7, 7, 7, 7])))


any_i64 = st.integers(-(2**63), 2**63 - 1)
any_case = st.tuples(
    any_i64,
    st.integers(0, 130),
    st.sampled_from(ROUNDINGS),
    any_i64 | st.integers(-128, 255),
    st.sampled_from(TYPES),
)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.sampled_from(TYPES), st.lists(any_case, min_size=4, max_size=4))
def test_any_parameters(source, cases):
    check(samples(source), source, cases)
