"""A small float network with many kinds of op, and ways to look at its quantized forms."""

import numpy as np

import qdialect as qd
from qdialect import q
from qdialect.ir.types import quantization_of


def normal(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def floats(function, *shapes):
    return qd.build(function, *(qd.tensor(shape, "float32") for shape in shapes))


def network(x):
    channel_sizes = np.float32([1, 0.05, 2, 0.5])[:, None, None, None]
    y = q.relu(q.conv(x, normal(1, 4, 3, 3, 2) * channel_sizes, normal(2, 4), padding=[1] * 4))
    y = q.clamp(y + q.conv(y, normal(3, 4, 1, 1, 4)), 0, 20)
    y = q.concatenate([q.max_pool(y, [2, 2]), q.average_pool(y, [2, 2])], 3)
    y = q.reshape(q.pad(y, [0, 1, 0, 0], [0] * 4), [2, -1])
    y = q.fully_connected(y, normal(4, 6, 96) / 50, normal(5, 6))
    return y, q.softmax(y), q.sigmoid(y) * 3.0, q.tanh(y @ normal(6, 6, 3) / 4.0)


NETWORK = floats(network, [2, 4, 4, 2])
SETS = [(normal(seed, 2, 4, 4, 2),) for seed in range(10, 16)]


def snr(module, original=NETWORK, inputs=SETS[0]):
    """Of the worst result."""
    results = (qd.evaluate(m, *inputs) for m in (original, module))
    pairs = zip(*(r if isinstance(r, tuple) else (r,) for r in results))
    return min(10 * np.log10(np.sum(a**2) / np.sum((a - b) ** 2)) for a, b in pairs)


def ops(module, name):
    return [op for op in module.walk() if op.name == name]


def grid(value):
    return quantization_of(value.type)
