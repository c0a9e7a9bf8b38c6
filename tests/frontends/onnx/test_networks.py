"""The quantized layers of networks, in operator form and Q/DQ form, against the real runtimes.

Weights are unsigned: without VNNI, ONNX Runtime saturates sums of unsigned times signed bytes.
"""

import numpy as np
import pytest
from numpy import float32, int32, int64, uint8

import qdialect as qd
from qdialect.ir import program
from support.backends import check
from support.data import random_codes
from support.onnx_writer import Graph
from support.runtimes import run_onnxruntime, run_tract

pytestmark = pytest.mark.filterwarnings("error:.*stays in float")

X, Y = (uint8, 0.1, 121), (uint8, 0.2, 131)
SUMS = uint8, 1.6, 127
IMAGE = random_codes(0, uint8, (2, 4, 9, 8))
MATRIX = random_codes(1, uint8, (7, 19))
SCALES = float32([0.01, 0.02, 0.04, 0.013, 0.005, 0.03])
BIAS = int32([5, -7000, 0, 123, 9001, -1])
MICROSOFT = {"domain": "com.microsoft"}


@pytest.fixture
def agrees(model_file):
    """Checks the bits against ONNX Runtime's, and returns the names of the program's ops."""

    def compare(model, *inputs, oracle=None):
        module = qd.load(model_file(model), profile="onnxruntime")
        check(module, inputs, run_onnxruntime(oracle or model, inputs))
        return [op.name for op in program.entry_function(module).body.ops]

    return compare


def start(x):
    graph = Graph()
    return graph, graph.input("x", x.dtype, x.shape)


def qlinear_conv(x, weights, scales=SCALES, **attributes):
    graph, name = start(x)
    w = graph.constant(weights), *graph.parameters(uint8, scales, np.full(np.shape(scales), 125))
    inputs = name, *graph.parameters(*X), *w, *graph.parameters(*SUMS), graph.constant(BIAS)
    return graph.write(graph.node("QLinearConv", *inputs, **attributes))


CONVS = {
    "same_lower": (IMAGE, (6, 4, 2, 3), {"auto_pad": "SAME_LOWER", "strides": [2, 2]}),
    "groups": (IMAGE, (6, 2, 3, 2), {"group": 2, "dilations": [2, 1], "pads": [1, 0, 2, 3]}),
    "one_axis": (IMAGE[:, :, 0], (6, 4, 4), {"auto_pad": "SAME_UPPER"}),
}


@pytest.mark.parametrize("name", CONVS)
def test_qlinear_conv(agrees, name):
    x, shape, attributes = CONVS[name]
    assert agrees(qlinear_conv(x, random_codes(2, uint8, shape), **attributes), x)


@pytest.mark.parametrize("scales", [SCALES, 0.01])
def test_conv_as_in_tract(model_file, scales):
    x = random_codes(3, uint8, (1, 4, 30, 30))
    path = model_file(qlinear_conv(x, random_codes(2, uint8, (6, 4, 1, 1)), scales))
    check(qd.load(path, profile="tract"), [x], run_tract(path, [x]))


@pytest.mark.parametrize("bias", ["in_units", "other_scale", "float"])
@pytest.mark.parametrize("run_time", [False, True])
def test_conv_between_dequantize_and_quantize(model_file, bias, run_time):
    graph, x = start(IMAGE)
    weights, units = random_codes(2, uint8, (6, 4, 3, 3)), float32(X[1]) * SCALES
    w, s = (
        graph.input(name, array.dtype, array.shape) if run_time else graph.constant(array)
        for name, array in (("w", weights), ("s", SCALES))
    )
    w = graph.node("DequantizeLinear", w, s, graph.constant([125] * 6, uint8), axis=0)
    if bias == "float":
        b = graph.constant(BIAS * units, float32)
    else:
        factor = 1 if bias == "in_units" else 4
        b = graph.dequantize(graph.constant(BIAS * factor), int32, units / factor, [0] * 6, axis=0)
    y = graph.quantize(graph.node("Conv", graph.dequantize(x, *X), w, b), *SUMS)
    expected = run_onnxruntime(qlinear_conv(IMAGE, weights), [IMAGE])
    check(qd.load(model_file(graph.write(y))), [IMAGE, *[weights, SCALES] * run_time], expected)


@pytest.mark.parametrize("has_result_scale", [False, True])
@pytest.mark.parametrize("transposed", [0, 1])
def test_qgemm(agrees, transposed, has_result_scale):
    graph, x = start(MATRIX)
    w = graph.constant(random_codes(2, uint8, (6, 19) if transposed else (19, 6)))
    inputs = [x, *graph.parameters(*X), w, *graph.parameters(uint8, SCALES, np.arange(120, 126))]
    inputs += [graph.constant(BIAS), *graph.parameters(*SUMS) * has_result_scale]
    y = graph.node("QGemm", *inputs, transB=transposed, alpha=0.7, **MICROSOFT)
    assert agrees(graph.write(y), MATRIX)


@pytest.mark.parametrize("operator", ["MatMul", "Gemm"])
@pytest.mark.parametrize("x", [MATRIX, MATRIX[:1]])
def test_matmul_between_dequantize_and_quantize(agrees, operator, x):
    weights, grid = random_codes(2, uint8, (19, 6)), (uint8, SCALES, np.arange(120, 126))
    graph, a = start(x)
    b = graph.dequantize(graph.constant(weights), *grid, axis=1)
    model = graph.write(graph.quantize(graph.node(operator, graph.dequantize(a, *X), b), *SUMS))
    graph, a = start(x)
    inputs = a, *graph.parameters(*X), graph.constant(weights), *graph.parameters(*grid)
    fused = graph.write(graph.node("QLinearMatMul", *inputs, *graph.parameters(*SUMS)))
    assert agrees(model, x, oracle=fused) == agrees(fused, x)


POOLS = [
    ("GlobalAveragePool", {}),
    ("GlobalAveragePool", {"channels_last": 1}),
    ("AveragePool", {"kernel_shape": [9, 8]}),
    ("AveragePool", {"kernel_shape": [2, 2], "channels_last": 1}),
    ("AveragePool", {"kernel_shape": [3, 2], "pads": [1, 1, 1, 0], "count_include_pad": 1}),
    ("AveragePool", {"kernel_shape": [2, 3], "strides": [2, 2], "ceil_mode": 1}),
]


@pytest.mark.parametrize("operator, attributes", POOLS)
def test_qlinear_pools(agrees, operator, attributes):
    graph, x = start(IMAGE)
    inputs = x, *graph.parameters(*X), *graph.parameters(uint8, 0.1, 131)
    y = graph.node(f"QLinear{operator}", *inputs, **attributes, **MICROSOFT)
    assert agrees(graph.write(y), IMAGE)


def test_qlinear_concat(agrees):
    graph, x = start(IMAGE)
    inputs = *graph.parameters(*Y), x, *graph.parameters(*X), x, *graph.parameters(*Y)
    model = graph.write(graph.node("QLinearConcat", *inputs, axis=-3, **MICROSOFT))
    assert agrees(model, IMAGE).count("q.quantize") == 1


@pytest.mark.parametrize("opset", [12, 13])
def test_softmax_in_both_forms(agrees, opset):
    image = IMAGE[:, :, :3, :4].copy()
    graph, x = start(image)
    out = uint8, 1 / 256, 0
    y = graph.quantize(graph.node("Softmax", graph.dequantize(x, *X), axis=2), *out)
    model = graph.write(y, opset=opset)
    graph, x = start(image)
    inputs = x, *graph.parameters(*X), *graph.parameters(*out)
    fused = graph.write(graph.node("QLinearSoftmax", *inputs, axis=2, opset=opset, **MICROSOFT))
    assert "q.dequantize" not in agrees(model, image, oracle=fused) + agrees(fused, image)


def pad(graph, x, fill):
    amounts = graph.constant([0, 0, 1, -2, 0, 1, 0, 3], int64)
    return graph.node("Pad", x, amounts, graph.constant(fill, float32))


ON_CODES = {
    "max_pool": lambda g, x: g.quantize(g.node("MaxPool", x, kernel_shape=[2, 3]), *Y),
    "global_max_pool": lambda g, x: g.quantize(g.node("GlobalMaxPool", x), *X),
    "pad_zeros": lambda g, x: g.quantize(pad(g, x, 0), *X),
    "pad": lambda g, x: g.quantize(pad(g, x, 1.5), *Y),
    "concat": lambda g, x: g.quantize(g.node("Concat", x, g.dequantize("x", *Y), axis=1), *Y),
    "argmax": lambda g, x: g.node("ArgMax", x, axis=2, keepdims=0),
}


@pytest.mark.parametrize("name", ON_CODES)
def test_nothing_is_dequantized(agrees, name):
    graph, x = start(IMAGE)
    model = graph.write(ON_CODES[name](graph, graph.dequantize(x, *X)))
    assert "q.dequantize" not in agrees(model, IMAGE)


@pytest.mark.parametrize(
    "reason, axis, quantizes",
    [("its result is needed in float", 1, False), ("a scale varies within a sum", 0, True)],
)
def test_a_product_that_stays_in_float_warns_once(model_file, reason, axis, quantizes):
    graph, x = start(MATRIX[:, :6])
    w = graph.dequantize(graph.constant(MATRIX[:6, :6]), uint8, SCALES, [0] * 6, axis=axis)
    y = graph.node("MatMul", graph.dequantize(x, *X), w, output="y")
    with pytest.warns(UserWarning) as caught:
        qd.load(model_file(graph.write(graph.quantize(y, *Y) if quantizes else y)))
    message = f"node 2 (MatMul 'y'): q.matmul: stays in float, as {reason}"
    assert [str(warning.message) for warning in caught] == [message]


REFUSALS = {
    "auto_pad cannot be SAME": {"auto_pad": "SAME"},
    "a positive stride": {"strides": [0, 1]},
    "kernel_shape must be": {"kernel_shape": [2, 2]},
    "in 3 groups do not fit": {"group": 3},
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_malformed_conv_names_its_node(model_file, message):
    model = qlinear_conv(IMAGE, random_codes(2, uint8, (6, 4, 3, 3)), **REFUSALS[message])
    with pytest.raises(qd.Error, match=rf"node 0 \(QLinearConv.*{message}"):
        qd.load(model_file(model))


def test_a_product_of_halves_sums_codes_although_its_quantize_divides_in_float32(model_file):
    graph, x = start(MATRIX)
    weights, scales = random_codes(2, uint8, (19, 6)), np.float16([0.1, 0.01, 1.6])
    a, b, y = ((graph.constant(scale), graph.constant(125, uint8)) for scale in scales)
    factors = (
        graph.node("DequantizeLinear", *each) for each in ((x, *a), (graph.constant(weights), *b))
    )
    result = graph.node("Relu", graph.node("MatMul", *factors))
    module = qd.load(model_file(graph.write(graph.node("QuantizeLinear", result, *y))))
    sums = (MATRIX.astype(int) - 125) @ (weights.astype(int) - 125)
    ratio = float32(scales[0]) * float32(scales[1]) / float32(scales[2])
    check(module, [MATRIX], (np.rint(float32(sums) * ratio) + 125).clip(125, 255).astype(uint8))
