"""The `onnxruntime` profile against ONNX Runtime's fused kernels."""

from functools import partial

import numpy as np
import pytest
from numpy import int8, uint8

import qdialect as qd
from qdialect import q
from support import data
from support.backends import ALL, check
from support.onnx_writer import Graph, sandwich
from support.recipes import check_recipe
from support.runtimes import require_x86, run_onnxruntime


def agrees(op, operator, grids, inputs, run_time=False, **attributes):
    require_x86("ONNX Runtime's fused kernels give other bits without AVX2", "avx2", "fma")
    graph, operands = Graph(), []
    for name, x, grid in zip("ab", inputs, grids):
        operands += [graph.input(name, x.dtype, x.shape), *graph.parameters(*grid)]
    operands += graph.parameters(*grids[-1])
    model = graph.write(graph.node(operator, *operands, domain="com.microsoft", **attributes))
    check_recipe(op, "onnxruntime", grids, inputs, run_onnxruntime(model, inputs), run_time)


@pytest.mark.parametrize("triple", data.SCALE_TRIPLES)
@pytest.mark.parametrize("op, operator", [(q.add, "QLinearAdd"), (q.mul, "QLinearMul")])
@pytest.mark.parametrize("dtype", [int8, uint8])
def test_all_pairs(dtype, op, operator, triple):
    grids = data.grids(triple, [dtype] * 3)
    agrees(op, operator, grids, data.all_pairs(dtype, dtype), run_time=triple == "tenths")


@pytest.mark.parametrize(
    "shapes",
    [
        ((256, 1), (256,)),
        ((256,), (256, 1)),
        ((256, 1, 1), (256, 1)),
        ((256, 1), (256, 1, 1)),
        ((4096, 1), (4096, 1)),
        ((4096, 1), (1,)),
        ((4096, 1), ()),
        ((4096,), ()),
        ((), (4096,)),
    ],
    ids=str,
)
def test_broadcasting_decides_the_order_of_the_sum(shapes):
    """On these grids, the order matters for 9% of all pairs."""
    grids = [(int8, 0.05, 11), (int8, 0.25, 93), (int8, 0.3, 3)]
    inputs = [data.random_codes(seed, int8, shape) for seed, shape in enumerate(shapes, 3)]
    agrees(q.add, "QLinearAdd", grids, inputs)


@pytest.mark.parametrize("scales", [(0.1, 1 / 256), (0.25, 0.2), (0.0173, 0.0041), (0.2, 1e-7)])
@pytest.mark.parametrize("dtype", [int8, uint8])
def test_activations(dtype, scales):
    """Only the finest of these result scales tells the approximation from the true sigmoid."""
    grids = [(dtype, s, data.zero_point(dtype, z)) for s, z in zip(scales, (3, -125))]
    agrees(q.sigmoid, "QLinearSigmoid", grids, [data.every_code(dtype)])
    grids[1] = dtype, 2 * scales[0], data.zero_point(dtype, -5)
    leaky = partial(q.leaky_relu, alpha=0.2)
    agrees(leaky, "QLinearLeakyRelu", grids, [data.every_code(dtype)], alpha=0.2)


@pytest.mark.parametrize("op, operator", [(q.add, "Add"), (q.sub, "Sub"), (q.mul, "Mul")])
def test_default_optimization_of_a_q_dq_group(op, operator):
    require_x86("ONNX Runtime's fused kernels give other bits without AVX2", "avx2", "fma")
    grids, inputs = data.grids("halves", [uint8] * 3), data.all_pairs(uint8, uint8)
    expected = run_onnxruntime(sandwich(operator, grids[:2], grids[2], [None]), inputs, True)
    check_recipe(op, "onnxruntime", grids, inputs, expected)


@pytest.mark.parametrize(
    "dtype, shape, scale, out",
    [
        (uint8, (20000, 10), 0.1, (1 / 256, 0)),
        (int8, (20000, 3), 0.1, (1 / 250, -28)),
        (uint8, (500, 40), 0.3, (1 / 255, 0)),
        (int8, (9, 1), 0.5, (1 / 256, -128)),
    ],
)
def test_softmax(dtype, shape, scale, out):
    """A result scale of 1/255 counts as 1/254, since its float32 reciprocal is below 255."""
    grids, x = [(dtype, scale, 3), (dtype, *out)], data.random_codes(0, dtype, shape)
    softmax = partial(q.apply, "q.softmax", axis=1)
    agrees(softmax, "QLinearSoftmax", grids, [x], run_time=shape[1] == 3, opset=13)


def test_softmax_adds_in_order():
    """The two greatest codes make a tie, which only terms that are added before them can break."""
    x = np.full((2, 20), 83, uint8)
    x[0, :2] = x[1, -2:] = 255
    grids = [(uint8, 0.1, 0), (uint8, 0.00392, 0)]
    agrees(q.softmax, "QLinearSoftmax", grids, [x], opset=13)
    source, to = (qd.quantized(*grid) for grid in grids)
    module = qd.build(
        lambda x: q.softmax(x, to=to, profile="onnxruntime"), qd.tensor(x.shape, source)
    )
    assert qd.evaluate(module, x).max(axis=1).tolist() == [128, 127]


@pytest.mark.parametrize(
    "operator", ["Sigmoid", "Tanh", "HardSwish", "LeakyRelu", "Relu", "Round", "Abs", "Neg"]
)
def test_float_kernels_on_every_16_bit_code(model_file, operator):
    require_x86("ONNX Runtime's approximations give other bits without FMA", "avx2", "fma")
    model = sandwich(operator, [(np.int16, 2e-4, 5)], (np.int16, 1 / 32768, -3), [None])
    x = data.every_code(np.int16)
    module = qd.load(model_file(model), profile="onnxruntime")
    check(module, [x], run_onnxruntime(model, [x], optimize=True), ["evaluator"])


@pytest.mark.parametrize("operator", ["Div", "Min", "Max"])
def test_float_kernels_of_two_inputs(model_file, operator):
    grids = data.grids("tenths", [uint8] * 3)
    model = sandwich(operator, grids[:2], grids[2], [None])
    inputs = [data.random_codes(seed, uint8, 4096) for seed in range(2)]
    module = qd.load(model_file(model), profile="onnxruntime")
    check(module, inputs, run_onnxruntime(model, inputs, optimize=True), ["evaluator"])


def test_ties_in_add():
    half, to = qd.tensor([3], qd.quantized(int8, 0.5)), qd.quantized(int8, 1.0, 1)
    module = qd.build(lambda a, b: q.add(a, b, to=to, profile="onnxruntime"), half, half)
    check(module, [np.int8([1, -1, 3]), np.int8([0, 0, 2])], np.int8([2, 0, 4]), ALL)


def test_an_open_size_of_1_keeps_the_order_of_the_sum():
    """The transpose makes the code wait for the shapes of a call."""
    a, b, to = (qd.quantized(int8, *grid) for grid in [(0.05, 11), (0.25, 93), (0.3, 3)])

    def main(x, y):
        return q.transpose(q.add(x, y, to=to, profile="onnxruntime"), [2, 1, 0])

    open_size, fixed = (
        qd.build(main, qd.tensor([256, 1, n], a), qd.tensor([1, 256, n], b)) for n in (None, 1)
    )
    codes = np.arange(256).astype(int8)
    inputs = codes.reshape(256, 1, 1), codes.reshape(1, 256, 1)
    expected = qd.evaluate(open_size, *inputs)
    assert not np.array_equal(qd.evaluate(fixed, *inputs), expected)
    assert np.array_equal(qd.compile(open_size)(*inputs), expected)
