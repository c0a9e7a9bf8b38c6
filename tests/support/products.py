"""Sums of products as plain loops, and cases `(function, inputs, expected)` that use them."""

import random
from itertools import islice

import numpy as np

import qdialect as qd
from qdialect import q
from qdialect.ir import dtypes


def packed(cases):
    """One module, its inputs and its results for all `cases`, so that they compile together."""
    inputs = [np.asarray(array) for _, arrays, _ in cases for array in arrays]

    def program(*values):
        rest = iter(values)
        return [function(*islice(rest, len(arrays))) for function, arrays, _ in cases]

    module = qd.build(program, *(qd.tensor(array.shape, array.dtype) for array in inputs))
    return module, inputs, tuple(expected for *_, expected in cases)


def codes_of(seed, shape, dtype):
    """Any integers, or floats whose products sum exactly in f64, so that any order is an oracle.

    tests/ops/test_float_sums.py has the floats whose order shows.
    """
    rng = np.random.default_rng(seed)
    if dtype in dtypes.FLOATS:
        return (rng.integers(-(2**15), 2**15, shape) / 2**12).astype(dtype)
    least, greatest = dtypes.limits(dtype)
    return rng.integers(
        least // 2 if greatest > 2**32 else least, greatest, shape, endpoint=True
    ).astype(dtype)


def taps(shape, window, strides, dilations, padding):
    """The result's middle sizes, and for each place the `(tap, source)` pairs inside the input."""
    axes = list(zip(shape, window, strides, dilations, padding, padding[len(shape) :]))
    sizes = [(n + low + high - (k - 1) * d - 1) // s + 1 for n, k, s, d, low, high in axes]
    pairs = {place: [] for place in np.ndindex(*sizes)}
    for place, found in pairs.items():
        for tap in np.ndindex(*window):
            at = tuple(p * s + t * d - low for p, t, (_, _, s, d, low, _) in zip(place, tap, axes))
            if all(0 <= i < n for i, n in zip(at, shape)):
                found.append((tap, at))
    return sizes, pairs


def conv_sums(x, w, strides, dilations, padding, groups):
    outputs, *window, inputs = w.shape
    sizes, pairs = taps(x.shape[1:-1], window, strides, dilations, padding)
    channels = np.arange(outputs)[:, None] // (outputs // groups) * inputs + np.arange(inputs)
    sums = np.zeros((len(x), *sizes, outputs), x.dtype)
    for n in range(len(x)):
        for place, found in pairs.items():
            for tap, at in found:
                sums[n][place] += (x[n][at][channels] * w[:, *tap]).sum(-1)
    return sums


def matmul_sums(x, w):
    batch = np.broadcast_shapes(x.shape[:-2], w.shape[:-2])
    sums = np.zeros((*batch, x.shape[-2], w.shape[-1]), x.dtype)
    for k in range(x.shape[-1]):
        sums += x[..., :, k, None] * w[..., None, k, :]
    return sums


def requantized(sums, ratio, zero_point, dtype):
    """The last step of the default profile."""
    steps = np.rint(sums.astype(np.float32) * ratio).astype(np.float64)
    return np.clip(steps + zero_point, *dtypes.limits(dtype)).astype(dtype)


def conv_case(seed, kind):
    """By turns a dense, depthwise, pointwise, grouped, multiplying or 1-D convolution."""
    rng, style = random.Random(seed), seed % 6
    some, few, many = rng.randint(1, 70), rng.randint(2, 5), rng.randint(1, 70)
    groups, inputs, outputs = {
        1: (some, 1, some),
        3: (few, rng.randint(2, 9), few * rng.randint(1, 14)),
        4: (some // 3 + 1, 1, (some // 3 + 1) * 3),
    }.get(style, (1, some, many))
    rank = 1 if style == 5 else 2
    window = [1 if style == 2 else rng.choice([1, 2, 3, 3, 5]) for _ in range(rank)]
    strides, dilations = ([rng.choice([1, 1, 2, 3]) for _ in window] for _ in range(2))
    padding = [rng.randint(0, k - (style == 2)) for k in window * 2]
    sizes = [(k - 1) * d + rng.randint(1, 7) for k, d in zip(window, dilations)]
    options = {"strides": strides, "dilations": dilations, "padding": padding, "groups": groups}

    names = {"int4": ("int8", "int4"), "int16": ("int16", "int8"), "plain": ("uint8", "int8")}
    x_type, w_type = map(dtypes.as_dtype, names.get(kind, (kind, kind)))
    x = codes_of(seed, (rng.randint(1, 2), *sizes, groups * inputs), x_type)
    w = codes_of(seed + 1, (outputs, *window, inputs), w_type)
    is_constant = rng.random() < 0.75
    if kind in ("float32", "plain"):
        wide, to = (np.int64, dtypes.I32) if kind == "plain" else (np.float64, dtypes.F32)
        bias = codes_of(seed + 2, [outputs], to)
        expected = (conv_sums(x.astype(wide), w.astype(wide), **options) + bias).astype(to)
        return lambda x, v: q.conv(x, w if is_constant else v, bias, **options), [x, w], expected

    x_zero, zero = (int(z) for z in codes_of(seed + 3, [2], x_type) // 2)
    w_zeros = codes_of(seed + 4, [outputs], w_type).astype(int) * (kind == "uint8")
    bias = codes_of(seed + 2, [outputs], dtypes.I16).astype("i8" if kind == "int16" else "i4") // 16
    centered = w.astype(int) - w_zeros.reshape(-1, *[1] * (rank + 1))
    sums = conv_sums(x.astype(int) - x_zero, centered, **options) + bias
    # The results then spread over the codes, and a few saturate.
    scales = np.linspace(0.5, 1, outputs, dtype=np.float32) / 64
    scale = np.float32(max(np.abs(sums).max(), 1) / 128 / 2 ** dtypes.bits(x_type))
    expected = requantized(sums, np.float32(0.5) * scales / scale, zero, x_type)

    def function(x, given):
        x = q.storage_cast(x, qd.quantized(x_type, 0.5, x_zero))
        grid = qd.quantized(w_type, scales, w_zeros, axis=0)
        weights = q.constant(w, grid) if is_constant else q.storage_cast(given, grid)
        return q.conv(x, weights, bias, to=qd.quantized(x_type, scale, zero), **options)

    return function, [x, w], expected


def _each_way(x, w, expected, x_grid=None, w_grid=None, bias=None, **options):
    """`x @ w` as a matmul of run-time and of constant weights, fully connected and convolution."""

    def typed(codes, grid):
        codes = q.constant(codes) if isinstance(codes, np.ndarray) else codes
        return q.storage_cast(codes, grid) if grid else codes

    def function(x, given):
        x, rest = typed(x, x_grid), [] if bias is None else [bias]
        image, filters = q.reshape(x, [1, 1, *x.shape]), typed(w.T[:, None, None], w_grid)
        results = [
            q.matmul(x, typed(given, w_grid), *rest, **options),
            q.matmul(x, typed(w, w_grid), *rest, **options),
            q.fully_connected(x, typed(w.T, w_grid), *rest, **options),
            q.conv(image, filters, *rest, **options),
        ]
        return q.concatenate([q.reshape(y, [1, *expected.shape]) for y in results])

    return function, [x, w], np.stack([expected] * 4)


def _grid(scale, dtype="int8"):
    return qd.quantized(dtype, scale)


def a_ratio_above_one():
    x, w, expected = np.int8([[3], [-5], [20]]), np.int8([[2]]), np.int8([[24], [-40], [127]])
    return _each_way(x, w, expected, _grid(2.0), _grid(1.0), to=_grid(0.5))


def pair_sums_past_16_bits():
    x, w = np.full((5, 2), 250, np.uint8), np.full((2, 33), 120, np.int8)
    return _each_way(x, w, np.full((5, 33), 60000, np.int32))


def the_least_codes():
    x, w = np.full((3, 64), -128, np.int8), np.full((64, 17), -128, np.int8)
    return _each_way(x, w, np.full((3, 17), 2**20, np.int32))


def a_sum_past_32_bits():
    x, w = np.full((1, 600), 32767, np.int16), np.full((600, 1), 127, np.int8)
    grids = _grid(1.0, "int16"), _grid(2**-17)
    return _each_way(x, w, np.int16([[19049]]), *grids, to=grids[0])


def a_bias_past_32_bits():
    x, w, grids = np.zeros((1, 3), np.int8), np.ones((3, 1), np.int8), (_grid(2**-4), _grid(2**-30))
    return _each_way(x, w, np.int8([[64]]), *grids, np.int64([2 * 2**34]), to=_grid(2**-5))


def zero_points_past_8_bits():
    grids = qd.quantized("uint8", 1.0, 200), qd.quantized("int8", 1.0, -100)
    x, w = np.uint8([[10]]), np.int8([[100]])
    return _each_way(x, w, np.int16([[-190 * 200 // 2]]), *grids, to=_grid(2.0, "int16"))


def rows_that_start_mid_byte():
    w = np.array([[1, -2, 3], [-8, 7, -1], [0, 5, -3]]).T.astype(dtypes.I4)
    return _each_way(np.int8([[1, 2, 3]]), w, np.int32([[6, 3, 1]]))


EDGE_CASES = {
    case.__name__: case
    for case in (
        a_ratio_above_one,
        pair_sums_past_16_bits,
        the_least_codes,
        a_sum_past_32_bits,
        a_bias_past_32_bits,
        zero_points_past_8_bits,
        rows_that_start_mid_byte,
    )
}
