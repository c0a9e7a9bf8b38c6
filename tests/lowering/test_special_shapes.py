"""Shapes and weights that take a kernel's less usual paths, against plain loops."""

import functools

import numpy as np
import pytest

import qdialect as qd
from qdialect import q
from qdialect.ir import dtypes
from qdialect.ir.dtypes import F32, I8, I16, I32, I64, U8
from support.machines import check_on
from support.products import codes_of, conv_sums, matmul_sums, packed

MACHINES = ["x86-64", "x86-64-v3", "znver4", "neoverse-n1"]


def convolution(x, w, *, groups=1, step=1, spacing=1, to=I32):
    rank, wide = x.ndim - 2, np.float64 if to == F32 else np.int64
    options = {"strides": [step] * rank, "dilations": [spacing] * rank, "groups": groups}
    options["padding"] = [1] * rank + [0] * rank
    expected = conv_sums(x.astype(wide), w.astype(wide), **options).astype(to)
    return lambda x: q.conv(x, w, to=to, **options), [x], expected


def depthwise(sizes, window, channels, x_type=I8, w_type=I8, **options):
    x, w = codes_of(0, (1, *sizes, channels), x_type), codes_of(1, (channels, *window, 1), w_type)
    return convolution(x, w, groups=channels, **options)


def large_windows():
    return [
        depthwise((11, 13), (9, 9), 20),
        depthwise((14, 31), (6, 14), 5, U8, spacing=2),
        depthwise((40,), (29,), 17, step=2),
        depthwise((4, 4, 6), (3, 3, 3), 9, I16, to=I64),
        depthwise((6, 9), (6, 7), 3, F32, F32, to=F32),
    ]


def few_channels():
    return [depthwise((3, 13), (3, 3), channels) for channels in (2, 8, 24)]


def narrow_images():
    return [depthwise((14, 4), (3, 2), 64), depthwise((21, 7), (2, 5), 70, U8, step=2)]


def nine_bit_weights():
    x = codes_of(0, (1, 5, 9, 6), U8)
    codes = codes_of(1, (20, 3, 3, 6), U8).astype(I16)
    codes.flat[:2] = 0, 255
    by_zero_point = [convolution(x, codes - zero_point) for zero_point in (0, 1, 120, 255)]
    return [*by_zero_point, convolution(x, codes[..., :3] - 140, groups=2)]


def seven_bit_weights():
    """Pairs of products come as near to the ends of 16 bits as they can."""
    x, w = np.full((1, 3, 9, 7), 255, U8), codes_of(1, (19, 2, 2, 7), I8) // 2
    w[0], w[1] = 64, -64
    return [convolution(x, w), convolution(x, w[:7, ..., :1], groups=7)]


def few_large_weights():
    """Some pairs would saturate at the greatest input. Two of them need two more steps."""
    x, w = codes_of(0, (1, 4, 15, 22), U8) | 0xF0, codes_of(1, (21, 3, 3, 22), I8) // 2
    w[0, 0, 0, :2], w[9, 2, 1, 20:], w[20, 1, 2, 4:8] = (127, 2), -128, (65, 64, -64, -65)
    wide = w.astype(I16)
    wide[3, 1, 1, 6:10] = 255, 255, -255, -255
    row, matrix = x.reshape(1, -1)[:, :198], wide.reshape(21, -1).T
    dense = lambda x: q.matmul(x, matrix, to=I32), [row], matmul_sums(row.astype(int), matrix)
    convolutions = [convolution(x, w, step=2), convolution(x, wide), convolution(x, w[:1])]
    return [*convolutions, (*dense[:2], dense[2].astype(I32))]


def small_weights():
    """With a zero point that comes at run time. A few would saturate two steps of great inputs."""
    x, w = codes_of(0, (7, 256), U8) | 0xF0, codes_of(1, (256, 21), I8) // 4
    w[:8, 0], w[248:, 20], w[8:16, 9] = 64, -64, (64, 64, 0, 0, 1, 0, 0, 0)
    signed, zero_points = x.view(I8), codes_of(2, (7, 1), I8)

    def case(x, z):
        expected = matmul_sums(x.astype(int) - z, w).astype(I32)
        return lambda x, z: q.matmul(x.to(I16) - z.to(I16), w), [x, z], expected

    return [case(x, np.array(3, U8)), case(signed, zero_points)]


def small_patches():
    """Winograd's form, with the largest weights of 9 bits, padded channels and odd edges."""
    x, w = codes_of(0, (2, 5, 7, 13), U8), codes_of(1, (3, 3, 3, 13), I8)
    wide = w.astype(I16) * 2 + 1
    x[0], wide[0], wide[1] = 255, 255, -255
    return [convolution(x, w), convolution(x[:, :, :6].copy(), wide)]


def overlapping_runs():
    x, w = codes_of(0, (1, 5, 21, 3), I8), codes_of(1, (9, 3, 7, 3), I8)
    return [convolution(x, w, step=step) for step in (1, 2, 7, 8)]


def long_sums_of_words():
    """Each block of the sum reaches the end of 32 bits."""
    x, w = np.full((1, 3, 1100), -(2**15), I16), codes_of(1, (5, 2, 1100), I8)
    w[0], w[1] = -128, 127
    return [convolution(x, w, to=I64)]


def weights_at_run_time():
    def centered(x, w):
        return q.matmul(x, w.to(I16) - 3, to=I32)

    x, w = codes_of(0, (2, 3, 38), I8), codes_of(1, (2, 38, 48), I8)
    floats = codes_of(2, (1, 7), F32), codes_of(3, (7, 32), F32)
    return [
        (centered, [x, w], matmul_sums(x.astype(int), w.astype(int) - 3).astype(I32)),
        (q.matmul, floats, matmul_sums(*(a.astype(float) for a in floats)).astype(F32)),
    ]


def transposes():
    shapes = {I8: (2, 70, 19), I16: (3, 2, 41), F32: (1, 37, 3), I64: (2, 5, 5)}
    arrays = [codes_of(0, shape, dtypes.as_dtype(dtype)) for dtype, shape in shapes.items()]
    return [(lambda x: q.transpose(x, [0, 2, 1]), [x], x.transpose(0, 2, 1)) for x in arrays]


# For each group of cases: a CPU, and what its schedule must say.
CHOICES = {
    large_windows: ("znver4", 'kernel = "depthwise"', 5),
    few_channels: ("znver4", "sizes [1, 2, 2, 48, 3, 3]", 1),
    narrow_images: ("znver4", "sizes [1, 4, 13, 64, 2, 3]", 1),
    nine_bit_weights: ("znver4", "weight_offset", 4),
    seven_bit_weights: ("haswell", 'dot = "u8*i7"', 2),
    few_large_weights: ("haswell", 'kernel = "split_weights"', 4),
    small_weights: ("haswell", 'kernel = "small_weights"', 2),
    small_patches: ("haswell", 'kernel = "winograd"', 2),
    overlapping_runs: ("haswell", 'dot = "i16*i16"', 4),
    long_sums_of_words: ("haswell", 'dot = "i16*i8"', 1),
    weights_at_run_time: ("haswell", 'kernel = "in_place"', 2),
}


@functools.cache
def program(cases):
    return packed(cases())


@pytest.mark.sampled(18)
@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("cases", [*CHOICES, transposes])
def test_the_results_are_exact(cases, machine):
    check_on(machine, *program(cases))


@pytest.mark.parametrize("cases", CHOICES)
def test_the_cases_take_the_paths_that_they_are_for(cases):
    cpu, text, count = CHOICES[cases]
    passes = f'qk-choose-kernels{{cpu={cpu} triple="x86_64-linux-gnu"}}'
    assert qd.to_text(qd.run_passes(program(cases)[0], passes)).count(text) == count
