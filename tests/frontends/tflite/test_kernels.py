"""Unusual types and scales: the reader gives the kernel's bits, or refuses the node."""

import numpy as np
import pytest
from ml_dtypes import int4
from numpy import float32, int8, int16, int32, int64, uint8

import qdialect as qd
from support.backends import check
from support.data import random_codes
from support.runtimes import run_litert, run_micro
from support.tflite_products import CONV, DENSE, DEPTHWISE, MATMUL, changed, product, with_inputs
from support.tflite_writer import Operator, Tensor, binary, integers, options, single, write

RUNTIMES = {"litert": run_litert, "tflite-micro": run_micro}


@pytest.fixture
def agrees(model_file):
    def compare(model, inputs, profile="litert", backends=("evaluator",)):
        expected = RUNTIMES[profile](model, inputs)
        check(qd.load(model_file(model), profile=profile), inputs, expected, backends)
        return expected

    return compare


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("code", [CONV, DENSE])
def test_the_type_of_an_absent_bias_selects_the_kernel(agrees, code, per_channel):
    layers = (
        product(code, int16, int8, None, per_channel=per_channel, bias_type=stated)
        for stated in (None, "INT32", "INT64")
    )
    unset, narrow, wide = (agrees(*with_inputs(op), "tflite-micro") for op in layers)
    assert np.array_equal(unset, wide) and not np.array_equal(narrow, wide)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("bias", [int32, int64, None])
def test_int16_weights(agrees, bias, per_channel):
    agrees(*with_inputs(product(DENSE, int16, int16, bias, per_channel=per_channel)))


def test_a_dense_layer_from_uint8_to_int16(agrees):
    agrees(*with_inputs(product(DENSE, uint8, y=int16)))


@pytest.mark.parametrize("profile", RUNTIMES)
@pytest.mark.parametrize("code", [DENSE, MATMUL])
def test_kernels_that_subtract_the_zero_point_of_int8_weights(agrees, code, profile):
    agrees(*with_inputs(product(code, weight_offset=2)), profile)


@pytest.mark.parametrize("scale", [0.5, None])
def test_a_matmul_to_int32_multiplies_the_stored_integers(agrees, scale):
    op = product(MATMUL, y=int32, weight_offset=2)
    op.outputs[0].scale = scale
    agrees(*with_inputs(op))


@pytest.mark.parametrize("activation", ["NONE", "RELU6"])
@pytest.mark.parametrize("dtype, zero_point", [(int8, 3), (uint8, 128)])
def test_a_product_of_int16_in_8_bits_reads_no_scale(agrees, dtype, zero_point, activation):
    a, b = (Tensor([9000], int16, scale) for scale in (0.01, 0.02))
    model = binary("MUL", a, b, Tensor([9000], dtype, 0.1, zero_point), activation)
    inputs = random_codes(0, int16, (2, 9000))
    inputs[:, :3] = [[-32768, 2**11, -(2**11)], [-32768, 2**11, 2**11]]
    agrees(model, list(inputs), backends=["evaluator", "compiled"])


@pytest.mark.parametrize("code", ["ABS", "SUM"])
def test_int32_kernels_read_no_scale(agrees, code):
    axes, table = ([integers([1])], options("Reducer")) if code == "SUM" else ([], None)
    model = single(code, [Tensor([9, 5], int32, 0.5), *axes], Tensor([], int32, 3), table)
    agrees(model, [random_codes(0, int16, (9, 5)).astype(int32)])


@pytest.mark.parametrize("scale, beta", [(10 / 65535, 1.0), (3e-4, 0.7), (1e-4, 1.3)])
@pytest.mark.parametrize("profile", RUNTIMES)
def test_int16_softmax_reaches_all_of_its_tables(agrees, profile, scale, beta):
    x, y = Tensor([30000, 3], int16, scale), Tensor([30000, 3], int16, 2**-15)
    model = single("SOFTMAX", [x], y, options("Softmax", beta=beta))
    agrees(model, [random_codes(0, int16, x.shape)], profile)


def codes(dtype=int8, scale=0.5):
    return Tensor([2, 3], dtype, scale, axis=1 if np.ndim(scale) else 0)


CHANNELS = [0.5, 0.25, 0.1]
REFUSED = {
    "the zero point of int8 weights must be 0": [
        product(DEPTHWISE, weight_offset=2),
        product(CONV, weight_offset=2),
        product(DEPTHWISE, int16, int8, int64, weight_offset=2),
        product(DENSE, weight_offset=2, per_channel=True),
    ],
    "the zero point of int4 weights must be 0": [product(DEPTHWISE, w=int4, weight_offset=2)],
    "the zero points of an int16 input and output must be 0": [
        changed(product(CONV, int16, int8), 0, zero_point=7)
    ],
    r"there is no kernel for \w+ inputs with \w+ weights": [
        product(CONV, uint8, int8),
        product(CONV, int16, int16),
        product(DEPTHWISE, int16, int4, int64),
        product(DENSE, int8, uint8),
    ],
    r"there is no kernel for \w+ inputs with a bias of": [
        product(DEPTHWISE, int16, int8, int32),
        product(DENSE, bias=int64),
    ],
    r"there is no kernel from \w+ to": [
        product(DENSE, y=int16),
        product(MATMUL, int16, y=int32),
        Operator("ADD", [codes(), codes()], [codes(int16)]),
        Operator("RELU6", [codes()], [codes(uint8)]),
        Operator("EXP", [codes()], [codes(int16)]),
        Operator("SUM", [codes(), integers([1])], [codes(int32)]),
        Operator("SOFTMAX", [codes(int16)], [codes(int32)]),
    ],
    "its kernel takes one scale for a tensor": [
        product(MATMUL, per_channel=True),
        Operator("MUL", [codes(), codes(scale=CHANNELS)], [codes()]),
        Operator("TANH", [codes(scale=CHANNELS)], [codes()]),
        Operator("LEAKY_RELU", [codes()], [codes(scale=CHANNELS)]),
        Operator("QUANTIZE", [codes()], [codes(scale=CHANNELS)]),
    ],
}


@pytest.mark.parametrize("message", REFUSED)
def test_tensors_that_the_kernels_misread(model_file, message):
    for op in REFUSED[message]:
        with pytest.raises(qd.Error, match=rf"node 0 \({op.code} .*: {message}"):
            qd.load(model_file(write([op])))


def with_multiplier(multiplier):
    op = product(DEPTHWISE)
    op.options.depthMultiplier = multiplier
    return op


@pytest.mark.parametrize(
    "op",
    [
        with_multiplier(0),
        with_multiplier(1),
        Operator("DEQUANTIZE", [codes(scale=CHANNELS)], [Tensor([2, 3], float32)]),
    ],
)
def test_nodes_that_only_tflite_micro_gets_wrong(model_file, agrees, op):
    model, inputs = with_inputs(op)
    assert not np.array_equal(run_micro(model, inputs), agrees(model, inputs))
    with pytest.raises(qd.Error, match="tflite-micro computes a wrong result for"):
        qd.load(model_file(model), profile="tflite-micro")
