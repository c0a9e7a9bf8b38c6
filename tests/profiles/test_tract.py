"""The `tract` profile against tract."""

import numpy as np
import pytest
from numpy import float32, int8, uint8

import qdialect as qd
from qdialect import q
from support import data
from support.backends import check
from support.onnx_writer import Graph, sandwich
from support.recipes import check_recipe
from support.runtimes import require_x86, run_tract


@pytest.mark.sampled(16)
@pytest.mark.parametrize("triple", data.SCALE_TRIPLES)
@pytest.mark.parametrize("operator", ["Add", "Sub", "Mul"])
@pytest.mark.parametrize("dtype", [int8, uint8])
def test_all_pairs(model_file, dtype, operator, triple):
    grids, inputs = data.grids(triple, [dtype] * 3), data.all_pairs(dtype, dtype)
    expected = run_tract(model_file(sandwich(operator, grids[:2], grids[2], [65536])), inputs)
    check_recipe(getattr(q, operator.lower()), "tract", grids, inputs, expected, triple == "tenths")


@pytest.mark.parametrize("triple", data.SCALE_TRIPLES)
def test_div(model_file, triple):
    """Without the zero divisors, whose quotients overflow in tract."""
    grids, (a, b) = data.grids(triple, [int8] * 3), data.all_pairs(int8, int8)
    inputs = [x[b != grids[1][2]] for x in (a, b)]
    model = model_file(sandwich("Div", grids[:2], grids[2], inputs[0].shape))
    check_recipe(q.div, "tract", grids, inputs, run_tract(model, inputs))


@pytest.mark.parametrize("triple", ["quarters", "tenths", "random0"])
@pytest.mark.parametrize("operator", ["Sigmoid", "Tanh", "Relu", "Abs", "Neg", "Round"])
def test_all_inputs(model_file, operator, triple):
    grids, inputs = data.grids(triple, [int8] * 3)[1:], [data.every_code(int8)]
    expected = run_tract(model_file(sandwich(operator, grids[:1], grids[1], [256])), inputs)
    check_recipe(getattr(q, operator.lower()), "tract", grids, inputs, expected)


@pytest.mark.parametrize("scale", [1.0, 0.1, 0.0371])
@pytest.mark.parametrize("dtype", [int8, uint8])
def test_quantize_and_dequantize(model_file, dtype, scale):
    grid = dtype, scale, data.zero_point(dtype, -3)
    to, inputs = qd.quantized(*grid), [data.near_ties(scale), data.every_code(dtype)]
    graph = Graph()
    model = graph.write(
        graph.quantize(graph.input("reals", float32, inputs[0].shape), *grid),
        graph.dequantize(graph.input("codes", dtype, [256]), *grid),
    )
    module = qd.build(
        lambda x, y: [q.quantize(x, to, profile="tract"), q.dequantize(y, profile="tract")],
        qd.tensor([None], float32),
        qd.tensor([None], to),
    )
    check(module, inputs, run_tract(model_file(model), inputs))


@pytest.mark.parametrize("scales", [(0.25, 1.0), (0.1, 0.2), (0.07, 0.013)])
@pytest.mark.parametrize("dtypes", [(int8, int8), (uint8, uint8)])
def test_requantize(model_file, dtypes, scales):
    """tract fails to load a change of signedness."""
    grids = [(t, s, data.zero_point(t, z)) for t, s, z in zip(dtypes, scales, (4, -3))]
    graph, inputs = Graph(), [data.every_code(dtypes[0])]
    reals = graph.dequantize(graph.input("x", dtypes[0], [256]), *grids[0])
    model = model_file(graph.write(graph.quantize(reals, *grids[1])))
    check_recipe(q.quantize, "tract", grids, inputs, run_tract(model, inputs))


@pytest.mark.parametrize("scales", [(0.5, 0.25), (0.5, 1 / 32), (0.1, 0.1), (0.0173, 0.041)])
@pytest.mark.parametrize("dtype", [int8, uint8])
def test_recip(tmp_path, dtype, scales):
    """Only NNEF puts an op on tract's quantized types. Its Python API takes plain tensors."""
    grids = [(dtype, s, data.zero_point(dtype, z)) for s, z in zip(scales, (3, -5))]
    (tmp_path / "graph.nnef").write_text(
        """version 1.0;
        extension tract_registry tract_core;
        graph main(reals) -> (result) {
            reals = external<scalar>(shape = [256]);
            x = tract_core_cast(reals);
            y = recip(x);
            result = tract_core_cast(y, to = "f32");
        }"""
    )
    (tmp_path / "graph.quant").write_text(
        "".join(
            f'"{name}": zero_point_linear_quantize(zero_point = {z}, scale = {s}, bits = 8, '
            f"signed = {str(dtype is int8).lower()}, symmetric = false);\n"
            for name, (_, s, z) in zip("xy", grids)
        )
    )
    codes = data.every_code(dtype)
    reals = run_tract(tmp_path, [(codes.astype(float32) - grids[0][2]) * float32(scales[0])])
    expected = (np.rint(reals / scales[1]) + grids[1][2]).astype(dtype)
    check_recipe(q.recip, "tract", grids, [codes], expected, run_time=scales == (0.1, 0.1))


def weights(graph, *shape):
    return graph.dequantize(graph.constant(data.random_codes(1, int8, shape) // 8), int8, 0.01)


def bias(graph, count):
    return graph.dequantize(graph.constant(np.arange(count) * 50, np.int32), np.int32, 0.001)


IMAGE = 1, 4, 24, 24
GROUPS = {
    "conv": (IMAGE, lambda g, x: g.node("Conv", x, weights(g, 6, 2, 2, 2), bias(g, 6), group=2)),
    "depthwise": (
        IMAGE,
        lambda g, x: g.node("Conv", x, weights(g, 4, 1, 3, 3), bias(g, 4), group=4, pads=[1] * 4),
    ),
    "matmul": ((300, 7), lambda g, x: g.node("MatMul", x, weights(g, 7, 24))),
    "gemm": ((300, 7), lambda g, x: g.node("Gemm", x, weights(g, 24, 7), bias(g, 24), transB=1)),
    "average_pool": (
        IMAGE,
        lambda g, x: g.node("AveragePool", x, kernel_shape=[2, 3], pads=[1] * 4),
    ),
    "reciprocal": (IMAGE, lambda g, x: g.node("Reciprocal", x)),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", GROUPS)
def test_q_dq_groups_run_in_float32(model_file, name):
    """These scales make many ties, where every rounding of a float32 sum shows."""
    require_x86("tract's float kernels add in another order elsewhere", "avx2", "fma")
    (shape, build), graph = GROUPS[name], Graph()
    x = data.random_codes(0, uint8, shape) | 2  # Never the zero point, which has no reciprocal.
    y = build(graph, graph.dequantize(graph.input("x", uint8, shape), uint8, 0.1, 121))
    path = model_file(graph.write(graph.quantize(y, uint8, 0.1, 131), opset=13))
    expected = run_tract(path, [x])
    check(qd.load(path, profile="tract"), [x], expected)
    assert name == "reciprocal" or not np.array_equal(qd.evaluate(qd.load(path), x), expected)


OTHER_GROUPS = {
    "sqrt": lambda g, a, b: g.node("Sqrt", a),
    "leaky_relu": lambda g, a, b: g.node("LeakyRelu", b),
    "min": lambda g, a, b: g.node("Min", a, b),
    "max": lambda g, a, b: g.node("Max", a, b),
    "clip": lambda g, a, b: g.node("Clip", a, g.constant(0.5, float32), g.constant(6.1, float32)),
    "max_pool": lambda g, a, b: g.node("MaxPool", b, kernel_shape=[2, 2]),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", OTHER_GROUPS)
def test_other_q_dq_groups(model_file, name):
    graph, inputs = Graph(), [data.random_codes(seed, uint8, IMAGE) for seed in range(2)]
    a = graph.dequantize(graph.input("a", uint8, IMAGE), uint8, 0.1, 0)
    b = graph.dequantize(graph.input("b", uint8, IMAGE), uint8, 0.1, 121)
    y = graph.quantize(OTHER_GROUPS[name](graph, a, b), uint8, 0.2, 31)
    path = model_file(graph.write(y, opset=13))
    check(qd.load(path, profile="tract"), inputs, run_tract(path, inputs), ["evaluator"])


def test_a_sum_too_long_to_follow_warns(model_file):
    graph = Graph()
    x = graph.dequantize(graph.input("x", uint8, [1, 1025]), uint8, 0.1)
    y = graph.quantize(graph.node("MatMul", x, weights(graph, 1025, 2)), uint8, 0.1)
    with pytest.warns(UserWarning, match="q.matmul: stays in float, as tract sums in float32"):
        qd.load(model_file(graph.write(y)), profile="tract")
