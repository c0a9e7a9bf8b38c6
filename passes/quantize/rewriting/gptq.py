"""Rounds weights one after the other, so that each makes up for the errors of those before it.

This is GPTQ (Frantar, Ashkboos, Hoefler and Alistarh, 2022), in the form that Chee, Cai, Kuleshov
and De Sa (2023) showed to be equivalent and that needs no inverse. The squared error of a channel
is `e @ gram @ e`, where `e` holds the errors of its weights. With `gram = L @ L.T` and a lower
triangular `L`, that is the sum over `k` of

    (L[k, k] * e[k] + L[k + 1, k] * e[k + 1] + L[k + 2, k] * e[k + 2] + ...) ** 2

Term `k` depends only on the weights from `k` on. So we go from the last weight to the first, and
give each the code that makes its own term least.
"""

import numpy as np

from qdialect.ir.dtypes import F32, F64, Array
from qdialect.passes.quantize.calibration.moments import Moments
from qdialect.passes.quantize.scheme.formats import NumberFormat

_BATCH = 64
"""So many weights of a channel get the errors of all later batches in one product of matrices."""


def compensated_steps(
    weights: Array, scales: Array, zero_points: Array, format: NumberFormat, moments: Moments
) -> Array:
    """`code - zero_point` for each weight. All arrays have the shape [channels, depth]."""
    groups, depth = moments.totals.shape
    # As [groups, depth, channels], since each step below rounds one weight of every channel.
    arrays = [array.reshape(groups, -1, depth).mT for array in (weights, scales, zero_points)]
    steps = np.empty(arrays[0].shape, F32)
    for span, gram in zip(moments.spans, moments.grams):
        # The weights of the strongest inputs are rounded first, while many others can still move.
        order = np.argsort(gram.diagonal(0, 1, 2).sum(0), kind="stable")
        feedback = _feedback(gram[:, order][:, :, order], moments.count)
        places = span.start + order
        steps[:, places] = _round_in_turn(format, feedback, *(array[:, places] for array in arrays))
    return steps.mT.reshape(weights.shape)


def _feedback(gram: Array, count: int) -> Array:
    """`L[j, k] / L[k, k]` at `[k, j]`: how much of the error of weight `j` goes to weight `k`."""
    depth, damped = gram.shape[-1], gram.astype(F64)
    # Few rows span only a part of the space, and new inputs will differ from them. The fewer there
    # are, the more the diagonal grows, which holds the weights nearer to their own values.
    share = 0.01 + 0.1 * min(depth / max(count, 1), 10)
    power = damped.trace(0, 1, 2)[:, None] / depth
    damped[:, range(depth), range(depth)] += np.where(power > 0, share * power, 1)
    lower = np.linalg.cholesky(damped)
    return np.ascontiguousarray((lower / lower.diagonal(0, 1, 2)[:, None]).mT, F32)


def _round_in_turn(
    format: NumberFormat, feedback: Array, weights: Array, scales: Array, zero_points: Array
) -> Array:
    steps, errors = np.empty(weights.shape, F32), np.empty(weights.shape, F32)
    for stop in range(weights.shape[1], 0, -_BATCH):
        start = max(stop - _BATCH, 0)
        wanted = weights[:, start:stop] + feedback[:, start:stop, stop:] @ errors[:, stop:]
        for k in reversed(range(start, stop)):
            from_batch = feedback[:, k, None, k + 1 : stop] @ errors[:, k + 1 : stop]
            target = wanted[:, k - start] + from_batch[:, 0]
            steps[:, k] = format.nearest(target / scales[:, k], zero_points[:, k])
            errors[:, k] = weights[:, k] - steps[:, k] * scales[:, k]
    return steps
