import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import qdialect as qd
from qdialect.tools import qopt as qopt_module

GOOD = "func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {\n%y = q.recip %x : (tensor<4xf32>) -> tensor<4xf32>\nfunc.return %y : tensor<4xf32>\n}\n"  # noqa: E501
UNVERIFIED = GOOD.replace("q.recip %x : (tensor<4xf32>)", "q.add %x : (tensor<4xf32>)")
UNPARSED = GOOD.replace("q.recip %x", "q.recip %x ?")


def test_files_and_standard_input_agree(qopt):
    text = qopt("sample.mlir").text
    assert text == qd.to_text(qd.load("sample.mlir"))
    assert qopt(stdin=text).text == qopt("-", stdin="\ufeff" + text.replace("\n", "\r\n")).text
    for format in ("tflite", "onnx"):
        piped = qopt("-f", format, stdin=Path(f"add.{format}").read_bytes())
        assert piped.text == qopt(f"add.{format}").text


def test_reading_options(qopt):
    assert "q.dequantize" in qopt("add.onnx", "--raw").text
    assert "tflite-micro" in qopt("sample.mlir", "--profile", "tflite-micro").text
    assert "tensor<7xf32>" in qopt("float.mlir", "--shape", "a=7", "--shape", "b=7").text


def test_printing_options(qopt):
    assert '"q.recip"(' in qopt("--print-op-generic", stdin=GOOD).text
    assert '"<stdin>":2:1' in qopt("--print-debuginfo", stdin=GOOD).text
    ramp = qd.to_text(qd.build(lambda: qd.q.constant([11, 22, 33], "int8")))
    assert "22" in qopt("--elide", "3", stdin=ramp).text
    assert "22" not in qopt("--elide", "2", stdin=ramp).text


def test_passes_are_shown_and_timed(qopt):
    outcome = qopt("float.mlir", "-p", "q-quantize,cse", "--print-between-passes", "--time-passes")
    assert outcome.text.startswith("IR after q-quantize:\n")
    assert "}\nIR after cse:\nbuiltin.module" in outcome.text
    assert outcome.text.count("q.recip") == 2
    assert [line.split()[1] for line in outcome.err.splitlines()] == ["q-quantize", "cse"]


def test_other_dialects(qopt):
    assert "test.op" in qopt(stdin='"test.op"() : () -> ()').text
    unknown = '"my.op"() : () -> ()'
    assert "my.op" in qopt(stdin=unknown).message
    assert "my.op" in qopt("--allow-unregistered-dialect", stdin=unknown).text


def test_diagnostics_keep_their_lines_in_a_split_file(qopt):
    source = "// -----\n".join([UNPARSED, GOOD, UNVERIFIED])
    flags = "--split-input-file", "--parsing-diagnostics", "--verify-diagnostics"
    first, second, third = qopt(*flags, stdin=source).text.split("// -----\n")
    assert first.startswith("error: <stdin>:2:")
    assert "q.recip" in second
    assert third.startswith("error: <stdin>:12:1: q.add: takes 2 inputs")
    assert "<stdin>:12:" in qopt(*flags[:2], stdin=source).message
    assert "<stdin>:2:" in qopt(flags[0], flags[2], stdin=source).message


def test_disable_verify(qopt):
    assert "q.add" in qopt("--disable-verify", stdin=UNVERIFIED).text


def test_the_cpu_reaches_the_lowering_unless_the_pass_names_its_own(qopt):
    def lowered(*arguments):
        return qopt("sample.mlir", "--target", "x86_64-unknown-linux-gnu", "-p", *arguments).text

    haswell = lowered("q-to-vector", "--cpu", "haswell")
    assert haswell == lowered("q-to-vector{cpu=haswell}", "--cpu", "znver4")
    assert haswell != lowered("q-to-vector", "--cpu", "znver4")


def test_machine_outputs(qopt):
    machine = "sample.mlir", "--target", "x86_64-unknown-linux-gnu", "--cpu", "haswell"
    assert "define " in qopt(*machine, "-t", "llvm").text
    assert "ymm" in qopt(*machine, "-t", "asm").text
    assert qopt(*machine, "-t", "obj", "-o", "sample.o").text == ""
    assert Path("sample.o").read_bytes().startswith(b"\x7fELF")


@pytest.mark.parametrize(
    ("arguments", "stdin", "message"),
    [
        ([], UNPARSED, "<stdin>:2:"),
        ([], UNVERIFIED, "<stdin>:2:1: q.add"),
        ([], "!t = !quant.uniform<i8:f32, 0.0>", "scale must be positive"),
        ([], b"\xff", "not UTF-8"),
        (["missing.mlir"], "", "missing.mlir: No such file"),
        (["notes.txt"], "", "expected a .mlir, .tflite or .onnx file"),
        (["-p", "q-nothing"], GOOD, "unknown pass 'q-nothing'"),
        (["-p", "q-declutter{fast=1}"], GOOD, "fast"),
        (["-p", "q-declutter{"], GOOD, "pass pipeline"),
        (["--cpu", "pentium9"], GOOD, "pentium9"),
        (["--target", "abacus"], GOOD, "abacus"),
        (["--profile", "fast"], GOOD, "unknown profile"),
        (["--shape", "x=3y"], GOOD, "NAME=1x2x3"),
        (["--elide", "-1"], GOOD, "--elide"),
        (["-t", "wasm"], GOOD, "invalid choice"),
        (["-t", "obj", "--split-input-file"], f"{GOOD}// -----\n{GOOD}", "2 separate programs"),
    ],
)
def test_a_mistake_gives_one_message_and_keeps_the_output(qopt, arguments, stdin, message):
    Path("out").write_text("before")
    assert message in qopt(*arguments, "-o", "out", stdin=stdin).message
    assert Path("out").read_text() == "before"


def test_an_output_keeps_its_link_and_mode(qopt, folder):
    Path("real").touch(0o640)
    Path("link").symlink_to("real")
    before = set(folder.iterdir())
    assert qopt("-o", "link", stdin=GOOD).text == ""
    assert "q.recip" in Path("real").read_text()
    assert Path("real").stat().st_mode & 0o777 == 0o640
    assert set(folder.iterdir()) == before


def test_an_output_that_cannot_be_written(qopt):
    assert "missing/out: No such file" in qopt("-o", "missing/out", stdin=GOOD).message
    assert "directory" in qopt("-o", ".", stdin=GOOD).message


def test_ctrl_c_is_quiet(qopt, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(qopt_module, "apply_pass", interrupt)
    assert qopt("sample.mlir", "-p", "cse", "-o", "out") == (130, "", "")
    assert not Path("out").exists()


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "qdialect.tools.qopt", "sample.mlir"]
    with open(writer, "wb") as pipe:
        done = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (141, b"")


def test_stock_xdsl_opt_has_the_dialect_and_its_passes():
    command = [Path(sysconfig.get_path("scripts"), "xdsl-opt"), "float.mlir", "-p", "q-quantize"]
    text = subprocess.check_output(command, text=True)
    assert "q.recip" in text
    assert "q.dequantize" not in text
