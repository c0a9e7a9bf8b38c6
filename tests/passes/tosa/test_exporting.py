"""`q-to-tosa` gives the evaluator's bits, or a refusal.

The exported text is read back by `tosa-to-q`, which the conformance cases check. Only Arm's
reference model can tell that it never leaves TOSA's domain, so that runs where it is installed.
"""

import os
import random
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import qdialect as qd
from qdialect import q
from qdialect.ir import program, signature
from support.backends import same_bits
from support.data import IS_SWEEP, data_path, random_codes
from support.programs import BUILT_IN_ROUNDINGS, random_array
from support.saving import IMAGE, LAYERS, PROBABILITY, A, Y, conv, layer, weights
from support.tosa import imported, mlir_opt, run_reference_model

MICRO = "tflite-micro"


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


@pytest.mark.sampled(1)
@pytest.mark.parametrize(
    "name",
    ["kws_ref_model", "pretrainedResnet_quant", "vww_96_int8", "mobilenet_v1_0.25_128_quant"],
)
def test_a_model_keeps_its_bits(name, tmp_path):
    module = qd.load(data_path(f"models/{name}.tflite"), profile=MICRO)
    [x] = signature.inputs_of(program.entry_function(module))
    check(module, [random_codes(0, x.dtype, x.shape)], tmp_path)


@pytest.mark.sampled(20)
@pytest.mark.filterwarnings("ignore:.*no checked recipe")
@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_keeps_its_bits(name, tmp_path):
    check(*layer(name, MICRO), tmp_path)


def test_a_softmax_whose_sum_needs_a_shift_of_over_31_bits(tmp_path):
    rows = qd.tensor([2, 1500], qd.quantized("int8", 0.001))
    module = qd.build(lambda x: q.softmax(x, to=PROBABILITY, profile=MICRO), rows)
    check(module, [random_codes(0, "int8", (2, 1500))], tmp_path)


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
    count, refused = 300 if IS_SWEEP else 25, 0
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
        lambda image: conv(image, (5, 1, 1, 4), strides=[4, 2], profile=MICRO),
        qd.tensor([None, *IMAGE[1:]], A),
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


def test_the_manuals_way_to_mlir_runner_gives_our_bits(tmp_path):
    mlir_opt("")  # Skips if LLVM's tools are absent.
    root = Path(__file__).resolve().parents[3]
    page = (root / "docs/exchange.md").read_text()
    first, commands = re.search(r"```sh\n(qopt examples/conv.*?)\n(.*?)```", page, re.S).groups()
    module = qd.load(root / "examples/conv.mlir")
    assert first.endswith("-p q-to-tosa -o tosa.mlir")
    (tmp_path / "tosa.mlir").write_text(exported(module))
    (tmp_path / "examples").symlink_to(root / "examples")
    printed = subprocess.check_output(["sh", "-ec", commands], cwd=tmp_path, text=True)
    numbers = list(map(int, re.findall(r"-?\d+", printed.partition("data =")[2])))
    assert numbers == qd.evaluate(module, np.ones((1, 6, 6, 4), np.int8)).ravel().tolist()
