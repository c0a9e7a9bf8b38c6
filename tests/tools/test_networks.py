"""Whole networks go through text and back with the same bits, and the text can be read."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import qdialect as qd
from qdialect.ir import program, signature
from support.backends import same_bits
from support.data import data_path, random_codes

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def input_for(module):
    [info] = signature.inputs_of(program.entry_function(module))
    return random_codes(0, info.dtype, [size or 1 for size in info.shape])


@pytest.mark.sampled(1)
@pytest.mark.parametrize("name", ["kws_ref_model", "pretrainedResnet_quant"])
def test_a_model_gives_the_same_bits_from_its_text(qopt, qrun, name):
    path = str(data_path(f"models/{name}.tflite"))
    model = qd.load(path)
    np.save("x.npy", x := input_for(model))
    assert qopt(path, "-o", "model.mlir").text == ""
    assert qopt("model.mlir").text == Path("model.mlir").read_text()
    layers, reread = qd.trace(model, x), qd.trace(qd.load("model.mlir"), x)
    assert list(layers) == list(reread) and len(layers) > 10
    for key, expected in layers.items():
        same_bits(reread[key], expected, key)
    assert qrun("model.mlir", "x.npy", "-o", "y.npz").text == ""
    [y] = np.load("y.npz").values()
    same_bits(y, qd.evaluate(model, x))


def test_elided_text_has_short_lines(qopt):
    lines = qopt(str(data_path("models/kws_ref_model.tflite")), "--elide", "8").text.splitlines()
    assert "!q0 = !quant.uniform<i8:f32:0, {64 scales elided}>" in lines
    assert max(len(line) for line in lines if not line.startswith("#node")) < 240
    assert sum("#q.node" in line for line in lines) == 13


def test_the_example_network_is_what_its_script_builds():
    source = runpy.run_path(str(EXAMPLES / "make_network.py"))["source"]()
    assert source == (EXAMPLES / "network.mlir").read_text()


def test_no_layer_of_the_example_network_is_flat(qrun):
    network = qd.load(EXAMPLES / "network.mlir")
    assert min(len(np.unique(y)) for y in qd.trace(network, input_for(network)).values()) > 4
    checked = qrun(str(EXAMPLES / "network.mlir"), "--random", "2", "--check")
    assert "equal to the evaluator on 2 input set" in checked.text
