"""The `xnnpack` profile on nodes that the delegate takes, and on those that it leaves to LiteRT."""

import numpy as np
import pytest
from ml_dtypes import int4
from numpy import float32, int8, int16, int32, int64, uint8

import qdialect as qd
from support import data
from support.backends import check
from support.runtimes import run_litert, run_xnnpack
from support.tflite_products import CONV, DENSE, DEPTHWISE, MATMUL, changed, product, with_inputs
from support.tflite_writer import Operator, Tensor, integers, options, write

BOTH = ("evaluator", "compiled")


@pytest.fixture
def agrees(model_file):
    """Also says whether the reference kernels give other bits, so that the test had a point."""

    def compare(op, inputs=None, *, delegated, backends=("evaluator",)):
        model, inputs = with_inputs(op) if inputs is None else (write([op]), inputs)
        expected = run_xnnpack(model, inputs, [] if delegated else [op.code])
        check(qd.load(model_file(model), profile="xnnpack"), inputs, expected, backends)
        return not np.array_equal(expected, run_litert(model, inputs))

    return compare


def with_options(op, **fields):
    vars(op.options).update(fields)
    return op


UNRANKED = product(CONV)
UNRANKED.outputs[0].shape = []
DELEGATED = {
    "uint8 depthwise": product(DEPTHWISE, uint8),
    "one scale on the channel axis": changed(product(DEPTHWISE), 1, axis=3),
    "grouped": product(CONV, groups=3),
    "no bias": product(DENSE, bias=None),
    "int4 dense": product(DENSE, w=int4, channels=(8, 21)),
    "matmul": product(MATMUL),
    "matmul of inputs": changed(product(MATMUL), 1, data=None),
}
OPTIMIZED = {
    **{f"{c} with run-time weights": changed(product(c), 1, data=None) for c in (CONV, DENSE)},
    "uint8 with run-time weights": changed(product(CONV, uint8), 1, data=None),
    "run-time bias": changed(product(CONV, per_channel=True), 2, data=None),
    "bias without a scale": changed(product(CONV), 2, scale=None),
    "bias with a scale of 0": changed(product(DEPTHWISE), 2, scale=0.0),
    "bias with a zero point": changed(product(DENSE), 2, zero_point=3),
    "bias of two axes": changed(product(CONV), 2, shape=[1, 21]),
    "input with a quantized dimension": changed(product(DENSE), 0, axis=1),
    "result of no stored rank": UNRANKED,
    "dense weights with a zero point": product(DENSE, weight_offset=2),
    "depthwise in whole vectors": changed(product(DEPTHWISE, channels=(16, 16)), 1, data=None),
    "depthwise of one channel": changed(product(DEPTHWISE, channels=(1, 13)), 1, data=None),
    "no depth multiplier": with_options(product(DEPTHWISE), depthMultiplier=0),
    **{f"int4 {c}": product(c, w=int4, per_channel=True) for c in (CONV, DEPTHWISE, DENSE)},
    "uint8 to int16": product(DENSE, uint8, y=int16),
    **{f"int16 {c}": product(c, int16, int8) for c in (CONV, DENSE)},
    "int16 without a bias": product(DENSE, int16, int8, None),
}
AS_THE_REFERENCE = {
    "uint8 depthwise with a quantized dimension": changed(product(DEPTHWISE, uint8), 1, axis=3),
    "grouped": changed(product(CONV, groups=3), 1, data=None),
    "a group for each channel": changed(product(CONV, channels=(1, 16), groups=16), 1, data=None),
    "matmul with a zero point": product(MATMUL, weight_offset=2),
    "matmul with a quantized dimension": changed(product(MATMUL), 0, axis=1),
    **{f"int64 bias {c}": product(c, int16, int8, int64) for c in (CONV, DEPTHWISE, DENSE)},
    "absent int64 bias": product(DENSE, int16, int8, None, bias_type="INT64"),
    "int16 grouped": product(CONV, int16, int8, groups=3),
    "int16 with a zero point": product(DENSE, int16, int8, weight_offset=2),
    "int16 weights": product(DENSE, int16),
    "int16 matmul": product(MATMUL, int16),
}


@pytest.mark.parametrize("case", DELEGATED)
def test_delegated_products(agrees, case):
    assert agrees(DELEGATED[case], delegated=True)


@pytest.mark.parametrize("case", OPTIMIZED)
def test_products_of_the_optimized_kernels(agrees, case):
    backends = BOTH if case in ("int4 DEPTHWISE_CONV_2D", "run-time bias") else BOTH[:1]
    assert agrees(OPTIMIZED[case], delegated=False, backends=backends)


@pytest.mark.parametrize("case", AS_THE_REFERENCE)
def test_products_of_the_reference_kernels(agrees, case):
    assert not agrees(AS_THE_REFERENCE[case], delegated=False)


def test_a_program_keeps_its_kernels_under_another_profile(model_file, tmp_path):
    model, inputs = with_inputs(OPTIMIZED["int4 DEPTHWISE_CONV_2D"])
    (path := tmp_path / "saved.mlir").write_text(qd.to_text(qd.load(model_file(model))))
    expected = run_xnnpack(model, inputs, [DEPTHWISE])
    check(qd.load(path, profile="xnnpack"), inputs, expected, ["evaluator"])


def tied(shape=(256,), scale=2.0):
    """A grid on which XNNPACK and LiteRT round the bounds -1 and 1 to different codes."""
    return Tensor(shape, int8, scale, 4)


def pool(code, taps, stride):
    window = {"filterHeight": taps, "filterWidth": taps, "strideH": stride, "strideW": stride}
    table = options("Pool2D", "RELU_N1_TO_1", **window)
    return Operator(code, [tied([1, 8, 8, 4])], [tied([])], table)


def clipped(op):
    op.outputs = [tied(op.outputs[0].shape)]
    return with_options(op, fusedActivationFunction=2)


def arithmetic(code, scale):
    return clipped(Operator(code, [tied(scale=scale), tied()], [tied()], options(code.title())))


ACTIVATED = {
    "convolution": (clipped(product(CONV)), True),
    "declined convolution": (clipped(changed(product(CONV), 1, data=None)), False),
    "difference": (arithmetic("SUB", 1), True),
    "declined difference": (arithmetic("SUB", 2**-10), False),
    "product": (arithmetic("MUL", 1), True),
    "declined product": (arithmetic("MUL", 256), False),
    "max pool": (pool("MAX_POOL_2D", 2, 1), True),
    "max pool of one element": (pool("MAX_POOL_2D", 1, 1), True),
    "declined max pool": (pool("MAX_POOL_2D", 1, 2), False),
    "average pool": (pool("AVERAGE_POOL_2D", 2, 1), False),
    "operator of its own": (Operator("RELU_N1_TO_1", [tied()], [tied()]), False),
}


@pytest.mark.parametrize("case", ACTIVATED)
def test_the_kernel_that_runs_a_node_rounds_its_bounds(agrees, case):
    op, delegated = ACTIVATED[case]
    assert agrees(op, delegated=delegated) or not delegated


@pytest.mark.parametrize("code, scale", [("SUB", 1e-5), ("MUL", 2e-6), ("SUB", 99)])
@pytest.mark.parametrize("dtype", [int8, uint8, int16])
def test_arithmetic_beyond_the_ratios_of_xnnpack(agrees, dtype, code, scale):
    offset = data.zero_point(dtype, 3) * (dtype != int16)
    a, b, y = (Tensor([9000], dtype, s, offset) for s in (scale, 0.1, 0.2))
    inputs = list(data.random_codes(0, dtype, (2, 9000)))
    agrees(Operator(code, [a, b], [y], options(code.title())), inputs, delegated=False)


@pytest.mark.parametrize("size", [5, 61, 64])
@pytest.mark.parametrize(
    "source, target, scales, value",
    [
        (int8, uint8, (0.25, 1), -2),
        (uint8, int8, (0.25, 1), -2),
        (int8, int8, (0.9999 / 256, 1), -128),
        (float32, int16, (None, 0.5), 1.25),
    ],
)
def test_the_optimized_conversion_ends_as_the_reference(
    agrees, source, target, scales, value, size
):
    x, y = (Tensor([size, 1], t, s, 128 * (t == uint8)) for t, s in zip((source, target), scales))
    inputs, backends = [np.full(x.shape, x.zero_point + value, source)], BOTH[: 1 + (size == 61)]
    differs = agrees(Operator("QUANTIZE", [x], [y]), inputs, delegated=False, backends=backends)
    assert differs == (size > 5)


@pytest.mark.parametrize("scale", [0.1, 0.0371])
def test_floats_to_int16(agrees, scale):
    x = data.near_ties(scale)[1:]
    op = Operator("QUANTIZE", [Tensor(x.shape, float32)], [Tensor(x.shape, int16, scale)])
    assert agrees(op, [x], delegated=False)


@pytest.mark.parametrize(
    "source, target",
    [(int8, int16), (uint8, int16), (int16, int8), (int16, int16), (int16, int32), (int32, int8)],
)
def test_wider_conversions(agrees, source, target):
    x = data.every_code(int8).astype(source)
    op = Operator("QUANTIZE", [Tensor([256], source, 0.25)], [Tensor([256], target, 1)])
    assert not agrees(op, [x], delegated=False)


def test_a_scale_for_each_channel(agrees):
    x = data.near_ties(0.5).reshape(-1, 3)
    y = Tensor(x.shape, int8, [0.5, 0.25, 0.1], axis=1)
    assert not agrees(Operator("QUANTIZE", [Tensor(x.shape, float32)], [y]), [x], delegated=False)


@pytest.mark.parametrize("code", ["MEAN", "SUM"])
@pytest.mark.parametrize("dtype", [int8, uint8, int16])
def test_reductions_near_ties(agrees, dtype, code):
    """Decimal scales put many results within one float32 rounding of a tie."""
    differing = 0
    for seed, (window, scales) in enumerate(
        [((7, 7), (0.7, 0.1)), ((2, 3), (0.05, 0.15)), ((5, 2), (0.3, 0.06)), ((1, 1), (0.05, 0.3))]
    ):
        offsets = [data.zero_point(dtype, z) * (dtype != int16) for z in (13 - seed, 21)]
        x = Tensor([2, *window, 2000], dtype, scales[0], offsets[0])
        y = Tensor([], dtype, scales[1] * (4 if code == "SUM" else 1), offsets[1])
        op = Operator(code, [x, integers([1, 2])], [y], options("Reducer", keepDims=seed % 2))
        inputs = [data.random_codes(seed, dtype, x.shape)]
        backends = BOTH[: 1 + (seed == 1)]
        differing += agrees(op, inputs, delegated=dtype != int16, backends=backends)
    assert bool(differing) == (dtype != int16 or code == "SUM")


@pytest.mark.parametrize("code", ["MEAN", "SUM"])
def test_a_reduction_of_no_axes(agrees, code):
    x, y = Tensor([256], int8, 0.05, 13), Tensor([256], int8, 0.3, 1)
    op = Operator(code, [x, integers([])], [y], options("Reducer"))
    agrees(op, [data.every_code(int8)], delegated=False)


@pytest.mark.parametrize("length, beta", [(3, 1.0), (12, 0.7), (100, 1.0)])
@pytest.mark.parametrize("source, target", [(int8, int8), (uint8, uint8), (int8, int16)])
def test_softmax(agrees, source, target, length, beta):
    """With 16-bit results, a sum in any other order shows."""
    limits, shape = np.iinfo(target), [60000 // length, length]
    x, y = Tensor(shape, source, 0.03), Tensor(shape, target, 2.0**-limits.bits, limits.min)
    op = Operator("SOFTMAX", [x], [y], options("Softmax", beta=beta))
    inputs, backends = [data.random_codes(0, source, shape)], BOTH[: 1 + (length == 12)]
    assert agrees(op, inputs, delegated=False, backends=backends) or target != int16


def test_a_tensor_that_xnnpack_declines_for_its_quantized_dimension(model_file):
    x, y = Tensor([2, 3], int8, 0.5, axis=1, name="x"), Tensor([2, 3], int8, 0.5)
    with pytest.raises(qd.Error, match="XNNPACK declines tensor 'x'"):
        qd.load(model_file(write([Operator("ADD", [x, x], [y])])), profile="xnnpack")
