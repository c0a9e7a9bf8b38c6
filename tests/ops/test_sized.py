"""Ops whose sizes are formulas, against numpy."""

import numpy as np
import pytest

import qdialect as qd
from qdialect.ir.extents import symbol
from qdialect.ops.sized import build_sized
from support.backends import check, same_bits

M, N, K = map(symbol, "mnk")


def program(name, sizes, x_shape=(None, None)):
    def body(x, y):
        axes = {"m": (x, 0), "n": (x, 1), "k": (y, 0)}
        return build_sized(name, None if name == "q.iota" else x, sizes, axes)

    return qd.build(body, qd.tensor(x_shape, "int16"), qd.tensor([None], "int8"))


def arrays(m, n, k):
    return np.arange(m * n, dtype=np.int16).reshape(m, n), np.zeros(k, np.int8)


CASES = {
    "iota": ("q.iota", [M * N + 2 * K + 1], lambda x, k: np.arange(x.size + 2 * k + 1)),
    "half": ("q.iota", [(K + 1) // 2], lambda x, k: np.arange((k + 1) // 2)),
    "swap": ("q.reshape_to", [N, 1, M], lambda x, k: x.reshape(x.shape[1], 1, x.shape[0])),
    "repeat": ("q.broadcast_to", [K, M, N], lambda x, k: np.broadcast_to(x, (k, *x.shape))),
}


@pytest.mark.parametrize("case", CASES)
def test_one_compile_serves_all_sizes(case):
    name, sizes, reference = CASES[case]
    module = qd.parse(qd.to_text(program(name, sizes)))
    run = qd.compile(qd.run_passes(module, "q-to-kernels"))
    for m, n, k in [(2, 3, 5), (1, 40, 1), (0, 2, 0)]:
        x, y = arrays(m, n, k)
        same_bits(run(x, y), reference(x, k))
        same_bits(qd.evaluate(module, x, y), reference(x, k))


def test_sizes_that_may_not_fit_are_checked_at_each_call():
    x, y = arrays(4, 3, 2)
    check(split := program("q.reshape_to", [K, -1]), [x, y], x.reshape(2, 6))
    check(difference := program("q.iota", [M - K]), [x, y], np.arange(2))
    for module, message in [(split, "cannot reshape"), (difference, "a size cannot be -1")]:
        for run in (qd.compile(module), lambda *inputs, m=module: qd.evaluate(m, *inputs)):
            with pytest.raises(qd.Error, match=message):
                run(*arrays(4, 3, 5))


@pytest.mark.parametrize(
    "old, new, message",
    [("s0_0", "s0_7", "names no axis"), ("s0_0", "s0_0 **", "not a sum of products")],
)
def test_bad_formulas(old, new, message):
    with pytest.raises(qd.Error, match=message):
        qd.parse(qd.to_text(program("q.iota", [M])).replace(old, new))
