"""What the kernels of microcontrollers share: the order of their loops, and the epilogue.

They go through the pixels in order, and finish all channels of a tile before the next. So a layer
can write over the input that it has passed.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import ClassVar

import numpy as np
from xdsl.dialects.builtin import i32

from qdialect.ir.dtypes import I4, I8, I16, I32, U8, Array
from qdialect.ir.errors import Error
from qdialect.ir.extents import Extent
from qdialect.ir.interval import Interval
from qdialect.lowering.kernels.contraction import Contraction, ContractionKernel, Tile, Wish
from qdialect.lowering.kernels.kernel import Kernel
from qdialect.lowering.machine import Core, Machine
from qdialect.lowering.qk.views import View, merge_axes, number, typical, volume
from qdialect.lowering.vector.emitter import Index, Value, vector
from qdialect.lowering.vector.integers import Integers
from qdialect.lowering.vector.lanes import from_memory

EPILOGUE_COST = 7
"""About the instructions that scale and store one sum, or one vector of sums."""
_MAX_ROWS = 16


@dataclass(frozen=True)
class Cost:
    """Estimates, in instructions."""

    executed: float = 0
    stored: float = 0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.executed + other.executed, self.stored + other.stored)

    def looped(self, turns: int, overhead: int) -> "Cost":
        """Of a loop around this code. A single turn needs none."""
        extra = overhead if turns > 1 else 0
        return Cost(turns * (self.executed + extra), (self.stored + extra) * (turns > 0))

    def rank(self, core: Core) -> float:
        """An instruction in flash is worth this many executed ones."""
        return self.executed + self.stored * (20_000 if core.prefers_size else 60)


def straight(instructions: float) -> Cost:
    return Cost(instructions, instructions)


def fits_nibbles(weights: View) -> bool:
    return Interval.of_array(np.asarray(weights.constant)).within(Interval.of_dtype(I4))


def as_nibbles(units: Array) -> Array:
    """[..., units, bytes] in 4 bits. Two units share their bytes: the first has the low halves."""
    pairs = units.reshape(*units.shape[:-2], -1, 2, units.shape[-1])
    return np.ascontiguousarray(pairs.swapaxes(-1, -2)).astype(I4)


def normalized(problem: Contraction) -> Contraction:
    """With as few axes of pixels and of taps as can be."""
    [taps] = merge_axes([problem.taps])
    return replace(problem.with_pixels_merged(), taps=taps)


class OrderedKernel(ContractionKernel):
    """Sums in 32 bits, with constant weights."""

    keeps_pixel_order: ClassVar = True

    def obstacle(self, problem: Contraction, machine: Machine) -> str | None:
        taps, weights = problem.taps, problem.weights
        if weights.constant is None or problem.batch_rank:
            return "the weights must be constant, and the same for all pixels"
        are_narrow = taps.dtype in (I8, U8, I16) and weights.dtype in (I4, I8, I16)
        if problem.dot.sum != I32 or not are_narrow:
            return "it takes factors of up to 16 bits, and sums of up to 32"
        sizes = (problem.channels, *taps.shape, *taps.strides, problem.x.strides[-1])
        if not all(isinstance(size, int) for size in sizes) or 0 in taps.shape:
            return "it needs static numbers of channels and of taps"
        return None

    def work(self, problem: Contraction) -> Extent:
        return problem.multiply_adds

    def tiles(self, problem: Contraction) -> Iterable[Tile]:
        """Those that fit the registers."""
        raise NotImplementedError

    def tile_cost(self, problem: Contraction, core: Core, tile: Tile, rows: int) -> Cost:
        """Of all channels for `rows` pixels: the tile's, or fewer at the end of a row."""
        raise NotImplementedError

    def choose_tile(self, problem: Contraction, machine: Machine, wish: Wish) -> Tile:
        problem = normalized(problem)
        *outer, width = problem.pixels
        most_rows = min(width, _MAX_ROWS) if isinstance(width, int) else 1

        def rank(tile: Tile) -> float:
            whole, rest = divmod(typical(width), tile.rows)
            row = self.tile_cost(problem, machine.core, tile, tile.rows).looped(whole, 6)
            row += self.tile_cost(problem, machine.core, tile, rest) if rest else Cost()
            return row.looped(typical(volume(outer)), 8).rank(machine.core)

        possible = [tile for tile in self.tiles(problem) if tile.rows <= most_rows]
        wanted = [tile for tile in possible if all(w in (None, n) for w, n in zip(wish, tile))]
        if not wanted:
            shapes = ", ".join(f"[{tile.rows}, {tile.vectors}]" for tile in possible)
            raise Error(f"here this kernel takes {possible[0].lanes} lanes, and the tiles {shapes}")
        return min(wanted, key=rank)


@dataclass(frozen=True)
class Block:
    """Some pixels of one row by some channels, whose sums are in registers together."""

    kernel: Kernel
    problem: Contraction
    position: Sequence[Index]
    """Of the first pixel."""
    rows: int
    channel: Index
    channels: int
    lanes: int
    """0 for scalars."""

    @property
    def starts(self) -> range:
        """The first channel of each vector, counted from the block's."""
        return range(0, self.channels, max(self.lanes, 1))

    def _count(self, start: int) -> int | None:
        return self.channels - start if self.channels - start < self.lanes else None

    def _place(self, view: View, row: int, start: int) -> Index:
        first = self.kernel.offset(view, [*self.position, self.channel])
        return first + self.kernel.extent(row * view.strides[-2] + start * view.strides[-1])

    def _load(self, view: View, row: int, start: int) -> Value:
        return self.kernel.load_raw(
            view, self._place(view, row, start), self.lanes, self._count(start)
        )

    def bias(self, start: int) -> Value:
        if self.problem.bias is None:
            return self.kernel.constant(0, vector(i32, self.lanes))
        return self._load(self.problem.bias, 0, start).resize(32, signed=True)

    def finish(self, start: int, sums: Iterable[Value]) -> None:
        """Runs the epilogue on each pixel's sums for one vector of channels, and stores them."""
        problem, load = self.problem, cache(self._load)
        reach = problem.sums or Interval.of_dtype(problem.result)
        for row, total in enumerate(sums):
            extras = [
                from_memory(load(v, row if v.strides[-2] else 0, start), v.dtype, v.buffer.known)
                for v in problem.extras
            ]
            arguments = [Integers.of(total, reach), *extras]
            results = problem.epilogue(self.kernel, arguments, self.lanes)
            for view, result in zip(problem.outputs, results):
                self.kernel.store(view, self._place(view, row, start), result, self._count(start))


def emit_in_order(
    kernel: Kernel,
    problem: Contraction,
    tile: Tile,
    prepare: Callable[[Index, int], Callable[[Block], None]],
) -> None:
    """`prepare(place in x, pixels)` starts on a tile, and returns what computes a block of it."""
    *outer, width = problem.pixels
    channels, step = number(problem.channels), tile.vectors * tile.lanes
    lanes = tile.lanes if tile.lanes > 1 else 0
    # Rows that run backward are counted down instead. LLVM would add the large offset of the last
    # row to the small one of each access, where it no longer fits the instruction.
    is_backward = bool(outer) and isinstance(outer[0], int) and typical(problem.x.strides[0]) < 0
    if is_backward:
        problem = problem.rearranged(lambda views: [view.flipped(0) for view in views])

    def pixels(position: list[Index], rows: int, column: Index) -> None:
        position = [*position, column]
        compute = prepare(kernel.offset(problem.x, position), rows)

        def block(count: int, channel: Index) -> None:
            compute(Block(kernel, problem, position, rows, channel, count, lanes))

        kernel.repeat(0, channels - channels % step, step, partial(block, step))
        if channels % step:
            block(channels % step, channels - channels % step)

    def row(position: list[Index]) -> None:
        rest = number(width % tile.rows) if tile.rows > 1 else 0
        whole = kernel.extent(width - rest)
        kernel.repeat(0, whole, tile.rows, partial(pixels, position, tile.rows))
        if rest:
            pixels(position, rest, whole)

    if not is_backward:
        kernel.over(outer, row, shared=False)
        return

    def rows_at(_: Index, carried: Sequence[Value]) -> list[Value]:
        kernel.over(outer[1:], lambda inner: row([carried[0], *inner]), shared=False)
        return [carried[0] - 1]

    kernel.fold(0, number(outer[0]), 1, [kernel.index(number(outer[0]) - 1)], rows_at)
