"""What ONNX's node tests leave out: run-time scales, open sizes, halves, com.microsoft."""

import ml_dtypes
import numpy as np
import pytest
from numpy import float16, float32, int8, int64, uint8
from onnx import TensorProto

import qdialect as qd
from qdialect.ir import program, types
from support.backends import check
from support.data import all_pairs, every_code, random_codes
from support.onnx_writer import Graph
from support.runtimes import run_onnxruntime


@pytest.fixture
def agrees(model_file):
    """Checks the results against those of ONNX Runtime on `oracle`, by default the same model."""

    def compare(model, *inputs, oracle=None):
        module = qd.load(model_file(model))
        check(module, inputs, run_onnxruntime(oracle or model, inputs))
        return program.entry_function(module)

    return compare


def reals(*shape):
    return np.random.default_rng(0).normal(0, 3, shape).astype(float32)


@pytest.mark.parametrize("batch", [2, "n"])
@pytest.mark.parametrize(
    "shape, layout",
    [([], {}), ([5], {}), ([3], {"axis": -1}), ([2, 3, 3], {"block_size": 2})],
)
def test_run_time_scales(agrees, batch, shape, layout):
    graph = Graph()
    x = graph.input("x", float32, [batch, 5, 3])
    stated = [batch, *shape[1:]] if len(shape) > 1 else shape
    grid = graph.input("s", float32, stated), graph.input("z", int8, stated)
    codes = graph.node("QuantizeLinear", x, *grid, **layout)
    model = graph.write(codes, graph.node("DequantizeLinear", codes, *grid, **layout))
    scales = np.asarray(abs(reals(*shape)) / 40 + float32(0.01))
    agrees(model, reals(2, 5, 3), scales, np.asarray(random_codes(0, int8, shape)))


@pytest.mark.parametrize("run_time", [False, True])
@pytest.mark.parametrize("dtype", [int8, uint8])
@pytest.mark.parametrize("operator", ["Add", "Mul", "Sigmoid", "LeakyRelu"])
def test_qlinear_operators_mean_their_sandwich(agrees, operator, dtype, run_time):
    codes = all_pairs(dtype, dtype) if operator in ("Add", "Mul") else [every_code(dtype)]
    attributes = {"alpha": 0.3} if operator == "LeakyRelu" else {}
    scales = [np.array(s, float32) for s in (0.05, 0.25, 0.1)][: len(codes) + 1]

    def write(fused):
        graph = Graph()
        xs = [graph.input(f"x{i}", dtype, ["n"]) for i in range(len(codes))]
        grids = [
            (
                graph.input(f"s{i}", float32, []) if run_time else graph.constant(scale),
                "" if i == 1 and len(xs) == 2 else graph.constant(3 + 40 * i, dtype),
            )
            for i, scale in enumerate(scales)
        ]
        if fused:
            inputs = [name for x, grid in zip(xs, grids) for name in (x, *grid)] + [*grids[-1]]
            y = graph.node(f"QLinear{operator}", *inputs, domain="com.microsoft", **attributes)
            return graph.write(y)
        floats = [graph.node("DequantizeLinear", x, *grid) for x, grid in zip(xs, grids)]
        result = graph.node(operator, *floats, **attributes)
        return graph.write(graph.node("QuantizeLinear", result, *grids[-1]))

    agrees(write(True), *codes, *scales * run_time, oracle=write(False))


@pytest.mark.parametrize("half", [float16, ml_dtypes.bfloat16])
def test_precision_and_output_type(model_file, half):
    graph, x, scale = Graph(), reals(999), half(0.03)
    data, s, z = graph.input("x", float32, [999]), graph.constant(scale), graph.constant(1, int8)
    narrow = graph.node("QuantizeLinear", data, s, z)
    wide = graph.node("QuantizeLinear", data, s, z, precision=TensorProto.FLOAT)
    same = graph.node("DequantizeLinear", wide, s, z)
    other = graph.node("DequantizeLinear", wide, s, z, output_dtype=TensorProto.FLOAT)
    codes = [
        (np.rint(steps.astype(float32)) + 1).clip(-128, 127).astype(int8)
        for steps in (x.astype(half) / scale, x / float32(scale))
    ]
    product = (codes[1].astype(float32) - 1) * float32(scale)
    module = qd.load(model_file(graph.write(narrow, wide, same, other, opset=23)))
    check(module, [x], (*codes, product.astype(half), product))


def test_clip_with_attributes_and_casts(agrees):
    graph = Graph()
    x = graph.node("Clip", graph.input("x", float32, ["n"]), min=-2.5, max=4.1)
    kinds = TensorProto.INT8, TensorProto.FLOAT16, TensorProto.BOOL, TensorProto.DOUBLE
    agrees(graph.write(*(graph.node("Cast", x, to=to) for to in kinds), opset=10), reals(99))


def test_an_average_never_counts_the_overhang_of_ceil_mode(agrees):
    graph = Graph()
    options = {"kernel_shape": [3], "strides": [3], "dilations": [2], "pads": [1, 0]}
    x = graph.input("x", float32, [1, 2, 9])
    y = graph.node("AveragePool", x, ceil_mode=1, count_include_pad=1, **options)
    agrees(graph.write(y), 6 * np.rint(reals(1, 2, 9)))


def size_of(graph, x, axis):
    size = graph.node("Gather", graph.node("Shape", x), graph.constant(axis, int64))
    return graph.node("Unsqueeze", size, graph.constant([0], int64))


def reshape(graph, x, *sizes):
    parts = [s if isinstance(s, str) else graph.constant([s], int64) for s in sizes]
    return graph.node("Reshape", x, graph.node("Concat", *parts, axis=0))


RESHAPES = {
    "batch": (["n", 3, 4], (None, 12), lambda g, x, y: reshape(g, y, size_of(g, x, 0), -1)),
    "static": ([2, 3, 4], (2, 12), lambda g, x, y: reshape(g, y, size_of(g, x, 0), -1)),
    "copied": ([-1, "m", 4], (None, None, 2, 2), lambda g, x, y: reshape(g, y, 0, 0, -1, 2)),
    "merged": (["n", "m", 4], (None, 4), lambda g, x, y: reshape(g, y, -1, size_of(g, x, 2))),
    "flatten": (["n", "m", 4], (None, None), lambda g, x, y: g.node("Flatten", y)),
    "shape": (
        ["n", "m", 4],
        (None, None, 4),
        lambda g, x, y: g.node("Reshape", y, g.node("Shape", x)),
    ),
}


@pytest.mark.parametrize("name", RESHAPES)
def test_computed_shapes(agrees, name):
    shape, expected, build = RESHAPES[name]
    graph = Graph()
    x = graph.input("x", float32, shape)
    function = agrees(graph.write(build(graph, x, graph.node("Neg", x))), reals(2, 3, 4))
    assert types.shape_of(program.returned(function)[0].type) == expected


@pytest.mark.parametrize("dtype", [bool, np.complex64])
def test_bool_and_complex_tensors_pass_through(model_file, dtype):
    graph, x = Graph(), (reals(2, 6).clip(0) * (1 - 2j)).astype(dtype)
    same = graph.node("Identity", graph.input("x", dtype, [2, 6]))
    check(
        qd.load(model_file(graph.write(same, reshape(graph, same, 3, -1)))),
        [x],
        (x, x.reshape(3, 4)),
    )


REFUSALS = {
    "STRING is not supported": lambda g, x: g.input("s", object, [2]),
    "COMPLEX128 is not supported": lambda g, x: g.node("Cast", x, to=TensorProto.COMPLEX128),
    "the sizes must be constant": lambda g, x: g.node("Reshape", x, g.input("s", int64, [2])),
    "may hold one -1": lambda g, x: reshape(g, x, -1, -1),
    "needs axes": lambda g, x: g.node("Squeeze", x),
    "axis 2 has size 4": lambda g, x: g.node("Squeeze", x, g.constant([-1], int64)),
    "index is out of range": lambda g, x: size_of(g, x, 3),
    r"needs \[4\] scales": lambda g, x: g.node(
        "QuantizeLinear", x, g.input("s", float32, [3]), axis=2
    ),
    "needs input 3": lambda g, x: g.node(
        "QLinearAdd", g.input("a", int8, [2]), *g.parameters(int8, 1, 0), domain="com.microsoft"
    ),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals(model_file, message):
    graph = Graph()
    model = graph.write(REFUSALS[message](graph, graph.input("x", float32, ["n", "m", 4])))
    with pytest.raises(qd.Error, match=f"model.onnx: .*{message}"):
        qd.load(model_file(model))
