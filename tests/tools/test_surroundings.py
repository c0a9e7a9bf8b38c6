"""The tools with full or closed streams, an early Ctrl-C, and names that are not harmless text."""

import os
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import numpy as np
import pytest

import qdialect as qd
from qdialect.tools import qopt as qopt_module
from support import tflite_writer

ROOT = Path(__file__).resolve().parents[2]
SCRIPTS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]


def launch(tool, *arguments, before="", **options):
    """Runs `tool` as its installed script does."""
    module, function = SCRIPTS[tool].split(":")
    script = f"{before}\nimport sys\nfrom {module} import {function}\nsys.exit({function}())"
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.run(command, stderr=subprocess.PIPE, text=True, **options)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_behind_standard_output(qrun, monkeypatch):
    with open("/dev/full", "w") as full:
        done = launch("qopt", "sample.mlir", stdout=full)
    expected = "error: cannot write the output: No space left on device\n"
    assert (done.returncode, done.stderr) == (2, expected)
    for arguments in (["sample.mlir", "--random", "1"], ["--help"]):
        with open("/dev/full", "w") as full, monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", full)
            assert qrun(*arguments).message == expected


def test_closed_streams(capsys, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdin", None)
        assert qopt_module.main([]) == 2
        for arguments, status in ((["sample.mlir"], 2), (["sample.mlir", "-o", "out.mlir"], 0)):
            patch.setattr(sys, "stdout", None)
            assert qopt_module.main(arguments) == status
            sys.stdout.close()
    assert capsys.readouterr().err.splitlines() == [
        "error: standard input is closed; give a file",
        "error: cannot write the output: Bad file descriptor",
    ]


INTERRUPT_AT_FIRST_IMPORT = """
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
def interrupt(event, details):
    if event == "import" and details[0].partition(".")[0] in ("numpy", "xdsl"):
        signal.raise_signal(signal.SIGINT)
sys.addaudithook(interrupt)
"""


@pytest.mark.parametrize("tool", SCRIPTS)
def test_ctrl_c_during_start_up(tool):
    done = launch(tool, "sample.mlir", before=INTERRUPT_AT_FIRST_IMPORT)
    assert (done.returncode, done.stderr) == (130, "")


def model_with_names(*names):
    tensors = [tflite_writer.Tensor([2], "int8", 0.5, 1, name=name) for name in names]
    Path("named.tflite").write_bytes(tflite_writer.binary("ADD", *tensors))
    return "named.tflite"


@pytest.mark.parametrize(
    "names",
    [
        ["x" * 70_000, "x" * 70_001, "é" * 35_000],
        ["a\0one", "a\0two", "a\nb"],
        ["../../a", "b/../../b", "..\\y"],
    ],
    ids=["long", "control", "parent"],
)
def test_a_name_that_a_zip_file_cannot_take(qrun, qdiff, names):
    model = model_with_names(*names)
    assert qrun(model, "--random", "1", "--dump", "dump.npz", "-o", "out.npz").status == 0
    members = [*zipfile.ZipFile("dump.npz").namelist(), *zipfile.ZipFile("out.npz").namelist()]
    assert len(set(members)) == 3
    assert all(m.isprintable() and ".." not in m and m.endswith(".npy") for m in members)
    report = qdiff(model, "--against", "dump.npz").text
    assert "equal" in report and "Skipped" not in report and "Ignored" not in report
    assert qrun(model, "dump.npz").status == 0


def test_the_names_that_exporters_write_stay_keys(qrun):
    names = ["/conv1/Conv_output_0", "model/a;model/b:0", "größe..2"]
    assert qrun(model_with_names(*names), "--random", "1", "--dump", "dump.npz").status == 0
    assert list(np.load("dump.npz")) == names


def test_no_name_commands_the_terminal(qopt, qrun, qdiff):
    evil = "\x1b[2J\x9b\r"
    model = model_with_names(f"a{evil}", "b", f"y{evil}")
    node = '#q.node<0, "A\\1B[2J", "y\\1B[2J">'
    source = qd.to_text(qd.build(lambda x: x * x, qd.tensor([2], "float32")))
    Path("node.mlir").write_text(source.replace("%x, %x", f"%x, %x {{node = {node}}}"))
    outcomes = [
        qrun(model, "--random", "1"),
        qrun(model),
        qrun("node.mlir", "--random", "2", "--calibrate", "ranges.json"),
        qrun("node.mlir", "--bench"),
        qopt("node.mlir", "--cost"),
        qdiff(model, "--random", "1", "--against", "tract"),
    ]
    for outcome in outcomes:
        shown = outcome.out + outcome.err
        assert "\\x1b[2J" in shown
        assert shown.replace("\n", "").isprintable()


@pytest.mark.parametrize("file", ["y.onnx", "y.tflite", "Y.ONNX"])
def test_no_text_is_written_under_a_models_name(qopt, qrun, file):
    Path(file).write_bytes(b"kept")
    assert "cannot write" in qopt("sample.mlir", "-t", "mlir", "-o", file).message
    assert "cannot write" in qrun("sample.mlir", "--random", "1", "-o", file).message
    assert Path(file).read_bytes() == b"kept"


def test_text_under_the_name_of_an_object_is_worth_a_warning(qopt):
    assert "did you mean -t obj?" in qopt("sample.mlir", "-o", "sample.o").err


FOREIGN = """func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = "NAME"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}"""


def test_every_reader_knows_the_same_dialects(qopt, qrun):
    Path("foreign.mlir").write_text(FOREIGN.replace("NAME", "test.op"))
    assert qd.to_text(qd.load("foreign.mlir")) == qopt("foreign.mlir").text
    assert "2:3: test.op: is not a q op" in qrun("foreign.mlir", "--random", "1").message


def test_an_unregistered_op_is_called_by_its_name(qopt):
    source = FOREIGN.replace("NAME", "npu.shuffle")
    message = qopt("--allow-unregistered-dialect", "--cost", stdin=source).message
    assert "npu.shuffle: is not a q op" in message
