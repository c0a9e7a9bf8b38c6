"""Wide 3x3 convolutions, which take Winograd's form on targets with no byte dot product."""

import numpy as np
import pytest

import qdialect as qd
from qdialect import q
from qdialect.lowering.targets import find_target
from qdialect.lowering.to_vector import to_vector
from support import machines


def convolution(weights, bias, shape, padding):
    def main(x):
        return q.conv(x.to("int16") - 200, weights, bias, padding=padding)

    return qd.build(main, qd.tensor(shape, "uint8"))


def by_taps(x, weights, bias, padding):
    top, left, bottom, right = padding
    padded = np.pad(x.astype(np.int64) - 200, ((0, 0), (top, bottom), (left, right), (0, 0)))
    height, width = padded.shape[1] - 2, padded.shape[2] - 2
    taps = (
        padded[:, i : i + height, j : j + width] @ weights[:, i, j].T for i, j in np.ndindex(3, 3)
    )
    return (sum(taps) + bias).astype(bias.dtype)


@pytest.mark.parametrize(
    ("shape", "padding", "bias"),
    [
        ((2, 7, 8, 65), (1, 1, 1, 1), np.int32(-77)),
        ((1, 9, 8, 32), (0, 2, 0, 1), np.int64(2**31 - 5)),
    ],
)
def test_equals_the_plain_sum(shape, padding, bias):
    random = np.random.default_rng(0)
    weights = random.choice(np.int8([-128, 127, 3, -50]), (67, 3, 3, shape[-1]))
    weights[0], weights[1] = -128, 127
    x, bias = random.choice(np.uint8([0, 0, 255, 9]), shape), np.full(67, bias)
    module = convolution(weights, bias, shape, padding)
    [lowered] = to_vector(module.clone(), find_target("haswell", "x86_64-linux-gnu"))
    assert "winograd" in [step.summary.kind for step in lowered.steps]
    for machine in machines.MACHINES:
        if any(cpu in str(machine) for cpu in ("v3", "haswell", "a53")):
            machines.check_on(machine, module, [x], by_taps(x, weights, bias, padding))
