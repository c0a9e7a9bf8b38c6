"""A `?` batch, row count or length of a sum compiles once, and equals the evaluator at any size."""

import numpy as np
import pytest

import qdialect as qd
from qdialect import control, q
from qdialect.lowering.jit import variants
from qdialect.ops import indexing
from support.backends import same_bits

RANDOM = np.random.default_rng(0)
CODES, PROBABILITIES = qd.quantized("int8", 0.05, 3), qd.quantized("int8", 1 / 256, -128)
WEIGHTS = qd.quantized("int8", 0.002)


def weights(*shape):
    return q.constant(RANDOM.integers(-127, 128, shape, np.int8), WEIGHTS)


def classifier(x):
    hidden = q.fully_connected(x, weights(70, 37), to=CODES, profile="litert")
    return q.softmax(hidden, to=PROBABILITIES, profile="litert")


def network(x):
    x = q.conv(x, weights(40, 3, 3, 33), padding=[1, 1, 1, 1], to=CODES)
    x = q.conv(x, weights(40, 3, 3, 1), groups=40, strides=[2, 2], padding=[0, 0, 1, 1], to=CODES)
    x = q.average_pool(q.max_pool(x, [2, 2]), [2, 2], to=CODES)
    return q.fully_connected(q.reshape(x, [None, 40]), weights(5, 40), to=CODES)


def attention(queries, past, new):
    keys = q.concatenate([past, new], 1)
    scores = q.softmax(q.matmul(queries, q.transpose(keys, [0, 2, 1])))
    return q.matmul(scores, keys), keys


def extremes(x):
    return [f(x, axes) for f in (q.reduce_max, q.reduce_sum) for axes in ([0], [1], [0, 1])]


def looped(x):
    return control.for_loop(3, lambda _, y: y - q.reduce_max(y, 0, keep_axes=True), x)


def looked_up(table, x):
    indices = x & 1
    return indexing.gather(q.pad(table, [1, 0], [1, 0], 0), indices), indexing.size(x, 0)


# Each has a program, and the type and shape of each input. A letter is a `?`.
PROGRAMS = {
    "classifier": (classifier, [(CODES, ["n", 37])]),
    "two batch axes": (classifier, [(CODES, ["n", "m", 37])]),
    "network": (network, [(CODES, ["n", 6, 6, 33])]),
    "attention": (attention, [("float32", [2, size, 12]) for size in "nmn"]),
    "integer matmul": (q.matmul, [("int8", ["n", "m"]), ("int8", ["m", "k"])]),
    "integer reductions": (extremes, [("int16", ["n", "m"])]),
    "float reductions": (extremes, [("float32", ["n", "m"])]),
    "loop": (looped, [("int32", ["n", 5])]),
    "gather": (looked_up, [("int8", ["n", 3]), ("int32", ["m"])]),
}
SIZES = [(1, 1, 1), (0, 3, 2), (3, 0, 2), (2, 5, 0), (7, 9, 17), (33, 70, 65)]


def build(name):
    body, inputs = PROGRAMS[name]
    types = (qd.tensor([None if isinstance(n, str) else n for n in s], e) for e, s in inputs)
    return qd.build(body, *types)


def random_inputs(name, infos, sizes):
    named = dict(zip("nmk", sizes))
    return [
        (RANDOM.uniform(-1, 1, [named.get(n, n) for n in shape]) * 127).astype(info.dtype)
        for info, (_, shape) in zip(infos, PROGRAMS[name][1])
    ]


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


@pytest.mark.sampled(9)
@pytest.mark.parametrize("options", [{"threads": 2}, {"cpu": "generic"}], ids=str)
@pytest.mark.parametrize("name", PROGRAMS)
def test_one_compile_serves_every_size(name, options, monkeypatch):
    run = qd.compile(module := build(name), **options)
    monkeypatch.delattr(variants, "binary_for")
    for sizes in SIZES:
        inputs = random_inputs(name, run.inputs, sizes)
        expected = as_tuple(qd.evaluate(module, *inputs))
        for result, wanted in zip(as_tuple(run(*inputs)), expected, strict=True):
            same_bits(result, wanted, f"at {sizes}")


def test_sizes_that_disagree_are_refused():
    run = qd.compile(build("integer matmul"))
    with pytest.raises(qd.Error, match=r"must have shape \[3, 2\]"):
        run(np.zeros((2, 3), np.int8), np.zeros((4, 2), np.int8))


def test_specializations_share_their_weights_and_are_bounded(monkeypatch):
    monkeypatch.setattr(variants, "MAX_SPECIALIZATIONS", 2)
    convolve = lambda x: q.conv(x, weights(16, 2, 8), to=CODES)  # noqa: E731
    run = qd.compile(module := qd.build(convolve, qd.tensor([1, None, 8], CODES)))
    counts = []
    for length in (20, 30, 40):
        x = RANDOM.integers(-128, 128, (1, length, 8), np.int8)
        same_bits(run(x), qd.evaluate(module, x))
        counts.append(len(run._variants._constants))
    assert len(run._variants._specialized) == 2
    assert counts[0] == counts[-1] > 0
