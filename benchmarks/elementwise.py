"""Element-wise ops on tensors that fit in the second-level cache."""

import numpy as np
import peers
from harness import Work, case

import qdialect as qd
from support import onnx_writer, tflite_writer

SHAPE = [256 * 1024]

# Storage type, scale and zero point. No ratio of scales is a power of two.
A, B = ("int8", 0.0473, -3), ("int8", 0.0291, 11)
SUM, INVERSE = ("int8", 0.0617, 5), ("int8", 0.0213, -7)


def program(op, inputs, output, profile="onnx"):
    types = [qd.tensor(SHAPE, qd.quantized(*grid)) for grid in inputs]
    return qd.build(lambda *xs: op(*xs, to=qd.quantized(*output), profile=profile), *types)


def random_codes(count):
    random = np.random.default_rng(0)
    return [random.integers(-128, 128, SHAPE, np.int8) for _ in range(count)]


def qlinear_add():
    """ONNX Runtime's fused kernel by name, so that no optimizer has to find it."""
    graph = onnx_writer.Graph()
    a = graph.input("a", A[0], SHAPE), *graph.parameters(*A)
    b = graph.input("b", B[0], SHAPE), *graph.parameters(*B)
    y = graph.node("QLinearAdd", *a, *b, *graph.parameters(*SUM), domain="com.microsoft")
    return graph.write(y)


@case("int8 recip, 256K, onnx profile", target=5)
def recip():
    inputs = random_codes(1)
    onnx = onnx_writer.sandwich("Reciprocal", [A], INVERSE, SHAPE)
    others = {"ONNX Runtime": peers.onnxruntime(onnx, inputs)}
    return Work(program(qd.q.recip, [A], INVERSE), inputs, others)


@case("int8 add, 256K, onnx profile", target=0.7)
def add():
    inputs = random_codes(2)
    tflite = tflite_writer.binary("ADD", *(tflite_writer.Tensor(SHAPE, *g) for g in (A, B, SUM)))
    others = {
        "XNNPACK": peers.xnnpack(tflite, inputs),
        "ONNX Runtime": peers.onnxruntime(qlinear_add(), inputs),
    }
    return Work(program(qd.q.add, [A, B], SUM), inputs, others)
