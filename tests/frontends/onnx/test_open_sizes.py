"""Shape arithmetic on `?` sizes, as exporters write it, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper

import qdialect as qd
from support.onnx_checks import Drawn, agree, compiles_once


class Sized(Drawn):
    """`x` has the shape [n, m, 4]."""

    def __init__(self):
        super().__init__()
        self.x = self.given(self.reals(2, 3, 4), ["n", "m", 4])
        self.n, self.m = (self.size(self.node("Neg", self.x), axis) for axis in (0, 1))

    def size(self, x, axis):
        return self.node("Gather", self.node("Shape", x), self.integers(axis))

    def __call__(self, operator, *inputs, **attributes):
        """A node. A number is a constant, and a list is a vector of sizes."""
        return self.node(operator, *map(self.named, inputs), **attributes)

    def named(self, given):
        if isinstance(given, list):
            parts = (self("Unsqueeze", size, self.integers([0])) for size in given)
            return self.node("Concat", *parts, axis=0)
        return given if isinstance(given, str) else self.integers(given)


def pytorch_expand(g):
    asked = g.named([-1, 2, g.m, -1])
    ones = g("ConstantOfShape", g("Shape", asked), value=numpy_helper.from_array(np.int64([1])))
    sizes = g("Where", g("Equal", asked, g("Mul", ones, -1)), ones, asked)
    return g("Expand", g("Unsqueeze", g("ReduceMax", g.x, [1]), [1]), sizes)


def heads_into_batch(g):
    split = g("Transpose", g("Reshape", g.x, [g.n, g.m, 2, 2]), perm=[0, 2, 1, 3])
    return g("Reshape", g("Reshape", split, [g("Mul", g.n, 2), -1, 2]), [g.n, 2, g.m, 2])


FOR_ALL_SIZES = {
    "shape": lambda g: g("Shape", g.x),
    "size": lambda g: g("Size", g.x),
    "product": lambda g: g("Reshape", g.x, g("ReduceProd", g("Shape", g.x))),
    "swap": lambda g: g("Reshape", g.x, [g.m, g.n, 4]),
    "rows and back": lambda g: g("Reshape", g("Reshape", g.x, [-1, 4]), [g.n, g.m, -1]),
    "heads into batch": heads_into_batch,
    "expand": pytorch_expand,
    "zeros": lambda g: g("ConstantOfShape", [g("Add", g.m, 1), g.n]),
    "range": lambda g: g("Range", g.n, g("Add", g.n, g.m), 1),
    "range by twos": lambda g: g("Range", g.m, 0, -2),
    "positions": lambda g: g("Slice", g.weights(9, 2), [1], [g("Add", g.m, 1)], [0]),
    "from the end": lambda g: g("Slice", g.weights(9, 2), [g("Neg", g.m)], [2**63 - 1], [0]),
    "tile": lambda g: g("Tile", g.x, [2, g.n, 1]),
    "last token": lambda g: g("Gather", g.x, -1, axis=1),
    "causal mask": lambda g: g("Trilu", g("Expand", g.weights(1), [g.m, g.m]), upper=0),
    "as a number": lambda g: g("Div", g.x, g("Cast", g("Max", g.n, g.m), to=TensorProto.FLOAT)),
    "reflect": lambda g: g("Pad", g.x, [0, 1, 0, 0, 2, 0], mode="reflect"),
    "wrap": lambda g: g("Pad", g.x, [1, 0, 0, 0, g.m, 0], mode="wrap"),
    "edge": lambda g: g("Pad", g.x, [0, 0, g.n, 1, 0, 0], mode="edge"),
    "mean": lambda g: g("ReduceMean", g.x, [1]),
    "running sum": lambda g: g("CumSum", g.x, 1, reverse=1, exclusive=1),
    "one hot": lambda g: g("OneHot", [0, -1], g.m, g.weights(2)),
    "einsum": lambda g: g("Einsum", g.x, g.x, equation="bid,bjd->bij"),
    "top": lambda g: g.node_with_outputs(2, "TopK", g.x, g.integers([2]))[1],
    "elements": lambda g: g("GatherElements", g.x, g("ArgMax", g.x, axis=2), axis=2),
}
FOR_EACH_SIZE = {
    "all but the first": lambda g: g("Slice", g.x, [1], [g.m], [1]),
    "to a multiple": lambda g: g("Pad", g.x, [0, 0, 0, 0, g("Sub", 4, g("Mod", g.m, 4)), 0]),
    "halves": lambda g: g.node_with_outputs(2, "Split", g.x, axis=1, num_outputs=2)[1],
    "first least": lambda g: g("ArgMin", g.x, axis=1, select_last_index=1),
}


@pytest.mark.sampled(15)
@pytest.mark.parametrize("name", FOR_ALL_SIZES | FOR_EACH_SIZE)
def test_sizes_stay_open(model_file, name):
    graph = Sized()
    path = model_file(graph.write((FOR_ALL_SIZES | FOR_EACH_SIZE)[name](graph)))
    module = agree(path, graph.arrays, least=120, compiled=True)
    agree(path, [graph.reals(1, 6, 4)], least=120)
    agree(path, graph.arrays, least=120, shapes=[[2, 3, 4]])
    assert compiles_once(module) == (name in FOR_ALL_SIZES)


FAILING = {
    "cannot reshape": lambda g: g("Squeeze", g.x, [1]),
    "index is out of range": lambda g: g("Slice", g.weights(2, 2), [0], [g.m], [0]),
    "a size cannot be -1": lambda g: g("Range", g.m, g.n, 1),
}


@pytest.mark.parametrize("message", FAILING)
def test_a_size_that_does_not_fit_fails_the_call(model_file, message):
    graph = Sized()
    module = qd.load(model_file(graph.write(FAILING[message](graph))))
    with pytest.raises(qd.Error, match=message):
        qd.compile(module)(*graph.arrays)
