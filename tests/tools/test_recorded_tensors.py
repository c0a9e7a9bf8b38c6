"""qdiff against installed runtimes, and against what a board would write."""

import json
from pathlib import Path

import numpy as np
import pytest

from support import onnx_writer, runtimes, tflite_writer
from support.data import data_path, random_codes

A, B = (random_codes(seed, "int8", (2, 16, 8)) for seed in (0, 1))


@pytest.fixture(autouse=True)
def chain(folder):
    """An ADD whose ties tell the profiles apart, and then one that is exact."""
    scales = {"a": 0.5, "b": 0.5, "sum": 1.0, "twice": 1.0}
    a, b, total, twice = (
        tflite_writer.Tensor([16, 8], "int8", scale, 1, name=name) for name, scale in scales.items()
    )
    options = tflite_writer.options("Add")
    operators = [
        tflite_writer.Operator("ADD", [a, b], [total], options),
        tflite_writer.Operator("ADD", [total, total], [twice], options),
    ]
    Path("m.tflite").write_bytes(tflite_writer.write(operators))
    np.savez("x.npz", a=A, b=B)


def report_of(outcome):
    assert outcome.status in (0, 1) and not outcome.err, outcome.err
    return json.loads(outcome.out)


def board():
    """The tensors of each run on LiteRT, by index."""
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    interpreter = Interpreter(
        "m.tflite",
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )
    interpreter.allocate_tensors()
    runs = []
    for inputs in zip(A, B):
        for details, array in zip(interpreter.get_input_details(), inputs):
            interpreter.set_tensor(details["index"], array)
        interpreter.invoke()
        runs.append([interpreter.get_tensor(index) for index in range(4)])
    return dict(enumerate(np.stack(runs, axis=1)))


@pytest.mark.parametrize("form", ["flat", "bytes", "void", "folder"])
def test_a_boards_dump_is_read_and_its_profile_named(qdiff, form):
    path = "board" if form == "folder" else "board.npz"
    if form == "folder":
        Path(path).mkdir()
        Path(path, "._tensor_000.bin").write_text("a resource fork")
        for index, array in board().items():
            array.tofile(f"{path}/tensor_{index:03}.bin")
    else:
        forms = {
            "flat": lambda x: x.reshape(2, -1),
            "bytes": lambda x: x.ravel().view(np.uint8),
            "void": lambda x: np.void(x.tobytes()),
        }
        np.savez(path, **{str(index): forms[form](array) for index, array in board().items()})
    report = report_of(qdiff("m.tflite", "--against", path, "--json"))
    assert (report["equal"], report["inputs"], report["skipped"]) == (True, 2, 0)
    report = report_of(qdiff("m.tflite", "--profile", "onnx", "--against", path, "--json"))
    assert (report["first"]["operator"], report["first"]["suspects"]) == (0, [])
    assert report["matching_profiles"] == ["litert", "tflite-micro"]


def test_outputs_alone_blame_no_layer(qdiff):
    np.savez("board.npz", twice=board()[3])
    arguments = "m.tflite", "x.npz", "--profile", "onnx", "--against", "board.npz"
    status, out, _ = qdiff(*arguments, "--html", "r.html")
    assert (status, "first differ at" in out, "accumulator" in out) == (1, False, False)
    for text in (out, Path("r.html").read_text()):
        assert "one of 2 operators from 0 to 1" in text
        assert "match the profiles litert, tflite-micro" in text
    report = report_of(qdiff(*arguments, "--json"))
    assert (report["first"]["suspects"], report["layers"][1]["own"]["differing"]) == ([0], 0)
    np.savez("board.npz", twice=board()[3] ^ 1)
    assert "No profile matches" in qdiff(*arguments).out


def test_bytes_of_another_length_are_refused(qdiff):
    np.savez("board.npz", **{"3": np.zeros(255, np.uint8)})
    assert "error" in qdiff("m.tflite", "x.npz", "--against", "board.npz").message


@pytest.mark.parametrize("runtime", ["litert", "xnnpack", "tflite-micro"])
def test_a_tflite_runtime_gives_every_layer(qdiff, runtime):
    if runtime == "tflite-micro":
        runtimes.micro_runtime()
    if runtime == "xnnpack":
        runtimes.require_x86("XNNPACK rounds otherwise on other CPUs", "avx2")
    report = report_of(qdiff("m.tflite", "x.npz", "--runtime", runtime, "--json"))
    assert (report["equal"], report["skipped"]) == (True, 0)
    assert runtime in report["matching_profiles"]
    if runtime == "xnnpack":
        assert qdiff("m.tflite", "x.npz", "--runtime", runtime, "--profile", "litert").status == 1


def test_codes_that_change_sign_are_not_taken_for_each_other(qdiff):
    """Saved files have this form around an operator that stays int8."""
    graph = onnx_writer.Graph()
    moved = graph.node("Transpose", graph.input("x", "int8", [2, 3]))
    unsigned = graph.quantize(graph.dequantize(moved, "int8", 0.5, 1), "uint8", 0.5, 129)
    Path("m.onnx").write_bytes(graph.write(graph.node("Transpose", unsigned)))
    report = report_of(qdiff("m.onnx", "--runtime", "onnxruntime", "--random", "2", "--json"))
    assert report["equal"]


def test_a_cut_takes_a_tensors_index_or_its_operator(qrun):
    forms = ("sum", "2", "0 ADD")
    printed = {qrun("m.tflite", "x.npz", "--outputs", form).text for form in forms}
    assert len(printed) == 1 and printed.pop().startswith("sum: ")


def test_onnxruntime_gives_the_codes_of_fused_groups(qdiff):
    runtimes.require_x86("ONNX Runtime rounds otherwise on other CPUs", "avx2")
    graph, half, whole = onnx_writer.Graph(), ("int8", 0.5, 1), ("int8", 1.0, 1)
    a, b = (graph.dequantize(graph.input(name, "int8", [16, 8]), *half) for name in "ab")
    total = graph.dequantize(graph.quantize(graph.node("Add", a, b), *whole), *whole)
    twice = graph.quantize(graph.node("Add", total, total), *whole)
    Path("m.onnx").write_bytes(graph.write(twice))
    arguments = "m.onnx", "x.npz", "--runtime", "onnxruntime", "--json"
    report = report_of(qdiff(*arguments, "--profile", "onnxruntime"))
    assert (report["equal"], report["skipped"], len(report["layers"])) == (True, 0, 2)
    report = report_of(qdiff(*arguments, "--profile", "onnx"))
    assert (report["first"]["layer"], "onnxruntime" in report["matching_profiles"]) == (0, True)


def test_a_model_with_state_is_streamed_through_its_runtime(qdiff):
    model = str(data_path("zoo/keyword_svdf.tflite"))
    report = report_of(qdiff(model, "--runtime", "litert", "--random", "2", "--json"))
    assert (report["equal"], report["skipped"]) == (True, 0)


def test_a_runtime_that_cannot_run_gives_one_message(qdiff, monkeypatch):
    given = "--random", "1", "--runtime"
    assert "takes only .onnx files" in qdiff("m.tflite", *given, "onnxruntime").message
    assert "--inputs" in qdiff("m.tflite", *given, "litert", "--inputs", "sum").message
    graph = onnx_writer.Graph()
    y = graph.node("Neg", graph.input("x", "float32", [2]), output="y")
    Path("m.onnx").write_bytes(graph.write(graph.node("Unheard", y, domain="mine")))
    message = qdiff("m.onnx", *given, "onnxruntime", "--outputs", "y").message
    assert "onnxruntime could not run the model" in message and "Unheard" in message
    monkeypatch.setattr("qdialect.tools.qdiff.runtimes.find_spec", lambda name: None)
    assert "install ai-edge-litert" in qdiff("m.tflite", *given, "litert").message
