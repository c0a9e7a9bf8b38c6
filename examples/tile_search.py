"""Tries tiles for one convolution: checks the bits of each, and prints its time."""

import itertools
import timeit

import numpy as np

import qdialect as qd
from qdialect import q

random = np.random.default_rng(0)
codes = qd.quantized("int8", 0.05, -3)


def layer(x):
    values = random.integers(-127, 128, (64, 1, 1, 96), np.int8)
    return q.conv(x, q.constant(values, qd.quantized("int8", 0.002)), to=codes)


module = qd.build(layer, qd.tensor([1, 28, 28, 96], codes))
x = random.integers(-128, 128, (1, 28, 28, 96), np.int8)
expected = qd.evaluate(module, x)

# The tiles are a choice within the schedule, so the passes before it need to run only once.
schedule = qd.run_passes(module, "q-to-kernels")
for pixels, vectors in itertools.product([1, 2, 4, 7], [1, 2, 4]):
    run = qd.compile(qd.run_passes(schedule, f"qk-choose-kernels{{tile={pixels},{vectors}}}"))
    y = run(x)
    verdict = "same bits" if np.array_equal(y, expected) else "DIFFERENT BITS"
    seconds = min(timeit.repeat(lambda run=run, y=y: run(x, out=y), number=10, repeat=5)) / 10
    print(f"{pixels} pixels by {vectors} vectors: {seconds * 1e6:7.1f} us, {verdict}")
