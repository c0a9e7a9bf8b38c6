"""The .tflite operators on plain tensors, and those that move or reduce elements."""

import ml_dtypes
import numpy as np
import pytest
from numpy import complex64, float16, float32, int8, int16, int32, int64, uint8

import qdialect as qd
from qdialect.frontends import read_tflite
from support.backends import check
from support.data import random_codes
from support.runtimes import run_litert
from support.tflite_writer import Operator, Tensor, binary, options, single, write

REALS = np.arange(-32, 33, dtype=float32) / 4


def integers(*values):
    return Tensor([len(values)], int32, data=values)


@pytest.fixture
def agrees(model_file):
    def compare(model, *inputs):
        check(read_tflite(model_file(model)), inputs, run_litert(model, inputs))

    return compare


@pytest.mark.parametrize(
    "code",
    [
        "NEG",
        "ABS",
        "SQRT",
        "RSQRT",
        "RELU",
        "RELU6",
        "RELU_N1_TO_1",
        "RELU_0_TO_1",
        "FLOOR",
        "CEIL",
        "SQUARE",
        "SIGN",
    ],
)
def test_exact_float_operators(agrees, code):
    x = abs(REALS) if code.endswith("SQRT") else REALS
    agrees(single(code, [Tensor(x.shape, float32)], Tensor(x.shape, float32)), x)


def test_round_keeps_the_sign_of_zero(model_file):
    """LiteRT rounds -0.25 to 0.0, and agrees otherwise."""
    model = single("ROUND", [Tensor(REALS.shape, float32)], Tensor(REALS.shape, float32))
    check(read_tflite(model_file(model)), [REALS], np.copysign(run_litert(model, [REALS]), REALS))


@pytest.mark.parametrize(
    "code", ["EXP", "LOGISTIC", "TANH", "HARD_SWISH", "LEAKY_RELU", "LOG", "SIN", "COS", "ELU"]
)
def test_other_float_operators(model_file, code):
    alpha = options("LeakyRelu", alpha=0.3) if code == "LEAKY_RELU" else None
    model = single(code, [Tensor(REALS.shape, float32)], Tensor(REALS.shape, float32), alpha)
    result = qd.compile(read_tflite(model_file(model)))(REALS)
    np.testing.assert_allclose(result, run_litert(model, [REALS]), rtol=1e-6)


@pytest.mark.parametrize("dtype", [float32, int32])
@pytest.mark.parametrize("code", ["DIV", "MINIMUM", "MAXIMUM"])
def test_plain_pairs(agrees, code, dtype):
    a, b, y = (Tensor(shape, dtype) for shape in ([65], [2, 1], [2, 65]))
    model = binary(code, a, b, y, "RELU6") if code == "DIV" else single(code, [a, b], y)
    agrees(model, (REALS * 9 + 1).astype(dtype), dtype([[7], [-3]]))


@pytest.mark.parametrize("dtype", [float32, int32])
@pytest.mark.parametrize("code", ["FLOOR_DIV", "FLOOR_MOD", "POW", "SQUARED_DIFFERENCE"])
def test_other_plain_pairs(model_file, code, dtype):
    model = single(code, [Tensor([65], dtype), Tensor([2, 1], dtype)], Tensor([2, 65], dtype))
    inputs = [(REALS * 9 + 1).astype(dtype), dtype([[3], [2 if code == "POW" else -7]])]
    result = qd.compile(read_tflite(model_file(model)))(*inputs)
    np.testing.assert_allclose(result, run_litert(model, inputs), rtol=2e-7, strict=True)


@pytest.mark.parametrize("approximate", [False, True])
def test_float_gelu(model_file, approximate):
    x, y = Tensor(REALS.shape, float32), Tensor(REALS.shape, float32)
    model = single("GELU", [x], y, options("Gelu", approximate=approximate))
    result = qd.evaluate(read_tflite(model_file(model)), REALS)
    np.testing.assert_allclose(result, run_litert(model, [REALS]), atol=1e-6)


@pytest.mark.parametrize(
    "code", ["LOGICAL_AND", "LOGICAL_OR", "LOGICAL_NOT", "EQUAL", "REDUCE_ALL", "REDUCE_ANY"]
)
def test_truth_values(agrees, code):
    x, others, table = Tensor([3, 2], bool), [Tensor([2], bool, data=[True, False])], None
    if code.startswith("REDUCE"):
        others, table = [integers(1)], options("Reducer")
    model = single(code, [x] if code == "LOGICAL_NOT" else [x, *others], Tensor([], bool), table)
    agrees(model, np.array([[0, 0], [0, 1], [1, 1]], bool))


@pytest.mark.parametrize("axis", [-1, 0, 1])
def test_one_hot(agrees, axis):
    constants = [Tensor([], t, data=v) for t, v in ((int32, 4), (float32, 2.5), (float32, -1))]
    table = options("OneHot", axis=axis)
    model = single("ONE_HOT", [Tensor([2, 3], int32), *constants], Tensor([], float32), table)
    agrees(model, int32([[0, 3, 4], [-1, 2, 1]]))


@pytest.mark.parametrize("dtype, bounds", [(int32, (9, -4, -3)), (float32, (0.1, 2, 0.1))])
def test_range(agrees, dtype, bounds):
    constants, steps = [Tensor([], dtype, data=bound) for bound in bounds], Tensor([], dtype)
    total = Operator("ADD", [Tensor([1], dtype), steps], [Tensor([], dtype)], options("Add"))
    agrees(write([Operator("RANGE", constants, [steps]), total]), dtype([0]))


def test_arithmetic_on_shapes_folds(agrees):
    """As the converter writes a dense layer on more than two axes."""
    x, y = Tensor([2, 3, 4], float32), Tensor([], float32)
    sizes, leading, rows, rank, target, whole = (Tensor([], int32) for _ in range(6))
    operators = [
        Operator("SHAPE", [x], [sizes], options("Shape", outType=2)),
        Operator("BROADCAST_ARGS", [sizes, integers(1, 4)], [whole]),
        Operator("GATHER", [whole, integers(0, 2)], [leading], options("Gather")),
        Operator("REDUCE_PROD", [leading, integers(0)], [rows], options("Reducer")),
        Operator("RANK", [x], [rank]),
        Operator("PACK", [rows, rank], [target], options("Pack", valuesCount=2)),
        Operator("RESHAPE", [x, target], [y]),
    ]
    agrees(write(operators), REALS[:24].reshape(x.shape))


@pytest.mark.parametrize(
    "code, indices",
    [("GATHER", [2]), ("GATHER", [-1]), ("GATHER_ND", [0, 3]), ("GATHER_ND", [1, -1])],
)
def test_an_index_out_of_range_fails_the_call(model_file, code, indices):
    inputs = [Tensor([2, 3], int8), Tensor([len(indices)], int32)]
    run = qd.compile(read_tflite(model_file(single(code, inputs, Tensor([], int8)))))
    with pytest.raises(qd.Error, match="out of range"):
        run(np.zeros((2, 3), int8), int32(indices))


@pytest.mark.parametrize(
    "source, result",
    [
        *[(float32, result) for result in (int32, int64, bool, float16)],
        *[(int64, int8), (int32, uint8), (int16, float32), (bool, float32), (float16, int16)],
    ],
)
def test_cast(agrees, source, result):
    model = single("CAST", [Tensor([65], source)], Tensor([65], result))
    agrees(model, (REALS * 99).astype(source))


def test_cast_ignores_scales(agrees):
    agrees(single("CAST", [Tensor([3], int8, 0.5, 3)], Tensor([3], float32)), int8([-7, 0, 9]))


def test_int4_constants_are_packed(agrees):
    weights = Tensor([5], ml_dtypes.int4, 0.5, data=[1, -2, 7, -8, -1])
    x, wide, y = (Tensor([5], float32) for _ in range(3))
    operators = [Operator("DEQUANTIZE", [weights], [wide]), Operator("ADD", [x, wide], [y])]
    agrees(write(operators), REALS[:5])


MOVES = [
    ("RESHAPE", [integers(4, -1)], None),
    ("RESHAPE", [], options("Reshape", newShape=[3, 8])),
    ("SQUEEZE", [], options("Squeeze")),
    ("SQUEEZE", [], options("Squeeze", squeezeDims=[-3])),
    ("EXPAND_DIMS", [integers(-1)], None),
    ("TRANSPOSE", [integers(3, 0, -2, 1)], None),
    ("REDUCE_MIN", [integers(0, -1, 3)], options("Reducer")),
    ("REDUCE_MAX", [integers(2)], options("Reducer", keepDims=True)),
    ("REDUCE_MAX", [integers()], options("Reducer")),
]


@pytest.mark.parametrize("grid", [(int8, 0.5, 3), (float32,), (int64,)])
@pytest.mark.parametrize("code, constants, settings", MOVES)
def test_moves_and_reductions(agrees, code, constants, settings, grid):
    model = single(code, [Tensor([2, 1, 3, 4], *grid), *constants], Tensor([], *grid), settings)
    agrees(model, random_codes(0, int8, (2, 1, 3, 4)).astype(grid[0]))


@pytest.mark.parametrize("dtype", [bool, complex64, float16, uint8, np.uint32, np.float64])
def test_any_type_is_reshaped(agrees, dtype):
    model = single("RESHAPE", [Tensor([6], dtype), integers(2, 3)], Tensor([2, 3], dtype))
    agrees(model, np.arange(6).astype(dtype))


@pytest.mark.parametrize("batch", [4, None])
@pytest.mark.parametrize("target", [(1, 6), (1, -1), (-1, 6)])
def test_reshape_follows_the_batch(model_file, target, batch):
    model = single("RESHAPE", [Tensor([1, 2, 3], int8), integers(*target)], Tensor([1, 6], int8))
    x = random_codes(0, int8, (4, 2, 3))
    check(read_tflite(model_file(model), shapes=[[batch, 2, 3]]), [x], x.reshape(4, 6))


X, Y = Tensor([2, 3], int8), Tensor([6], int8)
MALFORMED = {
    "the shape must be constant integers": single("RESHAPE", [X, Tensor([1], int32)], Y),
    "is not a shape": single("RESHAPE", [X, integers(-1, -1)], Y),
    "cannot reshape": single("RESHAPE", [X, integers(5)], Y),
    "axis 1 does not have size 1": single("SQUEEZE", [X], Y, options("Squeeze", squeezeDims=[1])),
    "takes one axis, not 2": single("EXPAND_DIMS", [X, integers(0, 1)], Y),
    "axis -3 is out of range": single("REDUCE_MIN", [X, integers(-3)], Y),
    "the index 2 is out of range": single("GATHER", [X, integers(2)], Y),
    "too short to mirror 3": single("MIRROR_PAD", [X, integers(0, 0, 3, 0)], Y),
    "has 1 outputs, but axis 0": single("UNPACK", [X], Y),
    "needs an input of 4 axes": single("RESIZE_BILINEAR", [X, integers(4, 4)], Y),
    "blocks of 2 do not fill": single("SPACE_TO_BATCH_ND", [X, integers(2), integers(0, 0)], Y),
    "does not permute": single("TRANSPOSE", [X, integers(0, 0)], Y),
}


@pytest.mark.parametrize("message", MALFORMED)
def test_malformed_operator(model_file, message):
    with pytest.raises(qd.Error, match=f"node 0 .*{message}"):
        read_tflite(model_file(MALFORMED[message]))


def test_strings_are_refused_by_name(model_file):
    model = single("RESHAPE", [Tensor([6], "string"), integers(6)], Tensor([6], "string"))
    with pytest.raises(qd.Error, match="STRING is not supported"):
        read_tflite(model_file(model))
