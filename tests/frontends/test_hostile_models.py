"""A damaged or hostile model gets one short message, at once."""

import itertools
import os
import struct

import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema
from fuzz.models import MODELS
from numpy import float32, int8, int32, int64

import qdialect as qd
from qdialect.frontends import allowance
from qdialect.ir import program
from qdialect.ir.locations import node_of
from support.backends import check
from support.onnx_writer import Graph
from support.tflite_writer import Operator, Tensor, options, single, write

HUGE = [10**9, 10**9, 10]
X, Y = Tensor([1, 2, 2, 1], int8, 0.5), Tensor([1, 2, 2, 1], int8, 0.5)


def refusal(path):
    with pytest.raises(qd.Error) as caught:
        qd.load(path)
    message = str(caught.value).removeprefix(f"{path}: ")
    assert message.isprintable() and len(message) <= 500
    return message


def onnx_model(build, edit=None):
    """`build(graph, x)` gives the output, and `edit` then changes the `GraphProto`."""
    graph = Graph()
    model = onnx.load_from_string(graph.write(build(graph, graph.input("x", float32, [3]))))
    if edit:
        edit(model.graph)
    return model.SerializeToString()


def with_weights(**fields):
    """x + w, where `fields` describe how w is stored."""
    weights = onnx.TensorProto(name="w", **{"data_type": 1, "dims": [3], **fields})
    return onnx_model(lambda g, x: g.node("Add", x, "w"), lambda g: g.initializer.append(weights))


def with_external_data(**entries):
    stated = [{"key": key, "value": str(value)} for key, value in entries.items()]
    return with_weights(data_location=onnx.TensorProto.EXTERNAL, external_data=stated)


def shared_shape(count):
    """Each of `count` tensors is the same table, whose shape has `count` sizes."""
    many = [Tensor([1] * count, int8), *(Tensor([], int8) for _ in range(count))]
    contents = bytearray(write([Operator("ADD", many[:2], [Y])], many))
    main = schema.Model.GetRootAs(contents).Subgraphs(0)
    start, first = main._tab.Vector(main._tab.Offset(4)), main.Tensors(0)._tab.Pos
    for at in range(start, start + 4 * count, 4):
        struct.pack_into("<I", contents, at, first - at)
    return bytes(contents)


def doubled_onnx(graph, x):
    x = graph.node("Shape", graph.input("open", int8, ["n"]))
    for _ in range(36):
        x = graph.node("Concat", x, x, axis=0)
    return x


def doubled_tflite():
    chain = [Tensor([1], int8, data=[1]), *(Tensor([], int8) for _ in range(36))]
    return write([Operator("CONCATENATION", [a, a], [b]) for a, b in itertools.pairwise(chain)])


def counted(graph, x):
    return graph.node("Range", *(graph.constant(n, int64) for n in (0, 10**6, 1)))


def pool(**fields):
    window = {"strideH": 1, "strideW": 1, "filterHeight": 1, "filterWidth": 1}
    return single("MAX_POOL_2D", [X], Y, options("Pool2D", **window | fields))


MALFORMED = {
    "tflite input": ("too large", single("NEG", [Tensor(HUGE, float32)], Y)),
    "tflite constant": ("too large", single("NEG", [Tensor([0, *HUGE], float32)], Y)),
    "tflite rank": ("axes, not 70", single("NEG", [Tensor([1] * 70, float32, data=[1])], Y)),
    "tflite cycle": (
        "read before anything writes it",
        write([Operator("RELU", [X], [Y]), Operator("RELU", [Y], [X])], [], [X]),
    ),
    "tflite scales": ("scales", single("RELU", [Tensor([2, 3], int8, [1, 2, 3])], Y)),
    "tflite padding": ("padding cannot be of the kind 7", pool(padding=7)),
    "tflite stride": ("must be positive", pool(strideH=0)),
    "tflite name": ("is not supported", single("NEG", [Tensor([], "string", name="\n" * 9999)], Y)),
    "onnx input": ("too large", onnx_model(lambda g, x: g.input("y", int8, HUGE))),
    "onnx constant": ("too large", with_weights(dims=HUGE)),
    "onnx negative size": ("cannot be negative", with_weights(dims=[-1], raw_data=bytes(12))),
    "onnx bytes": ("8 bytes do not fill its shape", with_weights(raw_data=bytes(8))),
    "onnx numbers": ("its data cannot be read", with_weights(float_data=[1, 2])),
    "onnx cycle": (
        "read before anything writes it",
        onnx_model(lambda g, x: g.node("Add", x, "y", output="y")),
    ),
    "onnx constant overwritten": (
        "'w': is written twice",
        onnx_model(lambda g, x: g.node("Neg", x, output=g.constant(1, int8, "w"))),
    ),
    "onnx input repeated": (
        "'x': is written twice",
        onnx_model(lambda g, x: g.input("x", int8, [])),
    ),
    "onnx split": (
        "1 outputs and 3 lengths",
        onnx_model(lambda g, x: g.node("Split", x, g.constant([1, 1, 1], int64))),
    ),
    "onnx pad": (
        "too large",
        onnx_model(lambda g, x: g.node("Pad", x, g.constant([0, 2**62], int64), mode="wrap")),
    ),
    "onnx operator": ("unsupported operator", onnx_model(lambda g, x: g.node("\x1b" * 9999, x))),
}


@pytest.mark.parametrize("name", MALFORMED)
def test_malformed(model_file, name):
    message, contents = MALFORMED[name]
    assert message in refusal(model_file(contents))


@pytest.mark.parametrize(
    "build",
    [
        lambda: shared_shape(600),
        doubled_tflite,
        lambda: onnx_model(doubled_onnx),
        lambda: onnx_model(counted),
    ],
)
def test_a_small_file_cannot_fill_the_memory(model_file, monkeypatch, build):
    monkeypatch.setattr(allowance, "BYTES_FOR_ANY_MODEL", 1 << 20)
    assert refusal(model_file(build())).endswith("far more data than its file holds")


def test_a_count_beyond_the_end_of_the_file(model_file):
    contents = bytearray(pool())
    table = schema.Model.GetRootAs(contents).Subgraphs(0)._tab
    struct.pack_into("<I", contents, table.Vector(table.Offset(4)) - 4, 2**31)
    assert refusal(model_file(contents)) == "the file is truncated or corrupt"


@pytest.mark.parametrize("format", MODELS)
def test_an_empty_file(tmp_path, format):
    (path := tmp_path / f"empty.{format}").touch()
    assert refusal(path).endswith(f" .{format} file")


@pytest.fixture
def beside_weights(tmp_path):
    """Writes a model into a folder that has weights within it and beside it."""
    (folder := tmp_path / "model").mkdir()
    for path in (tmp_path / "outside", folder / "größe"):
        path.write_bytes(float32([9, 1, 2, 3]).tobytes())
    (folder / "link").symlink_to(tmp_path / "outside")
    (folder / "up").symlink_to(tmp_path)
    (folder / "loop").symlink_to("loop")
    os.mkfifo(folder / "pipe")

    def place(**entries):
        (path := folder / "model.onnx").write_bytes(with_external_data(**entries))
        return path

    return place


@pytest.mark.parametrize("location", ["../outside", "{}/outside", "link", "up/outside", "a\0"])
def test_external_data_stays_within_the_folder(beside_weights, tmp_path, location):
    path = beside_weights(location=location.format(tmp_path))
    assert refusal(path).endswith("lies outside the model's folder")


@pytest.mark.parametrize(
    "entries, message",
    [
        *(({"location": name}, "there is no file") for name in ("", "pipe", "loop")),
        ({"location": "n" * 3000}, "its data cannot be read"),
        ({"offset": 8}, "ends at byte 20, and 'größe' has only 16"),
        ({"offset": -4}, "not a number of bytes"),
        ({"length": 2**60}, "needs 12 bytes"),
    ],
)
def test_unreadable_external_data(beside_weights, entries, message):
    assert message in refusal(beside_weights(**{"location": "größe", **entries}))


def test_external_data_at_an_offset(beside_weights):
    module = qd.load(beside_weights(location="größe", offset=4))
    check(module, [float32([1, 1, 1])], float32([2, 3, 4]), ["evaluator"])


@pytest.mark.parametrize(
    "contents",
    [
        single("NEG", [Tensor([3], float32, name="größe__")], Tensor([3], float32)),
        onnx_model(lambda g, x: g.input("größe__", float32, [3]), lambda g: g.input.pop(0)),
    ],
    ids=MODELS,
)
def test_names_stay_text(model_file, contents):
    module = qd.load(model_file(contents.replace(b"e__", b"e\xff\n")), shapes={"größe\\xff\n": [5]})
    text = qd.to_text(module)
    assert "tensor<5xf32>" in text and qd.to_text(qd.parse(text)) == text


def test_any_byte_but_0_is_true(model_file):
    flags = Tensor([4], bool, data=[True, False, True, True])
    stored = onnx.TensorProto(name="w", data_type=9, dims=[4], raw_data=b"\1\0\1\1")
    for contents in (
        single("CAST", [flags], Tensor([4], int32)),
        onnx_model(
            lambda g, x: g.node("Cast", "w", to=6),
            lambda g: (g.initializer.append(stored), g.input.pop()),
        ),
    ):
        module = qd.load(model_file(contents.replace(b"\1\0\1\1", b"\2\0\1\xff")))
        check(module, [], int32([1, 0, 1, 1]))


@pytest.mark.parametrize("mode", ["edge", "reflect", "wrap"])
@pytest.mark.parametrize("amounts", [(1, 2), (0, 3), (8, 0), (100_000, 13)])
def test_any_padding_takes_few_ops(model_file, mode, amounts):
    model = onnx_model(lambda g, x: g.node("Pad", x, g.constant(amounts, int64), mode=mode))
    module, x = qd.load(model_file(model)), float32([1, 2, 3])
    assert len(program.entry_function(module).body.ops) < 40
    check(module, [x], np.pad(x, amounts, mode), ["evaluator"])


def test_each_output_of_a_node_keeps_its_name(model_file):
    halves = [Tensor([1, 1, 2, 1], int8, 0.5, name=name) for name in "ab"]
    module = qd.load(model_file(write([Operator("SPLIT", [Tensor([], int32, data=1), X], halves)])))
    results = program.returned(program.entry_function(module))
    assert [str(node_of(value.owner)) for value in results] == [
        f"node 0 (SPLIT '{name}')" for name in "ab"
    ]
