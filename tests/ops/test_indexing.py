"""Gathers and scatters, against plain loops over their formulas."""

import numpy as np
import pytest

import qdialect as qd
from qdialect.ops import indexing
from support.backends import ALL, BACKENDS, check

CASES = [
    # The shape of x, that of the indices, the axis, the batch axes and the element type.
    ((7,), (), 0, 0, "int8"),
    ((5, 70), (2, 3), 0, 0, "int8"),
    ((3, 9), (11,), 1, 0, "float32"),
    ((2, 3, 4, 5), (2, 6), 2, 1, "int64"),
    ((2, 3, 4), (2, 3, 2), 2, 2, "bool"),
    ((6, 5), (4,), 0, 0, "int4"),
    ((4, 0), (3,), 0, 0, "float16"),
]


def places(shape, indices, axis, batch):
    """Each place among the slices, with its place in x."""
    picked = (*shape[:axis], *indices.shape[batch:], *shape[axis + 1 :])
    end = axis + indices.ndim - batch
    return picked, [
        (at, (*at[:axis], indices[at[:batch] + at[axis:end]], *at[end:]))
        for at in np.ndindex(picked)
    ]


@pytest.mark.parametrize(("shape", "index_shape", "axis", "batch", "dtype"), CASES)
def test_each_element_goes_where_the_formula_says(shape, index_shape, axis, batch, dtype):
    random = np.random.default_rng(0)
    indices = random.integers(shape[axis], size=index_shape, dtype=["int32", "int64"][axis % 2])
    picked, pairs = places(shape, indices, axis, batch)
    x, updates = (random.integers(-8, 8, size).astype(dtype) for size in (shape, picked))
    gathered, scattered = np.empty(picked, dtype), x.copy()
    for at, source in pairs:
        gathered[at], scattered[source] = x[source], updates[at]

    def both(x_, indices_, updates_):
        return (
            indexing.gather(x_, indices_, axis, batch),
            indexing.gather(x, indices_, axis, batch),
            indexing.gather(x_, indices, axis, batch),
            indexing.scatter(x_, indices_, updates_, axis, batch),
        )

    inputs = x, indices, updates
    module = qd.build(both, *(qd.tensor(a.shape, a.dtype) for a in inputs))
    check(module, inputs, (gathered, gathered, gathered, scattered), ALL)


@pytest.mark.parametrize("backend", ["evaluator", "compiled"])
@pytest.mark.parametrize(
    "function", [indexing.gather, lambda x, i: indexing.scatter(x + 1, i, x[:2])]
)
def test_an_index_out_of_range_fails_the_call(backend, function):
    module = qd.build(function, qd.tensor([4], "int8"), qd.tensor([2], "int64"))
    for index in (-1, 4, 2**32, -(2**63)):
        with pytest.raises(qd.Error, match="an index is out of range"):
            BACKENDS[backend](module, np.zeros(4, np.int8), np.int64([0, index]))


def test_a_scatter_leaves_a_tensor_that_is_still_needed():
    def both(x):
        y = x + 1
        return indexing.scatter(y, 1, 9), indexing.scatter(x * 2, 0, 7), y * 3

    module = qd.build(both, qd.tensor([2], "int8"))
    check(module, [np.int8([1, 2])], (np.int8([2, 9]), np.int8([7, 4]), np.int8([6, 9])))


def test_an_open_size_becomes_a_number():
    module = qd.build(
        lambda x: indexing.size(x, 0) * indexing.size(x, -1), qd.tensor([None, 3], "int8")
    )
    for rows in (0, 5):
        check(module, [np.zeros((rows, 3), np.int8)], np.int64(3 * rows))
