"""The .onnx reader, on files that the tests write."""

import numpy as np
import onnx
import pytest
from numpy import float32, int8, int32, uint8

import qdialect as qd
from qdialect.frontends import read_onnx
from qdialect.ir import program, types
from qdialect.ir.locations import Node, node_of
from support.backends import check
from support.data import all_pairs, random_codes
from support.onnx_writer import Graph, sandwich
from support.runtimes import run_onnxruntime

GRIDS = [(int8, 0.5, -3), (uint8, 0.25, 128), (int8, 1.0, 1)]
SUM = sandwich("Add", GRIDS[:2], GRIDS[2], ["n"])


@pytest.fixture
def agrees(model_file):
    """Checks the results against ONNX Runtime's, and returns the entry function."""

    def compare(model, *inputs):
        module = read_onnx(model_file(model))
        check(module, inputs, run_onnxruntime(model, inputs))
        return program.entry_function(module)

    return compare


def test_a_sandwich_stays_unfused_between_quantized_edges(agrees):
    function = agrees(SUM, *all_pairs(int8, uint8))
    edges = [*function.function_type.inputs, *function.function_type.outputs]
    assert edges == [qd.tensor([None], qd.quantized(*grid)) for grid in GRIDS]
    assert (program.input_names(function), program.output_names(function)) == (["a", "b"], ["y"])
    assert [(op.name, node_of(op)) for op in list(function.body.ops)[:-1]] == [
        ("q.dequantize", Node(0, "DequantizeLinear", "value0")),
        ("q.dequantize", Node(1, "DequantizeLinear", "value1")),
        ("q.add", Node(2, "Add", "value2")),
        ("q.quantize", Node(3, "QuantizeLinear", "y")),
    ]


def test_load_fuses_a_sandwich(model_file):
    module, inputs = qd.load(model_file(SUM)), all_pairs(int8, uint8)
    assert [op.name for op in program.entry_function(module).body.ops] == ["q.add", "func.return"]
    check(module, inputs, run_onnxruntime(SUM, inputs))


def test_an_input_that_is_seen_two_ways_stays_plain(agrees):
    graph = Graph()
    x = graph.input("x", int8, [9])
    total = graph.node("Add", graph.dequantize(x, int8, 0.5), graph.dequantize(x, int8, 0.3, 2))
    function = agrees(graph.write(total), random_codes(0, int8, 9))
    assert function.body.block.arg_types == (qd.tensor([9], int8),)


def test_codes_may_be_read_with_another_scale(agrees):
    graph = Graph()
    codes = graph.quantize(graph.input("x", float32, [3]), int8, 0.5, 1)
    agrees(graph.write(graph.dequantize(codes, int8, 0.3, -2), codes), float32([1.25, -7, 99]))


def test_constant_nodes_and_omitted_zero_points(agrees):
    graph = Graph()
    scale = graph.node("Constant", value_float=0.25)
    bias = graph.node("Constant", value=onnx.numpy_helper.from_array(int32([7, -9, 300])))
    total = graph.node(
        "Add", graph.input("x", float32, [2, 1]), graph.node("DequantizeLinear", bias, scale)
    )
    unsigned = graph.node("QuantizeLinear", total, scale, "")
    signed = graph.node("QuantizeLinear", total, scale, output_dtype=onnx.TensorProto.INT8)
    agrees(graph.write(unsigned, signed), float32([[0.125], [-1.375]]))


@pytest.mark.parametrize(
    "shape, layout",
    [([5], {}), ([2], {"axis": 0}), ([3], {"axis": -1}), ([1], {}), ([2, 3, 3], {"block_size": 2})],
)
def test_scales_per_axis_and_per_block(agrees, shape, layout):
    rng = np.random.default_rng(0)
    grid = int8, rng.uniform(0.01, 0.1, shape), rng.integers(-9, 9, shape)
    graph = Graph()
    codes = graph.quantize(graph.input("x", float32, [2, 5, 3]), *grid, **layout)
    model = graph.write(codes, graph.dequantize(codes, *grid, **layout))
    agrees(model, rng.normal(0, 2, (2, 5, 3)).astype(float32))


def test_external_data_and_weights_listed_as_inputs(tmp_path):
    graph, path = Graph(), tmp_path / "model.onnx"
    weights = graph.constant([1, 2, 3], int32, graph.input("w", int32, [3]))
    model = onnx.load_from_string(
        graph.write(graph.node("Mul", graph.input("x", int32, [3]), weights))
    )
    onnx.save(model, path, save_as_external_data=True, location="weights", size_threshold=0)
    check(read_onnx(path), [int32([5, 6, -7])], int32([5, 12, -21]))
    (tmp_path / "weights").unlink()
    with pytest.raises(qd.Error, match="tensor 'w': its data cannot be read"):
        read_onnx(path)


def test_shapes_and_profile(model_file):
    module = read_onnx(model_file(SUM), profile="litert", shapes={"a": [2, 5], "b": [5]})
    *ops, last = program.entry_function(module).body.ops
    assert types.shape_of(last.operands[0].type) == (2, 5)
    assert {op.profile.data for op in ops} == {"litert"}


@pytest.mark.parametrize("scale", [0.0, -0.5, np.nan, np.inf])
def test_a_bad_scale_names_its_tensor(model_file, scale):
    model = sandwich("Reciprocal", [(int8, 0.5, 0)], (int8, scale, 0), [4])
    place = r"model.onnx: node 2 \(QuantizeLinear 'y'\): tensor 'constant2'"
    with pytest.raises(qd.Error, match=f"{place}: a scale must be positive"):
        read_onnx(model_file(model))


def test_unsupported_operators_are_all_named(model_file):
    graph = Graph()
    x = graph.node("Det", graph.node("DFT", graph.node("Det", graph.input("x", float32, [4]))))
    with pytest.raises(qd.Error, match=r"unsupported operators: DFT, Det, my\.Add$"):
        read_onnx(model_file(graph.write(graph.node("Add", x, x, domain="my"))))


MALFORMED = {
    "needs 2 inputs": lambda g, x: g.node("Add", x),
    "'z': is read before anything writes it": lambda g, x: g.node("Add", x, "z"),
    "has no axis 1": lambda g, x: g.quantize(x, int8, [1, 2], [0, 0]),
    r"needs \[4\] scales": lambda g, x: g.quantize(x, int8, [1, 2], [0, 0], axis=0),
    "axis must be of the kind INT": lambda g, x: g.quantize(x, int8, [1, 2], [0, 0], axis="a"),
    "zero point must be int8": lambda g, x: g.dequantize(g.input("c", int8, [4]), uint8, 1),
    "cannot divide or multiply in int8": lambda g, x: g.quantize(x, int8, 1, precision=3),
    "COMPLEX128 is not supported": lambda g, x: g.quantize(x, int8, 1, output_dtype=15),
    "'u': the file gives this input no shape": lambda g, x: g.input("u", float32, None),
}


@pytest.mark.parametrize("message", MALFORMED)
def test_malformed_graph(model_file, message):
    graph = Graph()
    model = graph.write(MALFORMED[message](graph, graph.input("x", float32, [4])))
    with pytest.raises(qd.Error, match=f"model.onnx: .*{message}"):
        read_onnx(model_file(model))


def test_truncated_file(model_file):
    for size in range(len(SUM)):
        with pytest.raises(qd.Error, match=r"model\.onnx: the file is truncated or corrupt"):
            read_onnx(model_file(SUM[:size]))


@pytest.mark.parametrize("flip", [0x01, 0x85])
def test_a_corrupt_byte_gives_an_error_or_a_valid_program(model_file, flip):
    for position in range(len(SUM)):
        path = model_file(SUM[:position] + bytes([SUM[position] ^ flip]) + SUM[position + 1 :])
        try:
            module = read_onnx(path)
        except qd.Error as error:
            assert str(error).startswith(f"{path}: ")
        else:
            program.verify(module)


@pytest.mark.parametrize("has_room", [False, True])
def test_large_external_data_outlives_its_file(tmp_path, monkeypatch, has_room):
    table = np.arange(1 << 22, dtype=np.float32).reshape(-1, 4)
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node("Gather", ["table", "i"], ["y"])],
        "large",
        [onnx.helper.make_tensor_value_info("i", onnx.TensorProto.INT64, [])],
        [onnx.helper.make_empty_tensor_value_info("y")],
        [onnx.numpy_helper.from_array(table, "table")],
    )
    path = tmp_path / "large.onnx"
    onnx.save(onnx.helper.make_model(graph), path, save_as_external_data=True, location="weights")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / ("" if has_room else "absent")))
    module = qd.load(path)
    (tmp_path / "weights").write_bytes(b"")
    np.testing.assert_array_equal(qd.evaluate(module, np.int64(len(table) - 1)), table[-1])
