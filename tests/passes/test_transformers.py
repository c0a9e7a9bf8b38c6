"""The passes that give an .onnx file's attention and blocked weights their own ops, and saving."""

import ml_dtypes
import numpy as np
import pytest
from numpy import float32, int32, uint8

import qdialect as qd
from qdialect import q
from support.data import random_codes
from support.onnx_checks import Drawn, agree, decibels
from support.runtimes import run_onnxruntime


def names(module):
    return {op.name for op in module.walk()}


def heads(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(float32)


SPELLINGS = {
    "plain": (True, lambda s, v, mask: q.softmax(s) @ v),
    "divided": (True, lambda s, v, mask: q.softmax(s / 3 + mask) @ v),
    "mirrored": (True, lambda s, v, mask: q.softmax(mask + 0.3 * s) @ v),
    "across queries": (False, lambda s, v, mask: q.softmax(s, 2) @ v),
    "a divisor": (False, lambda s, v, mask: q.softmax(3 / s) @ v),
    "scores used twice": (False, lambda s, v, mask: q.softmax(s) @ v + s @ v),
    "shared values": (False, lambda s, v, mask: q.softmax(s) @ v[:, :1]),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_attention(spelling):
    is_fused, rest = SPELLINGS[spelling]
    inputs = heads(2, 3, 5, 4), heads(2, 3, 4, 6), heads(2, 3, 6, 7), heads(2, 1, 1, 6)
    shapes = (None, 3, None, 4), (None, 3, 4, None), (None, 3, None, 7), (None, 1, 1, None)
    types = (qd.tensor(shape, "float32") for shape in shapes)
    module = qd.build(lambda query, key, *others: rest(query @ key, *others), *types)
    fused = qd.run_passes(module, "q-attention")
    assert ("q.attention" in names(fused), "q.softmax" in names(fused)) == (is_fused, not is_fused)
    assert decibels(qd.evaluate(fused, *inputs), qd.evaluate(module, *inputs)) > 120


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4, np.int8])
@pytest.mark.parametrize("operator, block", [("MatMul", 16), ("Gemm", 32), ("MatMul", 3)])
def test_dequantized_blocks(model_file, operator, block, dtype):
    graph, axis = Drawn(), int(operator == "Gemm")
    shapes = [(5, n) if axis else (n, 5) for n in (40, -(-40 // block))]
    codes, zero_points = (graph.constant(random_codes(0, uint8, s).astype(dtype)) for s in shapes)
    parameters = graph.weights(*shapes[1]), *[zero_points] * (dtype is not ml_dtypes.int4)
    weights = graph.node("DequantizeLinear", codes, *parameters, axis=axis, block_size=block)
    inputs = graph.given(graph.reals(3, 40), ["n", 40]), weights, *[graph.weights(5)] * axis
    path = model_file(graph.write(graph.node(operator, *inputs, **{"transB": 1} if axis else {})))
    if block == 3:
        with pytest.warns(UserWarning, match="float"):
            assert "q.block_matmul" not in names(qd.load(path))
    else:
        assert "q.block_matmul" in names(agree(path, graph.arrays, least=120))
    assert "q.block_matmul" not in names(qd.load(path, raw=True))


def blocked(size, **options):
    operands = random_codes(0, uint8, (5, 3, size)), heads(5, 3), random_codes(1, uint8, (5, 3)) & 3
    return lambda x: q.block_matmul(x, *operands, **options)


@pytest.mark.parametrize(
    "length, layer",
    [
        (None, blocked(8)),
        (None, blocked(4, bits=2, input_bits=8)),
        (None, blocked(16, bits=8, input_bits=8)),
        (None, lambda x: q.block_matmul(x, random_codes(0, uint8, (5, 1, 24)), heads(5, 1))),
        (None, lambda x: q.attention(x, x, x, bias=x[:, :, :, :1])),
        (3, lambda x: q.attention(x, x[:, :2], x[:, 2:], int32([1, 2, 3]))),
    ],
)
def test_saving(tmp_path, length, layer):
    module, x = qd.build(layer, qd.tensor([2, 4, length, 48], "float32")), heads(2, 4, 3, 48)
    with pytest.warns(UserWarning, match="may give other bits"):
        qd.save(module, path := tmp_path / "saved.onnx")
    # ONNX Runtime has no integer kernel for some blocks of 2 bits, and leaves the input float.
    least = 40 if "{bits = 2, input_bits" in qd.to_text(module) else 110
    assert decibels(run_onnxruntime(path.read_bytes(), [x]), qd.evaluate(module, x)) > least
