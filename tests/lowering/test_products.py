"""The kernels for sums of products give the exact sums on every CPU level, and on threads."""

import functools

import numpy as np
import pytest

import qdialect as qd
from qdialect import q
from qdialect.ir import dtypes
from support.backends import same_bits
from support.machines import MACHINES, check_on
from support.products import EDGE_CASES, codes_of, conv_case, conv_sums, matmul_sums, packed


@functools.cache
def edge_cases():
    return packed([case() for case in EDGE_CASES.values()])


@functools.cache
def convolutions(turn):
    kinds = ["int8", "int8", "uint8", "int4", "uint8", "int16", "float32"]
    seeds = [0, 1, *range(2 + turn, len(kinds), 3)]
    return packed([conv_case(12 + seed, kinds[seed]) for seed in seeds])


@pytest.mark.sampled(5)
@pytest.mark.parametrize("machine", MACHINES)
def test_edge_cases(machine):
    check_on(machine, *edge_cases())


@pytest.mark.sampled(5)
@pytest.mark.parametrize("machine", MACHINES)
def test_convolutions(machine):
    # All run the dense and the depthwise one, and take turns with the rest.
    check_on(machine, *convolutions(MACHINES.index(machine) % 3))


def test_two_threads():
    """The tensors are large enough to be split, and their sizes are odd."""
    x = codes_of(0, (1, 37, 35, 67), dtypes.I8)
    dense, depthwise = codes_of(1, (45, 3, 3, 67), dtypes.I8), codes_of(2, (67, 3, 3, 1), dtypes.I8)
    options = {"strides": [1, 1], "dilations": [1, 1], "padding": [1, 1, 1, 1]}
    columns = codes_of(3, (67, 53), dtypes.I8)

    def program(x):
        return q.conv(x, dense, **options), q.conv(x, depthwise, groups=67, **options), x @ columns

    wide = x.astype(int)
    expected = [
        conv_sums(wide, dense, groups=1, **options),
        conv_sums(wide, depthwise, groups=67, **options),
        matmul_sums(wide, columns),
    ]
    run = qd.compile(qd.build(program, qd.tensor(x.shape, "int8")), threads=2)
    for result, wanted in zip(run(x), expected, strict=True):
        same_bits(result, wanted.astype(np.int32))
