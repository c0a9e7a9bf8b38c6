"""Every stage prints, parses back and runs, also after a researcher has changed it."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import qdialect as qd
from qdialect import q
from support import cross, data
from support.backends import same_bits

CONV = Path(__file__).resolve().parents[2] / "examples" / "conv.mlir"
CODES = qd.quantized("int8", 0.05, 3)


def agrees(text, original, cpu="host"):
    run = qd.compile(qd.parse(text), cpu=cpu)
    [info] = run.inputs
    x = data.random_codes(0, np.int8, [n or 5 for n in info.shape]).astype(info.dtype)
    same_bits(run(x), qd.evaluate(original, x))


def text_after(module, passes):
    return qd.to_text(qd.run_passes(module, passes))


@pytest.mark.sampled(2)
@pytest.mark.parametrize(
    "passes", ["q-to-kernels", "q-to-vector", "q-to-vector{naive=true}", "q-to-llvm"]
)
def test_the_keyword_model_runs_from_each_stage(passes):
    module = qd.load(data.data_path("models/kws_ref_model.tflite"))
    text = text_after(module, passes)
    assert qd.to_text(qd.parse(text)) == text
    agrees(text, module)


def classifier(batch):
    def body(x):
        weights = q.constant(data.random_codes(1, np.int8, (10, 24)), qd.quantized("int8", 0.004))
        logits = q.fully_connected(x, weights, to=CODES, profile="litert")
        return q.softmax(logits, to=qd.quantized("int8", 1 / 256, -128), profile="litert")

    return qd.build(body, qd.tensor([batch, 24], CODES))


@pytest.mark.sampled(2)
@pytest.mark.parametrize("naive", ["false", "true"])
@pytest.mark.parametrize("build", [lambda: qd.load(CONV), lambda: classifier(None)])
def test_vector_code_runs_after_upstream_has_optimized_it(build, naive):
    cross.require_tools("mlir-opt-22")
    text = text_after(module := build(), f"q-to-vector{{cpu=generic naive={naive}}}")
    command = ["mlir-opt-22", "--canonicalize", "--cse", "--loop-invariant-code-motion"]
    agrees(subprocess.check_output(command, input=text, text=True), module)


@pytest.mark.parametrize(
    "target", ['cpu=znver4 triple="x86_64-linux-gnu"', 'cpu="neoverse-n1" triple="aarch64-linux"']
)
def test_vector_code_for_other_cpus_verifies(target):
    text = text_after(classifier(3), f"q-to-vector{{{target}}}")
    assert "qv.dot" in qd.to_text(qd.parse(text))


def edited(old, new, passes="q-to-kernels"):
    text, count = re.subn(old, new, text_after(qd.load(CONV), passes), count=1)
    assert count
    return text


def test_a_tile_that_is_written_by_hand_is_kept():
    text = edited(r"\{bounds", "{tile = [3, 2], lanes = 4, bounds")
    assert "tile = [3, 2], lanes = 4" in text_after(qd.parse(text), "qk-choose-kernels{tile=1,1}")
    agrees(text, qd.load(CONV))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (r"\{bounds", "{tile = [7, 1], bounds", r"qk\.contract: a tile of 7 pixels is longer"),
        (r"\{bounds", "{lanes = 5, bounds", r"qk\.contract: .*power of two"),
        (r"\{bounds", '{kernel = "depthwise", bounds', r"qk\.contract: the depthwise kernel"),
        ("offset 32", "offset 3200", r"qk\.view: "),
    ],
)
def test_an_illegal_edit_is_refused_with_its_line(old, new, message):
    with pytest.raises(qd.Error, match=rf"edited\.mlir:\d+:\d+: .*{message}"):
        qd.compile(qd.parse(edited(old, new), filename="edited.mlir"))


def test_an_edit_that_changes_bits_is_caught():
    run = qd.compile(
        qd.parse(edited(r"dense<-3> : tensor<i8>|dense<125> : tensor<ui8>", _another_fill)),
        reference=qd.load(CONV),
    )
    with pytest.raises(qd.Error, match="reference"):
        run(np.full((1, 6, 6, 4), 50, np.int8))


def _another_fill(match):
    return re.sub(r"-?\d+", "20", match[0], count=1)


def test_equal_kernels_are_emitted_once():
    def body(x):
        for seed in range(3):
            weights = q.constant(data.random_codes(seed, np.int8, (16, 16)).astype(np.float32))
            x = q.matmul(x, weights)
        return x

    module = qd.build(body, qd.tensor([4, 16], "float32"))
    text = text_after(module, "q-to-vector")
    assert text.count("func.call") == 3 > text.count("func.func private")
    agrees(text, module)


def normalized(x):
    centered = x - q.mean(x, 1, keep_axes=True)
    return centered * q.rsqrt(q.mean(centered * centered, 1, keep_axes=True))


@pytest.mark.parametrize("body", [q.softmax, normalized])
@pytest.mark.parametrize("rows", [1001, None])
def test_work_on_rows_is_one_kernel_with_little_memory(body, rows):
    module = qd.build(body, qd.tensor([rows, 300], "float32"))
    assert text_after(module, "q-to-vector").count("func.call") == 1
    run, x = qd.compile(module), data.random_codes(0, np.int8, (1001, 300)) / np.float32(16)
    same_bits(run(x), qd.evaluate(module, x))
    assert run.arena_bytes < x.nbytes / 10


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("sizes [1, 5] strides [0, 1]", "sizes [1, 1] strides [0, 1]", "every term of a sum"),
        ("sizes [1, 1", "sizes [0, 1", "its outputs have no elements"),
        ("arith.constant 1 : index", "arith.constant -1 : index", "the step must be positive"),
        ("q.yield %twice", "q.yield %later", "defined in another region"),
    ],
)
def test_edits_that_would_crash_or_never_end(old, new, message):
    text = """func.func @main(%x: memref<5xi32>, %y: memref<1xi32>) attributes {q.interface = {
        inputs = [{name = "x", type = tensor<5xi32>}],
        outputs = [{name = "y", type = tensor<1xi32>}],
        arena_bytes = "0"}} {
      %factors = qk.view %x sizes [1, 1, 5] strides [0, 0, 1]
      %stored = qk.constant dense<[1, 2, 3, 4, 5]> : tensor<5xi8>
      %weights = qk.view %stored sizes [1, 5] strides [0, 1]
      %sums = qk.view %y sizes [1, 1] strides [1, 1]
      %start = arith.constant 0 : index
      %one = arith.constant 1 : index
      scf.for %turn = %start to %one step %one {
        qk.contract x(%factors) weights(%weights) outputs(%sums) do {
        ^bb0(%sum: tensor<i32>):
          %twice = q.add %sum, %sum : (tensor<i32>, tensor<i32>) -> tensor<i32>
          q.yield %twice : tensor<i32>
        }
      }
      qk.map inputs(%sums) outputs(%sums) do {
      ^bb0(%value: tensor<i32>):
        %later = q.mul %value, %value : (tensor<i32>, tensor<i32>) -> tensor<i32>
        q.yield %later : tensor<i32>
      }
      func.return
    }"""
    assert qd.compile(qd.parse(text))(np.ones(5, np.int32)).tolist() == [900]
    with pytest.raises(qd.Error, match=message):
        qd.compile(qd.parse(text.replace(old, new)))
