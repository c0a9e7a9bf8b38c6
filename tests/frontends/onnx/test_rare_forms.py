"""Under `onnxruntime`, a load warns of the graphs whose optimization it does not follow."""

import warnings

import numpy as np
import pytest
from numpy import int8, uint8

import qdialect as qd
from support.onnx_checks import Drawn

A, B = (uint8, 0.1, 121), (uint8, 0.2, 131)


def codes(graph, *shape):
    return graph.dequantize(graph.given(np.zeros(shape, uint8)), *A)


def weights(graph, *shape):
    return graph.dequantize(graph.constant(np.ones(shape, int8)), int8, 0.01)


def pair(graph, x, grid):
    return graph.dequantize(graph.quantize(x, *grid), *grid)


def pooled(graph, is_rare):
    x = graph.node("Add", codes(graph, 1, 2, 4, 4), codes(graph, 1, 2, 4, 4))
    x = graph.node("MaxPool", x if is_rare else pair(graph, x, B), kernel_shape=[2, 2])
    return [graph.quantize(x, *B)]


def gemm(graph, is_rare):
    inputs = codes(graph, 2, 3), weights(graph, 3, 4), graph.weights(4)
    return [graph.quantize(graph.node("Gemm", *inputs, beta=2.0 if is_rare else 1.0), *B)]


def transposed(graph, is_rare):
    x = pair(graph, graph.node("Transpose", codes(graph, 2, 3, 4), perm=[1, 2, 0]), B)
    return [graph.node("Transpose", x, perm=[2, 0, 1] if is_rare else [1, 2, 0])]


def added(graph, is_rare):
    x = pair(graph, graph.node("Conv", codes(graph, 1, 2, 4, 4), weights(graph, 2, 2, 1, 1)), B)
    other = codes(graph, 1, 2, *([1, 1] if is_rare else [4, 4]))
    return [graph.quantize(graph.node("Add", x, other), *B)]


def twins(graph, is_rare):
    x = graph.node("Add", codes(graph, 4), codes(graph, 4))
    first = graph.parameters(*B)
    grids = first, graph.parameters(*B) if is_rare else first
    return [graph.node("QuantizeLinear", x, *grid) for grid in grids]


FORMS = {
    "MaxPool.*before opset 12": pooled,
    "Gemm.*for its beta": gemm,
    "cancels these Transposes": transposed,
    "Add.*channels of this sum last": added,
    "does not merge this quantize": twins,
}


@pytest.mark.parametrize("message", FORMS)
def test_only_the_rare_form_warns(model_file, message):
    def load(is_rare, profile):
        graph = Drawn()
        model = graph.write(*FORMS[message](graph, is_rare), opset=11)
        qd.load(model_file(model), profile=profile, raw=True)

    with pytest.warns(UserWarning, match=f"{message}.*may give other bits"):
        load(True, "onnxruntime")
    with warnings.catch_warnings(action="error"):
        load(False, "onnxruntime")
        load(True, "onnx")
