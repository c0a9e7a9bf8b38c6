from pathlib import Path

import pytest

import qdialect as qd
from qdialect.ir import program, signature


def names(module):
    return [op.name for op in program.entry_function(module).body.ops][:-1]


def profiles(module):
    return {op.profile.data for op in module.walk() if op.name in ("q.add", "q.recip")}


def input_shapes(module):
    return [info.shape for info in signature.inputs_of(program.entry_function(module))]


def test_an_onnx_file_is_quantized_unless_raw():
    assert "q.dequantize" not in names(qd.load("add.onnx"))
    assert "q.dequantize" in names(qd.load("add.onnx", raw=True))


def test_an_mlir_file_is_never_quantized():
    assert names(qd.load("float.mlir")).count("q.dequantize") == 3


@pytest.mark.parametrize(
    ("path", "default"),
    [("add.onnx", {"onnx"}), ("add.tflite", {"litert"}), ("sample.mlir", {"litert", "onnx"})],
)
def test_profiles(path, default):
    assert profiles(qd.load(path)) == default
    assert profiles(qd.load(path, profile="tflite-micro")) == {"tflite-micro"}
    with pytest.raises(qd.Error, match="unknown profile 'lite'"):
        qd.load(path, profile="lite")


@pytest.mark.parametrize(
    ("path", "shape"), [("add.onnx", (5, 3)), ("add.tflite", (5, 3)), ("float.mlir", (5,))]
)
def test_shapes(path, shape):
    assert input_shapes(qd.load(path, shapes={"a": shape, "b": shape})) == [shape, shape]
    assert input_shapes(qd.load(path, shapes=[shape, shape])) == [shape, shape]
    with pytest.raises(qd.Error, match="nowhere"):
        qd.load(path, shapes={"nowhere": shape})
    with pytest.raises(qd.Error, match="sequence of integers"):
        qd.load(path, shapes={"a": 5, "b": 5})


def test_an_mlir_file_needs_all_its_open_shapes():
    with pytest.raises(qd.Error, match=r"also for \['b'\]"):
        qd.load("float.mlir", shapes={"a": [5]})


@pytest.mark.parametrize("path", ["add.onnx", "add.tflite", "sample.mlir"])
def test_a_suffix_in_capitals_and_a_space_in_the_name(path):
    expected = names(qd.load(path))
    assert names(qd.load(Path(path).rename(f"my {path.upper()}"))) == expected


@pytest.mark.parametrize("suffix", ["mlir", "tflite", "onnx", "txt"])
def test_a_file_that_cannot_be_read_is_named(suffix):
    Path(f"folder.{suffix}").mkdir()
    Path(f"junk.{suffix}").write_bytes(b"\xff\xfe junk" * 9)
    for stem in ("missing", "folder", "junk"):
        with pytest.raises(qd.Error, match=rf"{stem}\.{suffix}"):
            qd.load(f"{stem}.{suffix}")


def test_parse_takes_text():
    with pytest.raises(qd.Error, match=r"qd\.load reads files"):
        qd.parse(Path("sample.mlir"))


@pytest.mark.parametrize("stage", ["", "q-legalize", "q-to-vector", "q-to-llvm"])
def test_parse_reads_every_stage(qopt, stage):
    text = qopt("sample.mlir", "-p", stage).text
    assert qd.to_text(qd.parse(text)) == text


def test_compile_leaves_the_module_as_it_was():
    module = qd.load("sample.mlir")
    before = qd.to_text(module)
    assert [info.name for info in qd.compile(module).inputs] == ["a", "b", "acc"]
    assert qd.to_text(module) == before
