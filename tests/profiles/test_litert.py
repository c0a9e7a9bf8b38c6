"""The `litert` and `tflite-micro` profiles against the runtimes that they are named for."""

import numpy as np
import pytest
from numpy import float32, int8, int16, int32, uint8

from qdialect.frontends import read_tflite
from support import data
from support.backends import check
from support.runtimes import run_litert, run_micro
from support.tflite_writer import Tensor, binary, single

RUNTIMES = {"litert": run_litert, "tflite-micro": run_micro}
OPERATORS = ["ADD", "SUB", "MUL"]


@pytest.fixture
def agrees(model_file):
    def compare(model, inputs, profile="litert"):
        module = read_tflite(model_file(model), profile=profile)
        check(module, inputs, RUNTIMES[profile](model, inputs))

    return compare


@pytest.mark.sampled(24)
@pytest.mark.parametrize("triple", data.SCALE_TRIPLES)
@pytest.mark.parametrize("code", OPERATORS)
@pytest.mark.parametrize(
    "profile, dtype", [("litert", int8), ("litert", uint8), ("tflite-micro", int8)]
)
def test_all_pairs(agrees, profile, dtype, code, triple):
    tensors = [Tensor([65536], *grid) for grid in data.grids(triple, [dtype] * 3)]
    agrees(binary(code, *tensors), data.all_pairs(dtype, dtype), profile)


@pytest.mark.parametrize("code", OPERATORS)
def test_mixed_signedness_extends_the_formula(model_file, code):
    """LiteRT refuses mixes, so it is given the same reals as int8."""
    mixed, signed = (
        binary(code, *(Tensor([65536], *grid) for grid in data.grids("quarters", dtypes)))
        for dtypes in ([int8, uint8, int8], [int8] * 3)
    )
    expected = run_litert(signed, data.all_pairs(int8, int8))
    check(read_tflite(model_file(mixed)), data.all_pairs(int8, uint8), expected)


@pytest.mark.parametrize("scales", [(1, 0.5, 1), (0.125, 2, 2), (0.003, 0.007, 0.011)])
@pytest.mark.parametrize(
    "code, only_shifts", [(c, s) for c in ("ADD", "SUB") for s in (False, True)]
)
@pytest.mark.parametrize("profile", RUNTIMES)
def test_int16_sums(agrees, profile, code, only_shifts, scales):
    model = binary(code, *(Tensor([4096], int16, s) for s in scales), potScaleInt16=only_shifts)
    agrees(model, list(data.random_codes(0, int16, (2, 4096))), profile)


def test_int16_sum_without_options_does_not_only_shift(agrees):
    a, b, y = (Tensor([4096], int16, scale) for scale in (1, 0.5, 1))
    agrees(single("ADD", [a, b], y), list(data.random_codes(0, int16, (2, 4096))))


@pytest.mark.parametrize("scales", [(2**-8, 2**-8, 0.5), (0.003, 0.007, 0.4)])
@pytest.mark.parametrize("profile", RUNTIMES)
def test_int16_product(agrees, profile, scales):
    model = binary("MUL", *(Tensor([4096], int16, scale) for scale in scales))
    agrees(model, list(data.random_codes(1, int16, (2, 4096))), profile)


@pytest.mark.parametrize("activation", ["RELU", "RELU6", "RELU_N1_TO_1"])
@pytest.mark.parametrize("code, scale", [("ADD", 0.4), ("SUB", 2.0), ("MUL", 4.0), ("ADD", 0.013)])
@pytest.mark.parametrize("profile", RUNTIMES)
def test_fused_activation(agrees, profile, code, scale, activation):
    """A bound of 1 is a tie at scales of 0.4 and 2, and 6 is one at 4 and out of range at 0.013."""
    tensors = (Tensor([65536], int8, s, z) for s, z in [(0.1, 3), (0.05, -7), (scale, -5)])
    agrees(binary(code, *tensors, activation), data.all_pairs(int8, int8), profile)


@pytest.mark.parametrize("scale", [1.0, 0.1, 0.0371])
@pytest.mark.parametrize(
    "profile, dtype, zero_point",
    [("litert", int8, -3), ("litert", uint8, 131), ("litert", int16, 0), ("tflite-micro", int8, 5)],
)
def test_quantize_and_dequantize(agrees, profile, dtype, zero_point, scale):
    for code, x in [("QUANTIZE", data.near_ties(scale)), ("DEQUANTIZE", data.every_code(dtype))]:
        reals, codes = Tensor(x.shape, float32), Tensor(x.shape, dtype, scale, zero_point)
        source, target = (reals, codes) if code == "QUANTIZE" else (codes, reals)
        agrees(single(code, [source], target), [x], profile)


@pytest.mark.parametrize("scales", [(0.25, 1.0), (0.1, 0.1), (0.07, 0.013)])
@pytest.mark.parametrize(
    "source, target",
    [
        (int8, int8),
        (int8, uint8),
        (uint8, int8),
        (uint8, uint8),
        (int16, int8),
        (int8, int16),
        (int16, int32),
    ],
)
@pytest.mark.parametrize("profile", RUNTIMES)
def test_requantize(agrees, profile, source, target, scales):
    if profile == "tflite-micro" and source == target == uint8:
        pytest.skip("tflite-micro has no kernel from uint8 to uint8")
    x = data.every_code(source)
    a, y = (
        Tensor(
            x.shape, dtype, scale, data.zero_point(dtype, offset) if dtype in (int8, uint8) else 0
        )
        for dtype, scale, offset in zip((source, target), scales, (4, -3))
    )
    agrees(single("QUANTIZE", [a], y), [x], profile)


def test_quantize_per_axis(agrees):
    x = data.near_ties(0.5).reshape(-1, 3, 2)
    y = Tensor(x.shape, int8, [0.5, 0.25, 0.1], [1, -3, 0], axis=1)
    agrees(single("QUANTIZE", [Tensor(x.shape, float32)], y), [x])


def test_quantize_saturates_where_litert_overflows(model_file):
    model = single("QUANTIZE", [Tensor([5], float32)], Tensor([5], int8, 0.5, -100))
    x = float32([np.inf, -np.inf, 3e9, 100, np.nan])
    check(read_tflite(model_file(model)), [x], int8([127, -128, 127, 100, -128]))


@pytest.mark.parametrize("code", ["ADD", "SUB"])
def test_activation_after_a_sum_that_only_shifts(agrees, code):
    tensors = (Tensor([4096], int16, scale) for scale in (2**-12, 2**-13, 2**-12))
    model = binary(code, *tensors, "RELU6", potScaleInt16=True)
    agrees(model, list(data.random_codes(2, int16, (2, 4096))))


@pytest.mark.parametrize("code", OPERATORS)
def test_int32_wraps(agrees, code):
    model = binary(code, *(Tensor([99], int32) for _ in "aby"))
    agrees(model, list(data.random_codes(3, int32, (2, 99))))
