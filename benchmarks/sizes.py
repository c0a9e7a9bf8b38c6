"""A `?` batch: one compile for every size, beside the code for one fixed size."""

from functools import cache, partial

import numpy as np
from harness import Work, best_times, bound, multiple, size
from processes import in_new_process, resident_bytes

import qdialect as qd
from qdialect import q

WIDTH = 2048
CODES = qd.quantized("int8", 0.05, 3)


@cache
def dense_layer(batch):
    weights = np.random.default_rng(0).integers(-127, 128, (WIDTH, WIDTH), np.int8)

    def layer(x):
        w = q.constant(weights, qd.quantized("int8", 0.0002))
        logits = q.fully_connected(x, w, to=CODES, profile="litert")
        return q.softmax(logits, to=qd.quantized("int8", 1 / 256, -128), profile="litert")

    return qd.build(layer, qd.tensor([batch, WIDTH], CODES))


def rows(count):
    return np.random.default_rng(count).integers(-128, 128, (count, WIDTH), np.int8)


def open_over_fixed(batch, rounds):
    works = [Work(dense_layer(n), [rows(batch)], {}) for n in (None, batch)]
    calls = [partial(run, *work.inputs, out=y) for work in works for run, y in [work.checked()]]
    general, fixed = best_times(calls, rounds)
    return general / fixed


def growth_of_sizes(count):
    run = qd.compile(dense_layer(None), cache=False)
    run(rows(1))
    before = resident_bytes()
    for batch in range(2, 2 + count):
        run(rows(batch))
    return max(resident_bytes() - before, 0)


LAYER = f"dense {WIDTH} x {WIDTH} and softmax"
for batch in (1, 32):
    ratio = partial(open_over_fixed, batch)
    bound(f"{LAYER}, batch {batch}, `?` over fixed", ratio, under=1.15, show=multiple)
bound(
    f"{LAYER}, memory kept by 30 new sizes",
    lambda _: in_new_process(growth_of_sizes, 30),
    under=20e6,
    show=size,
)
