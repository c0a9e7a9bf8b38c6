"""Writes network.mlir: a small int8 image classifier with seeded weights, so it means nothing."""

from pathlib import Path

import numpy as np

import qdialect as qd
from qdialect import q

PROFILE = "litert"
ACTIVATIONS = qd.quantized("int8", 6 / 255, -128)  # From 0 to 6, so saturating is a relu6.
SIGNED = qd.quantized("int8", 1 / 16)


def network(image):
    random = np.random.default_rng(0)

    def parameters(*shape):
        """Weights with a scale for each output channel, sized to keep the variance, and a bias."""
        scales = random.uniform(0.8, 1.2, shape[0]) / 50 / np.sqrt(np.prod(shape[1:]))
        grid = qd.quantized("int8", scales.round(5), axis=0, limits=(-127, 127))
        weights = q.constant(random.integers(-127, 128, shape), grid)
        return weights, random.integers(-2000, 2000, shape[0], np.int32)

    def conv(x, channels, size, to=ACTIVATIONS, stride=1, groups=1):
        weights, bias = parameters(channels, size, size, x.shape[-1] // groups)
        window = {"strides": [stride] * 2, "padding": [size // 2] * 4}
        return q.conv(x, weights, bias, groups=groups, to=to, profile=PROFILE, **window)

    x = conv(image, 16, 3, stride=2)
    wide = conv(conv(x, 32, 1), 32, 3, groups=32)
    x = q.add(conv(wide, 16, 1, SIGNED), x, to=SIGNED, profile=PROFILE)
    x = conv(q.max_pool(x, [2, 2], strides=[2, 2], profile=PROFILE), 32, 1)
    x = q.average_pool(x, [8, 8], strides=[8, 8], profile=PROFILE)
    x = q.reshape(x, [1, -1])
    logits = q.fully_connected(x, *parameters(10, x.shape[1]), to=SIGNED, profile=PROFILE)
    return q.softmax(logits, to=qd.quantized("int8", 1 / 256, -128), profile=PROFILE)


def source():
    module = qd.build(network, qd.tensor([1, 64, 64, 3], qd.quantized("int8", 1 / 64)))
    return "// Written by make_network.py.\n" + qd.to_text(module)


if __name__ == "__main__":
    Path(__file__).with_name("network.mlir").write_text(source())
