"""The .tflite reader, on files that the tests write."""

import subprocess
import sys

import numpy as np
import pytest
from numpy import float16, float32, int8, int16, int32

import qdialect as qd
from qdialect.frontends import read_tflite
from qdialect.ir import program, types
from qdialect.ir.locations import Node, node_of
from support.backends import check
from support.data import random_codes
from support.runtimes import run_litert
from support.tflite_writer import Operator, Tensor, binary, options, single, write


def codes(name, shape=(4,), scale=0.5, **fields):
    return Tensor(shape, int8, scale, 1, name=name, **fields)


def sum_model(activation="NONE"):
    return binary("ADD", codes("a"), codes("b", scale=0.3), codes("y", scale=0.7), activation)


def chain():
    x, y = Tensor([2, 3], float32, name="x"), Tensor([2, 3], float32, name="y")
    a, total, unused = codes("a", [2, 3], 0.1), codes("sum", [2, 3], 0.2), codes("unused", [2, 3])
    bias = codes("bias", [3], 0.05, data=[-100, 0, 77])
    operators = [
        Operator("QUANTIZE", [x], [a]),
        Operator("MUL", [a, a], [unused], options("Mul")),
        Operator("ADD", [a, bias], [total], options("Add", "RELU6")),
        Operator("DEQUANTIZE", [total], [y]),
    ]
    return write(operators, outputs=[y, total])


def test_a_chain_with_a_constant_and_two_outputs(model_file):
    x = float32([[3.3, -1.05, 0.25], [9, 0.35, -2]])
    module = read_tflite(model_file(chain()))
    check(module, [x], run_litert(chain(), [x]))
    check(qd.parse(qd.to_text(module)), [x], run_litert(chain(), [x]), ["evaluator"])


def test_live_ops_remember_their_nodes(model_file):
    function = program.entry_function(read_tflite(model_file(chain())))
    assert (program.input_names(function), program.output_names(function)) == (["x"], ["y", "sum"])
    nodes = [(op.name, node_of(op)) for op in function.walk() if node_of(op)]
    assert nodes == [
        ("q.quantize", Node(0, "QUANTIZE", "a")),
        ("q.add", Node(2, "ADD", "sum")),
        ("q.clamp", Node(2, "ADD", "sum")),
        ("q.dequantize", Node(3, "DEQUANTIZE", "y")),
    ]


@pytest.mark.parametrize("shapes", [([2, 3, 5], [5]), ([], [7]), ([3, 1, 4], [2, 1, 5, 1])])
@pytest.mark.parametrize("code", ["ADD", "SUB", "MUL"])
def test_broadcast(model_file, code, shapes):
    y = codes("y", np.broadcast_shapes(*shapes), 0.4)
    model = binary(code, codes("a", shapes[0], 0.1), codes("b", shapes[1], 0.2), y)
    inputs = [random_codes(seed, int8, shape) for seed, shape in enumerate(shapes)]
    check(read_tflite(model_file(model)), inputs, run_litert(model, inputs))


@pytest.mark.parametrize("activation", ["NONE", "RELU", "RELU6", "RELU_N1_TO_1"])
@pytest.mark.parametrize("dtype, scale", [(float32, None), (int32, None), (int32, 0.25)])
@pytest.mark.parametrize("code", ["ADD", "SUB", "MUL"])
def test_plain_arithmetic(model_file, code, dtype, scale, activation):
    model = binary(code, *(Tensor([99], dtype, scale) for _ in "aby"), activation)
    inputs = list(np.random.default_rng(0).normal(0, 4, (2, 99)).astype(dtype))
    check(read_tflite(model_file(model)), inputs, run_litert(model, inputs))


def test_float16_weights(model_file):
    weights = Tensor([3], float16, data=[0.1, -65504, 6e-8])
    x, wide, y = (Tensor([3], float32) for _ in range(3))
    model = write([Operator("DEQUANTIZE", [weights], [wide]), Operator("MUL", [x, wide], [y])])
    inputs = [float32([3, 0.5, -7])]
    check(read_tflite(model_file(model)), inputs, run_litert(model, inputs))


@pytest.mark.parametrize("dtype, is_set", [(int8, False), (int16, True)])
def test_pot_scale_int16_is_only_for_int16(model_file, dtype, is_set):
    model = binary("ADD", *(Tensor([4], dtype, 0.5) for _ in "aby"), potScaleInt16=True)
    assert ("pot_scale_int16" in qd.to_text(read_tflite(model_file(model)))) == is_set


@pytest.mark.parametrize(
    "shapes, result",
    [(None, (4,)), ({"b": [3, 1]}, (3, 4)), ([[None, 2], [2]], (None, 2))],
)
def test_shapes(model_file, shapes, result):
    function = program.entry_function(read_tflite(model_file(sum_model()), shapes=shapes))
    assert types.shape_of(*function.function_type.outputs) == result


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"shapes": {"c": [4]}}, r"no input named 'c'; the inputs are \['a', 'b'\]"),
        ({"shapes": [[4]]}, "a shape for each of the inputs"),
        ({"shapes": [4, 4]}, "a sequence of integers"),
        ({"shapes": {"a": [-2]}}, "tensor 'a': a size cannot be negative"),
        ({"shapes": {"a": [3]}}, r"tflite: node 0 \(ADD 'y'\): q.add: shapes \[3\] and \[4\]"),
        ({"profile": "lightrt"}, "lightrt"),
    ],
)
def test_bad_arguments(model_file, arguments, message):
    with pytest.raises(qd.Error, match=message):
        read_tflite(model_file(sum_model()), **arguments)


@pytest.mark.parametrize("scale", [0.0, -0.5, np.nan, np.inf])
@pytest.mark.parametrize("name", "aby")
def test_a_bad_scale_names_its_tensor(model_file, name, scale):
    a, b, y = (codes(n, scale=scale if n == name else 0.5) for n in "aby")
    b.data = [1, 2, 3, 4]
    with pytest.raises(
        qd.Error, match=rf"model.tflite: .*tensor '{name}': a scale must be positive"
    ):
        read_tflite(model_file(binary("ADD", a, b, y)))


def test_unsupported_operators_are_all_named(model_file):
    tensors = [codes(name) for name in "abcde"]
    names = ["RNN", "Mine", "LSTM", "RNN"]
    model = write([Operator(n, [x], [y]) for n, x, y in zip(names, tensors, tensors[1:])])
    with pytest.raises(qd.Error, match=r"unsupported operators: LSTM, RNN, custom 'Mine'$"):
        read_tflite(model_file(model))


A, B, Y = map(codes, "aby")
MALFORMED = {
    "needs 2 inputs": single("ADD", [A, None], Y),
    "has 3 inputs, and takes at most 2": single("ADD", [A, B, A], Y),
    "has 2 outputs, and gives 1": write([Operator("QUANTIZE", [A], [B, Y])]),
    "'b': is read before anything writes it": write([Operator("ADD", [A, B], [Y])], [A]),
    "'y': is written twice": write([Operator("QUANTIZE", [A], [Y])] * 2),
    "'c': 3 bytes do not fill its shape": single("ADD", [A, codes("c", data=[1, 2, 3])], Y),
    "all quantized or all plain": single("ADD", [A, Tensor([4], int8)], Y),
    "but its operator gives f32": single("DEQUANTIZE", [A], Y),
    "COMPLEX128 is not supported": single("QUANTIZE", [Tensor([4], np.complex128)], Y),
    "activation TANH is not supported": sum_model("TANH"),
}


@pytest.mark.parametrize("message", MALFORMED)
def test_malformed_graph(model_file, message):
    with pytest.raises(qd.Error, match=f"model.tflite: .*{message}"):
        read_tflite(model_file(MALFORMED[message]))


def test_truncated_or_missing_file(tmp_path):
    path, model = tmp_path / "cut.tflite", chain()
    with pytest.raises(qd.Error, match=r"cut\.tflite: No such file"):
        read_tflite(path)
    for size in range(0, len(model) - 8, 7):
        path.write_bytes(model[:size])
        with pytest.raises(qd.Error, match=r"(truncated or corrupt|not a \.tflite file)$"):
            read_tflite(path)


def test_a_corrupt_byte_gives_an_error_or_a_valid_program(tmp_path):
    path, model = tmp_path / "corrupt.tflite", sum_model("RELU")
    for position in range(len(model)):
        path.write_bytes(model[:position] + bytes([model[position] ^ 0x85]) + model[position + 1 :])
        try:
            module = read_tflite(path)
        except qd.Error as error:
            assert str(error).startswith(f"{path}: ")
        else:
            program.verify(module)


def test_only_the_package_for_the_format_is_imported(model_file):
    script = (
        "import sys; from qdialect.frontends import read_tflite\n"
        "assert 'flatbuffers' not in sys.modules; read_tflite(sys.argv[1])\n"
        "print(sorted({'onnx', 'flatbuffers', 'ai_edge_litert'} & set(sys.modules)))"
    )
    output = subprocess.check_output([sys.executable, "-c", script, model_file(chain())], text=True)
    assert output == "['flatbuffers']\n"
