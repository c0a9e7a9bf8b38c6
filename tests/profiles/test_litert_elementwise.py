"""The `litert` and `tflite-micro` activations, roots and quotients against their runtimes."""

import numpy as np
import pytest
from numpy import float32, int8, int16, uint8

from qdialect.frontends import read_tflite
from support import data
from support.backends import check
from support.runtimes import run_litert, run_micro, run_xnnpack
from support.tflite_writer import Operator, Tensor, binary, options, single, write

RUNTIMES = {"litert": run_litert, "tflite-micro": run_micro}
BYTES = [("litert", int8), ("litert", uint8), ("tflite-micro", int8)]
SHORTS = [("litert", int16), ("tflite-micro", int16)]
KERNELS = {
    "RELU": BYTES + SHORTS,
    "RELU6": BYTES + SHORTS,
    "RELU_N1_TO_1": BYTES[:2],
    "RELU_0_TO_1": BYTES[:2],
    "LEAKY_RELU": BYTES + SHORTS,
    "ABS": BYTES[::2] + SHORTS,
    "NEG": [("litert", int8), ("litert", int16)],
    "HARD_SWISH": BYTES,
    "EXP": [("litert", int8)],
    "LOGISTIC": BYTES,
    "TANH": BYTES,
    "SQRT": [("litert", int8), ("litert", int16)],
    "RSQRT": BYTES[::2],
}
# Decimal scales give ties that a float32 ratio and a float64 one round differently.
SCALES = [
    *[(0.25, 0.5), (0.3, 0.2), (0.11, 0.1), (0.13, 0.04), (2**-7, 2**-7), (0.01, 0.01)],
    *np.random.default_rng(0).uniform(0.005, 0.2, (2, 2)).tolist(),
]


def unary_case(code, dtype, index, scale, result_scale):
    """An operator, and every input that the runtimes take without an error or an overflow."""
    zero_points = [data.zero_point(dtype, z) * (dtype != int16) for z in (-7 * index, 5 - index)]
    x = data.every_code(dtype)
    if code.endswith("SQRT"):
        x = x[x >= zero_points[0]]
    elif code == "NEG":
        x = x[1:]
    elif code == "EXP":
        x = x[(x.astype(int) - zero_points[0]) * scale < 15]
    elif code == "LOGISTIC":
        result_scale, zero_points[1] = 1 / 256, np.iinfo(dtype).min
    elif code == "TANH":
        result_scale /= 32
    alpha = options("LeakyRelu", alpha=[0.5, 0.1, -0.3, 1.5, 0][index % 5])
    source, result = (Tensor(x.shape, dtype, *g) for g in zip((scale, result_scale), zero_points))
    return Operator(code, [source], [result], alpha if code == "LEAKY_RELU" else None), x


@pytest.mark.parametrize(
    "code, profile, dtype", [(code, *kernel) for code in KERNELS for kernel in KERNELS[code]]
)
def test_every_code(model_file, code, profile, dtype):
    for index, scales in enumerate(SCALES[1:4] if dtype == int16 else SCALES):
        operator, x = unary_case(code, dtype, index, *scales)
        model = write([operator])
        backends = ["evaluator", "compiled"] if index == 1 else ["evaluator"]
        module = read_tflite(model_file(model), profile=profile)
        check(module, [x], RUNTIMES[profile](model, [x]), backends)


@pytest.mark.parametrize(
    "code, dtype",
    [
        (code, dtype)
        for code in KERNELS
        for profile, dtype in KERNELS[code]
        if profile == "litert"
        and (dtype == int16 or code not in ("LEAKY_RELU", "LOGISTIC", "TANH"))
    ],
)
def test_operators_that_xnnpack_leaves_to_litert(model_file, code, dtype):
    for index in (1, 2) if dtype == int16 else (1, 3, 6):
        operator, x = unary_case(code, dtype, index, *SCALES[index])
        model = write([operator])
        module = read_tflite(model_file(model), profile="xnnpack")
        check(module, [x], run_xnnpack(model, [x], [code]), ["evaluator"])


@pytest.mark.parametrize("code", ["DIV", "MINIMUM", "MAXIMUM"])
@pytest.mark.parametrize("dtype", [int8, uint8, int16])
def test_pairs_that_xnnpack_leaves_to_litert(model_file, code, dtype):
    """The quotients are at least 1/4, as the last shift of smaller ones overflows."""
    most, table = np.iinfo(dtype).max, options("Div") if code == "DIV" else None
    inputs = list(np.random.default_rng(0).integers(most // 4, most, (2, 9000), dtype))
    a, b, y = (Tensor([9000], dtype, scale) for scale in (0.1, 0.2, 2 / most))
    model = single(code, [a, b], y, table)
    module = read_tflite(model_file(model), profile="xnnpack")
    check(module, inputs, run_xnnpack(model, inputs, [code]), ["evaluator"])


@pytest.mark.parametrize("triple", data.SCALE_TRIPLES)
@pytest.mark.parametrize("profile, dtype", BYTES)
def test_quotients(model_file, profile, dtype, triple):
    grids = data.grids(triple, [dtype] * 3)
    (_, a_scale, a_zero), (_, b_scale, b_zero), (_, scale, zero) = grids
    a, b = data.all_pairs(dtype, dtype)
    dividend, divisor = a.astype(int) - a_zero, b.astype(int) - b_zero
    # The runtimes refuse a zero divisor, and their last shift overflows beyond 31.
    signed, ratio = dividend * np.sign(divisor), float(float32(a_scale)) / float(float32(b_scale))
    exponents = [
        np.frexp(v)[1] for v in (divisor, signed ^ signed >> 63, ratio / float(float32(scale)))
    ]
    is_sound = (divisor != 0) & (30 + exponents[0] - exponents[1] - exponents[2] <= 31)
    expected = np.select(
        [divisor != 0, dividend > 0], [zero, np.iinfo(dtype).max], np.iinfo(dtype).min
    )
    sound = binary("DIV", *(Tensor([is_sound.sum()], *grid) for grid in grids))
    expected[is_sound] = RUNTIMES[profile](sound, [a[is_sound], b[is_sound]])
    module = read_tflite(model_file(sound), profile=profile, shapes=[[65536]] * 2)
    backends = ["evaluator", "compiled"] if triple == "tenths" else ["evaluator"]
    check(module, [a, b], expected.astype(dtype), backends)


@pytest.mark.parametrize("code", ["MINIMUM", "MAXIMUM"])
@pytest.mark.parametrize("profile, dtype", BYTES)
def test_extremes_ignore_scales(model_file, profile, dtype, code):
    a, b, y = (Tensor([65536], *grid) for grid in data.grids("quarters", [dtype] * 3))
    model, inputs = single(code, [a, b], y), data.all_pairs(dtype, dtype)
    check(read_tflite(model_file(model), profile=profile), inputs, RUNTIMES[profile](model, inputs))


def test_the_two_logistics_differ_near_a_tie(model_file):
    x = data.every_code(int8)
    y = Tensor([256], int8, 1 / 256, -128)
    differing = 0
    for code in range(129, 256, 18):
        # At this scale, an input of 100 is within a rounding error of a tie.
        scale = np.log((code + 0.5) / (255.5 - code)) / 100
        model = single("LOGISTIC", [Tensor([256], int8, scale)], y)
        results = {profile: run(model, [x]) for profile, run in RUNTIMES.items()}
        for profile, expected in results.items():
            check(read_tflite(model_file(model), profile=profile), [x], expected, ["evaluator"])
        differing += not np.array_equal(*results.values())
    assert differing


@pytest.mark.parametrize(
    "code, x, expected",
    [("RSQRT", [-5, 0], [-128, 127]), ("NEG", [-128], [127]), ("EXP", [127], [127])],
)
def test_refused_and_overflowing_inputs_saturate(model_file, code, x, expected):
    model = single(code, [Tensor([len(x)], int8, 1)], Tensor([len(x)], int8, 1))
    check(read_tflite(model_file(model)), [int8(x)], int8(expected))
