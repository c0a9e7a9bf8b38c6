"""LSTM and SVDF, over calls in a row. The states are outputs too, so that all their bits show."""

import random

import numpy as np
import pytest
from numpy import float32, int8, int16, int32, int64

import qdialect as qd
from support.backends import same_bits
from support.data import IS_SWEEP, random_codes
from support.tflite_checks import agrees
from support.tflite_writer import Operator, Tensor, options, write

SEEDS = range(40 if IS_SWEEP else 4)


class Recurrent(random.Random):
    """`kind` is "float", "hybrid", "int8" or "int16"."""

    def __init__(self, seed, kind):
        super().__init__(seed)
        self.arrays, self.kind = np.random.default_rng(seed), kind
        self.dtype = {"int8": int8, "int16": int16}.get(kind, float32)

    def floats(self, shape, reach=1.0):
        return Tensor(shape, float32, data=self.arrays.uniform(-reach, reach, shape))

    def weights(self, shape, reach, dtype=int8):
        if self.kind == "float":
            return self.floats(shape, reach)
        most = np.iinfo(dtype).max
        codes = self.arrays.integers(-most, most + 1, shape)
        return Tensor(shape, dtype, self.uniform(0.5, 1) * reach / most, data=codes)

    def bias(self, size):
        if self.dtype == float32:
            return self.floats([size])
        codes = self.arrays.integers(-3000, 3000, size)
        return Tensor([size], int32 if self.dtype == int8 else int64, 1e-4, data=codes)

    def activations(self, shape, reach=1.0, **fields):
        if self.dtype == float32:
            return Tensor(shape, float32, **fields)
        scale = self.uniform(0.7, 1.2) * reach / np.iinfo(self.dtype).max
        return Tensor(
            shape, self.dtype, scale, self.randint(-30, 30) * (self.dtype == int8), **fields
        )

    def calls(self, x, count=3):
        if self.dtype == float32:
            return [[self.arrays.uniform(-1, 2, x.shape).astype(float32)] for _ in range(count)]
        return [[random_codes(self.getrandbits(32), self.dtype, x.shape)] for _ in range(count)]

    def lstm(self, is_plain=False, length=None):
        """A plain one has none of the optional parts, which tflite-micro lacks."""
        is_coupled, has_peepholes, is_projected, is_normed = (
            not is_plain and self.random() < 0.5 for _ in range(4)
        )
        is_integer, is_time_major = self.dtype != float32, self.random() < 0.5
        batch, length = self.randint(1, 3), length or self.choice([1, 2])
        depth, cells = self.choice([5, 33]), self.choice([16, 64] if is_normed else [7, 300])
        # LiteRT's integer peepholes take the size of the output for that of the cell.
        size = 11 if is_projected and not (is_integer and has_peepholes) else cells
        leading = [length, batch] if is_time_major else [batch, length]
        x, y = self.activations([*leading, depth], 2), self.activations([*leading, size])

        def gates(make, count=4, are_there=True):
            return [make() if are_there and (i or not is_coupled) else None for i in range(count)]

        short, gain = int16 if is_integer else int8, self.choice([1, 1, 12])
        hidden = Tensor([batch, size], y.dtype, y.scale, y.zero_point, is_variable=True)
        cell = Tensor([batch, cells], float32, is_variable=True)
        inner = []
        if is_integer:
            cell.dtype, cell.scale = int16, 2.0 ** -self.randint(9, 15)
            inner = [Tensor([0], int16, self.uniform(1, 3) * 2.0**-12) for _ in range(4)]
            inner += [
                self.activations([0])
                if is_projected
                else Tensor([0], y.dtype, y.scale, y.zero_point)
            ]
        inputs = [
            x,
            *gates(lambda: self.weights([cells, depth], 2 / depth**0.5)),
            *gates(
                lambda: self.weights([cells, size], (gain if is_integer else 1) * 2 / size**0.5)
            ),
            *gates(lambda: self.weights([cells], 0.5, short), 3, has_peepholes),
            *gates(lambda: self.bias(cells)),
            self.weights([size, cells], 2 / cells**0.5) if is_projected else None,
            self.bias(size) if is_projected and self.random() < 0.5 else None,
            hidden,
            cell,
            *gates(
                lambda: self.weights([cells], 2, int16) if is_integer else self.floats([cells]),
                4,
                is_normed,
            ),
        ]
        table = options(
            "UnidirectionalSequenceLSTM",
            "TANH" if is_integer or is_plain else self.choice(["TANH", "TANH", "RELU6"]),
            cellClip=self.choice([0.0, 0.9, 10.0]),
            projClip=self.choice([0.0, 0.6]),
            timeMajor=is_time_major,
            asymmetricQuantizeInputs=self.random() < 0.5,
        )
        op = Operator("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, [y], table, inner)
        return write([op], outputs=[y, hidden, cell]), self.calls(x)

    def svdf(self, state_type=int16):
        batch, depth, units = self.randint(1, 3), self.choice([5, 33]), self.choice([3, 400])
        rank, length = self.randint(1, 3), self.choice([1, 4, 9])
        filters, is_integer = units * rank, self.dtype == int8
        x, y = self.activations([batch, depth]), self.activations([batch, units], 3)
        state = Tensor([batch, filters * length], float32, is_variable=True)
        taps = self.weights([filters, length], 0.5, state_type if is_integer else int8)
        if is_integer:
            state.dtype, state.scale = state_type, self.uniform(2, 9) / np.iinfo(state_type).max
            state.zero_point = self.randint(-30, 30) * (state_type == int8)
            # As in real files, the sums stay within 32 bits.
            taps.data = taps.data // (32 if state_type == int16 else 1)
            taps.scale *= 32 if state_type == int16 else 1
        inputs = [x, self.weights([filters, depth], 2 / depth**0.5), taps, self.bias(units), state]
        inputs[3].scale = state.scale and state.scale * taps.scale
        activation = "RELU" if is_integer else self.choice(["NONE", "RELU", "TANH"])
        table = options("SVDF", activation, rank=rank, asymmetricQuantizeInputs=self.random() < 0.5)
        return write([Operator("SVDF", inputs, [y], table)], outputs=[y, state]), self.calls(x, 12)


def compare(path, calls, kind, profile, seed):
    """In a hybrid layer, a float's last bit may move a code."""
    least = 50 if kind == "hybrid" else 90
    agrees(path, calls, profile, compiled=(profile, seed) == ("litert", 2), least_decibels=least)


@pytest.mark.sampled(3)
@pytest.mark.parametrize(
    ("kind", "profile"),
    [
        *((kind, "litert") for kind in ("float", "hybrid", "int8")),
        *((kind, "tflite-micro") for kind in ("float", "int8", "int16")),
        ("int8", "xnnpack"),
    ],
)
def test_lstm(model_file, kind, profile):
    for seed in SEEDS:
        contents, calls = Recurrent(seed, kind).lstm(is_plain=profile == "tflite-micro" or not seed)
        compare(model_file(contents), calls, kind, profile, seed)


@pytest.mark.parametrize(
    ("kind", "state_type", "profile"),
    [
        *((kind, int16, "litert") for kind in ("float", "hybrid", "int8")),
        *((kind, int16, "tflite-micro") for kind in ("float", "int8")),
        ("int8", int8, "tflite-micro"),
    ],
)
def test_svdf(model_file, kind, state_type, profile):
    for seed in SEEDS:
        contents, calls = Recurrent(seed, kind).svdf(state_type)
        compare(model_file(contents), calls, kind, profile, seed)


def test_the_state_follows_the_batch_and_the_length_may_be_open(model_file):
    contents, calls = Recurrent(4, "int8").lstm(is_plain=True, length=3)
    path, [x] = model_file(contents), calls[0]
    time = x.shape.index(3)
    assert x.shape[1 - time] != 3
    doubled = np.concatenate([x, x], 1 - time)
    shape = [None if axis == time else size for axis, size in enumerate(doubled.shape)]
    once, _, _ = qd.evaluate(qd.load(path), x)
    twice, _, _ = qd.compile(qd.load(path, shapes=[shape]))(doubled)
    same_bits(twice, np.concatenate([once, once], 1 - time))
    with pytest.raises(qd.Error, match="a state needs known sizes"):
        qd.load(path, shapes=[[None, None, x.shape[2]]])
