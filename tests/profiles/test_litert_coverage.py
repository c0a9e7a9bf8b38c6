"""The three LiteRT profiles say truly which ops they do not model."""

import numpy as np
import pytest
from numpy import int8, int16

import qdialect as qd
from qdialect import q

EVERY = {"litert", "tflite-micro", "xnnpack"}


def small_sum(x, **settings):
    return q.add(x, q.constant(1, qd.quantized(int8, 1e-6)), **settings)


CASES = {
    "int8 add": (lambda x, **settings: q.add(x, x, **settings), int8, 8, set()),
    "int16 add": (lambda x, **settings: q.add(x, x, **settings), int16, 8, {"xnnpack"}),
    "add beyond the ratios of XNNPACK": (small_sum, int8, 8, {"xnnpack"}),
    "int16 sub": (lambda x, **settings: q.sub(x, x, **settings), int16, 8, set()),
    "int8 tanh": (q.tanh, int8, 8, set()),
    "int16 tanh": (q.tanh, int16, 8, EVERY),
    "sqrt": (q.sqrt, int8, 8, {"tflite-micro"}),
    "recip": (q.recip, int8, 8, EVERY),
    "softmax": (q.softmax, int8, 8, set()),
    "long softmax": (q.softmax, int8, 5000, {"xnnpack"}),
}


@pytest.mark.parametrize("case", CASES)
def test_unmodelled_ops(case):
    op, dtype, size, expected = CASES[case]
    to = qd.quantized(dtype, 1 / 256, -128 * (dtype == int8))
    source = qd.tensor([1, size], qd.quantized(dtype, 0.01))
    module = qd.build(lambda x: op(x, to=to), source)
    inputs = [[np.ones((1, size), dtype)]]
    reports = {name: qd.diff(module, inputs, profile=name, against="onnx") for name in EVERY}
    found = {name for name in EVERY if any(row.unmodelled for row in reports[name].layers)}
    assert found == expected
