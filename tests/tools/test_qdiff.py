import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import qdialect as qd
from qdialect import q
from qdialect.divergence import Tally, diff
from qdialect.ir import program
from qdialect.ir.locations import Node, set_node
from qdialect.random_inputs import random_inputs
from qdialect.tools import qdiff as qdiff_module
from support import runtimes, tflite_writer
from support.data import data_path

RESNET = "models/pretrainedResnet_quant.tflite"
HALF, WHOLE = qd.quantized("int8", 0.5, 0), qd.quantized("int8", 1.0, 0)


@pytest.fixture
def qdiff(capsys):
    return lambda *arguments: (qdiff_module.main(list(map(str, arguments))), *capsys.readouterr())


def halve_then_add():
    """`onnx` takes the ties of the first op to even, and `litert` up."""

    def body(x):
        y = q.quantize(x, to=WHOLE)
        return q.add(y, y, to=WHOLE)

    return qd.build(body, qd.tensor([None], HALF))


def sets(*rows):
    return [(np.int8(row),) for row in rows]


def test_own_error_is_told_from_inherited():
    inputs = sets([2, 4], [6, 1, 5])
    report = diff(halve_then_add(), inputs, profile="onnx", against="litert")
    first = report.first
    assert (first.operator, first.input, first.element) == (0, 1, (1,))
    assert [(side.exact, side.result) for side in first.sides] == [(0.5, 0), (0.5, 1)]
    assert [side.rounding for side in first.sides] == ["half_even", "double"]
    counts = [(r.own.differing, r.inherited.differing, r.total.largest) for r in report.layers]
    assert counts == [(2, 0, 1), (0, 2, 2)]


def test_the_element_is_followed_through_moves():
    def body(x):
        return q.transpose(q.quantize(x, to=WHOLE))

    module = qd.build(body, qd.tensor([2, 2], HALF))
    for op in list(program.entry_function(module).body.ops)[:-1]:
        set_node(op, Node(7, "BOTH", "y"))
    first = diff(module, sets([[2, 5], [4, 6]]), profile="litert", against="onnx").first
    assert (first.operator, first.element, first.sides[0].accumulator) == (7, (1, 0), 5)


@pytest.mark.parametrize(
    "pool",
    [ThreadPoolExecutor, lambda n: ProcessPoolExecutor(n, multiprocessing.get_context("spawn"))],
)
def test_batches_merge(pool):
    module, inputs = halve_then_add(), sets([2], [4], [6], [1], [5, 9])
    with pool(1) as executor:
        merged = diff(module, inputs, against="litert", executor=executor, batch_size=2)
    assert merged == diff(module, inputs, against="litert")
    assert (merged.inputs, merged.first.input) == (5, 3)


def test_tallies_of_extreme_values():
    tally = Tally.of(np.int64([-(2**63), 1, 7]), np.int64([2**63 - 1, 4, 7]))
    assert (tally.differing, tally.largest, tally.histogram[4]) == (2, 2**64 - 1, 1)
    tally = Tally.of(np.float32([np.nan, 0.0, np.inf, 1]), np.float32([np.nan, -0.0, 1, 3]))
    assert (tally.differing, tally.largest) == (3, 2)


def test_equal_sides(qdiff):
    status, out, _ = qdiff("add.tflite", "--against", "tflite-micro", "--random", 3, "--json")
    report = json.loads(out)
    assert (status, report["first"], report["inputs"], report["profile"]) == (0, None, 3, "litert")


def test_stacked_inputs_and_the_text_report(qdiff):
    Path("p.mlir").write_text(qd.to_text(halve_then_add()))
    np.save("x.npy", np.int8([[2, 4], [6, 8], [0, 5]]))
    status, out, _ = qdiff("p.mlir", "--profile", "onnx", "--against", "litert", "x.npy")
    assert status == 1
    assert "operator 0 (q.quantize), over 3 input sets" in out
    assert "input set 2, element [1]" in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--against", "nobody", "--random", 1], "unknown profile 'nobody'"),
        (["--against", "onnx"], "--random N"),
        (["--against", "absent.npz"], "absent.npz: No such file"),
        (["--random", 1], "--against"),
    ],
)
def test_errors(qdiff, arguments, message):
    status, out, err = qdiff("add.tflite", *arguments)
    assert (status, out) == (2, "")
    assert message in err


def test_names_stay_text_in_the_page(qdiff):
    grids = zip((0.5, 0.5, 1.0), ("a", "b", "<script>&"))
    tensors = [tflite_writer.Tensor([4, 8], "int8", s, 1, name=name) for s, name in grids]
    Path("m.tflite").write_bytes(tflite_writer.binary("ADD", *tensors))
    assert qdiff("m.tflite", "--against", "onnx", "--random", 2, "--html", "r.html")[0] == 1
    page = Path("r.html").read_text()
    assert "&lt;script&gt;&amp;" in page and "<rect" in page
    assert "<script" not in page and "http" not in page


def ending_at(model_bytes, operator):
    """The model, with that operator's output for its own."""
    buffer = bytearray(model_bytes)
    graph = schema.Model.GetRootAs(buffer).Subgraphs(0)
    graph.OutputsAsNumpy()[0] = graph.Operators(operator).Outputs(0)
    return bytes(buffer)


@pytest.mark.parametrize(
    ("against", "count", "kind", "operator", "unmodelled"),
    [
        ("tflite-micro", 20, "FULLY_CONNECTED", 14, []),
        ("xnnpack", 2, "CONV_2D", 0, []),
    ],
)
def test_the_runtimes_confirm_the_first_difference(against, count, kind, operator, unmodelled):
    pytest.importorskip("ai_edge_litert")
    if against == "xnnpack":
        runtimes.require_x86("XNNPACK rounds otherwise on other CPUs")
    path = data_path(RESNET)
    module = qd.load(path)
    inputs = list(random_inputs(program.entry_function(module), count))
    report = diff(module, inputs, profile="litert", against=against)
    first = report.first
    assert (first.kind, first.operator) == (kind, operator)
    assert [row.kind for row in report.layers if row.unmodelled] == unmodelled
    assert first.sides[0].accumulator == first.sides[1].accumulator

    def real_outputs(operator):
        model, given = ending_at(path.read_bytes(), operator), inputs[first.input]
        if against == "xnnpack":
            return runtimes.run_litert(model, given), runtimes.run_litert(model, given, "xnnpack")
        return runtimes.run_litert(model, given), runtimes.run_micro(model, given)

    a, b = real_outputs(operator)
    assert tuple(np.argwhere(a != b)[0]) == first.element
    assert [a[first.element], b[first.element]] == [side.result for side in first.sides]
    if operator:
        np.testing.assert_array_equal(*real_outputs(operator - 1))
