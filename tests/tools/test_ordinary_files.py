"""Files as editors, other systems and other languages write them."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import qdialect as qd
from qdialect import q
from qdialect.array_files import key_of
from support import tflite_writer

NAME = "入力 é/<b>*/../"
A = np.arange(6, dtype=np.int8).reshape(2, 3)


def as_on_windows(text):
    return text.replace("\n", "\r\n").encode("utf-8-sig")


@pytest.fixture
def named():
    """A model whose tensors have awkward names."""
    tensors = [tflite_writer.Tensor([2, 3], "int8", 0.5, 1, name=NAME + end) for end in "aby"]
    Path("mon modèle.TFLITE").write_bytes(tflite_writer.binary("ADD", *tensors))
    return "mon modèle.TFLITE"


def test_a_program_from_windows(qopt, qrun):
    data = as_on_windows("// größe 大きさ\n" + Path("sample.mlir").read_text())
    Path("my program.MLIR").write_bytes(data)
    assert qopt("my program.MLIR").text == qopt(stdin=data).text == qopt("sample.mlir").text
    assert (
        qrun("my program.MLIR", "--random", "1").text == qrun("sample.mlir", "--random", "1").text
    )


def test_a_ranges_file_from_windows(qopt, qrun):
    Path("f.mlir").write_text(qd.to_text(qd.build(q.tanh, qd.tensor([8], "float32"))))
    assert qrun("f.mlir", "--random", "2", "--calibrate", "r.json").status == 0
    Path("mes données.JSON").write_bytes(as_on_windows(Path("r.json").read_text()))
    plain, windows = (
        qopt("f.mlir", "-p", f'q-quantize{{ranges="{path}"}}').text
        for path in ("r.json", "mes données.JSON")
    )
    assert plain == windows
    assert "quant.uniform" in plain


@pytest.mark.parametrize("layout", [np.asfortranarray, lambda x: x.astype(">i4")])
def test_arrays_in_any_layout(qrun, layout):
    Path("neg.mlir").write_text(qd.to_text(qd.build(q.neg, qd.tensor([2, 3], "int32"))))
    with open("my input.NPY", "wb") as file:
        np.save(file, layout(A.astype(np.int32)))
    assert qrun("neg.mlir", "my input.NPY", "-o", "my result.NPZ").text == ""
    assert [y.tolist() for y in np.load("my result.NPZ").values()] == [(-A).tolist()]


def test_names_stay_text(qopt, qrun, qdiff, named, folder):
    np.savez("in.npz", **{NAME + "b": A * 2, "other": A, NAME + "a": A})
    assert qrun(named, "in.npz", "-o", "out.npz", "--dump-hex", "hex").text == ""
    assert np.array_equal(np.load("out.npz")[key_of(NAME + "y")], 3 * A - 1)

    index = json.loads(Path("hex/index.json").read_text())
    assert [entry["name"] for entry in index] == [NAME + end for end in "aby"]
    assert all(Path("hex", entry["file"]).resolve().parent == folder / "hex" for entry in index)

    assert qd.compile(qd.parse(qopt(named).text)).inputs[0].name == NAME + "a"
    assert "*/../" not in qopt(named, "-t", "header").text
    assert qdiff(named, "in.npz", "--against", "onnx", "--html", "page.html").status == 0
    assert NAME not in Path("page.html").read_text("utf-8")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no ASCII locale")
@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("qopt --cost", "multiply-adds"),
        ("qrun --random 1", r"\u5165\u529b"),
        ("qdiff --random 1 --against onnx --html -", "<!doctype html>"),
    ],
)
def test_an_ascii_locale(named, command, shown):
    tool, *options = command.split()
    env = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", f"qdialect.tools.{tool}", named, *options]
    assert shown.encode() in subprocess.check_output(command, env=env)


def test_upper_case_suffixes(qopt):
    for name in ("add.onnx", "add.tflite"):
        assert qopt(shutil.copy(name, f"my {name.upper()}")).text == qopt(name).text


@pytest.mark.filterwarnings("default")
def test_a_warning_is_one_line(qopt):
    Path("f.mlir").write_text(qd.to_text(qd.build(q.sqrt, qd.tensor([8], "float32"))))
    machine = "--target", "thumbv7m-none-eabi", "--cpu", "cortex-m3"
    status, _, err = qopt("f.mlir", "-t", "obj", "-o", "f.o", *machine)
    assert status == 0
    assert err.startswith("warning: on cortex-m3")
    assert err.splitlines()[1].startswith("flash: ")
