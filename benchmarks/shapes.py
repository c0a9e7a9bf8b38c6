"""Single layers, swept over their sizes and types, to find the shapes on which we are slow.

A series changes one thing from layer to layer. Its row shows the layer that does worst against its
fastest peer, and names each layer that is slow beside that peer or beside its neighbours.
"""

import math
import tempfile
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import peers
from harness import CASES, Case, Work, best_times, bound, multiple, raced

import qdialect as qd
from qdialect import q
from support import onnx_writer
from support.tflite_writer import Tensor, options, single

SLOWEST = 1.25
"""How many times a peer's time a layer may take."""
STEEPEST = 2
"""How many times its slower neighbour's time for a multiply-add a layer may take."""
SAME = 0


@dataclass(frozen=True)
class Layer:
    size: int = 28
    inputs: int = 64
    outputs: int = 64
    window: int = 1
    stride: int = 1
    dilation: int = 1
    groups: int = 1
    """0 for a depthwise layer, which has as many outputs as inputs."""
    dtype: str = "int8"

    @property
    def weights_shape(self):
        if not self.groups:
            return [self.inputs, self.window, self.window, 1]
        return [self.outputs, self.window, self.window, self.inputs // self.groups]

    @property
    def result_shape(self):
        return [1, *[math.ceil(self.size / self.stride)] * 2, self.weights_shape[0]]

    @property
    def paddings(self):
        reach = (self.result_shape[1] - 1) * self.stride + (self.window - 1) * self.dilation + 1
        total = max(reach - self.size, 0)
        return [total // 2] * 2 + [total - total // 2] * 2

    @property
    def multiply_adds(self):
        return math.prod(self.result_shape) * math.prod(self.weights_shape[1:])

    def work(self):
        """The weights are bell-shaped and fill their range in each channel, as trained ones do."""
        random = np.random.default_rng(0)
        real = random.normal(size=self.weights_shape)
        weights = np.rint(127 * real / np.abs(real).max((1, 2, 3), keepdims=True)).astype(np.int8)
        bounds = np.iinfo(self.dtype)
        shape = [1, self.size, self.size, self.inputs]
        x = random.integers(bounds.min, bounds.max, shape, self.dtype)
        scales = random.uniform(0.5, 1, len(weights)) / (100 * math.sqrt(weights[0].size))
        model = self.tflite(x, weights, scales)
        others = {"LiteRT": peers.litert(model, [x])}
        if self.dtype != "int16":
            others["ONNX Runtime"] = peers.onnxruntime(self.onnx(x, weights, scales), [x])
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "layer.tflite")).write_bytes(model)
            return Work(qd.load(path), [x], others)

    @property
    def zero_point(self):
        return {"int8": -5, "uint8": 123, "int16": 0}[self.dtype]

    def tflite(self, x, weights, scales):
        table = "Conv2D" if self.groups else "DepthwiseConv2D"
        fields = {"strideW": self.stride, "strideH": self.stride, "padding": SAME}
        fields |= {"dilationWFactor": self.dilation, "dilationHFactor": self.dilation}
        stored, axis = (weights, 0) if self.groups else (weights.transpose(3, 1, 2, 0), 3)
        if not self.groups:
            fields["depthMultiplier"] = 1
        if self.dtype == "uint8":
            scales = scales[0]
            filters = Tensor(stored.shape, "uint8", scales, 128, stored.view(np.uint8) ^ 128)
        else:
            filters = Tensor(stored.shape, "int8", scales, [0] * len(scales), stored, axis=axis)
        wide = "int64" if self.dtype == "int16" else "int32"
        zeros = np.zeros(np.shape(scales), int).tolist()
        bias = Tensor(
            [len(weights)], wide, scales * 0.05, zeros, np.arange(len(weights), dtype=wide)
        )
        source, result = (
            Tensor(shape, self.dtype, 0.05, self.zero_point)
            for shape in (x.shape, self.result_shape)
        )
        operator = "CONV_2D" if self.groups else "DEPTHWISE_CONV_2D"
        return single(operator, [source, filters, bias], result, options(table, **fields))

    def onnx(self, x, weights, scales):
        """The kernel that ONNX Runtime's optimizer chooses, without the transposes around it."""
        graph = onnx_writer.Graph()
        grid = graph.parameters(self.dtype, 0.05, self.zero_point)
        scales = np.full_like(scales, scales[0]) if self.dtype == "uint8" else scales
        y = graph.node(
            "QLinearConv",
            graph.input("x", self.dtype, x.shape),
            *grid,
            graph.constant(weights.transpose(0, 3, 1, 2)),
            *graph.parameters("int8", scales, np.zeros(len(weights))),
            *grid,
            graph.constant(np.arange(len(weights)), np.int32),
            domain="com.microsoft",
            channels_last=1,
            pads=self.paddings,
            strides=[self.stride] * 2,
            dilations=[self.dilation] * 2,
            group=self.groups or self.inputs,
        )
        return graph.write(y)


def series(name, base, field, values):
    def measure(rounds, _):
        layers = [replace(base, **{field: value}) for value in values]
        races = [raced(name, layer.work(), max(rounds // 10, 3), 1 / SLOWEST) for layer in layers]
        costs = [row.seconds / layer.multiply_adds for row, layer in zip(races, layers)]
        notes = [
            f"{value} is slower than its peer" for value, row in zip(values, races) if row.is_missed
        ]
        for value, before, cost, after in zip(values[1:], costs, costs[1:], costs[2:]):
            if (jump := cost / max(before, after)) > STEEPEST:
                notes.append(f"{value} costs {multiple(jump)} its neighbours")
        value, worst = min(zip(values, races), key=lambda pair: pair[1].ratio)
        swept = f"{name}, {field} {', '.join(map(str, values))}"
        return replace(worst, name="; ".join([f"{swept}: the worst is {value}", *notes]))

    CASES.append(Case(f"{name}, {field}", measure))


CHANNELS = [1, 3, 8, 17, 24, 40, 65, 128, 250]
DEPTHWISE, WINDOW = Layer(window=3, groups=0), Layer(size=20, inputs=32, outputs=32, window=3)
for name, base in {"pointwise": Layer(), "3x3": WINDOW}.items():
    series(name, base, "inputs", CHANNELS)
    series(name, base, "outputs", CHANNELS)
series("depthwise", DEPTHWISE, "inputs", CHANNELS)
for name, base in {"pointwise": Layer(inputs=256), "3x3": WINDOW, "depthwise": DEPTHWISE}.items():
    series(name, base, "size", [1, 2, 3, 5, 7, 13, 56])
    series(name, base, "stride", [1, 2, 3])
    series(name, base, "dtype", ["int8", "uint8", "int16"])
for name, base in {"convolution": WINDOW, "depthwise": DEPTHWISE}.items():
    series(name, base, "window", [2, 3, 5, 7, 9, 11])
    series(name, base, "dilation", [1, 2, 4])
series("3x3", WINDOW, "groups", [1, 2, 4, 8, 16])


def cliff(work, neighbour, size_ratio, rounds):
    """The cost of `work` over that of a `neighbour` which has 1 / `size_ratio` as much to do."""
    works = work(), neighbour()
    calls = [partial(run, *w.inputs, out=y) for w in works for run, y in [w.checked()]]
    seconds, neighbours = best_times(calls, rounds)
    return seconds / size_ratio / neighbours


def built(function, *shapes):
    random, codes = np.random.default_rng(0), qd.quantized("int8", 0.05)
    inputs = [random.integers(-128, 128, shape, np.int8) for shape in shapes]
    return Work(qd.build(function, *(qd.tensor(shape, codes) for shape in shapes)), inputs, {})


def times_a_constant(x):
    matrix = np.random.default_rng(0).integers(-127, 128, (1024, 1024), np.int8)
    return q.matmul(x, q.constant(matrix, qd.quantized("int8", 0.001)))


WORDS = Layer(window=3, dtype="int16")
CLIFFS = {
    "depthwise 9x9 over 7x7": (*(replace(DEPTHWISE, window=n).work for n in (9, 7)), 81 / 49),
    "int16 3x3, 128 inputs over 64": (replace(WORDS, inputs=128).work, WORDS.work, 2),
    "vector times a matrix, an input over a constant": (
        partial(built, q.matmul, (1, 1024), (1024, 1024)),
        partial(built, times_a_constant, (1, 1024)),
        1,
    ),
    "int8 transpose, 2048 x 2048 over 2000 x 2000": (
        *(partial(built, q.transpose, (n, n)) for n in (2048, 2000)),
        (2048 / 2000) ** 2,
    ),
}
for name, arguments in CLIFFS.items():
    bound(f"{name}, for each unit of work", partial(cliff, *arguments), under=2, show=multiple)
