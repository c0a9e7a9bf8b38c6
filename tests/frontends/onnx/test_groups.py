"""Operators between dequantizes and a quantize, on random grids, against optimized ONNX Runtime."""

import pytest
from numpy import float32, uint8

import qdialect as qd
from support.backends import check
from support.data import random_codes
from support.onnx_checks import MICROSOFT, Drawn
from support.optimized import run_optimized

SHAPE = 2, 4, 6, 6


def grid(graph):
    return uint8, graph.pick(0.1, 0.2, graph.rng.uniform(0.01, 0.3)), graph.rng.integers(90, 160)


GROUPS = {
    "Where": lambda g, a, b: g.node("Where", g.given(g.reals(*SHAPE) > 0), a, b),
    "PRelu": lambda g, a, b: g.node(
        "PRelu", a, g.dequantize(g.constant([[[9]]] * 4, uint8), *grid(g))
    ),
    "Sum": lambda g, a, b: g.node("Sum", a, b),
    "Pow": lambda g, a, b: g.node("Pow", a, g.constant(2, float32)),
    "Floor": lambda g, a, b: g.node("Floor", a),
    "Gather": lambda g, a, b: g.node("Gather", a, g.given(g.rng.integers(-4, 4, 7)), axis=1),
    "DepthToSpace": lambda g, a, b: g.node("DepthToSpace", a, blocksize=2, mode="CRD"),
    "Tile": lambda g, a, b: g.node("Tile", a, g.integers([1, 2, 1, 3])),
    "TopK": lambda g, a, b: g.node_with_outputs(2, "TopK", a, g.integers([3]))[0],
    "Erf": lambda g, a, b: g.node("Erf", a),
    "Gelu": lambda g, a, b: g.node("Gelu", a),
    "Elu": lambda g, a, b: g.node("Elu", a),
}


def compare(model_file, graph, result):
    model = graph.write(result)
    [expected], operators = run_optimized(model, [graph.arrays])
    check(qd.load(model_file(model), profile="onnxruntime"), graph.arrays, expected, ["evaluator"])
    return operators


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", GROUPS)
def test_groups(model_file, name, seed):
    graph = Drawn(seed)
    a, b = (
        graph.dequantize(graph.given(random_codes(i, uint8, SHAPE)), *grid(graph)) for i in (0, 1)
    )
    compare(model_file, graph, graph.quantize(GROUPS[name](graph, a, b), *grid(graph)))


@pytest.mark.parametrize("seed", range(8))
def test_qlinear_where(model_file, seed):
    graph = Drawn(seed)
    inputs = [graph.given(graph.reals(*SHAPE) > 0)]
    for shape in (SHAPE, SHAPE[1:]):
        inputs += graph.given(random_codes(seed, uint8, shape)), *graph.parameters(*grid(graph))
    result = graph.node("QLinearWhere", *inputs, *graph.parameters(*grid(graph)), **MICROSOFT)
    assert compare(model_file, graph, result) == ["QLinearWhere"]
