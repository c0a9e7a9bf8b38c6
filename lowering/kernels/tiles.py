"""What convolution and matmul kernels share: loops over register tiles, and the epilogue.

A tile is a few adjacent pixels by a few vectors of output channels. Its sums stay in registers from
the bias to the end of the epilogue.
"""

import itertools
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from xdsl.dialects.builtin import f32

from qdialect.ir.extents import Extent, exact_quotient
from qdialect.ir.integer_math import ceil_div, next_power_of_two, powers_of_two
from qdialect.ir.interval import Interval
from qdialect.lowering.kernels.contraction import Contraction
from qdialect.lowering.kernels.kernel import Kernel
from qdialect.lowering.machine import Core
from qdialect.lowering.qk.views import View, typical, volume
from qdialect.lowering.vector.emitter import Index, Value, concatenate, vector
from qdialect.lowering.vector.floats import Floats
from qdialect.lowering.vector.integers import Integers
from qdialect.lowering.vector.lanes import Lanes, from_memory, to_memory

_LONG_SUM = 32
"""Beside so many steps, it takes little time to store a tile's sums and load them again."""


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

    def is_weight_heavy(self, core: Core, pixels: int) -> bool:
        """Weights that outgrow the cache are read as few times as can be, and split by thread."""
        return self.weight_bytes > min(core.middle_cache, pixels * self.pixel_bytes)

    def chunk(self, core: Core, pixels: int) -> int:
        """The number of tiles that go through all the channels together."""
        budget = core.middle_cache if self.is_weight_heavy(core, pixels) else core.near_cache
        return max(budget // (self.rows * self.pixel_bytes), 4)


@dataclass(frozen=True)
class StoredSums(Sequence[Value]):
    """The sums of a tile in memory, so that a loop can take them row by row."""

    rows: int
    of_row: Callable[[Index], Value]

    def __len__(self) -> int:
        return self.rows

    def __getitem__(self, row: Any) -> Any:
        return self.of_row(range(self.rows)[row])


Accumulate = Callable[[list[Index], Index, Index, Index, Value], Sequence[Value]]
"""From the batch, the tile's place in `x` and in the staging, the first channel and the initial
sums, to the sums of each row."""


@dataclass(frozen=True)
class Staging:
    """Work on the input of a chunk's tiles, which is done once for all channels and kept."""

    tiles: int
    tile_size: int
    prepare: Callable[[list[Index], Index, Index], None]
    """Takes the batch, a tile's place in `x`, and the place for what it makes of that."""


def emit_tiles(
    kernel: Kernel,
    problem: Contraction,
    tiling: Tiling,
    accumulate: Accumulate,
    staging: Staging | None = None,
) -> None:
    """Covers the pixels with tiles that lie along their last axis, which is no shorter than one."""
    *outer, width = problem.pixels
    per_row = ceil_div(width, tiling.rows)

    def position_of(tile: Index) -> list[Index]:
        column = (tile % kernel.extent(per_row) if outer else tile) * tiling.rows
        if exact_quotient(width, tiling.rows) is None:
            # The last tile of a row overlaps the one before, so that none is partial.
            column = kernel.least(column, kernel.extent(width - tiling.rows))
        row = tile // kernel.extent(per_row) if outer else 0
        return [*kernel.unflatten(row, outer), column]

    def place_of(batch: list[Index], tile: Index) -> Index:
        return kernel.offset(problem.x, [*batch, *position_of(tile)])

    def stage(batch: list[Index], tile: Index, slot: Index) -> None:
        assert staging is not None
        staging.prepare(batch, place_of(batch, tile), slot * staging.tile_size)

    def compute(block: ChannelBlock, tile: Index, slot: Index) -> None:
        places = place_of(block.batch, tile), slot * staging.tile_size if staging else 0
        sums = accumulate(block.batch, *places, block.channel, block.initial)
        is_looped = block.has_long_tiles or isinstance(sums, StoredSums)
        finish = block.finish_in_a_loop if is_looped else block.finish
        finish(position_of(tile), sums)

    pixels = typical(volume(problem.pixels))
    chunk = staging.tiles if staging else tiling.chunk(kernel.machine.core, pixels)
    tiles = volume(outer) * per_row
    emit_chunks(kernel, problem, tiling, tiles, chunk, compute, stage if staging else None)


def emit_chunks(
    kernel: Kernel,
    problem: Contraction,
    tiling: Tiling,
    tiles: Extent,
    chunk: int,
    compute: Callable[["ChannelBlock", Index, Index], None],
    stage: Callable[[list[Index], Index, Index], None] | None,
) -> None:
    """Goes over the channels for a chunk of tiles at a time, so that the chunk stays in cache.

    `stage` and `compute` get a tile's number, and its slot within the chunk.
    """
    whole, rest = problem.channels // tiling.lanes, problem.channels % tiling.lanes
    is_weight_heavy = tiling.is_weight_heavy(kernel.machine.core, typical(tiles) * tiling.rows)
    shares_channels = is_weight_heavy and typical(whole) > 1
    is_one_chunk = isinstance(tiles, int) and tiles <= chunk

    def one_chunk(batch: list[Index], last: Index, start: Index) -> None:
        stop = last if is_one_chunk else kernel.least(start + chunk, last)

        def channels(first: Index, lanes: int, count: Index | None = None) -> None:
            block = ChannelBlock(kernel, problem, tiling, batch, first, lanes, count)
            kernel.repeat(start, stop, 1, lambda tile: compute(block, tile, tile - start))

        if stage:
            kernel.repeat(start, stop, 1, lambda tile: stage(batch, tile, tile - start))
        blocks = (
            kernel.share(kernel.extent(whole)) if shares_channels else (0, kernel.extent(whole))
        )
        kernel.repeat(*blocks, 1, lambda i: channels(i * tiling.lanes, tiling.lanes))
        with kernel.only_in_first_part() if rest and shares_channels else nullcontext():
            _last_channels(kernel, whole * tiling.lanes, rest, tiling.granule, channels)

    def batch_item(batch: list[Index]) -> None:
        count = kernel.extent(tiles)
        first, last = (0, count) if shares_channels else kernel.share(count)
        kernel.repeat(first, last, chunk, partial(one_chunk, batch, last))

    kernel.over(problem.batches, batch_item, shared=False)


def _last_channels(
    kernel: Kernel,
    first: Extent,
    count: Extent,
    granule: int,
    body: Callable[[Index, int, Index | None], None],
) -> None:
    """Calls `body(first, lanes, count)` for the channels that fill no whole tile."""
    start = kernel.extent(first)
    if not isinstance(count, int):
        kernel.along(kernel.extent(count), granule, lambda i, n, tail: body(start + i, n, tail))
        return
    # LLVM moves vectors of other lengths than powers of two lane by lane.
    vectors = ceil_div(count, granule)
    for lanes in (n * granule for n in powers_of_two(vectors, next_power_of_two(vectors))):
        body(start, lanes, count if count < lanes else None)
        start, count = start + lanes, count - lanes


class ChannelBlock:
    """The tiles of one range of channels. What depends only on the channel is loaded once."""

    def __init__(
        self,
        kernel: Kernel,
        problem: Contraction,
        tiling: Tiling,
        batch: list[Index],
        channel: Index,
        lanes: int,
        count: Index | None,
    ) -> None:
        self.kernel, self.problem = kernel, problem
        self.batch, self.channel, self.lanes, self.count = batch, channel, lanes, count
        self.order = list(tiling.order or range(lanes))
        self.together = max(kernel.machine.vector_bytes // lanes, 1)
        """Rows go through the epilogue together until they fill a register with bytes."""
        origin: list[Index] = [0] * len(problem.pixels)
        self.fixed = {
            id(view): self.load(view, origin, 0)
            for view in problem.extras
            if all(n == 1 or not s for n, s in zip(problem.pixels, view.strides[len(batch) :]))
        }
        self.initial = kernel.constant(0, vector(problem.dot.element, lanes))
        self.bias = problem.bias and self.load(problem.bias, origin, 0)
        # A float bias goes in last, as in the evaluator: it would be lost among large terms.
        if self.bias and not self.bias.is_float:
            self.initial = self.bias.resize(self.initial.bits, signed=True)

    @property
    def has_long_tiles(self) -> bool:
        """Whether the sums are long, or the epilogue also takes in another tensor."""
        steps = typical(self.problem.depth) // self.problem.dot.group
        return steps >= _LONG_SUM or len(self.fixed) < len(self.problem.extras)

    def place(self, view: View, position: list[Index], row: int) -> Index:
        start = self.kernel.offset(view, [*self.batch, *position, self.channel])
        return start + self.kernel.extent(row * view.strides[-2])

    def load(self, view: View, position: list[Index], row: int) -> Value:
        at = self.place(view, position, row)
        return self.kernel.load_raw(view, at, self.lanes, self.count).shuffle(self.order)

    def finish(self, position: list[Index], sums: Sequence[Value]) -> None:
        """Runs the epilogue on each row's sums, and stores the results."""
        ends = itertools.accumulate(powers_of_two(len(sums), self.together), initial=0)
        in_order = np.argsort(self.order).tolist()
        for rows in itertools.starmap(range, itertools.pairwise(ends)):
            arguments = [
                self.as_lanes(concatenate([sums[row] for row in rows])),
                *(self.gather(view, position, rows) for view in self.problem.extras),
            ]
            results = self.problem.epilogue(self.kernel, arguments, len(rows) * self.lanes)
            for view, result in zip(self.problem.outputs, results):
                raw = to_memory(result, view.dtype)
                for i, row in enumerate(rows):
                    stored = raw.shuffle([i * self.lanes + lane for lane in in_order])
                    self.kernel.store_raw(view, self.place(view, position, row), stored, self.count)

    def finish_in_a_loop(self, position: list[Index], sums: Sequence[Value]) -> None:
        """As `finish`, with one copy of the epilogue, on which LLVM spends most of its time."""
        kernel, dot, lanes = self.kernel, self.problem.dot, self.lanes
        turns, rest = divmod(len(sums), self.together)
        if not isinstance(sums, StoredSums):
            if turns < 2 or rest or kernel.machine.core.is_memory_scarce:
                self.finish(position, sums)
                return
            waiting = kernel.scratch(dot.total or dot.sum, len(sums) * lanes)
            for row, total in enumerate(sums):
                waiting.store(row * lanes, total)
            sums = StoredSums(len(sums), lambda row: waiting.load(row * lanes, lanes))
        *outer, column = position

        def some_rows(count: int, first: Index) -> None:
            self.finish(
                [*outer, column + first], [sums.of_row(first + row) for row in range(count)]
            )

        kernel.repeat(0, len(sums) - rest, self.together, partial(some_rows, self.together))
        if rest:
            some_rows(rest, len(sums) - rest)

    def gather(self, view: View, position: list[Index], rows: range) -> Lanes:
        parts = [self.fixed.get(id(view)) or self.load(view, position, row) for row in rows]
        return from_memory(concatenate(parts), view.dtype, view.buffer.known)

    def as_lanes(self, sums: Value) -> Lanes:
        if sums.is_float:
            if self.bias:
                sums += self.bias.convert("extf", sums.element).part(0, sums.lanes)
            return Floats.computed(sums.convert("truncf", f32))
        return Integers.of(sums, self.problem.sums or Interval.of_dtype(self.problem.result))
