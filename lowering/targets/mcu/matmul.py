"""Convolutions and matmuls whose sums each lie in one scalar register.

One pass goes along the taps for a few pixels and a few channels. At each step it loads some taps of
each pixel and of each channel, and adds their dot products to the sums. How many taps that is, and
which instruction multiplies them, is up to a subclass.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod

import numpy as np
from xdsl.dialects.builtin import i32

from qdialect.ir.dtypes import I4, I8, Array, DType
from qdialect.ir.extents import Extent
from qdialect.ir.integer_math import ceil_div, round_up
from qdialect.ir.interval import Interval
from qdialect.lowering.kernels.contraction import Contraction, Tile
from qdialect.lowering.kernels.kernel import Kernel
from qdialect.lowering.machine import Core, Machine
from qdialect.lowering.qk.views import View, number, numbers
from qdialect.lowering.targets.mcu.tiles import (
    EPILOGUE_COST,
    Block,
    Cost,
    OrderedKernel,
    as_nibbles,
    emit_in_order,
    fits_nibbles,
    normalized,
    straight,
)
from qdialect.lowering.vector.emitter import Index, Value, from_scalars

STAGING_BYTES = 6 << 10
"""The most scratch memory for a copy of one tile's input."""
_LOOP_COST = 4
_NIBBLE_SCALE = 4
"""A nibble is multiplied where it lies, in the top of a byte. That shifts the sums this far."""
_Pass = Callable[[Index, Sequence[Value]], Sequence[Value]]
"""From the first channel and the sums so far to the sums with the products of those channels."""


@dataclass(frozen=True)
class Walk:
    """The loops of one sum: runs of adjacent taps, each covered by steps."""

    runs: View
    """Where each run starts."""
    length: int
    """The taps in a run."""
    width: int
    """The taps in a step."""
    tail: int
    """The width of a narrower last step, or 0. It may pass the end of the run."""

    @property
    def steps(self) -> int:
        """The whole steps in a run."""
        return self.length // self.width if self.tail else ceil_div(self.length, self.width)

    @property
    def padded(self) -> int:
        return self.steps * self.width + self.tail

    @property
    def run_count(self) -> int:
        return prod(numbers(self.runs.shape))

    @property
    def depth(self) -> int:
        """The weights that are stored for one channel."""
        return self.run_count * self.padded

    @property
    def step_count(self) -> int:
        return self.run_count * (self.steps + (self.tail > 0))


@dataclass(frozen=True)
class Source:
    """Where a tile reads its input."""

    buffer: Value
    dtype: DType
    row_stride: Index
    tap_stride: int = 1


@dataclass(frozen=True)
class Operands:
    """Loads for one step."""

    source: Source
    x_at: Index
    rows: int
    weights: Value
    weight_dtype: DType
    w_at: Index
    """In elements of `weights`, which holds nibbles as bytes."""
    width: int

    def inputs(self, row: int, start: int, lanes: int) -> Value:
        return self.source.buffer.load(self.x_at + (row * self.source.row_stride + start), lanes)

    def unit(
        self, position: int, lanes: int, view: Callable[[Value], Value] = lambda x: x
    ) -> Value:
        """One load of weights: a scalar or `lanes`, seen through `view`. A nibble is times 16."""
        size = max(lanes, 1)
        if self.weight_dtype != I4:
            return view(self.weights.load(self.w_at + position * size, lanes))
        both = view(self.weights.load(self.w_at + position // 2 * size, lanes))
        return (both if position % 2 else both << 4) & int("f0" * (both.bits // 8), 16)


class DotKernel(OrderedKernel):
    unrolled: int = 120
    """About the most instructions in the body of the innermost loop."""

    @abstractmethod
    def widths(self, problem: Contraction) -> Sequence[int]:
        """The numbers of taps that a step can take, from the least."""

    def pass_channels(self, tile: Tile) -> int:
        return tile.vectors

    @abstractmethod
    def step(self, operands: Operands, sums: Sequence[Value]) -> list[Value]:
        """`sums` has each channel's for the first pixel, then for the next."""

    @abstractmethod
    def step_cost(self, problem: Contraction, tile: Tile, rows: int) -> float: ...

    def arrange(self, problem: Contraction, step: Array) -> Array:
        """From the weights of a step as [..., channels, taps] to [..., loads, elements]."""
        return step

    def staged_walk(self, problem: Contraction, tile: Tile) -> Walk | None:
        """The walk over a copy of the tile's input, if one is worth making."""
        return None

    def stage(
        self, kernel: Kernel, problem: Contraction, tile: Tile
    ) -> Callable[[Index, int], Source]:
        """Takes scratch memory, and returns what copies some pixels from a place in `x` there."""
        raise NotImplementedError

    def obstacle(self, problem: Contraction, machine: Machine) -> str | None:
        if problem.x.strides[-1] != 0 and problem.channels != 1:
            return "all channels must read the same input"
        return super().obstacle(problem, machine)

    def direct_walk(self, problem: Contraction) -> Walk:
        taps = (
            problem.taps
            if problem.taps.strides[-1] == 1
            else problem.taps.with_axis(problem.taps.rank, 1, 1)
        )
        return self.walk_over(problem, taps.pick(range(taps.rank - 1)), number(taps.shape[-1]))

    def walk_over(self, problem: Contraction, runs: View, length: int) -> Walk:
        *narrow, width = self.widths(problem)
        tail = next((n for n in narrow if 0 < length % width <= n), 0)
        return Walk(runs, length, width, tail)

    def _walk(self, problem: Contraction, tile: Tile) -> Walk:
        return self.staged_walk(problem, tile) or self.direct_walk(problem)

    def _unroll(self, problem: Contraction, core: Core, tile: Tile, rows: int) -> int:
        """The steps in one turn of the innermost loop."""
        steps, cost = self._walk(problem, tile).steps, self.step_cost(problem, tile, rows)
        most = 1 if core.prefers_size else max(int(self.unrolled // cost), 1)
        if steps <= most:
            return max(steps, 1)
        return min(range(1, most + 1), key=lambda n: steps // n * _LOOP_COST + steps % n * cost)

    def _uses_nibbles(self, problem: Contraction, tile: Tile) -> bool:
        most = number(problem.depth) * Interval.of_dtype(problem.taps.dtype).magnitude * 128
        is_paired = self.pass_channels(tile) % 2 == 0
        are_narrow = problem.weights.dtype in (I4, I8) and fits_nibbles(problem.weights)
        return is_paired and most < 2**31 and are_narrow

    def tiles(self, problem: Contraction) -> Iterable[Tile]:
        tiles = list(self.register_tiles(problem))
        return [tile for tile in tiles if self._uses_nibbles(problem, tile)] or tiles

    @abstractmethod
    def register_tiles(self, problem: Contraction) -> Iterable[Tile]: ...

    def tile_cost(self, problem: Contraction, core: Core, tile: Tile, rows: int) -> Cost:
        walk, unroll = self._walk(problem, tile), self._unroll(problem, core, tile, rows)
        step, each = self.step_cost(problem, tile, rows), self.pass_channels(tile)
        run = straight(step * unroll).looped(walk.steps // unroll, _LOOP_COST)
        run += straight(step * (walk.steps % unroll + (walk.tail > 0)))
        is_looped = walk.steps > unroll or walk.run_count > 1
        one_pass = run.looped(walk.run_count, _LOOP_COST) + straight(is_looped * (rows * each + 4))

        def block(channels: int) -> Cost:
            epilogue = straight(ceil_div(channels, tile.lanes) * (rows * EPILOGUE_COST + 5))
            return sum([one_pass] * ceil_div(channels, each), epilogue)

        whole, rest = divmod(number(problem.channels), tile.vectors * tile.lanes)
        cost = block(tile.vectors * tile.lanes).looped(whole, 8) + block(rest)
        if self.staged_walk(problem, tile) is not None:
            cost += straight(4 * rows).looped(self.direct_walk(problem).step_count, _LOOP_COST)
        return cost

    def packed_shape(self, problem: Contraction, tile: Tile) -> Sequence[Extent]:
        """Only the size is as stated: the weights lie by pass, then by step, then by channel."""
        problem = normalized(problem)
        channels = round_up(problem.channels, 2 if self._uses_nibbles(problem, tile) else 1)
        return [channels, self._walk(problem, tile).depth]

    def pack(self, problem: Contraction, machine: Machine, tile: Tile, weights: Array) -> Array:
        problem = normalized(problem)
        walk, each = self._walk(problem, tile), self.pass_channels(tile)
        # A staged copy may keep the padding of each run, or close it up.
        by_run = weights.reshape(len(weights), self.direct_walk(problem).run_count, -1)
        if walk.length != by_run[0].size // walk.run_count:
            by_run = np.pad(
                by_run, [(0, 0), (0, 0), (0, walk.length // by_run.shape[1] - by_run.shape[2])]
            )
        by_run = by_run.reshape(len(weights), walk.run_count, walk.length)
        channels, depth = numbers(self.packed_shape(problem, tile))
        spare = [(0, channels - len(weights)), (0, 0), (0, walk.padded - walk.length)]
        padded, whole = np.pad(by_run, spare), channels - channels % each
        uses_nibbles = self._uses_nibbles(problem, tile)

        def lay_out(passes: Array) -> Array:
            """From [passes, channels, runs, taps]."""
            steps = []
            for start in range(0, walk.padded, walk.width):
                loads = self.arrange(
                    problem, passes[..., start : start + walk.width].swapaxes(1, 2)
                )
                loads = as_nibbles(loads) if uses_nibbles else loads
                steps.append(loads.reshape(*loads.shape[:2], -1))
            return np.concatenate(steps, axis=2).reshape(-1, depth)

        groups = padded[:whole].reshape(-1, each, *padded.shape[1:]), padded[None, whole:]
        return np.concatenate([lay_out(passes) for passes in groups if passes.size])

    def reads_beyond_input(self, problem: Contraction, tile: Tile) -> bool:
        walk = self.direct_walk(normalized(problem))
        return walk.padded > walk.length

    def emit(self, kernel: Kernel, problem: Contraction, tile: Tile) -> None:
        problem = normalized(problem)
        stage = self.staged_walk(problem, tile) and self.stage(kernel, problem, tile)

        def prepare(x_at: Index, rows: int) -> Callable[[Block], None]:
            if stage:
                source, x_at = stage(x_at, rows), 0
            else:
                stored, stride = kernel.parameter(problem.x.buffer), problem.x.strides[-2]
                source = Source(stored, problem.taps.dtype, kernel.extent(stride))
            add_pass = partial(self._pass, kernel, problem, tile, source, x_at, rows)
            return partial(self._block, tile, add_pass)

        emit_in_order(kernel, problem, tile, prepare)

    def _block(self, tile: Tile, add_pass: _Pass, block: Block) -> None:
        kernel, each = block.kernel, self.pass_channels(tile)
        is_scaled, zero = block.problem.weights.dtype == I4, kernel.constant(0, i32)
        starts_from_bias = not block.lanes and not is_scaled
        by_channel: list[Sequence[Value]] = []
        for first in range(0, block.channels, each):
            count = round_up(min(each, block.channels - first), 2 if is_scaled else 1)
            initial = [block.bias(first + i) if starts_from_bias else zero for i in range(count)]
            sums = add_pass(block.channel + first, initial * block.rows)
            by_channel += [sums[channel::count] for channel in range(count)]
        for start in block.starts:
            totals = by_channel[start]
            if block.lanes:
                pixels = zip(*by_channel[start : start + block.lanes])
                totals = [from_scalars(pixel).part(0, block.lanes) for pixel in pixels]
            if not starts_from_bias:
                bias = block.bias(start)
                totals = [(total >> _NIBBLE_SCALE * is_scaled) + bias for total in totals]
            block.finish(start, totals)

    def _pass(
        self,
        kernel: Kernel,
        problem: Contraction,
        tile: Tile,
        source: Source,
        x_at: Index,
        rows: int,
        channel: Index,
        sums: Sequence[Value],
    ) -> Sequence[Value]:
        """Adds the products of `rows` pixels, and of some channels from `channel` on."""
        walk, weights = self._walk(problem, tile), problem.weights
        unroll = self._unroll(problem, kernel.machine.core, tile, rows)
        per_element = 2 if weights.dtype == I4 else 1
        per_tap = len(sums) // rows // per_element
        w_start = (channel * walk.depth + number(weights.offset)) // per_element
        stored = kernel.parameter(weights.buffer)
        base = Operands(source, x_at, rows, stored, weights.dtype, w_start, walk.width)

        def moved(at: Operands, x_by: Index, taps: Index) -> Operands:
            return replace(at, x_at=at.x_at + x_by, w_at=at.w_at + taps * per_tap)

        def steps(at: Operands, count: int, tap: Index, sums: Sequence[Value]) -> Sequence[Value]:
            at = moved(at, tap * source.tap_stride, tap)
            for skipped in range(0, count * at.width, at.width):
                sums = self.step(moved(at, skipped * source.tap_stride, skipped), sums)
            return sums

        def run(at: Operands, sums: Sequence[Value]) -> Sequence[Value]:
            looped = (walk.steps - walk.steps % unroll) * walk.width
            sums = kernel.fold(0, looped, unroll * walk.width, sums, partial(steps, at, unroll))
            sums = steps(at, walk.steps % unroll, looped, sums)
            if walk.tail:
                sums = steps(replace(at, width=walk.tail), 1, walk.steps * walk.width, sums)
            return sums

        def nest(axis: int, at: Operands, sums: Sequence[Value]) -> Sequence[Value]:
            if axis == walk.runs.rank:
                return run(at, sums)
            count, *inner = numbers(walk.runs.shape[axis:])
            stride, taps = number(walk.runs.strides[axis]), prod(inner) * walk.padded

            def turn(i: Index, sums: Sequence[Value]) -> Sequence[Value]:
                return nest(axis + 1, moved(at, i * stride, i * taps), sums)

            return kernel.fold(0, count, 1, sums, turn)

        return nest(0, base, sums)


def over_runs(
    kernel: Kernel, runs: View, body: Callable[[Index, Index], None], *, unroll: bool
) -> None:
    """Calls `body(offset, number)` for each run."""
    shape, strides = numbers(runs.shape), numbers(runs.strides)

    def visit(position: Sequence[Index]) -> None:
        offset = sum(i * stride for i, stride in zip(position, strides))
        body(offset, sum(i * prod(shape[axis + 1 :]) for axis, i in enumerate(position)))

    if unroll:
        for position in np.ndindex(*shape):
            visit(position)
    else:
        kernel.over(shape, visit, shared=False)
