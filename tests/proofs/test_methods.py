"""Each method against the plain evaluation of every input, on random expressions."""

import functools
import operator
import random

import numpy as np
import pytest

import qdialect as qd
from qdialect import q
from qdialect.ir import dtypes, program
from qdialect.ir.differences import differing
from qdialect.proofs import steps
from qdialect.proofs.claims import Claim, Clock, Proof
from qdialect.proofs.graph import Graph, input_nodes
from qdialect.proofs.ranks import from_ranks, to_ranks

ROUNDINGS = ["floor", "toward_zero", "half_up", "half_away", "half_even", "double"]
INTEGERS = ["int4", "int8", "uint8", "int16", "uint32", "int64"]
BINARY = [operator.add, operator.sub, operator.mul, operator.truediv, q.min, q.max]
BITWISE = [operator.and_, operator.or_, operator.xor, operator.lshift, operator.rshift]


def expression(draw, x, depth, floats):
    """A random function of `x`, of the same type."""
    if not depth:
        return x
    a, b = (expression(draw, x, draw.randrange(depth), floats) for _ in "ab")
    is_float = x.dtype.kind == "f"
    if draw.random() < 0.5:
        numbers = [0.0, -0.0, 0.3, -2, 1e38, np.inf] if is_float else [0, 1, 2, 3, 7]
        b = q.constant(draw.choice(numbers), x.dtype)
    rounding, predicate = draw.choice(ROUNDINGS), draw.choice(["eq", "ne", "lt", "ge"])
    forms = [functools.partial(f, a, b) for f in BINARY + ([] if is_float else BITWISE)]
    forms += [lambda: -a, lambda: abs(a), lambda: q.clamp(x, b, a)]
    forms += [lambda: q.select(q.compare(a, predicate, b), x, b)]
    if is_float:
        forms += [lambda: q.sqrt(a), lambda: q.fma(a, b, x)]
        forms += [lambda: q.cast(a, "int8", rounding=rounding).to(x.dtype)]
        forms += [lambda: q.bitcast(q.bitcast(a, "int32") - 5, "float32")] * 2
        return draw.choice(forms)()
    other = draw.choice(INTEGERS + ["bool"] + ["float32"] * 3 * floats)
    forms += [lambda: expression(draw, a.to(other), (other != "bool") * 2, floats).to(x.dtype)] * 4
    forms += [lambda: q.leading_zeros(a), lambda: q.requant(a, b, x, rounding=rounding, to=x.dtype)]
    multiplier, shift = draw.randint(-(2**34), 2**34), draw.randint(28, 40)
    forms += [lambda: q.requant(a, multiplier, shift, rounding=rounding, to=x.dtype)] * 2
    return draw.choice(forms)()


def claim_of(dtype, *functions):
    modules = [qd.build(function, qd.tensor([None], dtype)) for function in functions]
    entries = list(map(program.entry_function, modules))
    graph = Graph(input_nodes(entries[0]), lambda u, v: False)
    return Claim(*(graph.add(entry)[0] for entry in entries)), modules[0]


@pytest.mark.parametrize("dtype", ["int8", "uint8", "float32"])
def test_interval_arithmetic_bounds_every_value(dtype):
    generator = np.random.default_rng(0)
    # Runs of neighbouring values: for floats around the zeros, the infinities and a few others.
    centres = np.array([0, np.inf, -np.inf, 0.5, -2.5, 3.4028235], "f4")
    starts = to_ranks(centres) - 20 if dtype == "float32" else np.arange(0, 216, 43, "u8")
    ranks = starts[:, None] + np.arange(40, dtype="u8")
    for seed in range(150):
        f = functools.partial(
            lambda x, seed: expression(random.Random(seed), x, 3, True), seed=seed
        )
        claim, module = claim_of(dtype, lambda x: f(x), lambda x: x)  # noqa: B023
        if None not in claim.left.shape:
            continue
        values = qd.evaluate(module, from_ranks(ranks.ravel(), np.dtype(dtype))).reshape(
            ranks.shape
        )
        rows = generator.integers(len(starts), size=60)
        first, last = np.sort(generator.integers(40, size=(2, 60)), axis=0)
        piece = steps._Bounds(ranks[rows, first], ranks[rows, last])
        low, high = steps._bounds_of_sides(claim, piece, np.zeros(60, int))[0]
        for n in range(60):
            inside = values[rows[n], first[n] : last[n] + 1]
            nearest = from_ranks(to_ranks(inside).clip(low[n], high[n]), inside.dtype)
            assert not differing(inside, nearest).any(), (seed, qd.to_text(module))


@pytest.mark.sampled(1)
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_the_solver_gives_each_op_the_meaning_that_the_evaluator_does(dtype):
    pytest.importorskip("z3")
    from qdialect.proofs.solver import solve

    everything = dtypes.domain(np.dtype(dtype))
    for seed in range(40):

        def f(x, seed=seed):
            return expression(random.Random(seed), x, 3, False) ^ (x & 0)

        entries = qd.evaluate(qd.build(f, qd.tensor([256], dtype)), everything)
        claim, _ = claim_of(dtype, f, lambda x: q.table(x, entries))  # noqa: B023
        assert isinstance(solve(claim, 60), Proof), seed


def test_the_solver_and_the_steps_take_a_users_rounding():
    pytest.importorskip("z3")
    from qdialect.proofs.solver import solve

    @qd.register_rounding
    def odd_for_proofs(product, shift):
        return (product >> shift) | ((product & ((1 << shift) - 1)) != 0)

    def rounded(x):
        return q.requant(x, 1, 4, rounding="odd_for_proofs", to="int32")

    claim, _ = claim_of("int32", rounded, lambda x: (x >> 4) | (x & 15 != 0))
    assert isinstance(solve(claim, 60), Proof)
    claim, _ = claim_of("int16", rounded, lambda x: (x.to("int32") >> 4) | 1)
    [x] = steps.compare_steps(claim, Clock(60)).values.values()
    assert x % 32 == 0
