"""Checks one op under a profile, with its scales in its types and with them given at run time."""

import numpy as np

import qdialect as qd
from qdialect import q
from support.backends import check


def check_recipe(op, profile, grids, inputs, expected, run_time=False):
    """`grids` has `(dtype, scale, zero_point)` for each input and then for the result."""
    *sources, target = (qd.quantized(*grid) for grid in grids)
    types = [qd.tensor(x.shape, source) for x, source in zip(inputs, sources)]
    check(qd.build(lambda *x: op(*x, to=target, profile=profile), *types), inputs, expected)
    if not run_time:
        return

    def scaled(*values):
        n = len(inputs)
        *x, to = map(q.Scaled, [*values[:n], grids[n][0]], values[n:], values[2 * n + 1 :])
        return op(*x, to=to, profile=profile)

    arrays = [*inputs, *(np.float32(s) for _, s, _ in grids), *(t(z) for t, _, z in grids)]
    arrays = [np.asarray(x) for x in arrays]
    check(qd.build(scaled, *(qd.tensor(x.shape, x.dtype) for x in arrays)), arrays, expected)
