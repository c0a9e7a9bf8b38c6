import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import qdialect as qd
from qdialect import array_files
from qdialect.tools import qdiff as qdiff_module
from qdialect.tools.common import dumps
from support import tflite_writer
from support.data import data_path


@pytest.fixture
def against(capsys):
    """Runs qdiff against these tensors; gives the status, and the report or the message."""

    def run(file, tensors, *arguments):
        Path("d.npz").write_bytes(array_files.to_npz(list(tensors), list(tensors.values())))
        capsys.readouterr()
        status = qdiff_module.main([str(file), "--against", "d.npz", "--json", *arguments])
        out, err = capsys.readouterr()
        return status, err if status == 2 else json.loads(out)

    return run


def dumped(qrun, file):
    assert qrun(str(file), "--random", "1", "--dump", "out.npz").text
    return array_files.read_named("out.npz")


@pytest.mark.parametrize("file", ["sample.mlir", "float.mlir", "add.onnx", "add.tflite"])
def test_a_dump_equals_its_program(qrun, against, file):
    status, report = against(file, dumped(qrun, file))
    assert (status, report["first"], report["skipped"], report["unknown"]) == (0, None, 0, [])


def test_one_wrong_byte_is_found(against):
    path = data_path("models/pretrainedResnet_quant.tflite")
    module = qd.load(path)
    x = np.random.default_rng(0).integers(-128, 128, (1, 32, 32, 3), np.int8)
    entries = dumps.record(module, [x])
    tensors = {entry.name: entry.array.copy() for entry in entries}
    outputs = [entry.name for entry in entries if entry.role == "output"]
    assert outputs == list(qd.trace(module, x))

    tensors[outputs[5]][0, 3, 4, 5] ^= 1
    del tensors[outputs[2]]
    status, report = against(path, tensors)
    first, (ours, theirs) = report["first"], report["first"]["sides"]
    assert (status, first["operator"], first["element"]) == (1, 5, [0, 3, 4, 5])
    assert (ours["result"] ^ theirs["result"], ours["rounding"]) == (1, "double")
    assert (report["layers"][5]["own"]["differing"], report["skipped"]) == (1, 1)

    tensors[outputs[5]][0, 3, 4, 5] ^= 1
    tensors[weights := f"{outputs[0]}/constant0"].flat[0] ^= 1
    status, report = against(path, tensors)
    assert (status, report["first"], report["wrong_constants"]) == (1, None, [weights])


def test_a_dump_of_several_runs(against):
    a = np.arange(18, dtype=np.int8).reshape(3, 2, 3)
    y = np.stack([qd.evaluate(qd.load("add.tflite"), x, x) for x in a])
    y[2, 1, 0] += 1
    status, report = against("add.tflite", {"a": a, "b": a, "y": y})
    assert (status, report["first"]["input"], report["first"]["element"]) == (1, 2, [1, 0])


X = np.zeros((2, 3), np.int8)


@pytest.mark.parametrize(
    ("tensors", "arguments", "message"),
    [
        ({"a": X, "b": X, "z": X}, [], "no tensor that the program computes"),
        ({"a": X, "b": X, "y": X.T}, [], "must have shape"),
        ({"a": X, "b": X, "y": X.astype(np.uint8)}, [], "must have dtype int8"),
        ({"a": X, "y": X}, [], "no array named 'b'"),
        ({"a": X, "y": X}, ["--random", "1"], "other values of the input 'a'"),
        ({"y": X}, ["--random", "2"], "but there are 2"),
    ],
)
def test_a_dump_that_does_not_fit(against, tensors, arguments, message):
    status, err = against("add.tflite", tensors, *arguments)
    assert status == 2 and message in err


def test_names_stay_text(qrun, against):
    names = ["file", "file.npy", "/a/b:0"]
    tensors = [tflite_writer.Tensor([2, 3], "int8", 0.5, 1, name=name) for name in names]
    Path("m.tflite").write_bytes(tflite_writer.binary("ADD", *tensors))
    found = dumped(qrun, "m.tflite")
    assert list(found) == names and against("m.tflite", found)[0] == 0

    assert qrun("m.tflite", "--random", "1", "--dump-hex", "hex").text
    index = json.loads(Path("hex/index.json").read_text())
    assert [entry["name"] for entry in index] == names
    for entry in index:
        data = bytes.fromhex(Path("hex", entry["file"]).read_text())
        assert "/" not in entry["file"] and data == found[entry["name"]].tobytes()


@pytest.mark.parametrize(
    ("array", "text"),
    [
        (np.int32([-2, 255]), "fffffffe\n000000ff\n"),
        (np.array([-1, 7], ml_dtypes.int4), "f\n7\n"),
        (np.float32(1), "3f800000\n"),
        (np.array([True, False]), "1\n0\n"),
    ],
)
def test_hex_holds_the_bits(array, text):
    dumps.write_hex("hex", [dumps.Entry("x", "input", None, np.asarray(array))])
    assert Path("hex/0000_x.hex").read_text() == text


def test_hex_replaces_a_dump_and_nothing_else():
    for name in "xy":
        dumps.write_hex("hex", [dumps.Entry(name, "input", None, X)])
    assert {file.name for file in Path("hex").iterdir()} == {"0000_y.hex", "index.json"}
    Path("hex/bench.v").write_text("mine")
    with pytest.raises(qd.Error, match="not from a dump"):
        dumps.write_hex("hex", [])
    assert Path("hex/bench.v").read_text() == "mine"


def test_qrun_takes_stacked_inputs(qrun):
    np.save("three.npy", np.stack([X] * 3))
    np.save("two.npy", np.stack([X] * 2))
    np.save("one.npy", X)
    assert "3 input set(s)" in qrun("add.tflite", "three.npy", "one.npy", "--check").text
    assert "not 2 and 3" in qrun("add.tflite", "three.npy", "two.npy").message
