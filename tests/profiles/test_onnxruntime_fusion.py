"""Under `onnxruntime`, a load fuses the Q/DQ groups that ONNX Runtime fuses, and no others."""

import numpy as np
import pytest
from numpy import float32, int8, int32, int64, uint8

import qdialect as qd
from qdialect import text
from qdialect.passes.quantize import QuantizePass
from support.backends import check
from support.data import random_codes
from support.onnx_writer import Graph
from support.optimized import run_optimized

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

# Half of all sums of two such inputs are ties, which the kernel and the floats round apart.
X, Y, POSITIVE = (uint8, 0.1, 121), (uint8, 0.2, 131), (uint8, 0.2, 0)
SHAPE = 1, 4, 12, 12


class Case(Graph):
    """A graph with the inputs `a` and `b`, and short ways to add to it."""

    def __init__(self, shape=SHAPE):
        super().__init__()
        self.arrays = [random_codes(seed, uint8, shape) for seed in range(2)]
        for name in "ab":
            self.input(name, uint8, shape)

    def real(self, name="a", through=None):
        x = self.dequantize(name, *X)
        return self.moved(through, x) if through else x

    def sum(self, through=None):
        return self.node("Add", self.real("a", through), self.real("b", through))

    def moved(self, operator, x):
        inputs, attributes = MOVES[operator]
        return self.node(operator, x, *(self.constant(v, int64) for v in inputs), **attributes)

    def clip(self, x, *bounds):
        return self.node("Clip", x, *(self.constant(bound, float32) for bound in bounds))

    def pair(self, x, grid):
        return self.dequantize(self.quantize(x, *grid), *grid)

    def weights(self, *shape, dtype=int8):
        return self.dequantize(self.constant(random_codes(2, dtype, shape) // 4), dtype, 0.01)

    def floats(self, *shape):
        return self.constant(np.random.default_rng(3).normal(0, 0.3, shape), float32)

    def bias(self, count, scale=0.001):
        return self.dequantize(self.constant(np.arange(count) * 777 - 999, int32), int32, scale)

    def conv(self, *bias):
        return self.node("Conv", self.real(), self.weights(5, 4, 3, 3), *bias)


MOVES = {
    "Reshape": ([[4, -1]], {}),
    "Transpose": ([], {"perm": [0, 2, 1, 3]}),
    "Unsqueeze": ([[0]], {}),
    "Slice": ([[1], [3], [1]], {}),
    "MaxPool": ([], {"kernel_shape": [2, 2]}),
    "Flatten": ([], {}),
    "Split": ([], {"axis": 1, "num_outputs": 1}),
    "Pad": ([[0, 0, 1, 1] * 2], {}),
    "Concat": ([], {"axis": 1}),
    "ReduceMax": ([[1]], {}),
    "Gather": ([[3, 2]], {"axis": 1}),
    "DepthToSpace": ([], {"blocksize": 2}),
}
CARRIERS = "Reshape", "Transpose", "Unsqueeze", "Slice", "MaxPool"


@pytest.fixture
def kernels(model_file):
    """Checks the bits against ONNX Runtime's, and returns the operators that it ran."""

    def compare(graph, *outputs):
        model = graph.write(*outputs, opset=19)
        [expected], operators = run_optimized(model, [graph.arrays])
        module = qd.load(model_file(model), profile="onnxruntime")
        check(module, graph.arrays, expected, ["evaluator"])
        # The decisions survive printing, and a second run of the pass.
        module = qd.parse(qd.to_text(qd.load(model_file(model), profile="onnxruntime", raw=True)))
        for _ in range(2):
            QuantizePass().apply(text.language_context(), module)
        check(module, graph.arrays, expected, ["evaluator"])
        return operators

    return compare


@pytest.mark.parametrize("side", ["before", "after"])
@pytest.mark.parametrize("operator", MOVES)
def test_scales_move_across_only_some_operators(kernels, operator, side):
    graph = Case()
    total = graph.sum(operator) if side == "before" else graph.moved(operator, graph.sum())
    assert ("QLinearAdd" in kernels(graph, graph.quantize(total, *Y))) == (operator in CARRIERS)


def second_user(graph):
    return graph.quantize(total := graph.sum(), *Y), graph.node("Neg", total)


def constant_through_reshape(graph):
    addend = graph.dequantize(graph.constant([1, 2, 3, 5], uint8), *X)
    column = graph.node("Reshape", addend, graph.constant([4, 1, 1], int64))
    return graph.quantize(graph.node("Add", graph.real(), column), *Y)


ADDS = {
    "idle_relu": (True, lambda g: g.quantize(g.node("Relu", g.sum()), *POSITIVE)),
    "relu": (False, lambda g: g.quantize(g.node("Relu", g.sum()), *Y)),
    "idle_clip": (True, lambda g: g.quantize(g.clip(g.sum(), 0.05, 50.95), *POSITIVE)),
    "clip": (False, lambda g: g.quantize(g.clip(g.sum(), 0, 20), *POSITIVE)),
    "idle_relu_then_reshape": (
        True,
        lambda g: g.quantize(g.moved("Reshape", g.node("Relu", g.sum())), *POSITIVE),
    ),
    "reshape_then_idle_relu": (
        False,
        lambda g: g.quantize(g.node("Relu", g.moved("Reshape", g.sum())), *POSITIVE),
    ),
    "second_user": (False, second_user),
    "mixed_signedness": (False, lambda g: g.quantize(g.sum(), int8, 0.2, 3)),
    "vector_scale": (False, lambda g: g.quantize(g.sum(), uint8, [0.2], [131])),
    "scale_per_axis": (False, lambda g: g.quantize(g.sum(), uint8, [0.2] * 4, [131] * 4)),
    "constant_through_reshape": (False, constant_through_reshape),
    "two_pairs": (True, lambda g: g.pair(g.pair(g.sum(), X), (uint8, 0.2, 31))),
    "two_equal_pairs": (
        True,
        lambda g: g.pair(g.pair(g.sum(), (uint8, 0.05, 77)), (uint8, 0.05, 77)),
    ),
    "two_pairs_of_two_types": (True, lambda g: g.pair(g.pair(g.sum(), Y), (int8, 0.3, 3))),
}


@pytest.mark.parametrize("name", ADDS)
def test_add(kernels, name):
    (is_fused, build), graph = ADDS[name], Case()
    outputs = build(graph)
    assert ("QLinearAdd" in kernels(graph, *np.atleast_1d(outputs).tolist())) == is_fused


def test_even_a_flatten_of_a_matrix_keeps_an_add_in_float(kernels):
    graph = Case((20, 20))
    assert "Add" in kernels(graph, graph.quantize(graph.node("Flatten", graph.sum()), *Y))


def linear(graph):
    return graph.node(
        "Add", graph.node("MatMul", graph.real(), graph.weights(12, 5)), graph.floats(5)
    )


def gemm(graph, *bias):
    return graph.node("Gemm", graph.moved("Reshape", graph.real()), graph.weights(144, 5), *bias)


OTHERS = {
    "float_bias": ("QLinearConv", lambda g: g.quantize(g.conv(g.floats(5)), *Y)),
    "bias_nearly_in_units": ("QLinearConv", lambda g: g.quantize(g.conv(g.bias(5, 0.001009)), *Y)),
    "float_weights": (
        "QLinearConv",
        lambda g: g.quantize(g.node("Conv", g.real(), g.floats(5, 4, 3, 3), g.floats(5)), *Y),
    ),
    "matmul_and_add": ("QGemm", lambda g: g.quantize(linear(g), *Y)),
    "bias_in_other_units": ("QGemm", lambda g: g.quantize(gemm(g, g.bias(5, 0.004)), *Y)),
    "float_result_of_gemm": ("QGemm", lambda g: gemm(g, g.bias(5))),
    "float_result_of_matmul": (
        "MatMulIntegerToFloat",
        lambda g: g.node("MatMul", g.real(), g.weights(12, 5, dtype=uint8)),
    ),
    "overhang": (
        "QLinearAveragePool",
        lambda g: g.quantize(
            g.node(
                "AveragePool",
                g.real(),
                kernel_shape=[3, 3],
                strides=[2, 2],
                ceil_mode=1,
                count_include_pad=1,
            ),
            *X,
        ),
    ),
}


@pytest.mark.parametrize("name", OTHERS)
def test_other_kernels(kernels, name):
    (kernel, build), graph = OTHERS[name], Case()
    assert kernel in kernels(graph, build(graph))


FLOAT_SUMS = {
    "across a Relu or a Clip": ("FusedConv", lambda g: g.quantize(g.node("Relu", g.conv()), *Y)),
    "mixes int8 and uint8": ("Conv", lambda g: g.quantize(g.conv(), int8, 0.2)),
    "its bias is not in units": ("Conv", lambda g: g.quantize(g.conv(g.bias(5, 0.002)), *Y)),
    "a factor is moved": (
        "Gemm",
        lambda g: g.quantize(g.node("Gemm", g.real(through="Flatten"), g.weights(576, 2)), *Y),
    ),
    "no kernel for a ReduceMean": (
        "ReduceMean",
        lambda g: g.quantize(g.node("ReduceMean", g.real()), *Y),
    ),
    "across Flatten": (
        "Softmax",
        lambda g: g.quantize(g.node("Flatten", g.node("Softmax", g.real())), *Y),
    ),
}


@pytest.mark.parametrize("reason", FLOAT_SUMS)
def test_a_sum_that_stays_in_float_warns(model_file, reason):
    (kernel, build), graph = FLOAT_SUMS[reason], Case()
    model = graph.write(build(graph), opset=19)
    assert kernel in run_optimized(model, [])[1]
    with pytest.warns(UserWarning, match=f"stays in float, as .*{reason}") as caught:
        qd.load(model_file(model), profile="onnxruntime")
    assert len(caught) == 1
