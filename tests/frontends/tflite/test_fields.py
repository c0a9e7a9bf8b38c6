"""Each field of a .tflite file that can change a result is honoured or refused."""

import itertools

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ml_dtypes import uint4
from numpy import float32, int8, int32, int64

import qdialect as qd
from qdialect.ir import program, signature
from support.backends import check
from support.data import data_path
from support.runtimes import run_litert, run_micro
from support.tflite_writer import (
    Operator,
    Tensor,
    binary,
    edited,
    integers,
    options,
    single,
    write,
)

A, B, Y = (Tensor([3], float32, name=name) for name in "aby")
INPUTS = [float32([2, -3, 4]), float32([10, 20, 30])]


def refusal(path):
    with pytest.raises(qd.Error) as caught:
        qd.load(path)
    return str(caught.value).removeprefix(f"{path}: ")


def with_operator_code(old, new):
    def edit(model):
        model.operatorCodes[0].deprecatedBuiltinCode, model.operatorCodes[0].builtinCode = old, new

    return edited(binary("MUL", A, B, Y), edit)


@pytest.mark.parametrize("old, new", [(0, 18), (18, 0), (18, 18), (18, 2)])
def test_the_operator_is_in_either_field(model_file, old, new):
    model = with_operator_code(old, new)
    check(qd.load(model_file(model)), INPUTS, float32([20, -60, 120]), ["evaluator"])
    assert run_litert(model, INPUTS).tolist() == [20, -60, 120]


def test_an_operator_that_is_newer_than_the_schema(model_file):
    message = refusal(model_file(with_operator_code(127, 300)))
    assert message == "unsupported operator: 300 (unknown to LiteRT 2.4.1)"


@pytest.mark.parametrize("name, tolerance", [("float_io", 0), ("weight_only", 1e-5)])
def test_files_of_ai_edge_quantizer(name, tolerance):
    path = data_path(f"zoo/ad01_edge_quantizer_{name}.tflite")
    module = qd.load(path)
    [info] = signature.inputs_of(program.entry_function(module))
    x = np.random.default_rng(0).normal(-20, 10, info.shape).astype(float32)
    expected = run_litert(path.read_bytes(), [x])
    margin = tolerance * np.abs(expected).max()
    np.testing.assert_allclose(qd.evaluate(module, x), expected, rtol=0, atol=margin)


@pytest.mark.parametrize("run", [run_litert, run_micro])
def test_options_of_another_operator_are_ignored(model_file, run):
    model = single("MUL", [A, B], Y, options("Add", "RELU"))
    assert run(model, INPUTS).tolist() == [20, -60, 120]
    check(qd.load(model_file(model)), INPUTS, float32([20, -60, 120]), ["evaluator"])


def test_an_option_that_no_converter_reads_is_refused(model_file):
    w, table = Tensor([3, 3], float32), options("FullyConnected", quantSpec=[1, 2])
    message = refusal(model_file(single("FULLY_CONNECTED", [A, w], Y, table)))
    assert message == "node 0 (FULLY_CONNECTED 'y'): the option quant_spec is not supported"


def test_an_option_that_is_newer_than_the_schema_is_refused(model_file):
    def relabel(model):
        model.subgraphs[0].operators[0].builtinOptionsType = schema.BuiltinOptions.MulOptions

    model = edited(single("MUL", [A, B], Y, options("Add", potScaleInt16=False)), relabel)
    assert refusal(model_file(model)).endswith("has an option that is unknown to LiteRT 2.4.1")


HARMLESS = {
    "CAST": ([A], Tensor([3], int32), options("Cast", inDataType=0, outDataType=2)),
    "PACK": ([A, B], Y, options("Pack", valuesCount=2)),
    "REDUCE_MAX": ([A, integers([])], Y, options("Reducer", keepDims=True)),
    "RESHAPE": ([A, integers([3, 1])], Y, options("Reshape", newShape=[1, 3])),
    "BATCH_MATMUL": (
        [Tensor([1, 3], float32), Tensor([3, 1], float32)],
        Y,
        options("BatchMatMul", asymmetricQuantizeInputs=True),
    ),
    "FULLY_CONNECTED": (
        [A, Tensor([1, 3], float32)],
        Y,
        options("FullyConnected", asymmetricQuantizeInputs=True),
    ),
}


@pytest.mark.parametrize("code", HARMLESS)
def test_options_that_change_nothing(model_file, code):
    model, operands = single(code, *HARMLESS[code]), HARMLESS[code][0]
    inputs = [x.reshape(t.shape) for x, t in zip(INPUTS, operands) if t.data is None]
    check(qd.load(model_file(model)), inputs, run_litert(model, inputs), ["evaluator"])


@pytest.mark.parametrize(
    "code, inputs, table",
    [
        ("ARG_MAX", [A, integers([0])], options("ArgMax", outputType=schema.TensorType.INT32)),
        ("SHAPE", [A], options("Shape", outType=schema.TensorType.INT32)),
    ],
)
def test_an_option_that_contradicts_the_output(model_file, code, inputs, table):
    message = refusal(model_file(single(code, inputs, Tensor([1], int64), table)))
    assert message.endswith("is INT32, but the output has the type INT64")


def by_offset(begin, offset, stride, **masks):
    bounds = [integers([value]) for value in (begin, offset, stride)]
    table = options("StridedSlice", offset=True, **masks)
    return single("STRIDED_SLICE", [Tensor([10], int32), *bounds], Tensor([], int32), table)


@pytest.mark.parametrize(
    "begin, offset, stride, masks, expected",
    [
        (-3, 3, 1, {}, [7, 8, 9]),
        (5, 3, 1, {"beginMask": 1}, [0, 1, 2]),
        (-99, 5, 2, {}, [0, 2, 4]),
        (5, -3, -1, {"beginMask": 1}, [9, 8, 7]),
        (99, -4, -3, {}, [9, 6]),
        (-2, 2, 1, {"endMask": 1}, [8, 9]),
    ],
)
def test_strided_slice_by_offset(model_file, begin, offset, stride, masks, expected):
    model, x = by_offset(begin, offset, stride, **masks), np.arange(10, dtype=int32)
    assert run_litert(model, [x]).tolist() == expected
    check(qd.load(model_file(model)), [x], int32(expected), ["evaluator"])


@pytest.mark.parametrize(
    "begin, offset, stride, masks",
    [(8, 3, 1, {}), (1, -3, -1, {}), (2, -3, -1, {}), (2, 3, 1, {"endMask": 1})],
)
def test_an_offset_for_which_litert_sets_other_elements_than_it_returns(
    model_file, begin, offset, stride, masks
):
    message = refusal(model_file(by_offset(begin, offset, stride, **masks)))
    assert message.endswith(f"the offset {offset} does not fit an axis of size 10")


def in_blocks():
    grid = schema.QuantizationParametersT()
    grid.detailsType = schema.QuantizationDetails.BlockwiseQuantization
    grid.details = schema.BlockwiseQuantizationT(blockSize=32)
    return grid


TENSOR_FIELDS = {
    "data is in another file": ("externalBuffer", 1),
    "stored as BlockwiseQuantization": ("quantization", in_blocks()),
    "the element type INT2 is not supported": ("type", schema.TensorType.INT2),
    "the element type 99 (unknown to LiteRT 2.4.1) is not supported": ("type", 99),
}


@pytest.mark.parametrize("message, name", list(itertools.product(TENSOR_FIELDS, "aby")))
def test_fields_of_an_input_a_constant_and_an_output(model_file, message, name):
    def edit(model):
        [tensor] = (t for t in model.subgraphs[0].tensors if t.name.decode() == name)
        setattr(tensor, *TENSOR_FIELDS[message])

    constant = Tensor([3], float32, data=[1, 2, 3], name="b")
    found = refusal(model_file(edited(binary("ADD", A, constant, Y), edit)))
    assert f"tensor '{name}': " in found and message in found


def test_uint4_constants_are_packed(model_file):
    weights, wide = Tensor([3], uint4, 0.5, 8, data=[1, 15, 8]), Tensor([3], float32)
    model = write([Operator("DEQUANTIZE", [weights], [wide]), Operator("ADD", [A, wide], [Y])])
    check(qd.load(model_file(model)), INPUTS[:1], run_litert(model, INPUTS[:1]), ["evaluator"])


def test_fields_that_only_describe_a_tensor(model_file):
    def edit(model):
        for tensor in model.subgraphs[0].tensors:
            tensor.hasRank, tensor.shapeSignature = True, [-1]
            tensor.quantization.min, tensor.quantization.max = [0.0], [1.0]

    model = edited(binary("ADD", *(Tensor([3], int8, 0.5) for _ in "aby")), edit)
    inputs = [x.astype(int8) for x in INPUTS]
    check(qd.load(model_file(model)), inputs, run_litert(model, inputs), ["evaluator"])
