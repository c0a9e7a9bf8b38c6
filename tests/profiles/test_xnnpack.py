"""The `xnnpack` profile against LiteRT with its default delegate."""

import itertools

import numpy as np
import pytest
from numpy import float32, int8, uint8

import qdialect as qd
from qdialect import q
from support import data
from support.backends import check
from support.recipes import check_recipe
from support.runtimes import run_xnnpack
from support.tflite_writer import Tensor, binary, options, single


@pytest.mark.sampled(16)
@pytest.mark.parametrize("triple", data.SCALE_TRIPLES)
@pytest.mark.parametrize("code", ["ADD", "SUB", "MUL"])
@pytest.mark.parametrize("dtype", [int8, uint8])
def test_all_pairs(dtype, code, triple):
    grids, inputs = data.grids(triple, [dtype] * 3), data.all_pairs(dtype, dtype)
    expected = run_xnnpack(binary(code, *(Tensor([65536], *grid) for grid in grids)), inputs)
    check_recipe(getattr(q, code.lower()), "xnnpack", grids, inputs, expected, triple == "tenths")


@pytest.mark.parametrize("activation, low, high", [("RELU6", 0, 6), ("RELU_N1_TO_1", -1, 1)])
@pytest.mark.parametrize("scale, zero_point", [(0.4, -5), (2.0, 4), (4.0, -5), (0.013, 2)])
def test_fused_activation(scale, zero_point, activation, low, high):
    def op(a, b, **options):
        return q.clamp(q.add(a, b, **options), low, high, **options)

    grids = [(int8, 0.1, 3), (int8, 0.05, -7), (int8, scale, zero_point)]
    model = binary("ADD", *(Tensor([65536], *grid) for grid in grids), activation)
    inputs = data.all_pairs(int8, int8)
    check_recipe(op, "xnnpack", grids, inputs, run_xnnpack(model, inputs))


def check_unary(op, code, grids, run_time=False, table=None, delegated=True):
    inputs = [data.every_code(grids[0][0])]
    model = single(code, [Tensor([256], *grids[0])], Tensor([256], *grids[1]), table)
    expected = run_xnnpack(model, inputs, [] if delegated else [code])
    check_recipe(op, "xnnpack", grids, inputs, expected, run_time)


@pytest.mark.parametrize("scales", [(0.25, 1.0), (0.1, 0.2), (0.07, 0.013), (0.013, 0.07)])
@pytest.mark.parametrize("dtypes", list(itertools.product([int8, uint8], repeat=2)))
def test_requantize(dtypes, scales):
    grids = [(t, s, data.zero_point(t, z)) for t, s, z in zip(dtypes, scales, (4, -3))]
    check_unary(q.quantize, "QUANTIZE", grids, scales == (0.25, 1.0), None, len(set(dtypes)) == 1)


@pytest.mark.parametrize("ratio, delegated", [(0.0039, False), (2**-8, True), (130.3, False)])
def test_requantize_at_the_ends_of_the_range(ratio, delegated):
    check_unary(q.quantize, "QUANTIZE", [(int8, ratio, 127), (int8, 1, -9)], True, None, delegated)


@pytest.mark.parametrize(
    "scale, alpha, delegated", [(0.1, 0.3, True), (0.7, -0.2, True), (0.06, 0.01, False)]
)
@pytest.mark.parametrize("dtype", [int8, uint8])
def test_leaky_relu(dtype, scale, alpha, delegated):
    def op(x, **settings):
        return q.leaky_relu(x, float32(alpha), **settings)

    grids = [(dtype, s, data.zero_point(dtype, z)) for s, z in [(scale, 70), (0.2, 5)]]
    table = options("LeakyRelu", alpha=alpha)
    check_unary(op, "LEAKY_RELU", grids, dtype == int8, table, delegated)


def test_logistic_near_ties(model_file):
    x, y = data.every_code(int8), Tensor([256], int8, 1 / 256, -128)
    for code in range(129, 256, 5):
        # At this scale, an input of 100 is within a rounding error of a tie.
        scale = np.log((code + 0.5) / (255.5 - code)) / 100
        model = single("LOGISTIC", [Tensor([256], int8, scale)], y)
        module = qd.load(model_file(model), profile="xnnpack")
        check(module, [x], run_xnnpack(model, [x]), ["evaluator"])


@pytest.mark.parametrize("scale", [1 / 64, 0.1, 0.0371, 1 / 256])
@pytest.mark.parametrize("dtype", [int8, uint8])
def test_activations(dtype, scale):
    source = dtype, scale, data.zero_point(dtype, 3)
    check_unary(q.sigmoid, "LOGISTIC", [source, (dtype, 1 / 256, data.zero_point(dtype, -128))])
    check_unary(q.tanh, "TANH", [source, (dtype, 1 / 128, data.zero_point(dtype, 0))])


@pytest.mark.parametrize("scale", [1.0, 0.1, 0.0371])
@pytest.mark.parametrize("dtype", [int8, uint8])
def test_quantize_and_dequantize(dtype, scale):
    grid = dtype, scale, data.zero_point(dtype, -3)
    to, reals, codes = qd.quantized(*grid), data.near_ties(scale), data.every_code(dtype)
    module = qd.build(
        lambda x, y: [q.quantize(x, to, profile="xnnpack"), q.dequantize(y, profile="xnnpack")],
        qd.tensor([None], float32),
        qd.tensor([None], to),
    )
    quantize = single("QUANTIZE", [Tensor(reals.shape, float32)], Tensor(reals.shape, *grid))
    dequantize = single("DEQUANTIZE", [Tensor([256], *grid)], Tensor([256], float32))
    check(
        module, [reals, codes], (run_xnnpack(quantize, [reals]), run_xnnpack(dequantize, [codes]))
    )
