"""The first and second moments of the inputs that each product multiplies its weights by.

They tell what an error in the weights does to the result: a channel whose weights are off by the
vector `e` is off by `e @ mean` on average, and its squared errors add up to `e @ gram @ e`.
"""

import itertools
import math
from collections.abc import Collection, Sequence

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from qdialect.evaluator import evaluate_all
from qdialect.ir import program
from qdialect.ir.dtypes import F32, F64, Array
from qdialect.ir.errors import error_at
from qdialect.ir.integer_math import ceil_div
from qdialect.ir.types import shape_of, static
from qdialect.ops.products import ConvOp, ProductOp
from qdialect.passes.quantize.calibration.sets import InputSets, require_data
from qdialect.passes.quantize.scheme.names import computed_ops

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


def measure_moments(
    module: ModuleOp, products: Collection[ProductOp], sets: InputSets
) -> dict[Operation, Moments]:
    """The moments of those `products` that have one constant matrix of weights, or a kernel."""
    function, found = program.entry_function(module), dict[Operation, Moments]()
    computed = {*function.body.block.args, *(op.result for op in computed_ops(function))}
    for op in products:
        shape = shape_of(op.weights.type)
        if (
            op.weights not in computed
            and all(shape)
            and (isinstance(op, ConvOp) or len(shape) == 2)
        ):
            found[op] = Moments(_groups(op), op.depth(shape))

    def observe(op: Operation, operands: Sequence[Array], results: Sequence[Array]) -> None:
        if op in found and isinstance(op, ProductOp):
            found[op].add(_rows(op, operands[0]))

    if found:
        require_data(sets)
        with np.errstate(all="ignore"):
            for inputs in sets:
                evaluate_all(module, inputs, observe)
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
