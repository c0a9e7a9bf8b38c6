"""DirectML's form: plain codes, with scales and optional zero points as inputs."""

import itertools
from functools import partial

import numpy as np
import pytest
from numpy import float32, int8, int16, uint8

import qdialect as qd
from qdialect import q
from support import data
from support.backends import same_bits


def runners(function, arrays):
    """The evaluator and one compiled function, for inputs of the types of `arrays`."""
    module = qd.build(function, *(qd.tensor(x.shape, x.dtype) for x in arrays))
    return partial(qd.evaluate, module), qd.compile(module)


def dequantize(codes, scale, zero_point=0):
    return (codes.astype(np.int32) - zero_point).astype(float32) * scale


def quantize(reals, dtype, scale, zero_point=0):
    limits = np.iinfo(dtype)
    return (np.rint(reals / scale) + zero_point).clip(limits.min, limits.max).astype(dtype)


def add(dtype, a, b, *parameters):
    """`parameters` are the three scales, then the three zero points or none."""
    *inputs, to = (q.Scaled(x, *parameters[i::3]) for i, x in enumerate((a, b, dtype)))
    return q.add(*inputs, to=to)


def check_add(dtypes, a, b, has_zero_points):
    ones, runs = [1] * a.ndim, None
    rng = np.random.default_rng(0)
    random = [zip(2 ** rng.uniform(-8, 1, 3), rng.integers(-128, 128, 3)) for _ in range(4)]
    for triple in [*data.SCALE_TRIPLES.values(), *map(list, random)]:
        parameters = [np.full(ones, scale, float32) for scale, _ in triple]
        if has_zero_points:
            zero_points = (data.zero_point(t, z) for t, (_, z) in zip(dtypes, triple))
            parameters += [np.full(ones, z, t) for t, z in zip(dtypes, zero_points)]
        total = dequantize(a, *parameters[0::3]) + dequantize(b, *parameters[1::3])
        runs = runs or runners(partial(add, dtypes[2]), [a, b, *parameters])
        for run in runs:
            same_bits(run(a, b, *parameters), quantize(total, dtypes[2], *parameters[2::3]))


@pytest.mark.parametrize("has_zero_points", [False, True])
@pytest.mark.parametrize("dtypes", list(itertools.product([int8, uint8], repeat=3)))
def test_one_add_serves_many_scales(dtypes, has_zero_points):
    check_add(dtypes, *data.all_pairs(*dtypes[:2]), has_zero_points)


@pytest.mark.parametrize("rank", range(1, 9))
def test_add_at_every_rank(rank):
    shape = (2, 1, 3, 2, 1, 2, 3, 19)[-rank:]
    a, b = data.random_codes(0, uint8, shape), data.random_codes(1, int8, shape)
    check_add((uint8, int8, uint8), a, b, has_zero_points=True)


@pytest.mark.parametrize("has_zero_point", [False, True])
@pytest.mark.parametrize("shape", [(), (3, 1), (40,)], ids=["per_tensor", "axis_1", "axis_2"])
@pytest.mark.parametrize("dtype", [int8, uint8, int16])
def test_quantize_and_dequantize(dtype, shape, has_zero_point):
    def both(x, y, *grid):
        return [q.quantize(x, q.Scaled(dtype, *grid)), q.dequantize(q.Scaled(y, *grid))]

    runs, codes = None, data.random_codes(0, dtype, (30, 3, 40))
    for seed, step in enumerate([1.0, 0.1, 0.0371]):
        reals = data.near_ties(step).reshape(codes.shape)
        grid = [np.array(step * np.random.default_rng(seed).integers(1, 4, shape), float32)]
        grid += [data.random_codes(seed, dtype, shape)] * has_zero_point
        runs = runs or runners(both, [reals, codes, *grid])
        for run in runs:
            quantized, dequantized = run(reals, codes, *grid)
            same_bits(quantized, quantize(reals, dtype, *grid))
            same_bits(dequantized, dequantize(codes, *grid))


@pytest.mark.parametrize(
    "function, dtypes, shapes",
    [
        (partial(add, uint8), [int8, uint8], [(), (), ()]),
        (lambda x, scale: q.quantize(x, q.Scaled(int8, scale)), [float32], [()]),
        (lambda x, scale: q.dequantize(q.Scaled(x, scale)), [int8], [(37,)]),
    ],
    ids=["add", "quantize", "dequantize_per_axis"],
)
def test_a_bad_scale_is_an_error(function, dtypes, shapes):
    inputs = [np.ones((2, 37), dtype) for dtype in dtypes]
    good = [np.ones(shape, float32) for shape in shapes]
    for run in runners(function, [*inputs, *good]):
        expected = run(*inputs, *good)
        for index, bad in itertools.product(range(len(good)), [0, -0.0, -1, np.inf, np.nan]):
            scales = [scale.copy() for scale in good]
            scales[index].flat[-1] = bad
            with pytest.raises(qd.Error, match="positive and finite"):
                run(*inputs, *scales)
        same_bits(run(*inputs, *good), expected)
