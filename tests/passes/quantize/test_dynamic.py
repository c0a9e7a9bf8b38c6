"""Quantized weights under activations that are float, or are quantized at each call."""

import numpy as np
import pytest

import qdialect as qd
from qdialect import q
from support.post_training import floats, normal, ops, snr

WEIGHTS, BIAS = normal(1, 40, 8), normal(2, 8)
LAYER = floats(lambda x: q.matmul(x, WEIGHTS, BIAS), [None, None, 40])
ROWS = (
    normal(3, 2, 5, 40) * np.float32([1, 1000, 1e-3, 0, 1])[:, None]
    + np.float32([0, 0, 0, 0, 9])[:, None]
)


@pytest.mark.parametrize(
    ("bits", "symmetric", "power_of_two"),
    [(8, False, False), (8, True, False), (5, False, True), (16, False, False), (12, True, True)],
)
def test_each_row_gets_its_own_grid_and_the_sum_is_exact(bits, symmetric, power_of_two):
    whole = np.rint(40 * WEIGHTS).clip(-127, 127)
    whole[0] = 127  # So each channel has the scale 1, and its weights are their own codes.
    layer = floats(lambda x: x @ whole, [None, None, 40])
    options = {"symmetric_activations": symmetric, "power_of_two": power_of_two}
    module = qd.quantize(layer, [], activations="dynamic", activation_bits=bits, **options)

    low, high = ROWS.min(-1, keepdims=True, initial=0), ROWS.max(-1, keepdims=True, initial=0)
    scale = (
        np.maximum(-low, high) / (2 ** (bits - 1) - 1)
        if symmetric
        else (high - low) / (2**bits - 1)
    )
    scale = np.maximum(scale, np.float32(2**-60))
    if power_of_two:
        scale = np.float32(2 ** np.ceil(np.log2(scale, dtype=float)))
    steps, below = np.rint(ROWS / scale), np.rint(-low / scale)
    steps = steps if symmetric else steps.clip(-below, 2**bits - 1 - below)
    wanted = (steps.astype(np.int64) @ whole.astype(np.int64)).astype(np.float32) * scale
    np.testing.assert_array_equal(qd.evaluate(module, ROWS), wanted)


@pytest.mark.parametrize(
    ("options", "op_name", "least_decibels"),
    [
        ({"activations": "dynamic"}, "q.matmul", 41),
        ({"activations": "dynamic", "weight_bits": 3, "symmetric_weights": False}, "q.matmul", 14),
        ({"activations": "dynamic", "weight_bits": 4, "block_size": 16}, "q.block_matmul", 19),
        (
            {"activations": "float", "weight_bits": 2, "symmetric_weights": False},
            "q.block_matmul",
            8,
        ),
        ({"activations": "float", "weight_bits": 5, "block_size": 7}, "q.matmul", 28),
    ],
)
def test_a_row_has_the_same_bits_in_any_batch(options, op_name, least_decibels):
    module = qd.parse(qd.to_text(qd.quantize(LAYER, [], **options)))
    assert ops(module, op_name)
    assert least_decibels < snr(module, LAYER, [normal(4, 3, 9, 40)]) < least_decibels + 5
    run, wanted = qd.compile(module), qd.evaluate(module, ROWS)
    np.testing.assert_array_equal(run(ROWS), wanted)
    np.testing.assert_array_equal(run(ROWS[1:, 2:3]), wanted[1:, 2:3])


def test_padding_stays_zero_under_a_zero_point():
    layer = floats(lambda x: q.conv(x, normal(1, 4, 3, 3, 2), padding=[1] * 4), [2, 3, 3, 2])
    x = np.abs(normal(2, 2, 3, 3, 2)) * np.float32([1, 1e-4])[:, None, None, None]
    module = qd.quantize(layer, [], activations="dynamic")
    for got, wanted in zip(qd.compile(module)(x), qd.evaluate(layer, x)):
        np.testing.assert_allclose(got, wanted, atol=0.02 * np.abs(wanted).max())


@pytest.mark.parametrize("activations", ["dynamic", "float"])
def test_factors_that_are_computed_stay_in_float(activations):
    scores = floats(lambda a, b: q.softmax(a @ b), [4, 8], [8, 4])
    assert qd.to_text(qd.quantize(scores, [], activations=activations)) == qd.to_text(scores)
    layer = floats(lambda x, bias: q.matmul(x, WEIGHTS, bias), [4, 40], [8])
    module = qd.quantize(layer, [], activations=activations)
    assert 35 < snr(module, layer, [normal(3, 4, 40), 9 * BIAS]) < 55


@pytest.mark.parametrize("options", [{"weight_bits": 8}, {"weight_bits": 6, "block_size": 3}])
def test_a_table_is_quantized_on_request(options):
    lookup = qd.build(lambda ids: q.gather(WEIGHTS, ids), qd.tensor([None, None], "int64"))
    ids = np.int64([[0, 39, 7], [7, 1, 2]])
    assert qd.to_text(qd.quantize(lookup, [], activations="float")) == qd.to_text(lookup)
    module = qd.quantize(lookup, [], activations="float", layers={"q.gather": options})
    assert 35 < snr(module, lookup, [ids]) < 55
    np.testing.assert_array_equal(qd.compile(module)(ids), qd.evaluate(module, ids))
