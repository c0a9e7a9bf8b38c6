"""The depthwise kernel. Its dot products run over taps, so it interleaves the inputs of a group."""

from collections.abc import Sequence
from functools import cache
from math import prod

import numpy as np

from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error
from qdialect.ir.extents import Extent
from qdialect.ir.integer_math import ceil_div
from qdialect.lowering.kernels.contraction import Contraction, ContractionKernel, Tile, Wish
from qdialect.lowering.kernels.kernel import Kernel
from qdialect.lowering.kernels.tiles import Tiling, emit_tiles
from qdialect.lowering.machine import Machine
from qdialect.lowering.qk.views import number, numbers, typical
from qdialect.lowering.vector.emitter import Index, Value, concatenate, integer

MAX_LANES = 64
"""The last block of channels is read whole, up to this many."""

MAX_TAPS = 64
"""The taps are unrolled; a larger window goes to the matmul kernel."""
_MAX_ROWS = 32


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


def channel_order(lanes: int, group: int) -> list[int]:
    """The channel in each lane of the sums. Interleaving is cheapest within blocks of 16 bytes."""
    if group == 1:
        return list(range(lanes))
    order: list[int] = np.arange(lanes).reshape(-1, group, 4).transpose(1, 0, 2).ravel().tolist()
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


def _groups(problem: Contraction) -> list[list[int]]:
    return tap_groups(numbers(problem.taps.shape), problem.dot.group)


class DepthwiseKernel(ContractionKernel):
    """Its vectors run along the channels of the input and of the result alike."""

    name = "depthwise"

    def obstacle(self, problem: Contraction, machine: Machine) -> str | None:
        if problem.x.strides[-1] != 1 or problem.batch_rank:
            return "each channel must read the next element of the input"
        sizes = (*problem.taps.shape, problem.channels)
        if not all(isinstance(size, int) for size in sizes) or typical(problem.depth) > MAX_TAPS:
            return f"it needs a static number of channels, and up to {MAX_TAPS} taps"
        return "the weights must be constant" if problem.weights.constant is None else None

    def choose_tile(self, problem: Contraction, machine: Machine, wish: Wish) -> Tile:
        dot, channels = problem.dot, number(problem.channels)
        registers = sorted({min(size, machine.vector_bytes) for size in (16, 32, MAX_LANES)})
        widths = [max(size // dot.x.itemsize, 1) for size in registers]
        # A wider register does more at once, but the last block of channels may leave it half
        # empty.
        lanes = wish.lanes or min(
            reversed(widths), key=lambda n: ceil_div(channels, n) * (n + 1.5 * widths[0])
        )
        # More pixels share more loads, but the last tile of a row repeats some.
        row = problem.with_pixels_merged().pixels[-1]
        width = row if isinstance(row, int) else 1
        choices = range(1, min(width, max(20 // len(_groups(problem)), 1)) + 1)
        rows = wish.rows or min(choices, key=lambda rows: ceil_div(width, rows) * (rows + 0.7))
        least_lanes = 1 if dot.group == 1 else 4 * dot.group
        if not least_lanes <= lanes <= MAX_LANES:
            raise Error(f"this kernel takes from {least_lanes} to {MAX_LANES} lanes, not {lanes}")
        if rows > min(width, _MAX_ROWS) or wish.vectors not in (None, 1):
            raise Error(f"this kernel's tile is up to {min(width, _MAX_ROWS)} pixels by 1 vector")
        return Tile(rows, 1, lanes)

    def packed_shape(self, problem: Contraction, tile: Tile) -> Sequence[Extent]:
        blocks = ceil_div(problem.channels, tile.lanes)
        return [blocks, len(_groups(problem)), tile.lanes, problem.dot.group]

    def pack(self, problem: Contraction, machine: Machine, tile: Tile, weights: Array) -> Array:
        dot, channels = problem.dot, len(weights)
        # A short group is filled up with one more tap, whose weight is 0.
        by_tap = np.pad(weights.reshape(channels, -1), [(0, -channels % tile.lanes), (0, 1)])
        members = [[*group, *[-1] * (dot.group - len(group))] for group in _groups(problem)]
        by_block = by_tap.reshape(-1, tile.lanes, by_tap.shape[1])
        # [blocks, lanes, groups, members], and then the groups before the lanes.
        grouped = by_block[:, channel_order(tile.lanes, dot.group)][:, :, members]
        dtype = weights.dtype if machine.core.is_memory_scarce else dot.w
        return np.ascontiguousarray(grouped.transpose(0, 2, 1, 3), dtype)

    def reads_beyond_input(self, problem: Contraction, tile: Tile) -> bool:
        return problem.channels % tile.lanes != 0

    def work(self, problem: Contraction) -> Extent:
        return 3 * problem.multiply_adds

    def emit(self, kernel: Kernel, problem: Contraction, tile: Tile) -> None:
        problem = problem.with_pixels_merged()
        dot, taps, weights, lanes = problem.dot, problem.taps, problem.weights, tile.lanes
        packed, groups, piece = (
            kernel.parameter(weights.buffer),
            _groups(problem),
            lanes // dot.group,
        )
        row_stride = problem.x.strides[-2]
        offsets = [
            sum(i * stride for i, stride in zip(tap, taps.strides))
            for tap in np.ndindex(*numbers(taps.shape))
        ]

        def accumulate(batch: list[Index], x_at: Index, channel: Index, bias: Value) -> list[Value]:
            @cache
            def load(offset: Extent) -> Value:
                at = x_at + channel + kernel.extent(offset)
                return dot.widen(kernel.parameter(taps.buffer).load(at, lanes), taps.dtype)

            w_at = kernel.offset(weights, [channel // lanes])
            initial = [bias.part(start, piece) for start in range(0, lanes, piece)]
            sums = [initial.copy() for _ in range(tile.rows)]
            for row, totals in enumerate(sums):
                for position, group in enumerate(groups):
                    # A missing tap has the weight 0, so any input will do.
                    members = [*group, *group[-1:] * (dot.group - len(group))]
                    inputs = _interleave([load(offsets[tap] + row * row_stride) for tap in members])
                    for i, x in enumerate(inputs):
                        w = packed.load(w_at + (position * dot.group + i) * lanes, lanes)
                        totals[i] = dot.accumulate(totals[i], x, dot.widen(w, weights.dtype))
            return [concatenate(totals) for totals in sums]

        read = 2 * abs(typical(row_stride)) * taps.dtype.itemsize
        weight_bytes = len(offsets) * number(problem.channels) * weights.dtype.itemsize
        order = channel_order(lanes, dot.group)
        pixel_bytes = read + number(problem.output_bytes)
        tiling = Tiling(tile.rows, lanes, lanes, pixel_bytes, weight_bytes, order)
        emit_tiles(kernel, problem, tiling, accumulate)
