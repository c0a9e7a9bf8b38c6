"""Whole models as firmware under qemu, against the evaluator."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import qdialect as qd
from qdialect.ir import program, signature
from support.board import ARM_GCC, check_on_board, evaluate_calls
from support.cross import output_of, require_tools
from support.data import IS_SWEEP, data_path, random_codes

CORES = ("cortex-m4", "cortex-m55")
EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "wake_word"
# CMSIS-NN's flash and RAM on each core, as benchmarks/microcontrollers.py measures them.
MODELS = {
    "models/kws_ref_model": [(54_660, 16_676), (51_884, 21_104)],
    "models/pretrainedResnet_quant": [(103_864, 50_468), (99_368, 50_408)],
    "models/vww_96_int8": [(268_268, 55_972), (265_778, 56_032)],
    "models/ad01_int8": [(279_524, 604), (275_268, 620)],
}
STREAMING = ["wake_word_v2", "keyword_svdf", "lstm_mnist_ptq"]
STREAMING += ["wake_word_v1", "dtln_int8"] * IS_SWEEP


def load(name):
    return qd.load(data_path(f"{name}.tflite"), profile="tflite-micro")


def random_calls(module, count):
    """Noise of changing strength, so that not every layer saturates."""
    [info] = signature.inputs_of(program.entry_function(module))
    return [[random_codes(n, info.dtype, info.shape) >> n % 8] for n in range(count)]


@pytest.mark.sampled(2)
@pytest.mark.parametrize("name", MODELS)
def test_a_model_is_exact_and_no_larger_than_with_cmsis_nn(name):
    module = load(name)
    expected = evaluate_calls(module, calls := random_calls(module, 2))
    for cpu, (flash, ram) in zip(CORES, MODELS[name]):
        footprint = check_on_board(module, cpu, calls, expected)[0].footprint
        assert footprint.flash <= flash
        assert footprint.arena + footprint.stack <= ram


@pytest.mark.sampled(1)
@pytest.mark.parametrize("name", STREAMING)
def test_outputs_and_state_over_many_calls(name):
    module = load(f"zoo/{name}")
    expected = evaluate_calls(module, calls := random_calls(module, 100 if IS_SWEEP else 6))
    assert len({state.tobytes() for *_, state in expected}) == len(calls)
    for cpu in CORES:
        check_on_board(module, cpu, calls, expected)


def test_the_example_firmware_prints_the_scores(tmp_path):
    require_tools("make", ARM_GCC, "qemu-system-arm")
    folder = shutil.copytree(EXAMPLE, tmp_path / "example")
    module, path = load("zoo/wake_word_v2"), data_path("zoo/wake_word_v2.tflite").resolve()
    calls = random_calls(module, 12)
    (folder / "features.bin").write_bytes(np.array(calls).tobytes())
    settings = [
        f"MODEL={path}",
        "FEATURES=features.bin",
        f"QOPT={sys.executable} -m qdialect.tools.qopt",
    ]
    printed = output_of(["make", "-s", "clean", "run", *settings], folder).decode()
    scores = [int(line.split()[0]) for line in printed.splitlines()]
    assert scores == [score.item() for score, _ in evaluate_calls(module, calls)]
    assert len(set(scores)) > 1
