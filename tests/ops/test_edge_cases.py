"""Faults that public quantized runtimes have had, each through every backend."""

from pathlib import Path

import numpy as np
import pytest

import qdialect as qd
from qdialect import q
from qdialect.builder import building
from qdialect.ir import dtypes
from qdialect.profiles.fixed_point import multiplier_and_shift
from support import backends


def check(function, inputs, *expected, elements=None):
    elements = elements or [x.dtype for x in inputs]
    module = qd.build(function, *(qd.tensor([None], element) for element in elements))
    backends.check(module, inputs, expected, backends.ALL)


def quarter(x, rounding):
    return q.requant(x, 2**30, 32, rounding=rounding, to="int8")


def test_roundings_differ():
    check(
        lambda x: [quarter(x, r) for r in ("floor", "half_up", "half_even", "double")],
        [np.int32([5, -6, 10, 1, 7])],
        *np.int8([[1, -2, 2, 0, 1], [1, -1, 3, 0, 2], [1, -2, 2, 0, 2], [2, -2, 3, 1, 2]]),
    )


def test_each_op_keeps_its_rounding():
    check(lambda x: quarter(quarter(x, "half_up"), "double"), [np.int32([21, 17])], np.int8([2, 1]))


def test_two_roundings_stay_two():
    def halve(x):
        return q.requant(x, 1, 1, rounding="half_up")

    check(lambda x: halve(halve(x)), [np.int8([1, 5])], np.int8([1, 2]))


@pytest.mark.parametrize("cpu", ["host", "generic"])
def test_the_tail_rounds_like_the_body(cpu):
    module = qd.build(lambda x: quarter(x, "half_up"), qd.tensor([None], "int32"))
    run = qd.compile(module, cpu=cpu)
    for length in range(201):
        x, expected = np.full(length, 5, "int32"), np.ones(length, "int8")
        backends.same_bits(run(x), expected)
        backends.same_bits(qd.evaluate(module, x), expected)
    backends.check(module, [x], expected, ["folder"])


def test_the_zero_point_is_added_after_rounding():
    to = qd.quantized("int8", 2.0, 1)
    check(lambda x: q.quantize(x, to), [np.float32([1, 3, 5, -1])], np.int8([1, 3, 3, 1]))


def test_ties_in_add():
    to = qd.quantized("int8", 1.0, 1)
    check(
        lambda a, b: [q.add(a, b, to=to, profile=p) for p in ("onnx", "litert", "tflite-micro")],
        [np.int8([1, -1, 3]), np.int8([0, 0, 2])],
        *np.int8([[1, 1, 3], [2, 0, 4], [2, 0, 4]]),
        elements=[qd.quantized("int8", 0.5)] * 2,
    )


def test_a_multiplier_that_rounds_up_to_two_to_the_31():
    expected = np.int64([2**30]), np.int64([30])
    check(multiplier_and_shift, [np.float64([1 - 2**-33])], *expected)
    with building(lambda op: None, primitives_only=True):
        folded = multiplier_and_shift(q.constant(1 - 2**-33))
    assert [x.constant for x in folded] == [2**30, 30]


def test_a_wide_intermediate_is_not_narrowed():
    check(
        lambda x: [
            q.requant(x, 2**31 - 1, 31, rounding="half_up", to=t) for t in ("int32", "int8")
        ],
        [np.int32([2**31 - 1])],
        np.int32([2147483646]),
        np.int8([127]),
    )


def test_shifts_beyond_the_word_and_of_zero():
    check(
        lambda x, y: (
            q.requant(x, 2**30, 70, rounding="half_up", zero_point=7, to="int8"),
            q.requant(y, 5, 0, rounding="half_up", to="int8"),
        ),
        [np.int32([16129]), np.int32([3])],
        np.int8([7]),
        np.int8([15]),
    )


def test_a_ratio_above_one():
    to = qd.quantized("int8", 0.5)
    check(
        lambda a, b: [q.mul(a, b, to=to, profile=p) for p in ("onnx", "litert")],
        [np.int8([3, -5, 20]), np.int8([2, 2, 2])],
        *[np.int8([24, -40, 127])] * 2,
        elements=[qd.quantized("int8", 2.0), qd.quantized("int8", 1.0)],
    )


def test_the_reciprocal_of_zero():
    check(
        lambda x: q.recip(x, to=qd.quantized("int8", 1 / 32)),
        [np.int8([3, 4, 2, 6, 8, -125])],
        np.int8([127, 64, -64, 21, 13, 0]),
        elements=[qd.quantized("int8", 0.5, 3)],
    )


def test_huge_values_saturate_and_nan_gives_the_minimum():
    to = qd.quantized("int8", 0.5, -100)
    check(
        lambda x: [q.quantize(x, to, profile=p) for p in ("onnx", "litert")],
        [np.float32([np.inf, -np.inf, 3e9, 100, np.nan, -np.nan])],
        *[np.int8([127, -128, 127, 100, -128, -128])] * 2,
    )


@pytest.mark.parametrize("scale", [0.0, -0.5, np.nan, np.inf, 1e-60])
def test_a_bad_scale_in_a_type(scale):
    with pytest.raises(qd.Error, match="scale must be positive and finite"):
        qd.quantized("int8", scale)
    with pytest.raises(qd.Error, match="scale must be positive and finite"):
        qd.quantized("int8", [1.0, scale], axis=0)


def test_a_bad_scale_at_run_time():
    module = qd.build(
        lambda x, scale: q.dequantize(q.Scaled(x, scale)),
        qd.tensor([2], "int8"),
        qd.tensor([], "float32"),
    )
    for run in (qd.compile(module), lambda *inputs: qd.evaluate(module, *inputs)):
        for scale in np.float32([0, -0.5, np.nan, np.inf]):
            with pytest.raises(qd.Error, match="scale must be positive and finite"):
                run(np.int8([1, 2]), scale)
        backends.same_bits(run(np.int8([1, 2]), np.float32(0.5)), np.float32([0.5, 1]))


def test_zero_points_are_subtracted_in_a_wide_type():
    check(
        lambda a, b: (q.dequantize(a), q.dequantize(b)),
        [np.uint8([10]), np.int8([100])],
        *np.float32([[-190], [200]]),
        elements=[qd.quantized("uint8", 1.0, 200), qd.quantized("int8", 1.0, -100)],
    )


def test_nibble_order():
    values = np.int8([[1, -2, 3], [-8, 7, -1], [0, 5, -3]]).astype("int4")
    packed = dtypes.pack(values)
    assert packed.tobytes().hex(" ") == "e1 83 f7 50 0d"
    backends.same_bits(dtypes.unpack(packed, values.dtype, 9), values.ravel())


def test_folding_wraps():
    check(lambda x: x + 2, [np.int32([2147483647])], np.int32([-2147483647]))


def test_the_sample_program():
    module = qd.parse((Path(__file__).parents[2] / "examples/sample.mlir").read_text())
    # The sums are 0, 1, -0.5, 2.75 (a tie, which goes to 3) and 96.75 (which saturates at 65).
    a, b = np.int8([-3, -2, -3, 0, 127]), np.uint8([128, 130, 126, 133, 255])
    accumulators = [0, 362, 363, -40000, 2**31 - 1]
    scaled = [min((x * 1518500250 + 2**39) // 2**40, 127) for x in accumulators]
    expected = np.int8([127, 32, -64, 11, 0]), np.int8(scaled)
    backends.check(module, [a, b, np.int32(accumulators)], expected, backends.ALL)


def test_a_mean_over_open_sizes_compiles_once():
    module = qd.build(lambda x: q.mean(x, [0, 1]), qd.tensor([None, None, 2], "float32"))
    assert "memref<?xf32>" in qd.to_text(qd.run_passes(module, "q-to-kernels"))
    for shape in ((3, 7, 2), (1, 5, 2)):
        x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape) ** 2
        backends.check(module, [x], x.sum((0, 1)) / np.float32(shape[0] * shape[1]))


def test_a_reshape_of_no_elements_keeps_the_sizes_that_it_merges():
    module = qd.build(lambda x: q.reshape(x, [None, None]), qd.tensor([None, None, 4], "int8"))
    backends.check(module, [np.zeros((0, 3, 4), np.int8)], np.zeros((0, 12), np.int8))


@pytest.mark.parametrize("function", [q.softmax, q.mean, lambda x, to: q.clamp(x, 0, 1, to=to)])
def test_an_op_with_properties_takes_run_time_scales(function):
    codes, to = np.int8([[-3, 0, 9], [5, 5, -128]]), qd.quantized("int8", 1 / 64, -100)
    typed = qd.build(lambda x: function(x, to=to), qd.tensor([2, 3], qd.quantized("int8", 0.25, 1)))
    scaled = qd.build(
        lambda x, scale: function(q.Scaled(x, scale, 1), to=to),
        *(qd.tensor([2, 3], "int8"), qd.tensor([], "float32")),
    )
    backends.check(scaled, [codes, np.float32(0.25)], qd.evaluate(typed, codes))


def test_padding_that_counts_is_a_real_zero_under_litert():
    module = qd.build(
        lambda x: q.average_pool(x, [2], padding=[1, 1], count_padding=True, profile="litert"),
        qd.tensor([1, 2, 1], qd.quantized("uint8", 0.5, 100)),
    )
    backends.check(module, [np.uint8([[[121], [60]]])], np.uint8([[[111], [91], [80]]]))


def test_upstream_writes_unsigned_zero_points_of_blocks_as_signed():
    def parsed(zero_point):
        type = f"tensor<4x!quant.uniform<u8:f32:{{0:2}}, {{0.5:{zero_point}, 2.0:127}}>>"
        module = qd.parse(f"func.func private @f({type})")
        return module.body.block.first_op.function_type.inputs.data[0].element_type

    assert parsed(-56) == parsed(200)
    assert parsed(-56).zero_point.tolist() == [200, 127]
    with pytest.raises(qd.Error, match="-129 is not a value"):
        parsed(-129)
