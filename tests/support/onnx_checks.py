"""Compares a loaded .onnx model with ONNX Runtime."""

import numpy as np

import qdialect as qd
from qdialect.ir import program
from qdialect.sizes import SizeAnalysis
from support.backends import check, same_bits
from support.onnx_writer import Graph
from support.runtimes import run_onnxruntime

MICROSOFT = {"domain": "com.microsoft"}


class Drawn(Graph):
    """A graph with seeded random weights, which keeps an array for each of its inputs."""

    def __init__(self, seed=0, prefix=""):
        super().__init__(prefix)
        self.rng, self.arrays = np.random.default_rng(seed), []

    def reals(self, *shape, spread=1.0):
        return self.rng.normal(0, spread, shape).astype(np.float32)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def sizes(self, count, low, high):
        return self.rng.integers(low, high, count, endpoint=True).tolist()

    def given(self, array, shape=None):
        """An input with this value. `shape` may leave sizes open."""
        self.arrays.append(array := np.asarray(array))
        name = f"input{len(self.arrays)}"
        return self.input(name, array.dtype, array.shape if shape is None else shape)

    def weights(self, *shape):
        return self.constant(self.reals(*shape, spread=0.4))

    def integers(self, values):
        return self.constant(values, np.int64)


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def decibels(result, wanted):
    """The signal-to-noise ratio."""
    assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape)
    noise = np.sum((result.astype(float) - wanted) ** 2)
    return 10 * np.log10(np.sum(wanted.astype(float) ** 2) / noise) if noise else np.inf


def agree(path, inputs, *, least=np.inf, compiled=False, **options):
    """Integers must be equal, and floats have `least` decibels. Returns the module."""
    module = qd.load(path, **options)
    results = as_tuple(qd.evaluate(module, *inputs))
    expected = as_tuple(run_onnxruntime(path.read_bytes(), inputs))
    for result, wanted in zip(results, expected, strict=True):
        if wanted.dtype.kind == "f":
            assert decibels(result, wanted) >= least
        else:
            same_bits(result, wanted)
    if compiled:
        check(module, inputs, results, ["compiled"])
    return module


def compiles_once(module):
    """Whether one piece of code serves all sizes."""
    return SizeAnalysis(program.entry_function(module).body.block).obstacle is None
