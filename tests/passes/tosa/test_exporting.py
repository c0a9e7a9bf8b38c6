"""`q-to-tosa` gives the evaluator's bits, or a refusal.

The exported text is read back by `tosa-to-q`, which the conformance cases check. Only Arm's
reference model can tell that it never leaves TOSA's domain, so that runs where it is installed.
"""

import os
import random

import numpy as np
import pytest

import qdialect as qd
from qdialect import q
from qdialect.ir import program, signature
from support.backends import same_bits
from support.data import data_path, random_codes
from support.programs import BUILT_IN_ROUNDINGS, random_array
from support.tosa import imported, mlir_opt, run_reference_model

MICRO = "tflite-micro"
A, B, Y = (qd.quantized("int8", scale, zero) for scale, zero in ((0.1, 3), (0.07, -20), (0.2, -7)))
U, V = qd.quantized("uint8", 0.05, 131), qd.quantized("uint8", 0.3, 90)
S = qd.quantized("int16", 0.001)


def exported(module):
    return qd.to_text(qd.run_passes(module, "q-to-tosa"))


def inputs_for(module, seed=0):
    infos = signature.inputs_of(program.entry_function(module))
    return [random_array(random.Random(seed + i), x.shape, x.dtype) for i, x in enumerate(infos)]


def check(module, inputs, folder):
    text, expected = exported(module), qd.evaluate(module, *inputs)
    mlir_opt(text, "--tosa-validate")
    same_bits(qd.evaluate(imported(text), *inputs), expected)
    if os.environ.get("TOSA_TOOLS"):
        same_bits(run_reference_model(text, inputs, folder).astype(expected.dtype), expected)


@pytest.mark.parametrize(
    "name",
    ["kws_ref_model", "pretrainedResnet_quant", "vww_96_int8", "mobilenet_v1_0.25_128_quant"],
)
def test_a_model_keeps_its_bits(name, tmp_path):
    module = qd.load(data_path(f"models/{name}.tflite"), profile=MICRO)
    [x] = signature.inputs_of(program.entry_function(module))
    check(module, [random_codes(0, x.dtype, x.shape)], tmp_path)


def weights(shape, dtype="int8", axis=0):
    scales = np.linspace(0.001, 0.004, shape[axis])
    grid = (
        qd.quantized(dtype, 0.002, 120)
        if dtype == "uint8"
        else qd.quantized(dtype, scales, axis=axis)
    )
    return q.constant(random_codes(1, dtype, shape), grid)


def conv(x, shape, dtype="int8", bias="int32", **options):
    addend = random_codes(2, "int16", shape[0]).astype(bias)
    return q.conv(x, weights(shape, dtype), addend, to=x.element, profile=MICRO, **options)


IMAGE = (2, 7, 8, 4)
SLIDING = {"strides": [2, 3], "padding": [1, 0, 1, 2]}
PROBABILITY = qd.quantized("int8", 1 / 256, -128)

LAYERS = {
    "conv": (lambda x: conv(x, (5, 3, 3, 4), dilations=[1, 2], **SLIDING), IMAGE, A),
    "conv that skips a row": (lambda x: conv(x, (5, 1, 1, 4), strides=[4, 2]), IMAGE, A),
    "uint8 conv": (lambda x: conv(x, (5, 3, 3, 4), "uint8", **SLIDING), IMAGE, U),
    "int16 conv": (lambda x: conv(x, (5, 3, 3, 4), bias="int64", **SLIDING), IMAGE, S),
    "int16 conv, int32 bias": (lambda x: conv(x, (5, 3, 3, 4)), IMAGE, S),
    "int16 conv of one axis": (lambda x: conv(x, (5, 3, 4), bias="int64"), (2, 9, 4), S),
    "conv of three axes": (lambda x: conv(x, (3, 2, 2, 2, 2)), (1, 3, 4, 3, 2), A),
    "depthwise": (lambda x: conv(x, (8, 3, 3, 1), groups=4, **SLIDING), IMAGE, A),
    "groups": (lambda x: conv(x, (6, 3, 3, 2), groups=2), IMAGE, A),
    "dense": (lambda x: q.fully_connected(x, weights((5, 4)), to=Y, profile=MICRO), IMAGE, A),
    "matmul": (lambda a, b: q.matmul(a, b, to=Y, profile=MICRO), (2, 3, 5), A, (2, 1, 5, 4), B),
    "add": (lambda a, b: q.add(a, b, to=Y, profile=MICRO), IMAGE, A, (4,), B),
    "uint8 sub": (lambda a, b: q.sub(a, b, to=V, profile=MICRO), IMAGE, U, IMAGE, V),
    "int16 add": (lambda a, b: q.add(a, b, profile=MICRO), IMAGE, S, IMAGE, S),
    "mul": (lambda a, b: q.mul(a, b, to=Y, profile=MICRO), IMAGE, A, (8, 1), B),
    "requantize": (lambda x: q.quantize(x, U, profile=MICRO), IMAGE, A),
    "relu6": (lambda x: q.clamp(x, 0, 6, profile=MICRO), IMAGE, U),
    "sigmoid in floats": (lambda x: q.sigmoid(x, to=PROBABILITY), IMAGE, U),
    "int16 tanh": (lambda x: q.tanh(x, to=qd.quantized("int16", 2**-15)), IMAGE, S),
    "hard swish": (lambda x: q.hard_swish(x, to=Y, profile=MICRO), IMAGE, A),
    "softmax": (lambda x: q.softmax(x, to=PROBABILITY, profile=MICRO), (9, 11), A),
    "long softmax": (
        lambda x: q.softmax(x, 0, to=PROBABILITY, profile=MICRO),
        (1500, 2),
        qd.quantized("int8", 0.001),
    ),
    "max pool": (lambda x: q.max_pool(x, [3, 3], profile=MICRO, **SLIDING), IMAGE, U),
    "dilated max pool": (lambda x: q.max_pool(x, [2, 2], dilations=[2, 3]), IMAGE, A),
    "average pool": (lambda x: q.average_pool(x, [3, 3], profile=MICRO, **SLIDING), IMAGE, A),
    "uint8 average pool": (lambda x: q.average_pool(x, [2, 2], profile=MICRO), IMAGE, U),
    "mean": (lambda x: q.mean(x, [1, 2], to=B, profile=MICRO), IMAGE, A),
    "argmax": (lambda x: q.argmax(x, 1, to="int32"), IMAGE, U),
    "slice": (lambda x: x[1:, ::2, 6:1:-2, ::-1], IMAGE, U),
    "pad": (lambda x: q.pad(q.transpose(x), [0, 1, 2, 0], [1, 0, 0, 0]), IMAGE, U),
    "join": (lambda a, b: q.concatenate([a, q.broadcast(b, IMAGE)], 2), IMAGE, A, (4,), A),
    "gather": (lambda x: q.apply("q.gather", x, np.int32([[2, 0], [1, 1]]), axis=2), IMAGE, A),
    "scalar": (lambda x: q.reduce_min(x), IMAGE, "int16"),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_keeps_its_bits(name, tmp_path):
    function, *sides = LAYERS[name]
    module = qd.build(function, *map(qd.tensor, sides[::2], sides[1::2]))
    infos = signature.inputs_of(program.entry_function(module))
    check(module, [random_codes(i, x.dtype, x.shape) for i, x in enumerate(infos)], tmp_path)


def random_integer_program(seed):
    rng, dtypes = random.Random(seed), ["int8", "uint8", "int16", "uint16", "int32"]

    def requant(x, y):
        bits = rng.choice([1, 7, 15, 31])
        count = rng.choice([None, 37])

        def draw(low, high):
            values = [rng.randint(low, high) for _ in range(count or 1)]
            return values if count else values[0]

        multiplier = draw(-(2**bits) * (rng.random() < 0.2), 2**bits - 1)
        shift = rng.choice([0, 31, draw(0, bits + 12), draw(bits, bits + 12)])
        options = {"rounding": rng.choice(BUILT_IN_ROUNDINGS), "to": rng.choice(dtypes)}
        if rng.random() < 0.3:
            operands = rng.choice([(y, 31), (y, rng.randint(0, 40)), (1, y.to("int8") & 63)])
            return q.requant(x, *operands, **options)
        zero_point = rng.choice([0, rng.randint(-200, 200)])
        return q.requant(x, multiplier, shift, axis=count and 1, zero_point=zero_point, **options)

    steps = [q.add, q.sub, q.mul, q.min, q.max, *[requant] * 6]
    steps += [
        lambda x, y: rng.choice([x & y, x | y, x ^ y, x << y, x >> y]),
        lambda x, y: rng.choice([q.neg, q.abs, q.leading_zeros])(x),
        lambda x, y: x.to(rng.choice(dtypes)),
        lambda x, y: rng.choice([x + 100, x - 7, x / 3, q.clamp(x, 2, 90)]),
        lambda x, y: q.select(q.compare(x, rng.choice(["lt", "ge", "eq", "ne"]), y), x, y),
    ]

    def main(x, y):
        for _ in range(rng.randint(1, 3)):
            x = rng.choice(steps)(x, y.to(x.dtype))
        return x

    return qd.build(main, *(qd.tensor([rows, 37], rng.choice(dtypes)) for rows in (20, 1)))


def test_random_integer_programs_keep_their_bits_or_are_refused(tmp_path):
    count, refused = 1000 if os.environ.get("QDIALECT_ALL_CASES") else 40, 0
    for seed in range(count):
        module = random_integer_program(seed)
        try:
            exported(module)
        except qd.Error as error:
            assert "cannot be written in TOSA" in str(error), seed
            refused += 1
        else:
            check(module, inputs_for(module, seed), tmp_path)
    assert refused < count / 3


def test_names_and_an_open_batch_are_kept():
    module = qd.build(
        lambda image: conv(image, (5, 1, 1, 4), strides=[4, 2]), qd.tensor([None, *IMAGE[1:]], A)
    )
    text, x = exported(module), random_codes(0, "int8", IMAGE)
    assert "%image: tensor<?x7x8x4xi8>" in text
    assert qd.compile(imported(text)).inputs[0].name == "image"
    same_bits(qd.evaluate(imported(text), x), qd.evaluate(module, x))


@pytest.mark.parametrize(
    ("function", "element", "message"),
    [
        (
            lambda x: q.fully_connected(x, weights((5, 4)), to=Y, profile="litert"),
            A,
            r"q.fully_connected: .* profile litert, .* tflite-micro would export the program",
        ),
        (lambda x: x + x[:1], A, r"q.add: .* profile onnx, .*litert or tflite-micro"),
        (lambda x: q.quantize(x, A), "float32", "q.quantize: .* no profile .* q-boundary"),
        (lambda x: q.exp(x), "float32", "q.exp: .* computes in floats"),
        (lambda x: q.argmax(x), "int8", "TOSA has no int64"),
        (lambda x: x / x[:1], "int32", "q.div: .* division by zero"),
    ],
)
def test_a_refusal_names_the_op_and_the_remedy(function, element, message):
    with pytest.raises(qd.Error, match=message):
        exported(qd.build(function, qd.tensor([3, 4], element)))
