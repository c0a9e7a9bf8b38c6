"""What a node's attributes and types say is honoured or refused, never ignored."""

import ml_dtypes
import numpy as np
import pytest
from numpy import float16, float32, int8, int32, int64, uint8, uint16, uint32
from onnx import TensorProto

import qdialect as qd
from support.backends import check
from support.data import random_codes
from support.onnx_writer import Graph
from support.runtimes import run_onnxruntime

MICROSOFT = {"domain": "com.microsoft"}


@pytest.fixture
def agrees(model_file):
    def compare(model, *inputs, profile=None):
        module = qd.load(model_file(model), profile=profile)
        check(module, inputs, run_onnxruntime(model, inputs))

    return compare


def reals(*shape):
    return np.random.default_rng(0).normal(0, 3, shape).astype(float32)


@pytest.mark.parametrize(
    "profile, expected", [("onnxruntime", [90, 60, 60, 40]), ("onnx", [90, 90, 90, 90])]
)
def test_only_qlinear_average_pool_counts_the_overhang(model_file, profile, expected):
    graph, x = Graph(), np.full((1, 1, 4, 4), 90, uint8)
    inputs = graph.input("x", uint8, x.shape), *graph.parameters(uint8, 1, 0) * 2
    options = {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1, "count_include_pad": 1}
    model = graph.write(graph.node("QLinearAveragePool", *inputs, **options, **MICROSOFT))
    check(qd.load(model_file(model), profile=profile), [x], uint8(expected).reshape(1, 1, 2, 2))
    assert run_onnxruntime(model, [x]).ravel().tolist() == [90, 60, 60, 40]


def test_the_overhang_is_a_part_of_the_padding():
    def pool(x):
        return qd.q.apply("q.average_pool", x, window=[2], padding=[1, 1], overhang=[2])

    with pytest.raises(qd.Error, match="the overhang must be a part of the padding"):
        qd.build(pool, qd.tensor([1, 4, 1], float32))


@pytest.mark.parametrize("operator", ["MaxPool", "AveragePool"])
def test_ceil_mode_applies_to_valid_padding(agrees, operator):
    graph = Graph()
    options = {"kernel_shape": [2, 2], "strides": [2, 2], "auto_pad": "VALID", "ceil_mode": 1}
    y = graph.node(operator, graph.input("x", float32, [1, 2, 5, 4]), **options)
    agrees(graph.write(y), np.rint(reals(1, 2, 5, 4)))


@pytest.mark.parametrize("opset", [12, 13])
def test_qlinear_softmax_takes_the_last_axis_by_default(agrees, opset):
    graph, x = Graph(), random_codes(0, uint8, (2, 3, 4))
    inputs = graph.input("x", uint8, x.shape), *graph.parameters(uint8, 0.02, 9)
    inputs += graph.parameters(uint8, 1 / 256, 0)
    y = graph.node("QLinearSoftmax", *inputs, opset=opset, **MICROSOFT)
    agrees(graph.write(y), x, profile="onnxruntime")


@pytest.mark.parametrize("dtype", [int32, uint32])
@pytest.mark.parametrize("operator, count", [("MatMul", 2), ("Gemm", 3)])
def test_an_integer_product_keeps_its_type(model_file, operator, count, dtype):
    graph, shapes = Graph(), [(3, 5), (5, 4), (4,)][:count]
    inputs = [random_codes(seed, dtype, shape) for seed, shape in enumerate(shapes)]
    names = [graph.input(name, dtype, x.shape) for name, x in zip("abc", inputs)]
    a, b, *bias = (x.astype(object) for x in inputs)
    expected = ((a @ b + sum(bias)) % 2**32).astype(uint32).view(dtype)
    check(qd.load(model_file(graph.write(graph.node(operator, *names)))), inputs, expected)


@pytest.mark.parametrize("opset, domain", [(19, ""), (21, ""), (23, ""), (23, "com.microsoft")])
def test_halves_are_divided_in_float32_before_opset_23(agrees, opset, domain):
    graph = Graph()
    inputs = (
        graph.input("x", float16, [999]),
        graph.constant(0.03, float16),
        graph.constant(1, int8),
    )
    y = graph.node("QuantizeLinear", *inputs, domain=domain)
    agrees(graph.write(y, opset=opset), reals(999).astype(float16))


@pytest.mark.parametrize("dtype", [uint8, uint16])
def test_quantize_and_dequantize_of_the_microsoft_domain(agrees, dtype):
    graph, grid = Graph(), (dtype, [0.1, 0.03, 0.007], [7, 100, 200])
    codes = graph.quantize(graph.input("x", float32, [9, 3]), *grid, axis=1, **MICROSOFT)
    agrees(graph.write(codes, graph.dequantize(codes, *grid, axis=1, **MICROSOFT)), reals(9, 3))


@pytest.mark.parametrize("has_zero_point", [False, True])
@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4, int8, uint8])
@pytest.mark.parametrize(
    "scales, layout",
    [
        (-0.3, {}),
        ([0.1, -0.2, 0, 0.3], {"axis": 1}),
        ([[0.1, -0.2, -0.0, 0.3], [-0.4, 0, 0.5, -0.6]], {"axis": 0, "block_size": 16}),
    ],
)
def test_weights_with_negative_and_zero_scales(model_file, scales, layout, dtype, has_zero_point):
    graph, limits = Graph(), ml_dtypes.iinfo(dtype)
    codes = np.resize(np.arange(limits.min, limits.max + 1), (4, 30)).T.astype(dtype)
    zero_points = [graph.constant(np.full(np.shape(scales), 3), dtype)] if has_zero_point else []
    inputs = graph.constant(codes), graph.constant(scales, float32), *zero_points
    model = graph.write(graph.node("DequantizeLinear", *inputs, **layout))
    # Adding 0 drops the sign of a zero.
    np.testing.assert_array_equal(
        qd.evaluate(qd.load(model_file(model))), run_onnxruntime(model, []) + 0, strict=True
    )


def test_an_input_with_a_negative_scale(agrees):
    graph = Graph()
    y = graph.dequantize(graph.input("x", int8, [2, 2]), int8, [0.5, -0.25], [1, -2])
    agrees(graph.write(y), int8([[-128, -128], [127, 127]]))


def test_attributes_that_change_nothing_are_accepted(agrees):
    graph = Graph()
    x = graph.node(
        "MaxPool", graph.input("x", float32, [1, 2, 5]), kernel_shape=[2], storage_order=1
    )
    x = graph.node(
        "Cast", graph.node("Dropout", x, seed=3), to=TensorProto.FLOAT, saturate=1, __note=1
    )
    agrees(graph.write(graph.quantize(x, int8, 0.1, axis=2, saturate=1)), reals(1, 2, 5))


def weights(graph):
    return graph.constant(np.ones((2, 2, 2), float32))


REFUSALS = {
    "the attribute activation is not": lambda g, x: g.node(
        "Conv", x, weights(g), activation="Relu"
    ),
    "the attribute ceil_mode is not": lambda g, x: g.node("Conv", x, weights(g), ceil_mode=1),
    "the attribute broadcast is not": lambda g, x: g.node("Add", x, x, broadcast=1),
    "the attribute min is not": lambda g, x: g.node("Clip", x, g.constant(0, float32), min=1.0),
    "the attribute axes is not": lambda g, x: g.node(
        "ReduceSum", x, g.constant([1], int64), axes=[2]
    ),
    "the attribute value_int is not": lambda g, x: g.node("Constant", value_float=1.0, value_int=2),
    "has 1 outputs, but num_outputs is 2": lambda g, x: g.node("Split", x, axis=1, num_outputs=2),
    "contradict auto_pad VALID": lambda g, x: g.node(
        "MaxPool", x, kernel_shape=[2], pads=[1, 1], auto_pad="VALID"
    ),
    "one element type, not int32 and uint32": lambda g, x: g.node(
        "MatMul", g.input("a", int32, [2, 2]), g.input("b", uint32, [2, 2])
    ),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals(model_file, message):
    graph = Graph()
    model = graph.write(REFUSALS[message](graph, graph.input("x", float32, [1, 2, 5])))
    with pytest.raises(qd.Error, match=f"model.onnx: node 0 .*{message}"):
        qd.load(model_file(model))
