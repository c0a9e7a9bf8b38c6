"""TOSA's ops that slide, with options up to the limits of the level "8k", against its pseudocode.

At those limits nearly all of a padded input is padding, which must cost neither time nor memory.
"""

import itertools
import random

import numpy as np
import pytest

import qdialect as qd
from support.backends import same_bits
from support.data import IS_SWEEP, random_codes
from support.tosa import imported

LEVEL = 8192


def tensor(shape, element):
    return f"tensor<{'x'.join([*map(str, shape), element])}>"


def program(op, x, constants, properties, expected):
    """`constants` are pairs of an array and the name of its element type."""
    types = [tensor(x.shape, f"i{8 * x.itemsize}"), *(tensor(a.shape, e) for a, e in constants)]
    result = tensor(expected.shape, {8: "i48"}.get(expected.itemsize, f"i{8 * expected.itemsize}"))
    lines = [
        f'%{n} = "tosa.const"() <{{values = dense<{array.tolist()}> : {type}}}> : () -> {type}'
        for n, ((array, _), type) in enumerate(zip(constants, types[1:]), 1)
    ]
    lists = {k: v for k, v in properties.items() if isinstance(v, list)}
    spelt = properties | {k: f"array<i64: {str(v)[1:-1]}>" for k, v in lists.items()}
    stated = ", ".join(f"{name} = {value}" for name, value in spelt.items())
    operands = ", ".join(f"%{n}" for n in range(len(types)))
    lines += [f"%y = tosa.{op} {operands} {{{stated}}} : ({', '.join(types)}) -> {result}"]
    return f"func.func @main(%0: {types[0]}) -> {result} {{ {' '.join(lines)} return %y: {result}}}"


class Axis:
    """A few outputs along one axis. A pool's padding must be smaller than its window."""

    def __init__(self, rng, is_pool, may_be_long):
        def amount(least):
            return rng.choice([least, least, 2, 3, 9, LEVEL - rng.randint(0, 2), LEVEL])

        while True:
            self.size, self.stride = rng.randint(1, 7), amount(1)
            self.taps = amount(1) if may_be_long else rng.randint(1, 3)
            self.dilation = 1 if is_pool else amount(1)
            self.before, self.after = amount(0), amount(0)
            reach = (self.taps - 1) * self.dilation + 1
            room = self.size + self.before + self.after - reach
            self.after += -room % self.stride
            self.outputs = -(-room // self.stride) + 1
            most = self.taps - 1 if is_pool else LEVEL
            fits = self.taps * self.dilation <= LEVEL and max(self.before, self.after) <= most
            if fits and room >= 0 and self.outputs <= 12:
                return

    def pairs(self, output):
        """Each tap that meets the input, and where."""
        first = output * self.stride - self.before
        steps = ((divmod(place - first, self.dilation), place) for place in range(self.size))
        return [(tap, place) for (tap, rest), place in steps if not rest and 0 <= tap < self.taps]


def windows(axes):
    """For each output: its index, and the pairs of a tap's index and an input's."""
    for output in np.ndindex(*(axis.outputs for axis in axes)):
        pairs = itertools.product(*map(Axis.pairs, axes, output))
        yield output, [tuple(zip(*pair)) for pair in pairs]


def layout(axes):
    pad = [amount for axis in axes for amount in (axis.before, axis.after)]
    return {"pad": pad, "stride": [axis.stride for axis in axes]}


def image(rng, sizes):
    """An input, with its zero point."""
    dtype, shape = rng.choice(["int8", "int16"]), [rng.randint(1, 2), *sizes, rng.randint(1, 3)]
    offset = rng.randint(-128, 127) * (dtype == "int8")
    return random_codes(rng.getrandbits(30), dtype, shape), offset


def scalar(value, element):
    return np.array([value]), element


def factors(rng, x, x_offset, shape, channels):
    """A convolution's constants, its weights less their zero point, and the type of its sums."""
    is_wide = x.dtype == np.int16
    is_nibbles = not is_wide and rng.random() < 0.3
    w = random_codes(rng.getrandbits(30), "int8", shape) >> 4 * is_nibbles
    w_offset, w_type = (0, "i4") if is_nibbles else (rng.randint(-128, 127), "i8")
    bias = random_codes(0, "int16", [rng.choice([1, channels])])
    sums = "i48" if is_wide else "i32"
    offsets = scalar(x_offset, f"i{8 * x.itemsize}"), scalar(w_offset, w_type)
    return [(w, w_type), (bias, sums), *offsets], w.astype(int) - w_offset, sums


def convolution(rng, op):
    count = 3 if op == "conv3d" else 2
    long = rng.randrange(2 * count)
    axes = [Axis(rng, False, a == long) for a in range(count)]
    x, offset = image(rng, [axis.size for axis in axes])
    taps, depth, is_depthwise = [axis.taps for axis in axes], x.shape[-1], "depthwise" in op
    filters = rng.randint(1, 2)
    channels = filters * depth if is_depthwise else filters
    shape = [*taps, depth, filters] if is_depthwise else [filters, *taps, depth]
    constants, w, sums = factors(rng, x, offset, shape, channels)
    y = np.zeros([len(x), *(axis.outputs for axis in axes), channels], int) + constants[1][0]
    for output, pairs in windows(axes):
        for tap, place in pairs:
            pixel = x[:, *place].astype(int) - offset
            terms = pixel[..., None] * w[tap] if is_depthwise else pixel @ w[:, *tap].T
            y[:, *output] += terms.reshape(len(x), -1)
    properties = layout(axes) | {"dilation": [axis.dilation for axis in axes], "acc_type": sums}
    return x, constants, properties, y.astype("int64" if sums == "i48" else "int32")


def transposed_convolution(rng, op):
    """Only one axis is long, to keep the result small."""
    long = rng.randrange(3)
    taps, strides = (
        [rng.choice([1, 2, 3, 5, *[LEVEL] * 2 * (a == long)]) for a in (0, 1)] for _ in "ts"
    )
    x, offset = image(rng, [rng.randint(1, 3), rng.randint(1, 3)])
    constants, w, sums = factors(rng, x, offset, [2, *taps, x.shape[-1]], 2)
    pads = [[rng.choice([0, 1, 9, rng.randint(1 - k, 0), 1 - k]) for _ in "ab"] for k in taps]
    spans = [(n - 1) * s + k for n, s, k in zip(x.shape[1:], strides, taps)]
    pads = [pair if span + sum(pair) > 0 else [0, 0] for pair, span in zip(pads, spans)]
    y = np.zeros([len(x), *spans, 2], int)
    for row, column in np.ndindex(x.shape[1:3]):
        spread = np.einsum("ni,ohwi->nhwo", x[:, row, column].astype(int) - offset, w)
        y[:, row * strides[0] :, column * strides[1] :][:, : taps[0], : taps[1]] += spread
    y = np.pad(y, [[0, 0], *np.maximum(pads, 0), [0, 0]])
    y = y[:, *(slice(max(-a, 0), min(b, 0) or None) for a, b in pads)] + constants[1][0]
    properties = {"out_pad": pads[0] + pads[1], "stride": strides, "acc_type": sums}
    return x, constants, properties, y.astype("int64" if sums == "i48" else "int32")


def pool(rng, op):
    axes = [Axis(rng, True, True) for _ in range(2)]
    x, offset = image(rng, [axis.size for axis in axes])
    result_offset, limits = rng.randint(-128, 127) * (x.dtype == np.int8), np.iinfo(x.dtype)
    y = np.zeros([len(x), *(axis.outputs for axis in axes), x.shape[-1]], x.dtype)
    for output, pairs in windows(axes):
        pixels = np.array([x[:, *place] for _, place in pairs], int)
        bits = (len(pairs) - 1).bit_length()
        multiplier, shift = ((2**30 + 1) << bits) // len(pairs), 30 + bits
        mean = ((pixels - offset).sum(0) * multiplier + (1 << (shift - 1))) >> shift
        mean = (mean + result_offset).clip(limits.min, limits.max)
        y[:, *output] = pixels.max(0) if op == "max_pool2d" else mean
    properties = layout(axes) | {"kernel": [axis.taps for axis in axes]}
    if op == "max_pool2d":
        return x, [], properties, y
    offsets = [scalar(value, f"i{limits.bits}") for value in (offset, result_offset)]
    return x, offsets, properties | {"acc_type": "i32"}, y


OPS = {
    **dict.fromkeys(["conv2d", "conv3d", "depthwise_conv2d"], convolution),
    "transpose_conv2d": transposed_convolution,
    **dict.fromkeys(["avg_pool2d", "max_pool2d"], pool),
}


@pytest.mark.parametrize("seed", range(25 if IS_SWEEP else 2))
@pytest.mark.parametrize("op", OPS)
def test_random_options(op, seed):
    x, constants, properties, expected = OPS[op](random.Random(f"{op} {seed}"), op)
    module = imported(program(op, x, constants, properties, expected))
    run = qd.compile(module)
    assert run.arena_bytes < 1 << 24
    same_bits(run(x), expected)
    same_bits(qd.evaluate(module, x), expected)
