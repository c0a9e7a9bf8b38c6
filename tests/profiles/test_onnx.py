"""The `onnx` profile against ONNX Runtime, with its fusion of Q/DQ groups turned off."""

import itertools

import numpy as np
import pytest
from numpy import float32, int8, int16, uint8, uint16

import qdialect as qd
from qdialect import q
from qdialect.frontends import read_onnx
from support import data
from support.backends import check
from support.onnx_writer import Graph, sandwich
from support.runtimes import run_onnxruntime

OPS = {"Add": q.add, "Sub": q.sub, "Mul": q.mul, "Reciprocal": q.recip, "Sqrt": q.sqrt}


def check_op(op, model, grids, inputs):
    """One op on quantized types equals the model's dequantize, compute, quantize."""
    *sources, target = (qd.quantized(*grid) for grid in grids)
    module = qd.build(lambda *x: op(*x, to=target), *(qd.tensor([None], t) for t in sources))
    check(module, inputs, run_onnxruntime(model, inputs))


def check_all_pairs(operator, triple, dtypes):
    grids = data.grids(triple, dtypes)
    model = sandwich(operator, grids[:2], grids[2], [None])
    check_op(OPS[operator], model, grids, data.all_pairs(*dtypes[:2]))


@pytest.mark.parametrize("triple", data.SCALE_TRIPLES)
@pytest.mark.parametrize("operator", ["Add", "Sub", "Mul"])
@pytest.mark.parametrize("dtype", [int8, uint8])
def test_all_pairs(dtype, operator, triple):
    check_all_pairs(operator, triple, [dtype] * 3)


@pytest.mark.parametrize("dtypes", list(itertools.product([int8, uint8], repeat=3))[1:-1])
@pytest.mark.parametrize(
    "operator, triple",
    [("Add", "tenths"), ("Add", "random0"), ("Sub", "quarters"), ("Mul", "halves")],
)
def test_all_pairs_of_mixed_signedness(operator, triple, dtypes):
    check_all_pairs(operator, triple, dtypes)


@pytest.mark.parametrize("source, target", list(itertools.product([int8, uint8], repeat=2)))
@pytest.mark.parametrize("scales", [(0.5, 1 / 32), (0.25, 1.6), (0.0173, 0.041)])
@pytest.mark.parametrize("operator", ["Reciprocal", "Sqrt"])
def test_all_inputs(operator, scales, source, target):
    grids = [(t, s, data.zero_point(t, z)) for t, s, z in zip((source, target), scales, (3, -5))]
    model = sandwich(operator, grids[:1], grids[1], [None])
    check_op(OPS[operator], model, grids, [data.every_code(source)])


@pytest.mark.parametrize("scale", [1.0, 0.1, 0.0371])
@pytest.mark.parametrize("dtype", [int8, uint8, int16, uint16])
def test_quantize_and_dequantize(model_file, dtype, scale):
    grid = dtype, scale, data.zero_point(dtype, -3)
    graph = Graph()
    model = graph.write(
        graph.quantize(graph.input("reals", float32, [None]), *grid),
        graph.dequantize(graph.input("codes", dtype, [None]), *grid),
    )
    reals = np.append(data.near_ties(scale), float32([np.inf, -np.inf, 3e9, -3e9, np.nan]))
    inputs = [reals, data.every_code(dtype)]
    check(read_onnx(model_file(model)), inputs, run_onnxruntime(model, inputs))


@pytest.mark.parametrize("scales", [(0.25, 1.0), (0.1, 0.2), (0.07, 0.013)])
@pytest.mark.parametrize("source, target", [(int8, uint8), (uint8, int8), (int16, int8)])
def test_requantize(source, target, scales):
    grids = [(t, s, data.zero_point(t, z)) for t, s, z in zip((source, target), scales, (4, -3))]
    graph = Graph()
    reals = graph.dequantize(graph.input("x", source, [None]), *grids[0])
    model = graph.write(graph.quantize(reals, *grids[1]))
    check_op(q.quantize, model, grids, [data.every_code(source)])
