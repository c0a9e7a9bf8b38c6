"""Random layers of awkward sizes, compiled for every kind of CPU and run wherever that can be done.

`python -m fuzz.layers --count 3000` is the long form; tests/fuzz/test_layers.py runs a sample.
"""

import argparse
import math
import random
import re
import sys
import traceback
import warnings
from collections import Counter, defaultdict

import numpy as np

import qdialect as qd
from qdialect import q
from qdialect.lowering.llvm.codegen import to_assembly
from qdialect.lowering.targets import ARCHITECTURES, find_target
from support.backends import same_bits
from support.cross import run_program
from support.machines import caller_for
from support.products import codes_of

MAX_STACK_BYTES = 16 << 10
# The newest Arm cores take the minimum of two scalars in one instruction, which qemu may not know.
BEYOND_QEMU = re.compile(r"\t([su]min|[su]max|abs)\t[wx]\d")
SYSTEMS = {name: f"{name}-linux-gnu" for name in ("x86_64", "aarch64", "riscv64")}


def _kinds_of_cpu():
    """The CPUs that we name, grouped by their features. LLVM tunes each one in its own way."""
    kinds = defaultdict(list)
    for architecture in ARCHITECTURES:
        for cpu, features in architecture.cpus.items():
            if triple := architecture.bare_triples.get(cpu) or SYSTEMS.get(architecture.name):
                kinds[triple, features].append(cpu)
    return [(triple, cpus) for (triple, _), cpus in kinds.items()]


KINDS_OF_CPU = _kinds_of_cpu()


def awkward(rng, most):
    """A size that is small, or that leaves a tail after whole vectors or tiles."""
    whole = rng.choice([0, 0, 8, 16, 32, 32, 64, 96, 128])
    size = whole + rng.choice([0, 1, 2, 3, 4, 5, 7, 8, 8, 9, 12, 15, 24])
    return (size - 1) % most + 1


class Layer:
    def __init__(self, seed):
        self.seed, self.rng = seed, random.Random(seed)
        self.storage = self.rng.choice(["int8"] * 5 + ["uint8"] * 2 + ["int16", "float32"])
        self.profile = self.rng.choice(["litert", "litert", "tflite-micro", "xnnpack", "onnx"])
        self.kind = self.rng.choice(
            ["dense", "conv", "pointwise", "depthwise"] * 3
            + ["grouped", "matmul", "max_pool", "average_pool", "mean", "softmax", "add", "mul"]
        )

    def element(self, scale):
        if self.storage == "float32":
            return self.storage
        middle = {"int8": self.rng.choice([-128, 0, 3]), "uint8": self.rng.choice([0, 121])}
        scale *= self.rng.choice([1, self.rng.uniform(0.7, 1.4)])
        return qd.quantized(self.storage, scale, middle.get(self.storage, 0))

    def input_type(self):
        rng = self.rng
        shape = [rng.choice([1, 1, 2]), rng.randint(1, 9), rng.randint(1, 13), awkward(rng, 72)]
        return qd.tensor(shape[2:] if self.kind == "dense" else shape, self.element(0.05))

    def product(self, function, x, shape, **options):
        rng, depth = self.rng, math.prod(shape[1:])
        if self.storage == "float32":
            weights, bias = (codes_of(self.seed, s, x.dtype) for s in (shape, shape[:1]))
            return function(x, weights, bias, **options)
        if self.storage == "uint8":
            grid = qd.quantized("uint8", 1 / 128, rng.choice([128, 97]))
        elif rng.random() < 0.5:
            grid = qd.quantized("int8", 1 / 128)
        else:
            grid = qd.quantized("int8", [rng.uniform(0.004, 0.01) for _ in range(shape[0])], axis=0)
        codes = codes_of(self.seed, shape, grid.data.storage)
        if self.seed % 3 == 0:
            # As in a trained layer, most weights are small. Some kernels depend on that.
            is_large = np.random.default_rng(self.seed).random(shape) < 0.02
            small = codes // 4 + (96 if self.storage == "uint8" else 0)
            codes = np.where(is_large, codes, small)
        weights = q.constant(codes, grid)
        bias = [codes_of(self.seed, shape[:1], np.dtype("int16")).astype(np.int32) // 8]
        to = self.element(0.05 * math.sqrt(depth))
        chosen = bias[: rng.randint(0, 1)]
        return function(x, weights, *chosen, to=to, profile=self.profile, **options)

    def build(self, x, other):
        rng, kind, channels = self.rng, self.kind, x.shape[-1]
        window = [1 if kind == "pointwise" else rng.choice([1, 2, 3, 3, 3, 5]) for _ in range(2)]
        sliding = {
            "strides": [rng.choice([1, 1, 2])] * 2,
            "padding": [size // 2 for size in window * 2],
        }
        options = {"profile": self.profile}
        match kind:
            case "dense":
                y = self.product(q.fully_connected, x, [awkward(rng, 160), channels])
            case "conv" | "pointwise":
                y = self.product(q.conv, x, [awkward(rng, 136), *window, channels], **sliding)
            case "depthwise" | "grouped":
                divisors = [n for n in range(1, 5) if channels % n == 0]
                groups = channels if kind == "depthwise" else rng.choice(divisors)
                outputs = groups * (rng.choice([1, 1, 2]) if groups > 4 else awkward(rng, 24))
                shape = [outputs, *window, channels // groups]
                y = self.product(q.conv, x, shape, groups=groups, **sliding)
            case "matmul":
                y = q.matmul(x, q.transpose(other, [0, 1, 3, 2]), to=self.element(9), **options)
            case "max_pool" | "average_pool":
                y = getattr(q, kind)(x, window, **sliding, **options)
            case "mean":
                y = q.mean(x, rng.choice([[1, 2], [3]]), to=self.element(0.03), **options)
            case "softmax":
                to = qd.quantized("int8", 1 / 256, -128) if self.storage == "int8" else None
                y = q.softmax(x, to=to, **options)
            case _:
                y = getattr(q, kind)(x, other, to=self.element(0.1), **options)
        if y.shape == other.shape and rng.random() < 0.5:
            y = q.add(y, other, **options)
        return q.clamp(y, 0, 6, **options) if rng.random() < 0.4 else y


def stack_bytes(assembly):
    """The largest frame, by the unwinding tables or by x86's one subtraction."""
    sizes = re.findall(r"(?:\.cfi_def_cfa_offset\s|\.pad\s#|subq\s\$(?=\d+, %rsp))(\d+)", assembly)
    pages = re.findall(r"sub\s+(?:sp|x9), sp, #(\d+), lsl #12", assembly)
    return max([0, *map(int, sizes), *(int(count) << 12 for count in pages)])


def check_layer(seed):
    """Compiles one layer for one CPU, and returns how its code was run."""
    layer, (triple, cpus) = Layer(seed), KINDS_OF_CPU[seed % len(KINDS_OF_CPU)]
    target = find_target(layer.rng.choice(cpus), triple)
    module = qd.build(layer.build, *[type := layer.input_type()] * 2)
    if (call := caller_for(target)) is None or seed % 5 == 0:
        assert stack_bytes(to_assembly(module.clone(), target)) < MAX_STACK_BYTES
    if call is None:
        return "compiled only"
    inputs = [codes_of(seed + n, type.get_shape(), np.dtype(layer.storage)) for n in (1, 2)]
    try:
        [result] = run_program(call, module, target, inputs)
    except AssertionError as error:
        is_illegal = "Illegal instruction" in str(error)
        if is_illegal and BEYOND_QEMU.search(to_assembly(module.clone(), target)):
            return "compiled only"
        raise
    same_bits(result, qd.evaluate(module, *inputs), f"{layer.kind} on {target.cpu}")
    return call.__name__


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=3000)
    parser.add_argument("--first-seed", type=int, default=0)
    options, outcomes = parser.parse_args(), Counter()
    warnings.simplefilter("ignore")
    for seed in range(options.first_seed, options.first_seed + options.count):
        try:
            outcomes[check_layer(seed)] += 1
        except Exception:
            outcomes["failed"] += 1
            print(f"seed {seed}: {traceback.format_exc(limit=0)[:600]}", flush=True)
    print(dict(outcomes))
    return bool(outcomes["failed"])


if __name__ == "__main__":
    sys.exit(main())
