"""`q.block_matmul`: the evaluator against plain loops, and compiled code against the evaluator."""

from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from numpy import float32, uint8

import qdialect as qd
from qdialect import q
from qdialect.ops.blocks import packed_codes
from qdialect.ops.summation import matmul_by_fma
from support.backends import same_bits
from support.data import IS_SWEEP
from support.machines import check_on


def drawn(bits, block, count, columns, scale_type=float32):
    rng = np.random.default_rng([bits, block, count, columns])
    codes = rng.integers(0, 2**bits, (columns, count, block))
    codes[0] = 2**bits - 1
    scales = rng.normal(0, 1e-3, (columns, count)).astype(scale_type).astype(float32)
    return codes, scales, rng.integers(0, 2**bits, (columns, count), uint8)


def rows(count, depth):
    """The first rows reach the greatest sums, or have zeros, tiny values, infinity and NaN."""
    x = np.random.default_rng(count).normal(size=(count, depth)).astype(float32)
    if count > 6:
        x[0], x[1], x[2, : depth // 2] = -1, 1e-40, 0
        x[3, 0], x[4, -1] = np.inf, np.nan
    return x


def rounded_once(a, b, c):
    exact = Fraction(float(a)) * Fraction(float(b)) + Fraction(float(c))
    near = float32(exact)
    choices = [near, *(np.nextafter(near, float32(end)) for end in (-np.inf, np.inf))]
    return min(choices, key=lambda x: (abs(Fraction(float(x)) - exact), x.view(np.uint32) & 1))


def by_loops(x, codes, scales, zero_points, input_bits):
    total = float32(0)
    for part, block, scale, zero_point in zip(x, codes, scales, zero_points):
        centered = [int(code) - int(zero_point) for code in block]
        if input_bits is None:
            for value, weight in zip(part, centered):
                total = rounded_once(value, float32(weight) * scale, total)
        else:
            top, largest = float32(2 ** (input_bits - 1) - 1), max(abs(part))
            exact = sum(round(value * (top / largest)) * w for value, w in zip(part, centered))
            total += float32(exact) * (largest / top * scale)
    return total


@pytest.mark.parametrize("input_bits", [None, 3, 8])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_the_evaluator_follows_the_definition(bits, input_bits):
    (codes, scales, zero_points), x = drawn(bits, 16, 3, 4), rows(1, 48)[0]
    weights, widths = packed_codes(codes, bits), {"bits": bits, "input_bits": input_bits}
    module = qd.build(
        lambda x: q.block_matmul(x, weights, scales, zero_points, **widths),
        qd.tensor([48], "float32"),
    )
    columns = zip(codes, scales, zero_points)
    wanted = [by_loops(x.reshape(3, 16), *column, input_bits) for column in columns]
    same_bits(qd.evaluate(module, x), float32(wanted))


@pytest.mark.parametrize("size", [1.0, 2.0**-127])
def test_an_fma_is_not_rounded_twice(size):
    half_step = float(np.spacing(float32(size))) / 2
    odd, factor = size + 2 * half_step, half_step * 2**60
    a, b = float32([[odd, (1 + 2**-20) * factor]]), float32([[1], [(1 - 2**-20) * 2**-60]])
    assert float32(float(a[0, 1]) * float(b[1, 0]) + odd) != odd
    assert matmul_by_fma(a, b) == odd


CASES = [
    # bits, input_bits, block, blocks, columns, whether there are zero points, the scales' type
    (4, 8, 32, 3, 48, False, ml_dtypes.bfloat16),
    (4, 8, 72, 2, 21, True, np.float16),
    (2, 4, 16, 2, 3, True, float32),
    (8, 8, 128, 2, 17, False, float32),
    (4, None, 32, 2, 35, True, np.float16),
    (8, None, 4, 5, 1, False, float32),
]


def layer(bits, input_bits, block, count, columns, has_zero_points, scale_type):
    """With a short last block, and an epilogue."""
    codes, scales, zero_points = drawn(bits, block, count, columns, scale_type)
    operands = packed_codes(codes, bits), scales, zero_points if has_zero_points else None

    def model(x, addend):
        return q.block_matmul(x, *operands, bits=bits, input_bits=input_bits) + addend

    depth = count * block - 3 * has_zero_points
    return qd.build(model, *(qd.tensor([None, n], "float32") for n in (depth, columns))), depth


@pytest.mark.parametrize(
    "case, options", list(zip(CASES, [{"threads": 2}, {"cpu": "generic"}] * 3))
)
def test_compiled_code_for_any_number_of_rows(case, options):
    module, depth = layer(*case)
    run = qd.compile(module, **options)
    for count in (0, 1, 2, 13, 139):
        inputs = rows(count, depth), rows(count, case[4]) * 1e-3
        same_bits(run(*inputs), qd.evaluate(module, *inputs))


@pytest.mark.parametrize("machine", ["x86-64-v3", "znver4", "neoverse-n1"])
@pytest.mark.parametrize("case", CASES if IS_SWEEP else CASES[1:4:2])
def test_other_machines(case, machine):
    module, depth = layer(*case)
    inputs = rows(9, depth), rows(9, case[4])
    check_on(machine, module, inputs, qd.evaluate(module, *inputs))


@pytest.mark.parametrize(
    "passes", ["qk-pack-weights", "q-to-vector{naive=true}", "qk-choose-kernels{tile=3,4 lanes=2}"]
)
def test_weights_that_arrive_at_run_time(passes):
    codes, scales, zero_points = drawn(4, 16, 2, 11)
    inputs = rows(32, 7).T.reshape(7, 1, 32), packed_codes(codes, 4), scales, zero_points
    module = qd.build(
        lambda x, *rest: q.block_matmul(q.transpose(x, [1, 0, 2]), *rest, input_bits=8),
        *(qd.tensor(x.shape, x.dtype) for x in inputs),
    )
    lowered = qd.parse(qd.to_text(qd.run_passes(module, passes)))
    same_bits(qd.compile(lowered)(*inputs), qd.evaluate(module, *inputs))


def test_scales_of_f16_must_be_known_to_be_finite():
    codes, scales, _ = drawn(4, 16, 2, 11)
    module = qd.build(
        lambda x, scales: q.block_matmul(x, packed_codes(codes, 4), scales),
        qd.tensor([1, 32], "float32"),
        qd.tensor(scales.shape, "float32"),
    )
    text = qd.to_text(qd.run_passes(module, "q-to-kernels"))
    with pytest.raises(qd.Error, match="scales of f16 must be finite constants"):
        qd.compile(qd.parse(text.replace("22xf32", "22xf16").replace("11x2xf32", "11x2xf16")))


def test_weights_stay_packed_and_scales_are_narrowed():
    text = qd.to_text(qd.run_passes(layer(*CASES[0])[0], "qk-pack-weights{cpu=haswell}"))
    constants = [line.split(" : ")[-1] for line in text.splitlines() if "qk.constant" in line]
    assert constants == ["tensor<3x3x4x16x4xui8>", "tensor<3x3x16xbf16>"]


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"bits": 3}, "bits must be 2, 4 or 8"),
        ({"input_bits": 9}, "input_bits must be 2 to 8"),
        ({"bits": 8}, "2 blocks of 8 weights do not fit"),
        ({"weights": np.zeros((3, 2, 6), uint8)}, "a multiple of 4 bytes"),
        ({"scales": np.ones(3, float32)}, "must have shape"),
        ({"scales": np.ones((3, 2))}, "scales of f32"),
        ({"zero_points": np.ones((3, 2), float32), "input_bits": 8}, "zero points are ui8"),
    ],
)
def test_mistakes(changes, message):
    given = {"weights": np.zeros((3, 2, 8), uint8), "scales": np.ones((3, 2), float32)} | changes
    with pytest.raises(qd.Error, match=message):
        qd.build(lambda x: q.block_matmul(x, **given), qd.tensor([32], "float32"))
