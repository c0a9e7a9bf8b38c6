import json
from pathlib import Path

import numpy as np
import pytest

import qdialect as qd
from qdialect import control, q
from support import onnx_writer

CONV = str(Path(__file__).resolve().parents[2] / "examples" / "conv.mlir")
HALF, WHOLE = qd.quantized("int8", 0.5, 0), qd.quantized("int8", 1.0, 0)


@pytest.fixture(autouse=True)
def running_total(folder):
    def step(x, total):
        return (control.for_loop(2, lambda _, y: y + x, total),) * 2

    module = qd.build(step, qd.tensor([2], "int32"), state=[np.int32([0, 100])])
    Path("total.mlir").write_text(qd.to_text(module))
    np.save("x.npy", np.int32([[1, 2], [3, 4], [5, 6]]))


@pytest.mark.sampled(1)
@pytest.mark.parametrize(
    "passes", ["q-to-kernels", "q-to-vector", "q-to-vector{naive=true}", "q-to-llvm"]
)
def test_any_stage_is_checked_against_its_program(qopt, qrun, passes):
    for source, given in ((CONV, ["--random", "3"]), ("total.mlir", ["x.npy"])):
        assert qopt(source, "-p", passes, "-o", "stage.mlir").status == 0
        assert qrun("stage.mlir", *given).text == qrun(source, *given).text
        text = qrun("stage.mlir", "--reference", source, *given, "--bench", "--dump", "d.npz").text
        assert "equal to the evaluator on 3 input set(s)" in text
    assert "--reference" in qrun("stage.mlir", "--check").message
    assert "--reference" in qrun("stage.mlir", "x.npy", "--dump", "d.npz").message
    assert "its reference has" in qrun("stage.mlir", "--reference", CONV).message


def test_an_edit_that_changes_a_bit_is_found(qopt, qrun):
    text = qopt("total.mlir", "-p", "q-to-kernels").text
    Path("edited.mlir").write_text(text.replace("q.add", "q.sub"))
    outcome = qrun("edited.mlir", "--reference", "total.mlir", "x.npy")
    assert (outcome.status, "compiled code gives -2, the evaluator 2" in outcome.err) == (1, True)


def test_state_carries_over_the_sets(qrun, qdiff):
    assert qrun("total.mlir", "x.npy", "--all-sets", "-o", "y.npz", "--dump", "d.npz").status == 0
    totals = [[2, 104], [8, 112], [18, 124]]
    assert np.load("y.npz")["output0"].tolist() == totals
    assert np.load("d.npz")["total"].tolist() == [[0, 100], *totals[:2]]
    lines = qrun("total.mlir", "x.npy", "--all-sets").text.splitlines()
    assert lines[-2:] == ["input set 2:", "output0: int32[2] = [ 18 124]"]
    report = json.loads(qdiff("total.mlir", "--against", "d.npz", "--json").text)
    assert (report["equal"], report["inputs"], report["unknown"]) == (True, 3, [])


def test_each_side_of_a_comparison_has_its_own_state():
    def delayed(x, last):
        return q.add(last, last, to=WHOLE), q.quantize(x, to=WHOLE)

    module = qd.build(delayed, qd.tensor([1], HALF), state=[q.constant([0], WHOLE)])
    report = qd.diff(module, np.int8([[1], [2], [2]]), profile="onnx", against="litert")
    counts = [(row.own.differing, row.inherited.differing) for row in report.layers]
    assert counts == [(0, 1), (1, 0)]


def test_every_tool_cuts_a_model(qopt, qrun, qdiff):
    graph = onnx_writer.Graph()
    first = graph.node("Unheard", graph.input("x", "float32", [2]), domain="mine", output="a,b")
    middle = graph.node("Neg", graph.input("z", "float32", [2]), output="negated")
    last = graph.node("Abs", middle, output="size")
    Path("m.onnx").write_bytes(graph.write(first, last))
    assert qrun("m.onnx", "--random", "1").message.endswith("the model with --outputs=size\n")
    cut = "--inputs", "z", "--outputs", "size,negated"
    np.save("n.npy", np.float32([-1, 2]))
    assert qrun("m.onnx", "n.npy", *cut).text.splitlines()[0] == "size: float32[2] = [1. 2.]"
    assert "q.abs" not in qopt("m.onnx", "--outputs", "negated").text
    assert qdiff("m.onnx", "n.npy", *cut, "--against", "onnx").status == 0
    assert "Unheard" in qopt("m.onnx", "--outputs", r"a\,b").message
    assert "can be cut" in qopt("sample.mlir", *cut).message


def test_a_missing_batch_axis_is_added(qrun):
    Path("m.mlir").write_text(qd.to_text(qd.build(lambda x: -x, qd.tensor([1, 2, 3], "int16"))))
    x = np.arange(24, dtype="<i2").reshape(4, 2, 3)
    np.save("one.npy", x[0])
    np.save("four.npy", x)
    x.tofile("four.bin")
    for path, wanted in (("one.npy", x[:1]), ("four.npy", x[:, None]), ("four.bin", x[:, None])):
        assert qrun("m.mlir", path, "--all-sets", "-o", "y.npz").status == 0
        assert np.load("y.npz")["output0"].tolist() == (-wanted).tolist()
