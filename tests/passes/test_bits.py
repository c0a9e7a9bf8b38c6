"""The passes of the pipeline change no bit, and running one twice changes nothing more."""

import itertools
import random

import numpy as np
import pytest

from qdialect import q, text
from qdialect.evaluator import evaluate_all
from qdialect.ir import dtypes, program
from qdialect.ir.errors import Error
from qdialect.ir.types import dtype_of, quantized, shape_of, tensor
from qdialect.ops.fused import FusedOp
from qdialect.passes import PASSES
from support.backends import optimize

A = quantized("int8", 0.1, -3)
B = quantized("uint8", 0.25, 128)
NARROW = quantized("int8", 0.03, limits=(-127, 127))
NIBBLE = quantized(dtypes.I4, 0.5, 1)
PER_AXIS = quantized("int8", [0.5, 0.3, 2.0], [1, 0, -7], axis=1)
PAYLOAD = np.array(0xFFC01234, np.uint32).view(np.float32)
OPEN_SIZE = 256


def codes(element, shape=(None,)):
    return tensor(shape, element)


def run_time_add(a, b, scale):
    return q.add(q.Scaled(a, scale, 3), q.Scaled(b, abs(scale) * 2), to=q.Scaled("int8", scale))


PROGRAMS = {
    "onnx add": (lambda a, b: q.recip(q.add(a, b), to=NARROW), codes(A), codes(B)),
    "litert add": (lambda a, b: q.add(q.sqrt(a), b, profile="litert"), codes(A), codes(B)),
    "nibbles": (lambda x: q.rsqrt(x, to=B), codes(NIBBLE)),
    "per axis": (lambda x: q.recip(x, to=A), codes(PER_AXIS, (None, 3))),
    "round trip": (lambda x: q.quantize(q.dequantize(x), NARROW), codes(NARROW)),
    "quantized clamps": (lambda x: q.clamp(q.clamp(x, -1.0, 2.05), 0.0, 6.0), codes(A)),
    "float clamps": (lambda x: q.clamp(q.clamp(x, -0.0, 2.0), 0.0, 1.0), codes("float32")),
    "half clamps": (lambda x: q.clamp(q.clamp(x, 3.0, 2.0), 0.0, 9.0), codes(dtypes.BF16)),
    "payloads": (lambda x: (x * 1.0, x.to("float64").to("float32")), codes("float32")),
    "folded payload": (
        lambda x: q.select(x > 0, x, q.bitcast(q.constant(-5, "int32"), "float32")),
        codes("float32"),
    ),
    "payload in a loop": (lambda x: q.select(x > 0, x, PAYLOAD.reshape(1)), codes("float32")),
    "rsqrt": (lambda x: q.recip(q.sqrt(x)), codes("float32")),
    "requant": (
        lambda x: q.requant(x, [3, -5, 7], 2, axis=1, zero_point=1),
        codes("int8", (None, 3)),
    ),
    "broadcast table": (lambda x: q.requant(x + np.int8([[3]]), 5, 2), codes("int8")),
    "run-time scales": (run_time_add, codes("int8"), codes("uint8"), codes("float32", ())),
}


def inputs_for(module):
    generator, arrays = np.random.default_rng(0), []
    for argument in program.entry_function(module).args:
        shape = [OPEN_SIZE if size is None else size for size in shape_of(argument.type)]
        dtype, count = dtype_of(argument.type), int(np.prod(shape))
        if dtype.itemsize == 1:
            array = generator.permutation(np.resize(dtypes.domain(dtype), count))
        elif dtype in dtypes.FLOATS and not shape:
            array = np.array(0.3, dtype)
        else:
            array = np.frombuffer(generator.bytes(count * dtype.itemsize), dtype).copy()
            if dtype == dtypes.F32:
                array[:4] = PAYLOAD, -0.0, 0.0, np.inf
        arrays.append(array.reshape(shape))
    return arrays


def bits(module, inputs):
    return [(y.dtype, y.shape, y.tobytes()) for y in evaluate_all(module, inputs)]


def check(module, name):
    def run():
        context = text.language_context()
        optimize(module) if name == "all" else PASSES[name]()().apply(context, module)

    inputs = inputs_for(module)
    expected = bits(module, inputs)
    run()
    assert bits(module, inputs) == expected
    once = module.clone()
    run()
    assert module.is_structurally_equivalent(once)


@pytest.mark.parametrize("name", ["q-declutter", "q-legalize", "q-tabulate", "q-fuse", "all"])
@pytest.mark.parametrize("case", PROGRAMS)
def test_programs(case, name):
    check(program.build(*PROGRAMS[case]), name)


@pytest.mark.parametrize("source", [dtypes.I4, dtypes.I8, dtypes.U8, dtypes.I32, dtypes.U64])
def test_every_cast_chain(source):
    kinds = [dtypes.U4, dtypes.I8, dtypes.U16, dtypes.I64, dtypes.BF16, dtypes.F32, dtypes.BOOL]

    def chains(x):
        return [x.to(middle).to(last) for middle, last in itertools.product(kinds, kinds)]

    check(program.build(chains, codes(source)), "q-declutter")


@pytest.mark.parametrize("seed", range(20))
def test_random_graphs_need_no_temporary_of_unknown_size(seed):
    choose = random.Random(seed).choice

    def graph(*inputs):
        values = [*inputs, q.constant([[1]], "int8"), q.constant([0, 1, 2], "int8")]
        for _ in range(12):
            a, b = choose(values), choose(values)
            values.append(choose([a + b, a * b, q.requant(a, 3, 1), q.clamp(a, -9, 50), -a]))
        return values[-4:]

    shapes = [(None, 1), (None, 3), (3,), (), (OPEN_SIZE, 1), (None, 1)]
    module = program.build(graph, *(codes("int8", shape) for shape in shapes))
    check(module, "all")
    for loop in module.walk():
        for operand in loop.operands if isinstance(loop, FusedOp) else ():
            assert not isinstance(operand.owner, FusedOp) or None not in shape_of(operand.type)


@pytest.mark.parametrize("name", ["q-declutter", "q-legalize"])
def test_a_bad_constant_scale_is_located(name):
    source = """func.func @main() -> tensor<f32> {
      %x = q.constant dense<1> : tensor<i8>
      %s = q.constant dense<0.0> : tensor<f32>
      %y = q.dequantize %x[%s] : (tensor<i8>, tensor<f32>) -> tensor<f32>
      func.return %y : tensor<f32>
    }"""
    context = text.language_context()
    with pytest.raises(Error, match=r"bad\.mlir:4:.*positive and finite"):
        PASSES[name]()().apply(context, text.parse(context, source, "bad.mlir"))
