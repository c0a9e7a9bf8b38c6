"""The layers that the importers share, against numpy."""

import numpy as np
import pytest

import qdialect as qd
from qdialect import q
from qdialect.frontends import allowance, layers
from support.backends import check

X = np.random.default_rng(0).integers(-20, 20, (3, 5, 7), np.int32)


def agrees(function, expected, *arrays):
    with allowance.for_one_model():
        module = qd.build(function, *(qd.tensor(x.shape, x.dtype) for x in arrays))
    check(module, arrays, expected)


def test_movements():
    before, after = [0, 2, 4], [2, 0, 1]
    margins, places = list(zip(before, after)), [[0, 0, 1, 1, 1, 2], [4, 2, 0], [3, 0, 1], [2, 2]]

    def build(x):
        mirrored = (layers.mirror_pad(x, before, after, repeat_edge=e) for e in (False, True))
        taken = (layers.take(x, np.array(indices), 1) for indices in places)
        return *mirrored, *taken, layers.tile(x, [2, 1, 3])

    mirrored = (np.pad(X, margins, mode) for mode in ("reflect", "symmetric"))
    agrees(build, (*mirrored, *(X.take(p, 1) for p in places), np.tile(X, [2, 1, 3])), X)


def test_orders_and_running_sums():
    def build(x):
        backwards = layers.cumsum(x, 2, exclusive=True, reverse=True)
        return layers.cumsum(x, 1), backwards, layers.top_k(x, 4), layers.argmin(x, 1, to="int32")

    backwards = X[..., ::-1].cumsum(2)[..., ::-1] - X
    expected = X.cumsum(1), backwards, np.argsort(-X, kind="stable")[..., :4], X.argmin(1)
    agrees(build, tuple(map(np.int32, expected)), X)


@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_flooring_division(dtype):
    a, b = X.astype(dtype), (X[::-1] | 1).astype(dtype)
    expected = a // b + 0, a % b + 0
    agrees(lambda a, b: (layers.floor_div(a, b) + 0, layers.floor_mod(a, b) + 0), expected, a, b)


@pytest.mark.parametrize(("stride", "before", "size"), [(1, 1, 5), (2, 0, 11), (4, 2, 23)])
def test_transposed_convolution(stride, before, size):
    x, weights = X.astype(np.float32), X[:2, :3].astype(np.float32)
    spread = np.zeros((3, 40, 2), np.float32)
    for place, tap in np.ndindex(5, 3):
        spread[:, place * stride + tap] += x[:, place] @ weights[:, tap].T

    def conv(x, taps, padding):
        return q.conv(x, taps, padding=padding)

    def build(x):
        return layers.transposed_conv(x, q.constant(weights), [stride], [before], [size], conv) + 0

    agrees(build, spread[:, before : before + size], x)
