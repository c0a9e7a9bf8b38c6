"""ONNX's own node tests, and models with recorded results, through compiled code."""

import importlib
import pkgutil
import re

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.case import node

import qdialect as qd
from support.backends import check, same_bits
from support.data import data_path

ARITHMETIC = """QuantizeLinear DequantizeLinear DynamicQuantizeLinear Add Sub Mul Div Min Max Clip
Relu Neg Abs Round Reciprocal Sqrt Exp Sigmoid Tanh""".split()  # noqa: SIM905
OTHERS = """LeakyRelu HardSwish HardSigmoid Constant Transpose Flatten Shape Reshape Squeeze
Unsqueeze Slice ReduceMin ReduceMax Pad Split ArgMax MaxPool GlobalMaxPool""".split()  # noqa: SIM905
INTEGER_PRODUCTS = ["QLinearConv", "QLinearMatMul", "ConvInteger", "MatMulInteger"]
# Float sums, whose order is open, and the operators that take several tensors.
NETWORK = """Conv MatMul Gemm AveragePool GlobalAveragePool ReduceMean ReduceSum Softmax Concat
BatchNormalization Dropout""".split()  # noqa: SIM905
# The expected results of these come from numpy's functions, which have errors of their own.
ULPS = {"Exp": 3, "Sigmoid": 4, "Tanh": 4}
# The last counts the overhang of ceil_mode in an average, which ONNX Runtime does not.
LEFT_OUT = re.compile("_expanded|training|maxpool_with_argmax|pad_is_1_ceil_mode_is_True")
REFUSED_TYPES = re.compile(r"FLOAT[864][A-Z]\w+|U?INT2\b")


def collect():
    """Importing an operator's module builds its cases; `collect_testcases` builds thousands."""
    wanted = {operator.lower() for operator in ARITHMETIC + OTHERS + INTEGER_PRODUCTS + NETWORK}
    wanted.add("batchnorm")
    for module in pkgutil.iter_modules(node.__path__):
        if module.name.replace("_", "") in wanted:
            with np.errstate(all="ignore"):
                importlib.import_module(f"{node.__name__}.{module.name}")
    return [case for case in node._NodeTestCases if not LEFT_OUT.search(case.name)]


def operator_of(case):
    return case.model.graph.node[0].op_type


def has_refused_type(case):
    edges = [*case.model.graph.input, *case.model.graph.output]
    names = (onnx.TensorProto.DataType.Name(edge.type.tensor_type.elem_type) for edge in edges)
    return any(map(REFUSED_TYPES.match, names))


def arrays(values):
    return [
        numpy_helper.to_array(v) if isinstance(v, onnx.TensorProto) else np.asarray(v)
        for v in values
    ]


def over(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name.removeprefix("test_"))


CASES = collect()
SUPPORTED = [c for c in CASES if operator_of(c) in ARITHMETIC and not has_refused_type(c)]


def test_no_case_is_left_out():
    assert sum(operator_of(case) != "Exp" for case in SUPPORTED) == 108
    assert len(SUPPORTED) == 110
    assert {operator_of(case) for case in CASES} >= {*ARITHMETIC, *OTHERS, *NETWORK}
    assert sum(operator_of(case) in INTEGER_PRODUCTS for case in CASES) == 12


@over(SUPPORTED + [case for case in CASES if operator_of(case) in INTEGER_PRODUCTS])
def test_arithmetic(model_file, case):
    module = qd.load(model_file(case.model.SerializeToString()))
    [(inputs, outputs)] = case.data_sets
    inputs, outputs = arrays(inputs), arrays(outputs)
    if ulps := ULPS.get(operator_of(case)):
        result = qd.compile(module)(*inputs)
        same_bits(result, qd.evaluate(module, *inputs))
        np.testing.assert_array_max_ulp(result, outputs[0], ulps)
    else:
        check(module, inputs, tuple(outputs))


@over([case for case in CASES if operator_of(case) in OTHERS])
def test_other_operators(model_file, case):
    """The cases give shapes and axes as inputs, which here must be constants."""
    model = onnx.load_from_string(case.model.SerializeToString())
    [(inputs, outputs)] = case.data_sets
    inputs = arrays(inputs)
    for edge, array in list(zip(model.graph.input, inputs))[1:]:
        model.graph.initializer.append(numpy_helper.from_array(array, edge.name))
    check(qd.load(model_file(model.SerializeToString())), inputs[:1], tuple(arrays(outputs)))


@over([case for case in CASES if operator_of(case) in NETWORK])
def test_network_operators(model_file, case):
    model = onnx.load_from_string(case.model.SerializeToString())
    [(inputs, outputs)] = case.data_sets
    inputs = arrays(inputs)
    if operator_of(case).startswith("Reduce") and inputs[1:]:
        axes = numpy_helper.from_array(inputs.pop(), model.graph.input[1].name)
        model.graph.initializer.append(axes)
    module = qd.load(model_file(model.SerializeToString()))
    for results in (qd.evaluate(module, *inputs), qd.compile(module)(*inputs)):
        results = results if isinstance(results, tuple) else (results,)
        for result, wanted in zip(results, arrays(outputs), strict=True):
            if wanted.dtype.kind in "biu":
                same_bits(result, wanted)
            else:
                # The suite's own rtol: some cases write their results to four digits.
                np.testing.assert_allclose(result, wanted, rtol=1e-3, atol=1e-6, strict=True)


@over([case for case in CASES if has_refused_type(case)])
def test_small_floats_and_two_bit_types_are_refused_by_name(model_file, case):
    with pytest.raises(qd.Error, match=f"element type ({REFUSED_TYPES.pattern}) is not supported"):
        qd.load(model_file(case.model.SerializeToString()))


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("name", ["qrelu_1", "qsigmoid_1", "qtanh_1"])
def test_recorded_activations(name, raw):
    folder = data_path(f"goldens/onnx/{name}")
    with np.load(folder / "io.npz") as recorded:
        # One recorded zero is negative, which no code dequantizes to; adding 0 drops the sign.
        check(qd.load(folder / "model.onnx", raw=raw), [recorded["input"]], recorded["output"] + 0)
