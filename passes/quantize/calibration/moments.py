"""The first and second moments of the inputs that each product multiplies its weights by.

They tell what an error in the weights does to the result: a channel whose weights are off by the
vector `e` is off by `e @ mean` on average, and its squared errors add up to `e @ gram @ e`.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from xdsl.ir import Operation, SSAValue

from qdialect.ir.dtypes import F32, F64, Array
from qdialect.ir.errors import error_at
from qdialect.ir.integer_math import ceil_div
from qdialect.ir.types import shape_of, static
from qdialect.ops.products import ConvOp, ProductOp
from qdialect.passes.quantize.calibration.runner import Runner

_MAX_SPAN = 4096
"""A longer sum is cut into spans, since a Gram matrix grows with the square of the length."""


class Moments:
    """Sums over the rows of inputs that a product has met, for each group of a convolution."""

    def __init__(self, groups: int, depth: int) -> None:
        self.count = 0
        self.totals = np.zeros((groups, depth), F64)
        parts = ceil_div(depth, _MAX_SPAN)
        ends = [depth * part // parts for part in range(parts + 1)]
        self.spans = list(itertools.starmap(slice, itertools.pairwise(ends)))
        self.grams = [np.zeros((groups, *[span.stop - span.start] * 2), F32) for span in self.spans]
        """`rows.T @ rows`, for each span of the columns."""

    def add(self, rows: Array) -> None:
        """`rows` has the shape [groups, count, depth]."""
        self.count += rows.shape[1]
        self.totals += rows.sum(1, F64)
        for span, gram in zip(self.spans, self.grams):
            gram += rows[..., span].mT @ rows[..., span]

    @property
    def mean(self) -> Array:
        return self.totals / max(self.count, 1)


def measure_moments(runner: Runner, products: Iterable[ProductOp]) -> dict[Operation, Moments]:
    """The moments of those `products` that have one constant matrix of weights, or a kernel."""
    found: dict[Operation, Moments] = {}
    readers = defaultdict[SSAValue, list[ProductOp]](list)
    for op in products:
        weights = runner.constants.get(op.weights)
        if weights is not None and weights.size and (isinstance(op, ConvOp) or weights.ndim == 2):
            found[op] = Moments(_groups(op), op.depth(weights.shape))
            readers[op.input].append(op)
    with np.errstate(all="ignore"):
        for value, array in runner.tensors():
            for op in readers[value]:
                found[op].add(_rows(op, array))
    for product, moments in found.items():
        if not all(np.isfinite(gram.trace(0, 1, 2)).all() for gram in moments.grams):
            problem = "its input holds NaN, infinity or huge values on the calibration inputs"
            raise error_at(product, problem)
    return found


def _groups(op: ProductOp) -> int:
    return op.groups.value.data if isinstance(op, ConvOp) else 1


def _rows(op: ProductOp, x: Array) -> Array:
    """[groups, count, depth]: the inputs of each sum, in the order of one channel's weights."""
    if not isinstance(op, ConvOp):
        return x.reshape(1, -1, x.shape[-1])
    _, *window, channels = static(shape_of(op.weights.type))
    taps, groups = math.prod(window), _groups(op)
    patches = op.windows_of(x, window).reshape(-1, taps, groups, channels)
    return np.moveaxis(patches, 2, 0).reshape(groups, -1, taps * channels)
