"""Floats of up to 8 bits and 2-bit integers, against ml_dtypes."""

import ml_dtypes
import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import qdialect as qd
from qdialect import q
from qdialect.ir.dtypes import MINIFLOATS
from support.backends import check, same_bits
from support.data import IS_SWEEP

FLOATS = sorted(dtype.name for dtype in MINIFLOATS)
STORAGE = [name for name in FLOATS if name != "float8_e8m0fnu"]


def every_code(name):
    return np.arange(2 ** ml_dtypes.finfo(name).bits, dtype=np.uint8).view(name)


def canonical(array):
    return np.where(np.isnan(array), array.dtype.type(np.nan), array)


def cast(array, name):
    with np.errstate(all="ignore"):
        return array.astype(name)


def hard_floats(name):
    """Each value and each tie, with their neighbours, and every exponent of f32."""
    values = every_code(name).astype(np.float64)
    values = np.unique(values[np.isfinite(values)])
    beyond = values[-1] + (values[-1] - values[-2]) * np.array([0.5, 1, 2])
    marks = cast(np.concatenate([values, (values[1:] + values[:-1]) / 2, beyond]), np.float32)
    marks = np.concatenate([marks.view(np.uint32), np.arange(512, dtype=np.uint32) << 22])
    words = np.concatenate([marks - 1, marks, marks + 1])
    return canonical(np.concatenate([words, words ^ np.uint32(1 << 31)]).view(np.float32))


@pytest.mark.parametrize("name", FLOATS)
def test_every_code_converts_as_in_ml_dtypes(name):
    codes, reals = every_code(name), hard_floats(name)
    module = qd.build(
        lambda a, b: (q.cast(a, "float32"), q.cast(b, name), q.cast(b, name).to("float32")),
        qd.tensor([None], name),
        qd.tensor([None], "float32"),
    )
    narrow = cast(reals, name)
    wanted = canonical(codes.astype(np.float32)), narrow, canonical(narrow.astype(np.float32))
    check(qd.parse(qd.to_text(module)), [codes, reals], wanted)


def test_a_wide_number_is_rounded_once():
    above_tie = np.array([1 + 2.0**-4 + 2.0**-40, 1 + 2.0**-4])
    module = qd.build(lambda x: q.cast(x, "float8_e4m3fn"), qd.tensor([2], "float64"))
    check(module, [above_tie], np.array([1.125, 1], "float8_e4m3fn"))


@pytest.mark.parametrize("name", ["float4_e2m1fn", "float6_e3m2fn", "float8_e5m2", "int2", "uint2"])
def test_constants_are_printed_and_moved(name):
    width = (ml_dtypes.iinfo if "int" in name else ml_dtypes.finfo)(name).bits
    table = np.random.default_rng(0).integers(0, 2**width, (5, 71), np.uint8).view(name)
    rows = np.array([4, 1, 2], np.int32)

    def function(rows, x):
        picked = q.gather(q.constant(table), rows)
        return picked, q.concatenate([q.transpose(x), q.constant(table[:2, :3])])

    module = qd.build(function, qd.tensor([3], "int32"), qd.tensor([3, 71], name))
    wanted = table[rows], np.concatenate([table[:3].T, table[:2, :3]])
    check(qd.parse(qd.to_text(module)), [rows, table[:3]], wanted)


@pytest.mark.parametrize("name", ["int2", "uint2"])
def test_two_bit_arithmetic_wraps_and_quantizing_saturates(name):
    low = ml_dtypes.iinfo(name).min
    a, b = (grid.ravel() for grid in np.mgrid[low : low + 4, low : low + 4])
    reals = np.linspace(-3, 3, 16, dtype=np.float32)

    def function(a, b, reals):
        return a + b, a * b, q.max(a, b), q.quantize(reals, qd.quantized(name, 0.5, 1))

    module = qd.build(function, *[qd.tensor([16], name)] * 2, qd.tensor([16], "float32"))
    exact = a + b, a * b, np.maximum(a, b), (np.rint(2 * reals) + 1).clip(low, low + 3).astype(int)
    wanted = tuple(((x - low) % 4 + low).astype(name) for x in exact)
    check(qd.parse(qd.to_text(module)), [a.astype(name), b.astype(name), reals], wanted)


@pytest.mark.parametrize("name", STORAGE if IS_SWEEP else STORAGE[::3])
def test_float_codes_saturate_and_go_through_the_reals(name):
    scale, largest = np.float32(0.3), np.float32(ml_dtypes.finfo(name).max)
    reals = np.append(np.linspace(-2, 2, 99) * largest * scale, np.inf).astype(np.float32)

    def function(x):
        codes = q.quantize(x, qd.quantized(name, scale), profile="litert")
        total = q.add(codes, codes, profile="litert")
        return codes, total, q.dequantize(q.clamp(codes, -0.5, 0.5))

    def quantize(x):
        return (x / scale).clip(-largest, largest).astype(name)

    real = quantize(reals).astype(np.float32) * scale
    clamped = quantize(real.clip(-0.5, 0.5)).astype(np.float32) * scale
    module = qd.parse(qd.to_text(qd.build(function, qd.tensor([100], "float32"))))
    check(module, [reals], (quantize(reals), quantize(real + real), clamped))


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float6_e3m2fn", "float4_e2m1fn"])
def test_the_mx_formats_can_be_written(name):
    info, generator = ml_dtypes.finfo(name), np.random.default_rng(0)
    x = np.float32(generator.normal(size=(5, 32)) * [[1], [1e-3], [1e30], [1e-39], [0]])
    exponents = np.frexp(np.abs(x).max(1, keepdims=True).clip(min=2.0**-149))[1] - info.maxexp
    scales = np.ldexp(1.0, exponents.clip(min=-127))
    codes = (x / scales).clip(-float(info.max), float(info.max)).astype(name)

    def function(x, scales):
        codes = q.quantize(x, q.Scaled(name, scales))
        return codes, q.dequantize(q.Scaled(codes, scales))

    module = qd.build(function, qd.tensor([5, 32], "float32"), qd.tensor([5, 1], "float8_e8m0fnu"))
    wanted = codes, np.float32(codes.astype(float) * scales)
    check(module, [x, scales.astype("float8_e8m0fnu")], wanted)


def test_fusing_leaves_float_codes_with_their_bits():
    grid = qd.quantized("float8_e4m3fn", 0.25)
    weights = q.constant(np.arange(8).reshape(4, 2), grid)

    def function(x):
        real = q.dequantize(x)
        results = (
            real @ q.dequantize(weights),
            q.relu(real),
            q.reduce_max(real, 1),
            q.pad(real, [1, 0], [0, 0]),
        )
        return *(q.quantize(y, grid) for y in results), q.argmax(real)

    module = qd.build(function, qd.tensor([2, 4], grid))
    x = np.array([[1, -2, 3.5, -40], [-1, -0.5, -8, -3]], "float8_e4m3fn")
    with pytest.warns(UserWarning, match="its codes are floats"):
        fused = qd.run_passes(module, "q-quantize")
    check(fused, [x], qd.evaluate(module, x))


def test_a_product_of_float_codes_keeps_their_fractions():
    grid = qd.quantized("float8_e4m3fn", 0.5)
    x, w = np.array([[0.25, 1.5, -3]]), np.array([[1, -2], [3, 4], [-5, 6]])
    weights, bias = q.constant(w, qd.quantized("int4", 0.25)), np.int32([1, 2])
    module = qd.build(lambda x: q.matmul(x, weights, bias), qd.tensor([1, 3], grid))
    wanted = ((x @ w + bias) / 4).astype("float8_e4m3fn")
    check(module, [x.astype("float8_e4m3fn")], wanted)


def test_a_function_of_two_bits_is_a_table():
    entries = np.int8([5, -7, 100, 3])
    module = qd.build(lambda x: q.table(x, entries), qd.tensor([70], "int2"))
    x = np.arange(70) % 4
    check(module, [(x - 2).astype("int2")], entries[x])


def test_a_saved_cast_does_not_saturate(tmp_path):
    module = qd.build(lambda x: x.to("float8_e4m3fn").to("float32"), qd.tensor([2], "float32"))
    qd.save(module, path := tmp_path / "cast.onnx")
    [result] = ReferenceEvaluator(str(path)).run(None, {"x": np.float32([1.2, 500])})
    np.testing.assert_array_equal(result, [1.25, np.nan])


@pytest.mark.sampled(0)
def test_a_proof_tries_every_code():
    def through(name):
        return qd.build(lambda x: x.to(name).to("float32"), qd.tensor([1], "float8_e4m3fn"))

    assert qd.equivalent(through("float16"), through("bfloat16")).verdict == "proved"
    found = qd.equivalent(through("float16"), through("float8_e5m2"))
    [x] = found.counterexample
    assert x.astype("float8_e5m2").astype(float) != x.astype(float)


def test_a_byte_gives_its_low_bits():
    module = qd.build(
        lambda x: q.bitcast(q.bitcast(x, "float6_e2m3fn"), "uint8"), qd.tensor([256], "uint8")
    )
    x = np.arange(256, dtype=np.uint8)
    same_bits(qd.compile(module)(x), x & 63)
    same_bits(qd.evaluate(module, x), x & 63)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: qd.build(lambda x: x + x, qd.tensor([1], "float8_e5m2")), "not defined on f8E5M2"),
        (lambda: qd.quantized("float8_e5m2", 1.0, 3), "take no zero point"),
        (lambda: qd.quantized("float8_e8m0fnu", 1.0), "a signed float"),
    ],
)
def test_what_minifloats_lack_is_refused(build, message):
    with pytest.raises(qd.Error, match=message):
        build()
