"""Convolution, matmul and fully connected, against sums that are written out as loops."""

import random

import numpy as np
import pytest

import qdialect as qd
from qdialect import q
from qdialect.ir import dtypes
from support.backends import check
from support.products import (
    EDGE_CASES,
    codes_of,
    conv_case,
    conv_sums,
    matmul_sums,
    packed,
    requantized,
)
from support.programs import random_array

WAYS = ("evaluator", "compiled", "generic")
KINDS = ["int8", "uint8", "int4", "int16", "float32", "plain"]


@pytest.mark.parametrize("name", EDGE_CASES)
def test_edge_cases(name):
    """The tests of the lowering run these on every CPU level."""
    check(*packed([EDGE_CASES[name]()]), ["evaluator", "folder"])


@pytest.mark.parametrize("kind", KINDS)
def test_convolutions(kind):
    first = KINDS.index(kind) * 99
    check(*packed([conv_case(seed, kind) for seed in range(first, first + 3)]), WAYS)


@pytest.mark.parametrize("kind", KINDS)
def test_many_convolutions_in_the_evaluator(kind):
    check(*packed([conv_case(seed, kind) for seed in range(1000, 1030)]), ["evaluator"])


def test_a_convolution_takes_any_batch_size():
    w = codes_of(0, (5, 3, 3, 2), dtypes.I8)
    options = {"strides": [2, 1], "dilations": [1, 1], "padding": [1, 0, 1, 2], "groups": 1}
    module = qd.build(lambda x: q.conv(x, w, **options), qd.tensor([None, 6, 5, 2], "int8"))
    run = qd.compile(module)
    for batch in (0, 1, 3):
        x = codes_of(batch, (batch, 6, 5, 2), dtypes.I8)
        expected = conv_sums(x.astype(int), w.astype(int), **options).astype(np.int32)
        check(module, [x], expected, ["evaluator"])
        np.testing.assert_array_equal(run(x), expected, strict=True)


SHAPES = [
    ((1, 1), (1, 1)),
    ((5, 67), (67, 33)),
    ((2, 1, 3, 7), (3, 7, 18)),
    ((4, 9), (2, 9, 5)),
    ((0, 4), (4, 3)),
    ((3, 0), (0, 5)),
    ((2, 4), (4, 0)),
]


def matmul_case(shapes, x_type, w_type, to, is_constant):
    x, w = codes_of(1, shapes[0], x_type), codes_of(2, shapes[1], w_type)
    bias = codes_of(3, shapes[1][-1:], to)
    wide = np.float64 if to == dtypes.F32 else np.int64
    expected = (matmul_sums(x.astype(wide), w.astype(wide)) + bias).astype(to)
    if is_constant:
        return lambda x: q.matmul(x, w, bias), [x], expected
    return q.matmul, [x, w, bias], expected


@pytest.mark.sampled(5)
@pytest.mark.parametrize("is_constant", [True, False])
@pytest.mark.parametrize(
    "types",
    [
        (dtypes.U8, dtypes.I8, dtypes.I32),
        (dtypes.I8, dtypes.I4, dtypes.I32),
        (dtypes.I16, dtypes.I8, dtypes.I64),
        (dtypes.I32, dtypes.U16, dtypes.I32),
        (dtypes.F32, dtypes.F32, dtypes.F32),
    ],
    ids=lambda types: "-".join(map(str, types)),
)
def test_plain_matmuls(types, is_constant):
    chosen = SHAPES if types[0] == dtypes.U8 else SHAPES[1:3]
    check(*packed([matmul_case(shapes, *types, is_constant) for shapes in chosen]), WAYS)


def test_matmuls_with_run_time_scales():
    def case(x_shape, w_shape):
        x, w = codes_of(4, x_shape, dtypes.U8), codes_of(5, w_shape, dtypes.I8)
        rng, rows, columns = np.random.default_rng(6), (x_shape[-2], 1), w_shape[-1:]
        x_scale, w_scale = (rng.uniform(0.01, 0.03, s).astype("f4") for s in (rows, columns))
        x_zero, w_zero = codes_of(7, rows, dtypes.U8), codes_of(8, columns, dtypes.I8)
        sums = matmul_sums(x.astype(int) - x_zero, w.astype(int) - w_zero)
        expected = requantized(sums, x_scale * w_scale / np.float32(0.7), 99, dtypes.U8)

        def function(*v):
            to = q.Scaled("uint8", *v[6:])
            return q.matmul(q.Scaled(*v[:3]), q.Scaled(*v[3:6]), to=to)

        inputs = [x, x_scale, x_zero, w, w_scale, w_zero, np.float32(0.7), np.uint8(99)]
        return function, inputs, expected

    check(*packed([case(*shapes) for shapes in SHAPES[1:4]]), WAYS)


@pytest.mark.parametrize("is_constant", [True, False])
def test_fully_connected(is_constant):
    def case(x_type, w_type, w_zero, shape, outputs):
        x, w = codes_of(1, shape, x_type), codes_of(2, (outputs, shape[-1]), w_type)
        bias = codes_of(3, [outputs], dtypes.I16).astype(np.int32) // 64
        scales = np.linspace(0.001, 0.004, outputs, dtype=np.float32)
        sums = matmul_sums(x.astype(int) - 3, w.astype(int).T - w_zero) + bias
        expected = requantized(sums, np.float32(0.5) * scales, 5, x_type)
        weights = qd.quantized(w_type, scales, [w_zero] * outputs, axis=0)

        def function(x, given):
            x = q.storage_cast(x, qd.quantized(x_type, 0.5, 3))
            codes = q.storage_cast(q.constant(w) if is_constant else given, weights)
            return q.fully_connected(x, codes, bias, to=qd.quantized(x_type, 1.0, 5))

        return function, [x, w], expected

    cases = [
        case(dtypes.I8, dtypes.I8, 0, (1, 70), 35),
        case(dtypes.U8, dtypes.U8, 131, (2, 3, 13), 17),
        case(dtypes.I8, dtypes.I4, 0, (5, 7), 3),
        case(dtypes.I16, dtypes.I8, 0, (3, 601), 9),
    ]
    check(*packed(cases), WAYS)


def test_products_of_special_floats_agree():
    x, w = (random_array(random.Random(1), shape, dtypes.F32) for shape in [(9, 2), (2, 21)])
    with np.errstate(all="ignore"):
        expected = matmul_sums(x.astype(np.float64), w.astype(np.float64)).astype(np.float32)
    assert np.isnan(expected).any() and np.isinf(expected).any()
    expected[np.isnan(expected)] = np.nan
    check(*packed([(q.matmul, [x, w], expected)]), WAYS)
