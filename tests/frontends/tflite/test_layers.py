"""Files of one layer, with seeded odd shapes and parameters, against the real runtimes."""

import numpy as np
import pytest
from ml_dtypes import int4
from numpy import float16, float32, int8, int16, int32, uint8

import qdialect as qd
from qdialect import evaluator
from support.backends import check
from support.data import random_codes
from support.runtimes import run_litert, run_micro, run_xnnpack
from support.tflite_layers import Layer
from support.tflite_writer import Operator, Tensor, integers, options, single, write


def drawn(kind, seed, dtype, weights=None):
    """The bytes of a model, and inputs for it."""
    layer = Layer(seed, dtype, weights)
    op = getattr(layer, kind)()
    return write([op]), [layer.values(t.shape) for t in op.inputs if t and t.data is None]


WEIGHTED = ["conv", "depthwise", "fully_connected"]
ARITHMETIC = [*WEIGHTED, "batch_matmul", "average_pool", "max_pool", "mean", "sum", "softmax"]
MOVEMENT = ["pad", "concatenation", "slice", "strided_slice", "split", "argmax"]
NO_KERNEL = [("batch_matmul", uint8), ("argmax", int16)]
QUANTIZED = [
    *(
        (kind, dtype, None)
        for kind in ARITHMETIC + MOVEMENT
        for dtype in (int8, uint8, int16)
        if (kind, dtype) not in NO_KERNEL
    ),
    *((kind, int8, int4) for kind in WEIGHTED),
]


@pytest.mark.sampled(40)
@pytest.mark.parametrize("backend", ["evaluator", "compiled"])
@pytest.mark.parametrize(("kind", "dtype", "weights"), QUANTIZED)
def test_litert(model_file, kind, dtype, weights, backend):
    count = 6 if backend == "evaluator" else 2 if kind in WEIGHTED else 1
    for seed in range(count):
        contents, inputs = drawn(kind, 100 * np.iinfo(dtype).max + seed, dtype, weights)
        check(qd.load(model_file(contents)), inputs, run_litert(contents, inputs), [backend])


@pytest.mark.parametrize("dtype", [int8, int16])
@pytest.mark.parametrize("kind", ARITHMETIC)
def test_tflite_micro(model_file, kind, dtype):
    for seed in range(4):
        contents, inputs = drawn(kind, seed, dtype)
        module = qd.load(model_file(contents), profile="tflite-micro")
        check(module, inputs, run_micro(contents, inputs), ["evaluator"])


def is_delegated(op):
    """What the delegate does with the layers that are drawn here."""
    x, *others = op.inputs
    if x.dtype == int16 or op.code in ("AVERAGE_POOL_2D", "SOFTMAX"):
        return False
    if op.code == "MAX_POOL_2D":
        fields = op.options
        return fields.filterHeight * fields.filterWidth > 1 or fields.strideH * fields.strideW == 1
    return op.code != "BATCH_MATMUL" or others[0].zero_point == 0


@pytest.mark.parametrize(
    ("kind", "dtype"), [(k, t) for k, t, w in QUANTIZED if k in ARITHMETIC and not w]
)
def test_xnnpack(model_file, kind, dtype):
    for seed in range(6 if kind in WEIGHTED and dtype != int16 else 2):
        op = getattr(Layer(seed, dtype), kind)()
        contents, inputs = drawn(kind, seed, dtype)
        expected = run_xnnpack(contents, inputs, [] if is_delegated(op) else [op.code])
        check(qd.load(model_file(contents), profile="xnnpack"), inputs, expected, ["evaluator"])


@pytest.mark.parametrize("backend", ["evaluator", "compiled"])
@pytest.mark.parametrize("kind", ARITHMETIC)
def test_floats(model_file, kind, backend):
    for seed in range(4 if backend == "evaluator" else 1):
        contents, inputs = drawn(kind, seed, float32)
        module = qd.load(model_file(contents))
        found = (
            qd.compile(module)(*inputs)
            if backend == "compiled"
            else evaluator.evaluate(module, *inputs)
        )
        np.testing.assert_allclose(found, run_litert(contents, inputs), 1e-5, 1e-5, strict=True)


@pytest.mark.parametrize("backend", ["evaluator", "compiled"])
def test_weights_that_are_an_input(model_file, backend):
    x, w = Tensor([3, 21], int8, 0.5, 3), Tensor([18, 21], int8, 0.25)
    y, table = Tensor([3, 18], int8, 32, -5), options("FullyConnected")
    contents = single("FULLY_CONNECTED", [x, w, None], y, table)
    inputs = [random_codes(0, int8, x.shape), random_codes(1, int8, w.shape).clip(-127)]
    check(qd.load(model_file(contents)), inputs, run_litert(contents, inputs), [backend])


def test_float16_weights(model_file):
    x, w, y = (Tensor(shape, float32) for shape in ([2, 5], [3, 5], [2, 3]))
    stored = Tensor(w.shape, float16, data=np.arange(15).reshape(w.shape) / 8)
    layer = Operator("FULLY_CONNECTED", [x, w, None], [y], options("FullyConnected"))
    contents = write([Operator("DEQUANTIZE", [stored], [w]), layer])
    inputs = [np.arange(10, dtype=float32).reshape(x.shape)]
    check(qd.load(model_file(contents)), inputs, run_litert(contents, inputs), ["evaluator"])


@pytest.mark.parametrize("backend", ["evaluator", "compiled"])
@pytest.mark.parametrize(("count", "code"), [(256, -127), (500, -127), (600, -128), (9000, -128)])
def test_softmax_of_many_equal_logits(model_file, count, code, backend):
    """Each is 256 / count steps. From 512 on, the runtimes abort."""
    x, y = Tensor([1, count], int8, 0.1), Tensor([1, count], int8, 1 / 256, -128)
    module = qd.load(model_file(single("SOFTMAX", [x], y, options("Softmax", beta=1.0))))
    check(module, [np.full(x.shape, 7, int8)], np.full(y.shape, code, int8), [backend])


def test_a_computed_shape_folds(model_file):
    """Keras flattens a tensor like this."""
    x, y = Tensor([1, 3, 4], int8, 0.5), Tensor([1, 12], int8, 0.5)
    sizes, batch, target = Tensor([3], int32), Tensor([], int32), Tensor([2], int32)
    first = [sizes, integers([0]), integers([1]), integers([1])]
    operators = [
        Operator("SHAPE", [x], [sizes], options("Shape", outType=2)),
        Operator("STRIDED_SLICE", first, [batch], options("StridedSlice", shrinkAxisMask=1)),
        Operator("PACK", [batch, integers(-1)], [target], options("Pack", valuesCount=2)),
        Operator("RESHAPE", [x, target], [y]),
    ]
    codes = random_codes(0, int8, (5, 3, 4))
    module = qd.load(model_file(write(operators)), shapes=[codes.shape])
    check(module, [codes], codes.reshape(5, 12))


def test_int8_concatenation_does_not_rescale(model_file):
    a, b, y = (Tensor([2], int8, scale) for scale in (0.5, 0.25, 0.5))
    with pytest.raises(qd.Error, match="only uint8 is rescaled"):
        qd.load(model_file(single("CONCATENATION", [a, b], y, options("Concatenation"))))
