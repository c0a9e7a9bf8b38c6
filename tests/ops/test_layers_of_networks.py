"""Pooling, mean, softmax, argmax and the movements between layers, against plain loops."""

import math
from fractions import Fraction

import numpy as np
import pytest

import qdialect as qd
from qdialect import q
from qdialect.ir import dtypes
from support.backends import check
from support.products import codes_of, packed, taps

WAYS = ("evaluator", "compiled", "generic")
GRID = qd.quantized("int8", 0.5, -4)
# The input's shape, the window, the strides and the padding.
POOLS = [
    ((2, 7, 6, 19), [3, 3], [2, 2], [1, 0, 1, 1]),
    ((1, 5, 9, 70), [2, 4], [1, 3], [0, 0, 0, 0]),
    ((1, 4, 3, 1), [4, 3], [1, 1], [0, 0, 0, 0]),
    ((3, 11, 5), [3], [2], [2, 1]),
]


def pooled(reduce, x, window, strides, padding, dilation=1):
    """`reduce` of the list of Python numbers in each window."""
    sizes, pairs = taps(x.shape[1:-1], window, strides, [dilation] * len(window), padding)
    result = np.zeros((len(x), *sizes, x.shape[-1]), x.dtype)
    for n, *place, c in np.ndindex(result.shape):
        result[n, *place, c] = reduce([x[n, *at, c].item() for _, at in pairs[tuple(place)]])
    return result


def typed(x):
    return q.storage_cast(x, GRID) if x.dtype == dtypes.I8 else x


def mean_of(values, count=None):
    """The mean as the default profile rounds it: a float32, or a code of `GRID`."""
    count = count or len(values)
    if isinstance(values[0], float):
        return np.float32(math.fsum(values)) / np.float32(count)
    return round(Fraction(sum(value + 4 for value in values), count)) - 4


@pytest.mark.parametrize("dtype", [dtypes.I8, dtypes.U8, dtypes.I16, dtypes.F32], ids=str)
def test_max_pool(dtype):
    def case(shape, window, strides, padding, dilation=1):
        x = codes_of(0, shape, dtype)
        options = {"strides": strides, "padding": padding, "dilations": [dilation] * len(window)}
        expected = pooled(max, x, window, strides, padding, dilation)
        return lambda x: q.max_pool(typed(x), window, **options), [x], expected

    check(*packed([*(case(*pool) for pool in POOLS), case(*POOLS[0], 2)]), WAYS)


@pytest.mark.parametrize("count_padding", [False, True])
@pytest.mark.parametrize("dtype", [dtypes.I8, dtypes.F32], ids=str)
def test_average_pool(dtype, count_padding):
    def case(shape, window, strides, padding):
        x, count = codes_of(1, shape, dtype), math.prod(window) * count_padding
        options = {"strides": strides, "padding": padding, "count_padding": count_padding}
        expected = pooled(lambda values: mean_of(values, count), x, window, strides, padding)
        return lambda x: q.average_pool(typed(x), window, **options), [x], expected

    check(*packed([case(*pool) for pool in POOLS]), WAYS)


def along(reduce, x, axes, dtype):
    rows = np.moveaxis(x, axes, range(-len(axes), 0))
    result = np.zeros(rows.shape[: x.ndim - len(axes)], dtype)
    for index in np.ndindex(result.shape):
        result[index] = reduce(rows[index].ravel().tolist())
    return result


@pytest.mark.parametrize("dtype", [dtypes.I8, dtypes.F32], ids=str)
def test_mean_and_argmax(dtype):
    x = codes_of(2, (2, 3, 5, 67), dtype)
    x[0, 0] = x[0, 1, 0, 0]  # Ties, of which the first wins.

    def mean(*axes):
        return lambda x: q.mean(typed(x), axes), [x], along(mean_of, x, axes, dtype)

    def argmax(axis, to):
        expected = along(lambda row: row.index(max(row)), x, [axis], to)
        return lambda x: q.argmax(typed(x), axis, to=to), [x], expected

    cases = [mean(1, 2), mean(3), mean(0, 1, 2, 3), argmax(3, "int64"), argmax(1, "int32")]
    check(*packed(cases), WAYS)


def test_argmax_finds_the_first_nan():
    x = np.float32([[1, np.nan, np.inf, np.nan], [-np.inf] * 4, [-0.0, 0.0, -1, 0.0]])
    check(*packed([(q.argmax, [x], np.int64([1, 0, 0]))]), WAYS)


def test_integer_sums_wrap_in_their_result_type():
    x = codes_of(3, (3, 300), dtypes.U8)
    sums = along(sum, x, [1], np.int64)
    cases = [
        (lambda x, to=to: q.reduce_sum(x, 1, to=to), [x], sums.astype(to))
        for to in ("uint8", "int16", "int64")
    ]
    check(*packed(cases), WAYS)


@pytest.mark.parametrize(("shape", "axis", "beta"), [((3, 67), 1, 1.0), ((2, 5, 9), 1, 0.25)])
def test_softmax(shape, axis, beta):
    codes = codes_of(4, shape, dtypes.I8)
    reals = ((codes + 4.0) / 2).astype(np.float32)
    grown = np.exp(reals.astype(np.float64) * beta)
    exact = grown / grown.sum(axis, keepdims=True)

    def program(codes, reals):
        to = qd.quantized("int8", 1 / 256, -128)
        return q.softmax(codes, axis, beta=beta, to=to), q.softmax(reals + 1000, axis, beta=beta)

    module = qd.build(program, qd.tensor(shape, GRID), qd.tensor(shape, "float32"))
    floats = qd.evaluate(module, codes, reals)[1]
    np.testing.assert_allclose(floats, exact, rtol=1e-6, atol=1e-37)
    expected = np.clip(np.rint(exact * 256) - 128, -128, 127).astype(np.int8)
    check(module, [codes, reals], (expected, floats), WAYS)


@pytest.mark.parametrize("dtype", [dtypes.I8, dtypes.I4, dtypes.I64, dtypes.F32], ids=str)
def test_pad_concatenate_and_slice(dtype):
    x, y = codes_of(5, (2, 3, 37), dtype), codes_of(6, (2, 3, 5), dtype)

    def padded(fill):
        result = np.full((3, 5, 41), fill).astype(dtype)
        result[1:, :3, 3:40] = x
        return result

    joined = np.zeros((2, 3, 79), dtype)
    joined[..., :37], joined[..., 37:42], joined[..., 42:] = x, y, x
    margins, five = ([1, 0, 3], [0, 2, 1]), np.array(5).astype(dtype)
    cases = [
        (lambda x: q.pad(typed(x), *margins), [x], padded(-4 if dtype == dtypes.I8 else 0)),
        (lambda x, fill: q.pad(x, *margins, fill), [x, five], padded(5)),
        (lambda x: q.pad(x[:0], [2, 0, 0], [0, 0, 0], 5), [x], np.full_like(x, five)),
        (lambda x, y: q.concatenate([x, y, y[:, :, :0], x], -1), [x, y], joined),
        (lambda x: q.concatenate([x[:, :1], x[:, 1:]], 1), [x], x),
        (
            lambda x, y: q.concatenate([x, y, x], 2)[::-1, 1:, 30::4],
            [x, y],
            joined[::-1, 1:, 30::4],
        ),
    ]
    check(*packed(cases), WAYS)
