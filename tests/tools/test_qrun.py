from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import qdialect as qd
from qdialect import api, array_files
from qdialect.ir import program, signature
from qdialect.ir.signature import TensorInfo
from qdialect.random_inputs import random_inputs

INPUTS = {
    "a": np.int8([-1, 1, -3]),
    "b": np.uint8([132, 136, 128]),
    "acc": np.int32([0, 10_000, -(2**31)]),
}
FILES = [f"{name}.npy" for name in INPUTS]


@pytest.fixture(autouse=True)
def input_files(folder):
    for name, array in INPUTS.items():
        np.save(name, array)
    np.savez("all.npz", **dict(reversed(INPUTS.items())))


def test_results_are_printed(qrun):
    assert qrun("sample.mlir", *FILES).text.splitlines() == [
        "output0: int8[3] = [ 16   8 127]",
        "output1: int8[3] = [   0   14 -128]",
    ]


@pytest.mark.parametrize("inputs", [FILES, ["all.npz"]])
def test_results_are_saved_in_order(qrun, inputs):
    assert qrun("sample.mlir", "-o", "out.npz", *inputs).text == ""
    saved = np.load("out.npz")
    assert list(saved) == ["output0", "output1"]
    for got, wanted in zip(saved.values(), qd.evaluate(qd.load("sample.mlir"), *INPUTS.values())):
        np.testing.assert_array_equal(got, wanted, strict=True)


@pytest.mark.parametrize("path", ["sample.mlir", "float.mlir", "add.tflite", "add.onnx"])
def test_check_and_bench(qrun, path):
    text = qrun(path, "--random", "2", "--check", "--bench").text
    assert "equal to the evaluator on 2 input set" in text
    assert "call: " in text


def test_check_finds_a_wrong_bit(qrun, monkeypatch):
    def compile_wrongly(module, **_):
        def run(*inputs):
            first, second = qd.evaluate(module, *inputs)
            second[1] ^= 1
            return first, second

        run.outputs = signature.outputs_of(program.entry_function(module))
        return run

    monkeypatch.setattr(api, "compile", compile_wrongly)
    outcome = qrun("sample.mlir", *FILES, "--check", "-o", "out.npz")
    assert outcome.status == 1
    assert "output1: 1 of 3 elements differ; at [1] compiled code gives 15" in outcome.err
    assert not Path("out.npz").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give the inputs (a: int8[?]"),
        (FILES[:2], "takes 3 inputs"),
        ([*FILES, "a.npy"], "takes 3 inputs"),
        (["b.npy", *FILES[1:]], "must have dtype int8"),
        (["long.npy", *FILES[1:]], "4"),
        (["missing.npy"], "missing.npy: No such file"),
        (["pickled.npy"], "pickled.npy: not a complete"),
        (["empty.npy"], "empty.npy: not a complete"),
        (["cut.npz"], "cut.npz: not a complete"),
        (["some.npz"], "no array named 'b', 'acc'"),
        (["a.npy", "all.npz"], "one .npz file for all"),
        (["--random", "0"], "--random"),
        (["--random", "1", "--cpu", "pentium9"], "pentium9"),
    ],
)
def test_a_mistake_gives_one_message_and_keeps_the_output(qrun, arguments, message):
    np.save("long.npy", np.zeros(4, np.int8))
    np.save("pickled.npy", np.array([{}], object))
    np.savez("some.npz", a=INPUTS["a"])
    Path("empty.npy").touch()
    Path("cut.npz").write_bytes(Path("all.npz").read_bytes()[:200])
    Path("out.npz").write_text("before")
    assert message in qrun("sample.mlir", *arguments, "-o", "out.npz").message
    assert Path("out.npz").read_text() == "before"


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.bfloat16])
def test_narrow_types_survive_files(dtype):
    array = np.arange(-8, 8).astype(dtype)
    info = TensorInfo.of("file", qd.tensor([16], dtype))
    np.save("raw.npy", array)
    Path("wide.npz").write_bytes(array_files.to_npz(["file"], [array]))
    assert np.load("wide.npz")["file"].tolist() == array.tolist()
    for path in ("raw.npy", "wide.npz"):
        [[read]] = array_files.read_input_sets([path], [info])
        assert (read.dtype, read.tobytes()) == (array.dtype, array.tobytes())


def test_a_wider_value_is_not_wrapped():
    np.save("x.npy", np.int8([8]))
    with pytest.raises(qd.Error, match="not values of int4"):
        array_files.read_input_sets(["x.npy"], [TensorInfo.of("x", qd.tensor([1], ml_dtypes.int4))])


def test_big_endian_and_fortran_order():
    array = np.arange(6, dtype=np.int32).reshape(2, 3)
    np.save("x.npy", np.asfortranarray(array.astype(">i4")))
    [[read]] = array_files.read_input_sets(
        ["x.npy"], [TensorInfo.of("x", qd.tensor([2, 3], "int32"))]
    )
    np.testing.assert_array_equal(read, array, strict=True)


def test_outputs_of_one_name_are_all_saved():
    Path("out.npz").write_bytes(array_files.to_npz(["y", "y"], [INPUTS["a"], INPUTS["b"]]))
    assert [array.dtype for array in np.load("out.npz").values()] == [np.int8, np.uint8]


def test_random_inputs_fit_and_repeat():
    narrow = qd.quantized("int8", 1.0, limits=(-5, 5))
    elements = [narrow, "int32", "uint64", "bool", ml_dtypes.int4, ml_dtypes.bfloat16]
    types = [*(qd.tensor([None, 3], e) for e in elements), qd.tensor([], "int64")]
    function = program.entry_function(qd.build(lambda *xs: xs, *types))
    first, second = random_inputs(function, 2)
    signature.checked_inputs(signature.inputs_of(function), first)
    assert np.unique(first[0]).tolist() == list(range(-5, 6))
    assert (np.abs(first[1]) < 100).any()
    assert first[1].max() > 2**30
    assert not np.array_equal(first[1], second[1])
    np.testing.assert_array_equal(first[1], next(random_inputs(function, 1))[1])


def test_a_random_run_time_scale_is_positive():
    def dequantize(x, scale):
        return qd.q.dequantize(qd.q.Scaled(x, scale))

    module = qd.build(dequantize, qd.tensor([4], "int8"), qd.tensor([], "float32"))
    assert all(scale > 0 for _, scale in random_inputs(program.entry_function(module), 20))


def test_bench_by_layer(qrun, tmp_path):
    weights = np.arange(64, dtype=np.int8).reshape(8, 8)
    module = qd.build(lambda x: qd.q.matmul(x, qd.q.constant(weights)), qd.tensor([4, 8], "int8"))
    (path := tmp_path / "product.mlir").write_text(qd.to_text(module))
    text = qrun(str(path), "--bench", "--no-cache").text
    for part in ("of peak", "matmul", "100.0%", "peak: ", "arena: "):
        assert part in text
