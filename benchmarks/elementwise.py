"""Element-wise ops: in the cache, at memory speed, and the cost of a call."""

from functools import partial

import numpy as np
import peers
from harness import (
    Peer,
    Work,
    best_times,
    bound,
    duration,
    extra_bytes,
    race,
    races,
    size,
)

import qdialect as qd
from support import onnx_writer, tflite_writer

SHAPE, LARGE = [256 * 1024], [64 * 1024 * 1024]
PERIOD = [65521]  # A prime, so that a block of a large result cannot be misplaced unnoticed.

# Storage type, scale and zero point. No ratio of scales is a power of two.
A, B = ("int8", 0.0473, -3), ("int8", 0.0291, 11)
SUM, INVERSE = ("int8", 0.0617, 5), ("int8", 0.0213, -7)
POWERS = [
    [("int8", 2.0**-exponent, zero_point) for exponent, zero_point in zip(exponents, (-3, 11, 5))]
    for exponents in [(5, 5, 4), (5, 6, 4), (4, 7, 4), (6, 5, 5), (4, 4, 4)]
]
PROBABILITY = ("int8", 1 / 256, -128)

# A 31-bit multiplier, as a layer's accumulators get.
REQUANT = {"multiplier": 1518500249, "shift": 40, "zero_point": -5}
ROUNDINGS = ["floor", "toward_zero", "half_up", "half_away", "half_even", "double"]


def on(op, grid, **options):
    return lambda *xs: op(*xs, to=qd.quantized(*grid), **options)


def program(function, grids, inputs):
    """A grid of `None` stands for a plain input."""
    elements = [qd.quantized(*g) if g else x.dtype.name for g, x in zip(grids, inputs, strict=True)]
    return qd.build(function, *(qd.tensor(x.shape, e) for x, e in zip(inputs, elements)))


def random_codes(count, shape=SHAPE):
    random = np.random.default_rng(0)
    return [random.integers(-128, 128, shape, np.int8) for _ in range(count)]


def random_accumulators(shape=SHAPE):
    """About a tenth of them saturate."""
    return [np.random.default_rng(0).integers(-100_000, 100_000, shape, np.int32)]


def requantizer(rounding):
    return lambda x: qd.q.requant(x, **REQUANT, rounding=rounding, to="int8")


def qlinear(graph, operator, *operands, to):
    """One of ONNX Runtime's fused kernels by name, so that no optimizer has to find it."""
    inputs = [name for x, grid in operands for name in (x, *graph.parameters(*grid))]
    return graph.node(operator, *inputs, *graph.parameters(*to), domain="com.microsoft")


def qlinear_add(graph, grids=(A, B, SUM)):
    a, b = (graph.input(name, "int8", SHAPE) for name in "ab")
    return qlinear(graph, "QLinearAdd", (a, grids[0]), (b, grids[1]), to=grids[2])


def both_peers(tflite, onnx, inputs, threads=1):
    return {
        "XNNPACK": peers.xnnpack(tflite, inputs, threads),
        "ONNX Runtime": peers.onnxruntime(onnx, inputs, threads),
    }


def add(profile="onnx", cpu="host", threads=1, grids=(A, B, SUM)):
    inputs, graph = random_codes(2), onnx_writer.Graph()
    tflite = tflite_writer.binary("ADD", *(tflite_writer.Tensor(SHAPE, *g) for g in grids))
    others = both_peers(tflite, graph.write(qlinear_add(graph, grids)), inputs, threads)
    module = program(on(qd.q.add, grids[2], profile=profile), grids[:2], inputs)
    return Work(module, inputs, others, cpu, threads)


def typed_grids(count):
    """Scales of three digits, as people type them. Many exact sums then lie on a tie."""
    random = np.random.default_rng(0)
    digits, zero_points = (
        random.integers(100, 1000, (count, 3)),
        random.integers(-20, 20, (count, 3)),
    )
    return [
        [("int8", int(n) / 10_000, int(zero_point)) for n, zero_point in zip(*triple)]
        for triple in zip(digits, zero_points)
    ]


def recip(cpu="host", threads=1):
    inputs = random_codes(1)
    onnx = onnx_writer.sandwich("Reciprocal", [A], INVERSE, SHAPE)
    others = {"ONNX Runtime": peers.onnxruntime(onnx, inputs, threads)}
    return Work(program(on(qd.q.recip, INVERSE), [A], inputs), inputs, others, cpu, threads)


def chain(cpu="host", threads=1):
    def main(a, b):
        return on(qd.q.sigmoid, PROBABILITY)(on(qd.q.recip, INVERSE)(on(qd.q.add, SUM)(a, b)))

    inputs, graph = random_codes(2), onnx_writer.Graph()
    real = graph.node("Reciprocal", graph.dequantize(qlinear_add(graph), *SUM))
    y = qlinear(graph, "QLinearSigmoid", (graph.quantize(real, *INVERSE), INVERSE), to=PROBABILITY)
    others = {"ONNX Runtime": peers.onnxruntime(graph.write(y), inputs, threads)}
    return Work(program(main, [A, B], inputs), inputs, others, cpu, threads)


def requant(rounding="double", cpu="host"):
    inputs = random_accumulators()
    others = {"numba": peers.numba_requant(*inputs, **REQUANT, rounding=rounding)}
    return Work(program(requantizer(rounding), [None], inputs), inputs, others, cpu)


def quantize():
    inputs, graph = [np.random.default_rng(0).normal(0, 3, SHAPE).astype("f4")], onnx_writer.Graph()
    reals, codes = tflite_writer.Tensor(SHAPE, "float32"), tflite_writer.Tensor(SHAPE, *A)
    onnx = graph.write(graph.quantize(graph.input("x", "float32", SHAPE), *A))
    others = both_peers(tflite_writer.single("QUANTIZE", [reals], codes), onnx, inputs)
    return Work(program(on(qd.q.quantize, A), [None], inputs), inputs, others)


def dequantize():
    inputs, graph = random_codes(1), onnx_writer.Graph()
    reals, codes = tflite_writer.Tensor(SHAPE, "float32"), tflite_writer.Tensor(SHAPE, *A)
    onnx = graph.write(graph.dequantize(graph.input("x", "int8", SHAPE), *A))
    others = both_peers(tflite_writer.single("DEQUANTIZE", [codes], reals), onnx, inputs)
    return Work(program(lambda x: qd.q.dequantize(x), [A], inputs), inputs, others)


def large(function, grids, periods, plain):
    """The inputs repeat `periods`, which spares the evaluator gigabytes."""
    expected = np.resize(qd.evaluate(program(function, grids, periods), *periods), LARGE)
    inputs = [np.resize(x, LARGE) for x in periods]
    others = {"numpy": Peer(partial(plain, *inputs, out=np.empty_like(expected)))}
    return Work(program(function, grids, inputs), inputs, others, expected=expected)


def narrow(x, out):
    np.copyto(out, x, casting="unsafe")


def small_call(rounds):
    a, b = inputs = random_codes(2, [64])
    run, y = Work(program(on(qd.q.add, SUM), [A, B], inputs), inputs, {}).checked()
    return best_times([lambda: run(a, b, out=y)], rounds)[0]


for profile in ("onnx", "litert", "onnxruntime"):
    race(f"int8 add, 256K, {profile} profile", partial(add, profile), target=1.5)
    for name, triples in [("three-digit scales", typed_grids(20)), ("powers of two", POWERS)]:
        works = {
            ", ".join(str(scale) for _, scale, _ in grids): partial(add, profile, grids=grids)
            for grids in triples
        }
        races(f"int8 add, 256K, {profile} profile, {name}", works, target=1.5)
race("int8 recip, 256K", recip, target=10)
race("add, recip, sigmoid, 256K", chain, target=4)
for rounding in ROUNDINGS:
    race(f"int32 to int8 requant, 256K, {rounding}", partial(requant, rounding), target=1.5)
race("quantize, 256K", quantize, target=1)
race("dequantize, 256K", dequantize, target=1)

for name, *arguments in [
    ("int8 add", on(qd.q.add, SUM), [A, B], random_codes(2, PERIOD), np.add),
    ("int8 recip", on(qd.q.recip, INVERSE), [A], random_codes(1, PERIOD), np.negative),
    ("double requant", requantizer("double"), [None], random_accumulators(PERIOD), narrow),
]:
    prepare = partial(large, *arguments)
    race(f"{name}, 64M", prepare, target=0.9)
    memory = f"{name}, 64M, memory beyond the result"
    bound(memory, lambda _, prepare=prepare: extra_bytes(prepare()), under=10_000, show=size)

bound("a call of add on 64 elements", small_call, under=1e-6, show=duration)


THREADED = {"int8 add": add, "int8 recip": recip, "add, recip, sigmoid": chain}
for name, prepare in THREADED.items():
    race(f"{name}, 256K, two threads", partial(prepare, threads=2))
for name, prepare in (THREADED | {"double requant": requant}).items():
    race(f'{name}, 256K, cpu="haswell"', partial(prepare, cpu="haswell"))
