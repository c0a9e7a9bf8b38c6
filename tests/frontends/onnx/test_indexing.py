"""Indices that arrive at run time."""

import numpy as np
import pytest

import qdialect as qd
from support.onnx_checks import Drawn, agree

# In each, a flat place would still lie within the tensor.
OUT_OF_RANGE = {
    "Gather": ([3], []),
    "GatherElements": ([[0, -4]], []),
    "GatherND": ([[0, 5]], []),
    "ScatterND": ([[1, -5]], [np.float32([1])]),
    "ScatterElements": ([[0, 3]], [np.float32([[1, 2]])]),
}


@pytest.mark.parametrize("operator", OUT_OF_RANGE)
def test_an_index_out_of_range_fails_the_call(model_file, operator):
    graph, (indices, updates) = Drawn(), OUT_OF_RANGE[operator]
    inputs = map(graph.given, (graph.reals(3, 4), np.int64(indices), *updates))
    module = qd.load(model_file(graph.write(graph.node(operator, *inputs))))
    for run in (qd.compile(module), lambda *arrays: qd.evaluate(module, *arrays)):
        with pytest.raises(qd.Error, match=f"{operator}.*out of range|^an index is out of range"):
            run(*graph.arrays)


@pytest.mark.parametrize("reduction", ["add", "mul", "min"])
def test_equal_indices_combine_in_order(model_file, reduction):
    graph = Drawn()
    indices = graph.rng.integers(-5, 5, (40, 2))
    inputs = map(graph.given, (graph.reals(5, 3), indices, graph.reals(40, 2)))
    result = graph.node("ScatterElements", *inputs, reduction=reduction)
    agree(model_file(graph.write(result)), graph.arrays, compiled=True)


@pytest.mark.parametrize("indices", [2, -1, [3, 2, 1], [0, 0, 1, 1], [4, 0, 2], [[0], [-2]], []])
def test_constant_indices(model_file, indices):
    graph = Drawn()
    x = graph.given(graph.reals(2, 5, 3), ["n", 5, 3])
    result = graph.node("Gather", x, graph.integers(indices), axis=1)
    agree(model_file(graph.write(result)), graph.arrays)
