"""`q.attention`: the evaluator against numpy, and compiled code against the evaluator."""

import numpy as np
import pytest
from numpy import float32

import qdialect as qd
from qdialect import q
from qdialect.ops.attention import exponential_parts
from support.backends import same_bits
from support.machines import check_on


def drawn(many, few, depth, size, queries, keys):
    rng = np.random.default_rng([many, queries, keys])
    shapes = (2, many, queries, depth), (2, few, keys, depth), (2, few, keys, size)
    counts = rng.integers(-1, keys + 3, (2, queries))
    bias = rng.normal(size=(many, 1, keys)).astype(float32)
    return *(rng.normal(size=shape).astype(float32) for shape in shapes), counts, bias


def program(many, few, depth, size, has_bias):
    shapes = [(None, heads, None, n) for heads, n in ((many, depth), (few, depth), (few, size))]
    return qd.build(
        lambda *x: q.attention(*x[:4], bias=x[4] if has_bias else None),
        *(qd.tensor(shape, "float32") for shape in shapes),
        qd.tensor([None, None], "int64"),
        qd.tensor([many, 1, None], "float32"),
    )


def test_it_is_the_softmax_of_the_keys_that_count():
    query, key, value, counts, bias = inputs = drawn(4, 2, 9, 5, 6, 20)
    result = qd.evaluate(program(4, 2, 9, 5, True), *inputs)
    for item, head, place in np.ndindex(2, 4, 6):
        seen = (item, head // 2, slice(max(counts[item, place], 0)))
        weights = np.exp(
            key[seen].astype(float) @ query[item, head, place] / 3 + bias[head, 0, seen[2]]
        )
        wanted = weights @ value[seen] / weights.sum() if weights.size else np.full(5, np.nan)
        np.testing.assert_allclose(result[item, head, place], wanted, atol=1e-6)


@pytest.mark.parametrize(
    "sizes, has_bias, options",
    [
        ((6, 2, 16, 32), False, {"threads": 2}),
        ((5, 1, 11, 37), True, {}),
        ((2, 1, 3, 2), True, {"cpu": "generic"}),
    ],
)
def test_compiled_code_for_any_lengths(sizes, has_bias, options):
    module = program(*sizes, has_bias)
    run = qd.compile(module, **options)
    for lengths in ((0, 3), (2, 0), (1, 1), (1, 70), (50, 33)):
        inputs = drawn(*sizes, *lengths)
        inputs[1][0, 0, 30:31], inputs[1][1, 0, 9:10, 0], inputs[2][1, 0, 20:] = (
            np.nan,
            1e38,
            np.inf,
        )
        same_bits(run(*inputs), qd.evaluate(module, *inputs))


def test_what_lies_beyond_the_count_has_no_effect():
    query, key, value, _, bias = drawn(2, 2, 8, 8, 3, 12)
    module, counts = program(2, 2, 8, 8, True), np.full((2, 3), 5)
    short = qd.evaluate(module, query, key[:, :, :5], value[:, :, :5], counts, bias[..., :5])
    key[:, :, 5:] = value[:, :, 5:] = bias[..., 5:] = np.nan
    lowered = qd.parse(qd.to_text(qd.run_passes(module, "q-to-kernels")))
    same_bits(qd.compile(lowered, reference=module)(query, key, value, counts, bias), short)


@pytest.mark.parametrize(
    "key, counts, message",
    [
        ((1, 3, 5, 8), 1, "do not fit keys"),
        ((1, 2, 5, 4), 1, "do not fit keys"),
        ((2, 5, 8), 1, "takes tensors"),
        ((1, 2, 5, 8), [1, 2], "must broadcast to"),
        ((1, 2, 5, 8), float32(1), "counts must be i32 or i64"),
    ],
)
def test_mistakes(key, counts, message):
    types = (qd.tensor(shape, "float32") for shape in ((1, 4, 3, 8), key))
    with pytest.raises(qd.Error, match=message):
        qd.build(lambda query, key: q.attention(query, key, key, counts), *types)


def test_the_weights_are_within_4_ulps():
    scores = np.linspace(-87, 0, 200_001, dtype=float32)
    series, carrying = exponential_parts(scores)
    weights = series * (carrying.view(np.int32) << 23).view(float32)
    assert (abs(weights - np.exp(scores.astype(float))) <= 4 * np.spacing(weights)).all()


@pytest.mark.parametrize("machine", ["x86-64-v3", "znver4", "neoverse-n1"])
def test_other_machines(machine):
    module, inputs = program(2, 2, 12, 20, True), drawn(2, 2, 12, 20, 7, 75)
    check_on(machine, module, inputs, qd.evaluate(module, *inputs))
