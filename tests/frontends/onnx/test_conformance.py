"""ONNX's own node tests of every operator that is read, and models with recorded results.

All cases are evaluated. The first of each operator and the conversions of narrow types are also
compiled, or with QDIALECT_ALL_CASES every one, and must then give the evaluator's bits.
"""

import importlib
import pkgutil
import re
import warnings

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.case import node

import qdialect as qd
from qdialect.frontends.onnx import Reader
from qdialect.ir.differences import differing
from support.backends import check, same_bits
from support.data import IS_SWEEP, data_path

OPERATORS = {name for name in Reader.CONVERTERS if onnx.defs.has(name)} | {"Upsample"}
EXACT = """QuantizeLinear DequantizeLinear DynamicQuantizeLinear Add Sub Mul Div Min Max Clip Relu
Neg Abs Round Reciprocal Sqrt LeakyRelu HardSwish HardSigmoid Constant Transpose Flatten Reshape
Squeeze Unsqueeze Slice ReduceMin ReduceMax Pad Split MaxPool GlobalMaxPool Concat Floor Ceil Where
Gather GatherElements GatherND Expand Tile DepthToSpace SpaceToDepth TopK OneHot Trilu""".split()  # noqa: SIM905
# The expected results of these come from numpy's functions, which have errors of their own.
ULPS = {"Exp": 3, "Sigmoid": 4, "Tanh": 4}

# The cases give these inputs at run time. They decide shapes, so here they must be constants.
SHAPING = {
    **dict.fromkeys(["ConstantOfShape", "Range"], slice(None)),
    **dict.fromkeys(["Reshape", "Squeeze", "Unsqueeze", "Slice", "Split", "Pad"], slice(1, None)),
    **dict.fromkeys(["Expand", "Tile", "TopK", "CumSum", "Resize", "Upsample"], slice(1, None)),
    **{name: slice(1, None) for name in OPERATORS if name.startswith("Reduce")},
    "Dropout": slice(1, None),
    "OneHot": slice(1, 2),
    "Loop": slice(2),
}
KNOWN_FAILURES = {
    r"training_dropout(_default)?(_mask)?$": "the result is random",
    "pad_is_1_ceil_mode_is_True": "it counts the overhang of ceil_mode, unlike ONNX Runtime",
    "scan_sum": "onnx's version converter drops the batch axis of a Scan of opset 8",
}
REFUSED_TYPES = re.compile(r"STRING|COMPLEX128")


def collect():
    """Importing an operator's module builds its cases; `collect_testcases` builds thousands."""
    wanted = {name.lower() for name in OPERATORS} | {"batchnorm", "instancenorm", "greaterequal"}
    wanted |= {"lessequal", "rangeop"}
    for module in pkgutil.iter_modules(node.__path__):
        if module.name.replace("_", "") in wanted:
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                importlib.import_module(f"{node.__name__}.{module.name}")
    return [case for case in node._NodeTestCases if "_expanded" not in case.name]


def operator_of(case):
    return case.model.graph.node[0].op_type


def has_refused_type(case):
    edges = [edge.type for edge in (*case.model.graph.input, *case.model.graph.output)]
    names = (onnx.TensorProto.DataType.Name(edge.tensor_type.elem_type) for edge in edges)
    return any(map(REFUSED_TYPES.match, names)) or not all(e.HasField("tensor_type") for e in edges)


def converts_narrow_type(case):
    is_conversion = operator_of(case) in ("Cast", "QuantizeLinear", "DequantizeLinear")
    return is_conversion and re.search(r"e\dm\d|int2", case.name, re.IGNORECASE)


def arrays(values):
    return [
        numpy_helper.to_array(v) if isinstance(v, onnx.TensorProto) else np.asarray(v)
        for v in values
    ]


def over(cases):
    def marks(case):
        reasons = [why for name, why in KNOWN_FAILURES.items() if re.search(name, case.name)]
        return [pytest.mark.xfail(reason=why, strict=True) for why in reasons]

    named = [pytest.param(c, id=c.name.removeprefix("test_"), marks=marks(c)) for c in cases]
    return pytest.mark.parametrize("case", named)


CASES = collect()
SUPPORTED = [case for case in CASES if not has_refused_type(case)]
FIRST_CASES = {operator_of(case): case for case in reversed(SUPPORTED)}


def test_no_operator_is_left_out():
    assert FIRST_CASES.keys() == OPERATORS


def assert_agrees(case, result, wanted):
    if wanted.dtype.kind in "biu" or operator_of(case) in EXACT:
        same_bits(result, wanted)
    elif operator_of(case) in ("Cast", "CastLike"):
        assert result.dtype == wanted.dtype and not differing(result, wanted).any()
    elif ulps := ULPS.get(operator_of(case)):
        np.testing.assert_array_max_ulp(result, wanted, ulps)
    else:
        assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape)
        # The tolerances of the suite's own runner.
        relative = max(case.rtol, 2**-6) if wanted.dtype.name == "bfloat16" else case.rtol
        np.testing.assert_allclose(result.astype(float), wanted.astype(float), relative, case.atol)


@pytest.mark.sampled(250)
@over(SUPPORTED)
def test_node(model_file, case):
    model = onnx.load_from_string(case.model.SerializeToString())
    [(inputs, outputs)] = case.data_sets
    given = dict(zip((edge.name for edge in model.graph.input), arrays(inputs), strict=True))
    for name in list(given)[SHAPING.get(operator_of(case), slice(0))]:
        model.graph.initializer.append(numpy_helper.from_array(given.pop(name), name))
    module = qd.load(model_file(model.SerializeToString()))
    results = qd.evaluate(module, *given.values())
    results = results if isinstance(results, tuple) else (results,)
    for result, wanted in zip(results, arrays(outputs), strict=True):
        assert_agrees(case, result, wanted)
    if IS_SWEEP or converts_narrow_type(case) or case is FIRST_CASES[operator_of(case)]:
        check(module, list(given.values()), results, ["compiled"])


@over([case for case in CASES if has_refused_type(case)])
def test_other_types_are_refused_by_name(model_file, case):
    reasons = f"element type ({REFUSED_TYPES.pattern}) is not|only tensors|operators?: .*Sequence"
    with pytest.raises(qd.Error, match=reasons):
        qd.load(model_file(case.model.SerializeToString()))


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("name", ["qrelu_1", "qsigmoid_1", "qtanh_1"])
def test_recorded_activations(name, raw):
    folder = data_path(f"goldens/onnx/{name}")
    with np.load(folder / "io.npz") as recorded:
        # One recorded zero is negative, which no code dequantizes to; adding 0 drops the sign.
        check(qd.load(folder / "model.onnx", raw=raw), [recorded["input"]], recorded["output"] + 0)
