"""Stochastic rounding, against Python's integers and fractions."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

import qdialect as qd
from qdialect import q
from support.backends import check, same_bits
from support.data import random_codes


def split_mix(seed, count):
    for _ in range(count):
        z = seed = (seed + 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ (z >> 27)) * 0x94D049BB133111EB % 2**64
        yield (z ^ (z >> 31)) >> 32


def rounded(values, seed):
    bits = split_mix(seed, len(values))
    return [math.floor(value + Fraction(u, 2**32)) for value, u in zip(values, bits)]


def test_the_bits_depend_only_on_the_seed_and_the_index():
    assert next(split_mix(0, 1)) == 0xE220A839  # The generator's published first output.
    module = qd.build(q.random_bits, qd.tensor([None, 3, None], "int8"), qd.tensor([], "uint64"))
    runs = qd.compile(module), qd.compile(module, threads=2)
    for shape, seed in [((2, 3, 5), 0), ((70, 3, 301), 2**64 - 1), ((0, 3, 1), 1)]:
        inputs = np.zeros(shape, np.int8), np.array(seed, np.uint64)
        wanted = np.uint32(list(split_mix(seed, math.prod(shape)))).reshape(shape)
        for result in (*(run(*inputs) for run in runs), qd.evaluate(module, *inputs)):
            same_bits(result, wanted)


def test_a_requant_adds_the_bits_below_the_point():
    shifts = np.array([0, 20, 32, 45, 70])
    multipliers = np.array([3, 999, 2**31 - 1, -(2**30) - 7, 2**55 + 1])
    x = random_codes(0, np.int32, (60, 5)) >> np.arange(60, dtype=np.int32)[:, None] % 31
    module = qd.build(
        lambda x: q.stochastic_requant(x, multipliers, shifts, 7, zero_point=-3, to="int16"),
        qd.tensor(x.shape, "int32"),
    )
    factors = [Fraction(m, 2**s) for m, s in zip(multipliers.tolist(), shifts.tolist())]
    exact = [a * factor for row in x.tolist() for a, factor in zip(row, factors)]
    wanted = [min(max(y - 3, -(2**15)), 2**15 - 1) for y in rounded(exact, 7)]
    check(qd.parse(qd.to_text(module)), [x], np.int16(wanted).reshape(x.shape))


def test_a_cast_to_integers_saturates():
    x = np.float32([*np.linspace(-140, 140, 97), -1e-30, 1e-30, 3])
    module = qd.build(lambda x: q.stochastic_cast(x, "int8", 1), qd.tensor([None], "float32"))
    wanted = np.clip(rounded(list(map(Fraction, x.tolist())), 1), -128, 127)
    specials = np.float32([np.inf, -np.inf, np.nan])
    check(module, [np.append(x, specials)], np.int8([*wanted, 127, -128, -128]))


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float4_e2m1fn"])
def test_a_cast_to_a_small_float_picks_a_neighbour_by_its_distance(name):
    values = np.arange(2 ** ml_dtypes.finfo(name).bits, dtype=np.uint8).view(name).astype(float)
    values = np.unique(values[np.isfinite(values)])
    x = np.random.default_rng(0).uniform(0, len(values) - 1, 400)
    x = np.interp(x, np.arange(len(values)), values).astype(np.float32)
    below = np.searchsorted(values, x, "right") - 1
    gaps = zip(x.tolist(), values[below].tolist(), np.diff(values)[below].tolist())
    ups = rounded([(Fraction(a) - Fraction(low)) / Fraction(gap) for a, low, gap in gaps], 5)
    module = qd.build(
        lambda x: q.stochastic_cast(x, name, 5).to("float32") + 0.0, qd.tensor([400], "float32")
    )
    check(module, [x], np.float32(values[below + ups]) + 0)


@pytest.mark.parametrize("storage", ["int8", "float8_e5m2"])
def test_a_recipe_rounds_without_bias(storage):
    profile = qd.register_profile("dither", inherits="onnx", parameters={"seed": 0})

    @profile.recipe("q.quantize")
    def quantize(op, x, *, out, seed):
        return out.round(x / out.scale, "stochastic", seed=seed)

    def reals(seed):
        grid = qd.quantized(storage, 0.5, 3 * (storage == "int8"))
        module = qd.build(
            lambda x: q.dequantize(q.quantize(x, grid, profile=profile(seed=seed))),
            qd.tensor([20_000], "float32"),
        )
        return qd.evaluate(module, np.full(20_000, 2.15, np.float32))

    first, second = reals(1), reals(2)
    assert set(first.tolist()) == {2, 2.5} and (first != second).any()
    assert first.mean() == pytest.approx(2.15, abs=0.005)


def test_what_cannot_be_rounded_is_refused():
    with pytest.raises(qd.Error, match="takes a float to a plain number"):
        qd.build(lambda x: q.stochastic_cast(x, "int8", 0), qd.tensor([2], "int32"))
    with pytest.raises(qd.Error, match="the seed must have no axes"):
        qd.build(lambda x: q.random_bits(x, x), qd.tensor([2], "int32"))
