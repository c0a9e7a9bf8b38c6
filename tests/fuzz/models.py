"""Small valid models of every operator family, for the fuzzer to start from."""

import ml_dtypes
import numpy as np
from numpy import float16, float32, int8, int16, int32, int64, uint8

from support.onnx_writer import Graph
from support.tflite_writer import Operator, Tensor, options, write

IMAGE = [1, 5, 4, 4]


def _counting(shape):
    return np.arange(np.prod(shape)).reshape(shape) % 7


def _tflite_operators(dtype):
    """Rows of a builtin's name, its inputs and its options."""
    is_float = dtype == float32

    def x(shape=IMAGE, data=None):
        return Tensor(shape, dtype, None if is_float else 0.05, 0 if dtype == int16 else 3, data)

    def integers(values):
        return Tensor(np.shape(values), int32, data=values)

    def layer(shape, axis=0, narrow=int8):
        stored = {float32: float32, uint8: uint8}.get(dtype, narrow)
        wide = {float32: float32, int16: int64}.get(dtype, int32)
        scales = None if is_float else np.full(1 if dtype == uint8 else shape[axis], 0.02)
        weights = Tensor(shape, stored, scales, 0, _counting(shape), axis=axis)
        return [x(), weights, Tensor([shape[axis]], wide, data=_counting([shape[axis]]))]

    window = {"strideH": 2, "strideW": 1, "activation": "RELU6"}
    pool = options("Pool2D", filterHeight=2, filterWidth=3, **window)
    bounds = [integers(row) for row in ([0, 4, 1], [1, 0, 4], [1, -2, 1])]
    paddings = integers([[0, 0], [1, 2], [0, 1], [0, 0]])
    unary = ["ABS", "RSQRT", "EXP", "LOGISTIC", "TANH", "RELU", "RELU6", "HARD_SWISH", "CAST"]
    rows = [
        ("CONV_2D", layer([6, 3, 2, 2]), options("Conv2D", **window)),
        ("CONV_2D", layer([3, 1, 1, 4], 0, ml_dtypes.int4), options("Conv2D", padding=1, **window)),
        ("DEPTHWISE_CONV_2D", layer([1, 3, 3, 8], 3), options("DepthwiseConv2D", **window)),
        ("FULLY_CONNECTED", layer([3, 4]), options("FullyConnected", keepNumDims=True)),
        ("BATCH_MATMUL", [x(), x([5, 3, 4])], options("BatchMatMul", adjY=True)),
        *((f"{kind}_POOL_2D", [x()], pool) for kind in ("MAX", "AVERAGE")),
        *((code, [x(), x([4])], options(code.title(), "RELU")) for code in ("ADD", "SUB", "MUL")),
        *((code, [x(), x([4, 1], [1, 2, 3, 4])], None) for code in ("MINIMUM", "MAXIMUM")),
        *((code, [x()], None) for code in [*unary, "NEG" if is_float else "QUANTIZE"]),
        *(
            (code, [x(), integers([1, 2])], options("Reducer"))
            for code in ("MEAN", "SUM", "REDUCE_MIN", "REDUCE_MAX")
        ),
        ("LEAKY_RELU", [x()], options("LeakyRelu", alpha=0.2)),
        ("CONCATENATION", [x(), x([1, 2, 4, 4])], options("Concatenation", axis=1)),
        ("PACK", [x(), x()], options("Pack", valuesCount=2, axis=1)),
        ("PAD", [x(), paddings], None),
        ("PADV2", [x(), paddings, x([1], [5])], None),
        ("RESHAPE", [x(), integers([1, -1, 2])], None),
        ("RESHAPE", [x()], options("Reshape", newShape=[5, 16])),
        ("SQUEEZE", [x()], options("Squeeze", squeezeDims=[0])),
        ("EXPAND_DIMS", [x(), integers(-1)], None),
        ("TRANSPOSE", [x(), integers([3, 0, 2, 1])], None),
        ("SLICE", [x(), integers([0, 1, 0, 2]), integers([1, 3, -1, 2])], None),
        ("STRIDED_SLICE", [x(), *bounds], options("StridedSlice", shrinkAxisMask=1)),
    ]
    for code, inputs, table in rows:
        yield [Operator(code, inputs, [x()], table)]
    fine = {int8: (2**-8, -128), uint8: (2**-8, 0), int16: (2**-15, 0), float32: ()}[dtype]
    softmax = options("Softmax", beta=1.0)
    yield [Operator("SOFTMAX", [x()], [Tensor(IMAGE, dtype, *fine)], softmax)]
    yield [Operator("ARG_MAX", [x(), integers(1)], [Tensor([], int32)], options("ArgMax"))]
    yield [Operator("SPLIT", [integers(2), x()], [x(), x()], options("Split", numSplits=2))]

    image, pooled, flat, real = x(), x(), x(), Tensor([], float32)
    sizes, batch, target = (Tensor([], int32) for _ in range(3))
    first = [sizes, integers([0]), integers([1]), integers([1])]
    stored = Tensor([4], float16, data=[1, 2, 3, 4]) if is_float else x([4], [1, 2, 3, 4])
    yield [
        Operator("CONV_2D", layer([4, 3, 3, 4]), [image], options("Conv2D", **window)),
        Operator("MAX_POOL_2D", [image], [pooled], pool),
        Operator("SHAPE", [pooled], [sizes]),
        Operator("STRIDED_SLICE", first, [batch], options("StridedSlice", shrinkAxisMask=1)),
        Operator("PACK", [batch, integers(-1)], [target], options("Pack", valuesCount=2)),
        Operator("RESHAPE", [pooled, target], [flat]),
        Operator("ADD", [flat, flat], [x()], options("Add")),
        Operator("DEQUANTIZE", [stored], [real]),
        Operator("DIV", [Tensor([4], float32), real], [Tensor([], float32)], options("Div")),
    ]


def tflite_models():
    kinds = int8, uint8, int16, float32
    return [write(operators) for dtype in kinds for operators in _tflite_operators(dtype)]


def _integers(g, *rows):
    return [g.constant(row, int64) for row in rows]


def _weights(g, *shape):
    codes = g.constant(_counting(shape), int8)
    return g.dequantize(codes, int8, [0.02] * shape[0], [0] * shape[0], axis=0)


def _flattened(g, x):
    batch = g.node("Gather", g.node("Shape", x), *_integers(g, 0))
    sizes = g.node("Unsqueeze", batch, *_integers(g, [0])), g.node("Constant", value_ints=[-1])
    return g.node("Reshape", x, g.node("Concat", *sizes, axis=0))


def _on_floats(g, x):
    """Functions that each add an operator on `x` to `g`."""
    window = {"kernel_shape": [2, 2], "strides": [2, 1], "pads": [1, 0, 1, 1], "dilations": [1, 2]}
    bias, one = g.constant([1, 2, 3, 4, 5], float32), g.constant(1.5, float32)
    unary = "Abs Exp HardSwish HardSigmoid Neg Reciprocal Relu Round Sigmoid Sqrt Tanh Identity"
    for name in [*unary.split(), "Dropout", "GlobalMaxPool", "GlobalAveragePool"]:
        yield lambda name=name: g.node(name, x)
    for name in ("Add", "Sub", "Mul", "Div", "Min", "Max", "MatMul"):
        yield lambda name=name: g.node(name, x, _weights(g, 4, 4))
    for name in ("ReduceMin", "ReduceMax", "ReduceSum", "ReduceMean"):
        yield lambda name=name: g.node(name, x, *_integers(g, [1, -1]), keepdims=0)
    for mode in ("constant", "reflect", "wrap"):
        yield lambda mode=mode: g.node(
            "Pad", x, *_integers(g, [0, 0, 1, -1, 0, 1, 0, 2]), mode=mode
        )
    yield lambda: g.node("Conv", x, _weights(g, 5, 5, 2, 2), bias, group=1, **window)
    yield lambda: g.node("Conv", x, _weights(g, 5, 1, 3, 3), group=5, auto_pad="SAME_LOWER")
    yield lambda: g.node("MaxPool", x, ceil_mode=1, **window)
    yield lambda: g.node("AveragePool", x, ceil_mode=1, count_include_pad=1, **window)
    yield lambda: g.node("Gemm", _flattened(g, x), _weights(g, 5, 80), bias, transB=1, beta=1.0)
    yield lambda: g.node("BatchNormalization", x, bias, bias, bias, bias, epsilon=0.01)
    yield lambda: g.node("Softmax", x, axis=1)
    yield lambda: g.node("LeakyRelu", x, alpha=0.2)
    yield lambda: g.node("Clip", x, "", one)
    yield lambda: g.node("Cast", g.node("ArgMax", x, axis=2, select_last_index=1), to=1)
    yield lambda: g.node("Concat", x, x, axis=-1)
    yield lambda: g.node("Split", x, *_integers(g, [2, 3]), axis=1)
    yield lambda: g.node("Slice", x, *_integers(g, [3, 1], [0, 9], [1, 2], [-1, 2]))
    yield lambda: g.node("Transpose", g.node("Flatten", x, axis=2), perm=[1, 0])
    yield lambda: g.node("Squeeze", g.node("Unsqueeze", x, *_integers(g, [2])), *_integers(g, [2]))


def _on_codes(g, x):
    def grid():
        return g.parameters(uint8, 0.1, 120)

    def weights(*shape, channels=()):
        scales = g.parameters(uint8, np.full(channels, 0.02), np.full(channels, 3))
        return g.constant(_counting(shape), uint8), *scales

    def microsoft(name, *inputs, **attributes):
        return g.node(name, *inputs, domain="com.microsoft", **attributes)

    def integer_product(name, *shape):
        return g.node(name, x, weights(*shape)[0], grid()[1], grid()[1])

    def gemm():
        bias, w = g.constant([1, 2, 3], int32), weights(80, 3, channels=3)
        return microsoft("QGemm", g.node("Flatten", x), *grid(), *w, bias, *grid(), transA=0)

    def blocks():
        w = g.constant(_counting([4, 4]), ml_dtypes.int4)
        w = g.node(
            "DequantizeLinear", w, g.constant(np.ones([2, 4]), float32), axis=0, block_size=2
        )
        return g.node("MatMul", g.node("DequantizeLinear", x, *grid()), w)

    for name in (
        "QLinearSigmoid",
        "QLinearLeakyRelu",
        "QLinearSoftmax",
        "QLinearGlobalAveragePool",
    ):
        yield lambda name=name: microsoft(name, x, *grid(), *grid())
    for name in ("QLinearAdd", "QLinearMul"):
        yield lambda name=name: microsoft(name, x, *grid(), *weights(4), *grid())
    yield lambda: microsoft("QLinearAveragePool", x, *grid(), *grid(), kernel_shape=[2, 3])
    yield lambda: microsoft("QLinearConcat", *grid(), x, *grid(), x, *weights(1)[1:], axis=1)
    yield lambda: g.node("QLinearConv", x, *grid(), *weights(3, 5, 2, 2, channels=3), *grid())
    yield lambda: g.node("QLinearMatMul", x, *grid(), *weights(4, 3, channels=3), *grid())
    yield lambda: integer_product("ConvInteger", 3, 5, 2, 2)
    yield lambda: integer_product("MatMulInteger", 4, 3)
    yield lambda: g.node("DequantizeLinear", x, g.input("s", float32, [5]), axis=1)
    yield lambda: g.node("DynamicQuantizeLinear", g.node("Cast", x, to=1))
    yield from (gemm, blocks)


def _onnx_models(batch, operators, dtype, in_sandwich):
    g = Graph()
    x = g.input("x", dtype, [batch, *IMAGE[1:]])
    x = g.dequantize(x, dtype, 0.1, 3) if in_sandwich else x
    for add in operators(g, x):
        kept = g.inputs[:], g.constants[:], g.nodes[:]
        yield g.write(g.quantize(add(), dtype, 0.1, 3) if in_sandwich else add())
        g.inputs, g.constants, g.nodes = kept


def onnx_models():
    forms = [(_on_floats, float32, False), (_on_floats, int8, True), (_on_codes, uint8, False)]
    return [model for batch in (1, "n") for form in forms for model in _onnx_models(batch, *form)]


MODELS = {"tflite": tflite_models, "onnx": onnx_models}
