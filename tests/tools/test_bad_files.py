"""A run that fails or is stopped says little, and leaves the files that were there."""

import io
import json
import os
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import qdialect as qd
from support import onnx_writer, tflite_writer

WRITING = {
    "qopt": ["-t", "obj", "-o", "kept"],
    "qrun": ["--random", "1", "-o", "kept"],
    "qdiff": ["--random", "1", "--against", "tract", "--html", "kept"],
}

# One process for all the runs, since the imports take longer than any of them.
UNDER_A_CAP = """
import contextlib, importlib, io, json, resource, sys
resource.setrlimit(resource.RLIMIT_AS, (8 << 30, 8 << 30))
for tool, *arguments in json.load(sys.stdin):
    with contextlib.redirect_stderr(io.StringIO()) as err:
        status = importlib.import_module("qdialect.tools." + tool).main(arguments)
    print(json.dumps([status, err.getvalue()]))
"""


@pytest.fixture(autouse=True)
def kept(folder):
    Path("kept").write_text("before")
    yield
    assert Path("kept").read_text() == "before"
    assert not [*folder.glob(".qdialect-*"), *folder.glob("kept.*")]


def bad_files():
    for name in ("sample.mlir", "add.tflite", "add.onnx"):
        data = Path(name).read_bytes()
        half = len(data) // 2
        yield f"empty {name}", b""
        yield f"truncated {name}", data[:half]
        yield f"corrupted {name}", data[:16] + b"\xff" * half + data[16 + half :]

    yield "regions.mlir", b"builtin.module {" * 5000 + b"}" * 5000
    yield "types.mlir", b"!t = " + b"tuple<" * 5000 + b"i8" + b">" * 5000
    yield "lists.mlir", b"#a = dense<" + b"[" * 5000 + b"1" + b"]" * 5000 + b"> : tensor<1xi8>"

    shape, grid = [10**9, 10**9, 10], ("int8", 0.5, 1)
    yield "huge.mlir", Path("sample.mlir").read_bytes().replace(b"?", b"1000000000x1000000000x10")
    yield "huge.onnx", onnx_writer.sandwich("Add", [grid, grid], grid, shape)
    tensors = [tflite_writer.Tensor(shape, *grid) for _ in range(3)]
    yield "huge.tflite", tflite_writer.binary("ADD", *tensors)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_a_bad_program_gets_one_short_message_under_a_memory_cap():
    runs = []
    for name, data in bad_files():
        Path(name).write_bytes(data)
        runs += [[tool, name, *options] for tool, options in WRITING.items()]
    # Each of BLAS's threads reserves address space.
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    lines = subprocess.check_output(
        [sys.executable, "-c", UNDER_A_CAP], input=json.dumps(runs), text=True, env=env, timeout=300
    )
    for run, (status, message) in zip(runs, map(json.loads, lines.splitlines()), strict=True):
        assert (status, message[:7], message.count("\n")) == (2, "error: ", 1), (run, message)
        assert len(message) < 300, run
        assert "out of memory" not in message, run
        assert run[1] != "empty sample.mlir" or "the text is empty" in message


def npy(header):
    return b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header


def npz_of_an_unknown_compression():
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("a.npy", b"")
        archive.infolist()[0].compress_type = 99
    return stream.getvalue()


@pytest.mark.parametrize(
    "data",
    [
        npy(b"{'descr': '|i1', 'fortran_order': False, 'shape': (%d,)}" % 10**19),
        npy(b"{'descr': '|i1', 'fortran_order': False, 'shape': (%d,)}" % 10**18),
        npy(b"{'descr': ',i1', 'fortran_order': False, 'shape': (2, 3)}"),
        npz_of_an_unknown_compression(),
    ],
    ids=["too many elements", "too large for memory", "a bad type", "an unknown compression"],
)
def test_a_bad_array(qrun, data):
    Path("a.npy").write_bytes(data)
    assert qrun("add.tflite", "a.npy", "a.npy", "-o", "kept").message.startswith("error: a.npy: ")


@pytest.mark.parametrize(
    ("stage", "right", "wrong"),
    [
        ("q-to-vector", "arith.addi", "arith.addf"),
        ("q-to-vector", "arith.addi", "arith.ceildivsi"),
        ("q-to-vector", "func.call @", "func.call @no"),
        ("q-to-llvm", "llvm.add", "llvm.fadd"),
        ("q-to-llvm", "llvm.call @", "llvm.call @no"),
        ("q-to-llvm", "llvm.return", "// "),
    ],
)
def test_a_mistake_in_lowered_text(qopt, stage, right, wrong):
    source = qd.to_text(qd.build(lambda x, y: x + y, *[qd.tensor([None], "int32")] * 2))
    lowered = qopt("-p", stage, "--cpu", "generic", stdin=source).text
    assert right in lowered
    assert qopt(*WRITING["qopt"], stdin=lowered.replace(right, wrong)).message.count("\n") == 1


@pytest.mark.parametrize(
    ("command", "busy"),
    [
        ("qopt sample.mlir -t obj -o kept", "lowering.llvm.processes.Batch.results"),
        ("qrun sample.mlir --random 1 -o kept", "lowering.llvm.processes.Batch.results"),
        (
            "qrun real.mlir --random 3 --calibrate kept",
            "tools.qrun.calibrate.post_training.quantize",
        ),
        ("qdiff add.onnx --random 3 --against tract --html kept", "tools.qdiff.html.page"),
        ("qopt sample.mlir -o kept", "files.shutil.copymode"),
    ],
)
def test_ctrl_c(request, monkeypatch, command, busy):
    Path("real.mlir").write_text(qd.to_text(qd.build(qd.q.tanh, qd.tensor([8], "float32"))))
    monkeypatch.setattr(f"qdialect.{busy}", lambda *_: signal.raise_signal(signal.SIGINT))
    tool, *arguments = command.split()
    # A shell starts background jobs with the signal ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous))
    assert request.getfixturevalue(tool)(*arguments) == (130, "", "")


def test_lowered_text_that_uses_a_value_too_early(qopt):
    source = """func.func @f(%x: i32) -> i32 {
      %b = arith.addi %a, %x : i32
      %a = arith.addi %x, %x : i32
      func.return %b : i32
    }"""
    assert qopt(*WRITING["qopt"], stdin=source).message.count("\n") == 1
