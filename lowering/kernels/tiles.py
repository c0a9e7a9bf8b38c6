"""What convolution and matmul kernels share: loops over register tiles, and the epilogue.

A tile is a few adjacent pixels by a few vectors of output channels. Its sums stay in registers from
the bias to the end of the epilogue.
"""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate as running
from itertools import pairwise
from math import prod

import numpy as np
from xdsl.dialects.builtin import f32

from qdialect.ir.dtypes import DType
from qdialect.ir.integer_math import powers_of_two
from qdialect.lowering.kernels.dots import Dot
from qdialect.lowering.kernels.elementwise import Body
from qdialect.lowering.kernels.kernel import Kernel
from qdialect.lowering.qk.views import View, merge_axes, numbers
from qdialect.lowering.vector.emitter import Index, Value, concatenate, vector
from qdialect.lowering.vector.floats import Floats
from qdialect.lowering.vector.integers import Integers
from qdialect.lowering.vector.lanes import Lanes, from_memory, to_memory
from qdialect.passes.analysis.interval import Interval

NEAR_CACHE, MIDDLE_CACHE = 24 << 10, 256 << 10
"""Bytes that can be counted on to stay in the first and in the second level of cache."""


@dataclass(frozen=True)
class Epilogue:
    """Element-wise work on the sums. Its views have the shape of the sums."""

    inputs: Sequence[View | None]
    """`None` stands for the sums."""
    outputs: Sequence[View]
    body: Body

    @property
    def views(self) -> list[View]:
        return [*(view for view in self.inputs if view), *self.outputs]

    def with_views(self, views: Sequence[View]) -> "Epilogue":
        rest = iter(views)
        inputs = [view and next(rest) for view in self.inputs]
        return replace(self, inputs=inputs, outputs=list(rest))


@dataclass(frozen=True)
class Problem:
    """Every view has the axes [batches..., pixels..., channels]."""

    x: View
    """Where the input of each sum starts, for the first channel."""
    bias: View | None
    epilogue: Epilogue
    batch_rank: int
    dot: Dot
    result: DType
    sums: Interval | None

    @property
    def channels(self) -> int:
        return numbers(self.x.shape)[-1]

    @property
    def pixels(self) -> tuple[int, ...]:
        return numbers(self.x.shape)[self.batch_rank : -1]

    def with_pixels_merged(self) -> "Problem":
        views = [self.x, *self.epilogue.views, *([self.bias] if self.bias else [])]
        rank = self.batch_rank
        middles = merge_axes([view.pick(range(rank, len(view.shape) - 1)) for view in views])
        x, *rest = (
            replace(
                view,
                shape=(*view.shape[:rank], *middle.shape, view.shape[-1]),
                strides=(*view.strides[:rank], *middle.strides, view.strides[-1]),
            )
            for view, middle in zip(views, middles)
        )
        bias = rest.pop() if self.bias else None
        return replace(self, x=x, bias=bias, epilogue=self.epilogue.with_views(rest))


@dataclass(frozen=True)
class Tiling:
    rows: int
    lanes: int
    """Channels in a tile."""
    granule: int
    """The last tile's channels are rounded up to a multiple of this."""
    pixel_bytes: int
    weight_bytes: int
    order: Sequence[int] | None = None
    """The channel in each lane, if they are not in order."""

    def is_weight_heavy(self, pixels: int) -> bool:
        """Weights that outgrow the cache are read as few times as can be, and split by thread."""
        return self.weight_bytes > min(MIDDLE_CACHE, pixels * self.pixel_bytes)

    def chunk(self, pixels: int) -> int:
        """The number of tiles that go through all the channels together."""
        budget = MIDDLE_CACHE if self.is_weight_heavy(pixels) else NEAR_CACHE
        return max(budget // (self.rows * self.pixel_bytes), 4)


Accumulate = Callable[[list[Index], Index, Index, Value], Sequence[Value]]
"""From the batch, the place of the input, the first channel and the initial sums, to each row's."""


@dataclass(frozen=True)
class Staging:
    """Copies the input of a chunk's tiles, once for all channels. The sums then read the copy."""

    tiles: int
    tile_size: int
    copy: Callable[[Index, Index], None]
    """From a tile's place in `x` to its place in the copy."""


def emit_tiles(
    kernel: Kernel,
    problem: Problem,
    tiling: Tiling,
    accumulate: Accumulate,
    staging: Staging | None = None,
) -> None:
    """Covers the pixels with tiles that lie along their last axis."""
    *outer, width = problem.pixels
    per_row = -(-width // tiling.rows)

    def position_of(tile: Index) -> list[Index]:
        # The last tile of a row overlaps the one before, so that none is partial.
        column = (tile % per_row if outer else tile) * tiling.rows
        position = [kernel.least(column, width - tiling.rows) if width % tiling.rows else column]
        row = tile // per_row
        for axis in reversed(range(len(outer))):
            position.insert(0, row % outer[axis] if axis else row)
            row = row // outer[axis]
        return position

    def place_of(batch: list[Index], tile: Index) -> Index:
        return kernel.offset(problem.x, [*batch, *position_of(tile)])

    def stage(batch: list[Index], tile: Index, slot: Index) -> None:
        assert staging is not None
        staging.copy(place_of(batch, tile), slot * staging.tile_size)

    def compute(block: ChannelBlock, tile: Index, slot: Index) -> None:
        source = slot * staging.tile_size if staging else place_of(block.batch, tile)
        block.finish(
            position_of(tile), accumulate(block.batch, source, block.channel, block.initial)
        )

    chunk = staging.tiles if staging else tiling.chunk(prod(problem.pixels))
    emit_chunks(
        kernel, problem, tiling, prod(outer) * per_row, chunk, compute, stage if staging else None
    )


def emit_chunks(
    kernel: Kernel,
    problem: Problem,
    tiling: Tiling,
    tiles: int,
    chunk: int,
    compute: Callable[["ChannelBlock", Index, Index], None],
    stage: Callable[[list[Index], Index, Index], None] | None,
) -> None:
    """Goes over the channels for a chunk of tiles at a time, so that the chunk stays in cache.

    `stage` and `compute` get a tile's number, and its slot within the chunk.
    """
    whole, rest = divmod(problem.channels, tiling.lanes)
    shares_channels = tiling.is_weight_heavy(tiles * tiling.rows) and whole > 1

    def one_chunk(batch: list[Index], last: Index, start: Index) -> None:
        stop = kernel.least(start + chunk, last) if tiles > chunk else last

        def channels(first: Index, count: int) -> None:
            block = ChannelBlock(kernel, problem, tiling, batch, first, count)
            kernel.repeat(start, stop, 1, lambda tile: compute(block, tile, tile - start))

        if stage:
            kernel.repeat(start, stop, 1, lambda tile: stage(batch, tile, tile - start))
        blocks = kernel.share(whole) if shares_channels else (0, whole)
        kernel.repeat(*blocks, 1, lambda i: channels(i * tiling.lanes, tiling.lanes))
        with kernel.only_in_first_part() if rest and shares_channels else nullcontext():
            channel = whole * tiling.lanes
            for vectors in powers_of_two(-(-rest // tiling.granule), tiling.lanes):
                channels(channel, min(vectors * tiling.granule, problem.channels - channel))
                channel += vectors * tiling.granule

    def batch_item(batch: list[Index]) -> None:
        first, last = (0, tiles) if shares_channels else kernel.share(tiles)
        kernel.repeat(first, last, chunk, partial(one_chunk, batch, last))

    kernel.over(problem.x.shape[: problem.batch_rank], batch_item, shared=False)


class ChannelBlock:
    """The tiles of one range of channels. What depends only on the channel is loaded once."""

    def __init__(
        self,
        kernel: Kernel,
        problem: Problem,
        tiling: Tiling,
        batch: list[Index],
        channel: Index,
        count: int,
    ) -> None:
        self.kernel, self.problem, self.tiling = kernel, problem, tiling
        self.batch, self.channel = batch, channel
        self.lanes = -(-count // tiling.granule) * tiling.granule
        self.count = None if count == self.lanes else count
        self.order = list(tiling.order or range(self.lanes))
        origin: list[Index] = [0] * len(problem.pixels)
        self.fixed = {
            id(view): self.load(view, origin, 0)
            for view in problem.epilogue.inputs
            if view
            and all(n == 1 or not s for n, s in zip(problem.pixels, view.strides[len(batch) :]))
        }
        dot = problem.dot
        self.initial = kernel.constant(0, vector(dot.element, self.lanes))
        self.bias = problem.bias and self.load(problem.bias, origin, 0)
        # A float bias goes in last, as in the evaluator: it would be lost among large terms.
        if self.bias and not self.bias.is_float:
            self.initial = self.bias.resize(self.initial.bits, signed=True)

    def place(self, view: View, position: list[Index], row: int) -> Index:
        start = self.kernel.offset(view, [*self.batch, *position, self.channel])
        return start + row * numbers(view.strides)[-2]

    def load(self, view: View, position: list[Index], row: int) -> Value:
        at = self.place(view, position, row)
        return self.kernel.load_raw(view, at, self.lanes, self.count).shuffle(self.order)

    def finish(self, position: list[Index], sums: Sequence[Value]) -> None:
        epilogue = self.problem.epilogue
        # Rows go through the epilogue together until they fill a register with bytes.
        together = max(self.kernel.target.vector_bytes // self.lanes, 1)
        in_order = np.argsort(self.order).tolist()
        for first, stop in pairwise(running([0, *powers_of_two(len(sums), together)])):
            rows = range(first, stop)
            arguments = [
                self.gather(view, position, rows)
                if view
                else self.as_lanes(concatenate(sums[first : rows.stop]))
                for view in epilogue.inputs
            ]
            for view, result in zip(
                epilogue.outputs, epilogue.body(self.kernel, arguments, len(rows) * self.lanes)
            ):
                raw = to_memory(result, view.dtype)
                for i, row in enumerate(rows):
                    stored = raw.shuffle([i * self.lanes + lane for lane in in_order])
                    self.kernel.store_raw(view, self.place(view, position, row), stored, self.count)

    def gather(self, view: View, position: list[Index], rows: range) -> Lanes:
        parts = [self.fixed.get(id(view)) or self.load(view, position, row) for row in rows]
        return from_memory(concatenate(parts), view.dtype, view.known)

    def as_lanes(self, sums: Value) -> Lanes:
        if sums.is_float:
            if self.bias:
                sums += self.bias.convert("extf", sums.element).part(0, sums.lanes)
            return Floats.computed(sums.convert("truncf", f32))
        return Integers.of(sums, self.problem.sums or Interval.of_dtype(self.problem.result))
