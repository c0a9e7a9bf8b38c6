"""Random chains of integer layers, run under qemu on each kind of microcontroller core.

`python -m fuzz.microcontrollers --count 200` is the long form, and the tests run a sample. A chain
makes its layers run in place, forward and backward. Every other one also moves its elements about.
"""

import argparse
import math
import random
import sys
import traceback
import warnings

import numpy as np
from fuzz.layers import awkward

import qdialect as qd
from qdialect import q
from support.board import BOARDS, RV32, check_on_board
from support.data import random_codes

CPUS = (*BOARDS, RV32)
PROFILE = {"profile": "tflite-micro"}


class Chain:
    def __init__(self, seed):
        self.seed, self.rng = seed, random.Random(seed)
        self.storage = self.rng.choice(["int8"] * 8 + ["uint8", "int16"])
        shape = [self.rng.choice([1, 1, 1, 2]), self.rng.randint(1, 11), self.rng.randint(1, 13)]
        self.type = qd.tensor([*shape, awkward(self.rng, 40)], self.element(0.05))

    def element(self, scale):
        zero_points = {"int8": [-128, -128, 0, 5], "uint8": [0, 121], "int16": [0]}[self.storage]
        scale *= self.rng.uniform(0.7, 1.4) / (200 if self.storage == "int16" else 1)
        return qd.quantized(self.storage, scale, self.rng.choice(zero_points))

    def product(self, function, x, shape, **options):
        """Its scales keep the result's codes spread, but for a few channels that are extreme."""
        rng, seed = self.rng, self.rng.getrandbits(30)
        is_nibbles = self.storage != "uint8" and rng.random() < 0.2
        codes = random_codes(seed, "uint8" if self.storage == "uint8" else "int8", shape)
        scale = (16 if is_nibbles else 1) / 90 / math.sqrt(math.prod(shape[1:]))
        if self.storage == "uint8":
            grid = qd.quantized("uint8", scale, rng.choice([128, 97, 150]))
        elif rng.random() < 0.3:
            grid = qd.quantized("int8", scale)
        else:
            spread = [1] * 30 + rng.choice([[], [], [1e-4, 1e-8], [60, 400]])
            scales = [scale * rng.uniform(0.5, 1.5) * rng.choice(spread) for _ in range(shape[0])]
            grid = qd.quantized("int8", scales, axis=0)
        weights = q.constant(codes >> 4 if is_nibbles else codes, grid)
        bias = [random_codes(seed, "int16", shape[:1]).astype(np.int32) // 8] * (rng.random() < 0.9)
        return function(x, weights, *bias, to=self.element(0.05), **PROFILE, **options)

    def sliding(self, x, window, *, may_dilate=True):
        rng = self.rng
        dilations = [rng.choice([1, 1, 1, 1, 2]) if may_dilate else 1 for _ in window]
        reaches = [(size - 1) * dilation + 1 for size, dilation in zip(window, dilations)]
        is_same = rng.random() < 0.75 or any(r > n for r, n in zip(reaches, x.shape[1:]))
        padding = [(r - 1) // 2 for r in reaches] + [r // 2 for r in reaches]
        options = {"strides": [rng.choice([1, 1, 1, 2]) for _ in window]}
        options |= {"padding": padding} if is_same else {}
        return options | {"dilations": dilations} if may_dilate else options

    def layer(self, x):
        rng, channels = self.rng, x.shape[-1]
        kinds = ["conv", "pointwise", "depthwise"] * 4 + ["dense", "dense", "residual", "residual"]
        window = [rng.choice([1, 2, 3, 3, 3, 5]) for _ in range(2)]
        match kind := rng.choice([*kinds, "max_pool", "average_pool", "mul", "softmax"]):
            case "conv" | "pointwise":
                window = [1, 1] if kind == "pointwise" else window
                shape = [awkward(rng, 48), *window, channels]
                return self.product(q.conv, x, shape, **self.sliding(x, window))
            case "depthwise":
                shape = [channels * rng.choice([1, 1, 1, 2]), *window, 1]
                return self.product(q.conv, x, shape, groups=channels, **self.sliding(x, window))
            case "dense":
                depth = channels * rng.choice([1, x.shape[2], x.shape[1] * x.shape[2]])
                rows = q.reshape(x, [math.prod(x.shape) // depth, depth])
                y = self.product(q.fully_connected, rows, [awkward(rng, 48), depth])
                return q.reshape(y, [1, 1, *y.shape])
            case "residual":
                inner = self.product(q.conv, x, [rng.randint(1, 24), 1, 1, channels])
                y = self.product(q.conv, inner, [channels, 3, 3, inner.shape[-1]], padding=[1] * 4)
                return q.add(x, y, to=self.element(0.08), **PROFILE)
            case "mul":
                return q.mul(x, x, to=self.element(0.3), **PROFILE)
            case "softmax" if self.storage == "int8":
                return q.softmax(x, to=qd.quantized("int8", 1 / 256, -128), **PROFILE)
        pool = q.max_pool if kind == "max_pool" else q.average_pool
        return pool(x, window, **self.sliding(x, window, may_dilate=False), **PROFILE)

    def moved(self, x):
        """Copies may run in place too, though their order is not that of a layer."""
        rng, axis = self.rng, self.rng.randint(1, 3)
        before = (slice(None),) * axis
        match rng.choice(["transpose", "transpose", "flip", "slice", "join", "gram"]):
            case "transpose":
                return q.transpose(x, [0, *rng.sample([1, 2, 3], 3)])
            case "flip":
                return x[(*before, slice(None, None, -1))]
            case "slice":
                return x[(*before, slice(rng.randrange(x.shape[axis]), None, rng.randint(1, 2)))]
            case "join":
                return q.concatenate([x, x[(*before, slice(1))]], axis)
        return q.matmul(x, q.transpose(x, [0, 1, 3, 2]), to=self.element(2), **PROFILE)

    def build(self, x):
        for _ in range(self.rng.choice([1, 2, 3, 4])):
            x = self.layer(x)
            for _ in range(self.rng.randint(0, 2) if self.seed % 2 else 0):
                x = self.moved(x)
            x = q.clamp(x, 0, 6, **PROFILE) if self.rng.random() < 0.25 else x
        return x


def check_chain(seed, cpu):
    chain = Chain(seed)
    module = qd.build(chain.build, chain.type)
    calls = [[random_codes(seed + n, chain.storage, chain.type.get_shape())] for n in range(2)]
    cpu += "+size" if seed % 4 == 3 else ""
    check_on_board(module, cpu, calls, io_in_arena=seed % 3 == 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=200, help="for each CPU")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--cpus", nargs="+", choices=CPUS, default=CPUS)
    options, failures = parser.parse_args(), 0
    warnings.simplefilter("ignore")
    for seed in range(options.first_seed, options.first_seed + options.count):
        for cpu in options.cpus:
            try:
                check_chain(seed, cpu)
            except Exception:
                failures += 1
                print(f"seed {seed} on {cpu}: {traceback.format_exc(limit=0)[:600]}", flush=True)
    print(f"{failures} of {options.count * len(options.cpus)} failed")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
