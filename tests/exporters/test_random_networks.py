"""Chains of layers. A runtime's optimizer rewrites across them, which no single layer shows."""

import random
import warnings

import numpy as np
import pytest

import qdialect as qd
from qdialect import q
from support.backends import same_bits
from support.data import IS_SWEEP, random_codes, zero_point
from support.saving import bias, run_saved, weights, with_profile

SHAPE = (2, 4, 4, 4)

SEEDS = range(300) if IS_SWEEP else range(15)


def random_network(seed):
    rng = random.Random(seed)
    dtype = rng.choice(["int8", "int8", "int8", "uint8"])
    probability = qd.quantized(dtype, 1 / 256, zero_point(dtype, -128))

    def grid():
        scale = rng.choice([0.05, 0.1, 0.2, rng.uniform(0.03, 0.3)])
        return qd.quantized(dtype, scale, zero_point(dtype, rng.randint(-40, 40)))

    def combined(a, b):
        return rng.choice([q.add, q.add, q.mul, q.sub])(*rng.sample([a, b], 2), to=grid())

    same = {"padding": [1] * 4}
    layers = [
        lambda a, b: q.conv(a, weights((4, 3, 3, 4), dtype), bias(4), to=grid(), **same),
        lambda a, b: q.conv(a, weights((4, 3, 3, 1), dtype), groups=4, to=grid(), **same),
        lambda a, b: q.fully_connected(a, weights((4, 4), dtype), bias(4), to=grid()),
        *[combined] * 4,
        lambda a, b: combined(a, q.constant(random_codes(3, dtype, 4), grid())),
        lambda a, b: combined(a, q.mean(b, [1, 2], keep_axes=True, to=grid())),
        lambda a, b: q.quantize(rng.choice([a, q.dequantize(a)]), grid()),
        lambda a, b: q.relu(a, to=rng.choice([None, grid()])),
        lambda a, b: q.clamp(a, rng.choice([0, -99]), 6),
        lambda a, b: rng.choice([q.max_pool, q.average_pool])(a, [3, 3], **same),
        lambda a, b: q.transpose(a, [0, *rng.sample([1, 2, 3], 3)]),
        lambda a, b: q.concatenate([a[:, :2], q.quantize(b, a.element)[:, 2:]], 1),
        lambda a, b: q.pad(a[:, 1:], [0] * 4, [0, 1, 0, 0]),
        lambda a, b: rng.choice([q.sigmoid, q.softmax])(a, to=probability),
    ]

    def main(x):
        tensors = [x]
        for _ in range(rng.randint(2, 7)):
            tensors.append(rng.choice(layers)(tensors[-1], rng.choice(tensors)))
        return tensors[-1], rng.choice(tensors)

    return qd.build(main, qd.tensor(SHAPE, grid())), random_codes(seed, dtype, SHAPE)


@pytest.mark.parametrize(("suffix", "profile"), [("onnx", "onnxruntime"), ("tflite", "litert")])
def test_the_runtime_gives_our_bits_unless_a_warning_says_otherwise(suffix, profile, tmp_path):
    warned = 0
    for seed in SEEDS:
        (module, x), path = random_network(seed), tmp_path / f"saved.{suffix}"
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always")
            qd.save(with_profile(module, profile), path)
        results, warned = run_saved(path, [x]), warned + bool(said)
        for result, expected in zip(results, qd.evaluate(module, x), strict=True):
            if not said:
                same_bits(result, expected, f"seed {seed}")
    assert warned < len(SEEDS) / 4


def test_a_transpose_before_an_int8_product_does_not_undo_its_fusion(tmp_path):
    grids = [qd.quantized("int8", *grid) for grid in ((0.1, 1), (0.1, -2), (0.2, 3))]

    def main(x):
        return q.mul(q.average_pool(x, [3, 3], padding=[1] * 4, to=grids[1]), x, to=grids[2])

    module = with_profile(qd.build(main, qd.tensor([8, 16, 16, 16], grids[0])), "onnxruntime")
    qd.save(module, path := tmp_path / "saved.onnx")
    x = random_codes(0, np.int8, (8, 16, 16, 16))
    same_bits(run_saved(path, [x]), expected := qd.evaluate(module, x))
    same_bits(qd.evaluate(qd.load(path, profile="onnxruntime"), x), expected)
