"""The depthwise kernel. Its dot products run over taps, so it interleaves the inputs of a group."""

from collections.abc import Sequence
from functools import cache
from math import prod

import numpy as np

from qdialect.lowering.kernels.dots import Dot
from qdialect.lowering.kernels.kernel import Kernel
from qdialect.lowering.kernels.tiles import Problem, Tiling, emit_tiles
from qdialect.lowering.qk.views import View, numbers
from qdialect.lowering.targets import Target
from qdialect.lowering.vector.emitter import Index, Value, concatenate, integer

MOST_LANES = 64
"""The last block of channels is read whole, up to this many."""

MOST_TAPS = 64
"""The taps are unrolled; a larger window goes to the matmul kernel."""


def tap_groups(window: Sequence[int], size: int) -> list[list[int]]:
    """The taps, by flat number, in groups of at most `size`.

    A group lies within a column where it can, so that the next pixel finds it interleaved already.
    """
    if size == 1:
        return [[tap] for tap in range(prod(window))]  # Floats are added in this order.
    groups, spare = [], []
    for column in np.arange(prod(window)).reshape(-1, window[-1]).T.tolist():
        for start in range(0, len(column), size):
            if 2 * len(group := column[start : start + size]) > size:
                groups.append(group)
            else:
                spare += group
    return groups + [spare[start : start + size] for start in range(0, len(spare), size)]


def channel_order(target: Target, dot: Dot, channels: int) -> list[int]:
    """The channel in each lane of the sums. Interleaving is cheapest within blocks of 16 bytes."""
    sizes = {min(size, target.vector_bytes) for size in (16, 32, MOST_LANES)}
    choices = sorted(max(size // dot.x.itemsize, 1) for size in sizes)
    # A wider register does more at once, but the last block of channels may leave it half empty.
    lanes = min(reversed(choices), key=lambda n: -(-channels // n) * (n + 1.5 * choices[0]))
    if dot.group == 1:
        return list(range(lanes))
    order: list[int] = (
        np.arange(lanes).reshape(-1, dot.group, 4).transpose(1, 0, 2).ravel().tolist()
    )
    return order


def _unpack(a: Value, b: Value) -> list[Value]:
    """The low halves of each block of `a` and `b` interleaved, then the high ones."""
    halves = np.arange(a.lanes).reshape(-1, 2, 64 // a.bits).transpose(1, 0, 2).reshape(2, -1)
    return [
        a.shuffle([i + side for i in half for side in (0, a.lanes)], b) for half in halves.tolist()
    ]


def _interleave(vectors: Sequence[Value]) -> list[Value]:
    if len(vectors) == 1:
        return list(vectors)
    if len(vectors) == 2:
        return _unpack(*vectors)
    pairs = zip(_unpack(*vectors[:2]), _unpack(*vectors[2:]))
    words = (_unpack(a.bitcast(integer(16)), b.bitcast(integer(16))) for a, b in pairs)
    return [quad.bitcast(integer(8)) for both in words for quad in both]


def _choose_rows(width: int, groups: int) -> int:
    """More pixels share more loads, but the last tile of a row repeats some."""
    most = min(width, max(20 // groups, 1))
    return min(range(1, most + 1), key=lambda rows: -(-width // rows) * (rows + 0.7))


def emit_depthwise(
    kernel: Kernel, problem: Problem, taps: View, weights: View, order: Sequence[int]
) -> None:
    """`taps` is the window. `weights` is [blocks, groups of taps, lanes * group], in `order`."""
    dot, packed, lanes = problem.dot, kernel.parameter(weights.buffer), len(order)
    window, row_stride = numbers(taps.shape), numbers(problem.x.strides)[-2]
    offsets = [int(np.dot(tap, numbers(taps.strides))) for tap in np.ndindex(*window)]
    groups = tap_groups(window, dot.group)
    rows, piece = _choose_rows(problem.pixels[-1], len(groups)), lanes // dot.group

    def accumulate(batch: list[Index], x_at: Index, channel: Index, bias: Value) -> list[Value]:
        @cache
        def load(offset: int) -> Value:
            return dot.widen(
                kernel.parameter(taps.buffer).load(x_at + channel + offset, lanes), taps.dtype
            )

        w_at = channel // lanes * numbers(weights.strides)[0]
        sums = [[bias.part(start, piece) for start in range(0, lanes, piece)] for _ in range(rows)]
        for row, totals in enumerate(sums):
            for number, group in enumerate(groups):
                # A missing tap has the weight 0, so any input will do.
                members = [*group, *group[-1:] * (dot.group - len(group))]
                inputs = _interleave([load(offsets[tap] + row * row_stride) for tap in members])
                for i, x in enumerate(inputs):
                    w = packed.load(w_at + (number * dot.group + i) * lanes, lanes)
                    totals[i] = dot.accumulate(totals[i], x, w)
        return [concatenate(totals) for totals in sums]

    written = sum(view.dtype.itemsize for view in problem.epilogue.outputs) * problem.channels
    pixel_bytes = 2 * abs(row_stride) * taps.dtype.itemsize + written
    weight_bytes = len(offsets) * problem.channels * weights.dtype.itemsize
    emit_tiles(
        kernel, problem, Tiling(rows, lanes, lanes, pixel_bytes, weight_bytes, order), accumulate
    )
