"""The depthwise kernel. Its dot products run over taps, so it interleaves the inputs of a group."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import prod
from typing import TypeAlias

import numpy as np

from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error
from qdialect.ir.extents import Extent
from qdialect.ir.integer_math import ceil_div
from qdialect.lowering.kernels.contraction import Contraction, ContractionKernel, Tile, Wish
from qdialect.lowering.kernels.interleaving import channel_order, interleaved
from qdialect.lowering.kernels.kernel import Kernel
from qdialect.lowering.kernels.tiles import ChannelBlock, Tiling, emit_chunks
from qdialect.lowering.machine import Machine
from qdialect.lowering.qk.views import number, numbers, typical, volume
from qdialect.lowering.vector.emitter import Index, Value, concatenate

MAX_LANES = 64
"""The last block of channels is read whole, up to this many."""
_MAX_UNROLLED_TAPS = 25
_MAX_PART_WIDTH = 12
_MAX_ROWS = 32

_Places: TypeAlias = tuple[Extent, ...]
"""Where the inputs of one group of taps lie, counted from the first input of a tile."""
_Inputs: TypeAlias = dict[_Places, Sequence[Value]]
"""Interleaved inputs that are in registers."""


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


@dataclass(frozen=True)
class _Window:
    """The code for one part of a window is written out. A large window is a loop over its parts."""

    shape: tuple[int, ...]
    group: int

    @staticmethod
    def of(problem: Contraction) -> "_Window":
        return _Window(numbers(problem.taps.shape), problem.dot.group)

    @cached_property
    def part(self) -> tuple[int, ...]:
        if prod(self.shape) <= _MAX_UNROLLED_TAPS:
            return self.shape
        *outer, width = self.shape
        if self.group == 1:
            # Floats take each tap once, in order, so their parts must not overlap.
            divisors = (n for n in range(_MAX_PART_WIDTH, 0, -1) if width % n == 0)
            return (*[1] * len(outer), next(divisors))
        heights = [*[1] * (len(outer) - 1), *(min(n, self.group) for n in outer[-1:])]
        return (*heights, ceil_div(width, ceil_div(width, _MAX_PART_WIDTH)))

    @property
    def counts(self) -> list[int]:
        """The parts along each axis. The last one ends with the window, so it may overlap."""
        return list(map(ceil_div, self.shape, self.part))

    @cached_property
    def groups(self) -> list[list[int]]:
        return tap_groups(self.part, self.group)

    def weight_order(self) -> Array:
        """[parts, groups, members]: taps by flat number, and -1 where the weight is to be 0."""
        taps = np.arange(prod(self.shape)).reshape(self.shape)
        members = [[*group, *[-1] * (self.group - len(group))] for group in self.groups]
        parts = []
        for position in np.ndindex(*self.counts):
            starts = map(min, np.multiply(position, self.part), np.subtract(self.shape, self.part))
            box = tuple(slice(start, start + size) for start, size in zip(starts, self.part))
            parts.append(np.append(taps[box], -1)[np.array(members)])
            taps[box] = -1
        return np.stack(parts)


class DepthwiseKernel(ContractionKernel):
    """Its vectors run along the channels of the input and of the result alike."""

    name = "depthwise"

    def obstacle(self, problem: Contraction, machine: Machine) -> str | None:
        if problem.x.strides[-1] != 1 or problem.batch_rank:
            return "each channel must read the next element of the input"
        if not all(isinstance(size, int) for size in (*problem.taps.shape, problem.channels)):
            return "it needs static numbers of channels and taps"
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
        row = problem.with_pixels_merged().pixels[-1]
        width = row if isinstance(row, int) else 1
        if prod(_Window.of(problem).counts) > 1:
            # Only the pixels of one tile share their inputs, and each of them holds as many.
            most = max(machine.register_count // (2 * dot.group) - 1, 1)
        else:
            most = max(machine.vector_bytes // lanes, 1)  # Their results fill a register.
        choices = range(min(width, most, 8), 0, -1)
        rows = wish.rows or min(choices, key=lambda rows: ceil_div(width, rows) * (rows + 0.7))
        least_lanes = 1 if dot.group == 1 else 4 * dot.group
        if not least_lanes <= lanes <= MAX_LANES:
            raise Error(f"this kernel takes from {least_lanes} to {MAX_LANES} lanes, not {lanes}")
        if rows > min(width, _MAX_ROWS) or wish.vectors not in (None, 1):
            raise Error(f"this kernel's tile is up to {min(width, _MAX_ROWS)} pixels by 1 vector")
        return Tile(rows, 1, lanes)

    def packed_shape(self, problem: Contraction, tile: Tile) -> Sequence[Extent]:
        window, blocks = _Window.of(problem), ceil_div(problem.channels, tile.lanes)
        return [blocks, prod(window.counts), len(window.groups), tile.lanes, problem.dot.group]

    def pack(self, problem: Contraction, machine: Machine, tile: Tile, weights: Array) -> Array:
        dot, channels = problem.dot, len(weights)
        by_tap = np.pad(weights.reshape(channels, -1), [(0, -channels % tile.lanes), (0, 1)])
        by_block = by_tap.reshape(-1, tile.lanes, by_tap.shape[1])
        by_lane = by_block[:, channel_order(tile.lanes, dot.group)]
        # [blocks, lanes, parts, groups, members], and then the lanes just before the members.
        grouped = by_lane[:, :, _Window.of(problem).weight_order()]
        dtype = weights.dtype if machine.core.is_memory_scarce else dot.w
        return np.ascontiguousarray(grouped.transpose(0, 2, 3, 1, 4), dtype)

    def reads_beyond_input(self, problem: Contraction, tile: Tile) -> bool:
        return problem.channels % tile.lanes != 0

    def work(self, problem: Contraction) -> Extent:
        return 3 * problem.multiply_adds

    def emit(self, kernel: Kernel, problem: Contraction, tile: Tile) -> None:
        _Rows(kernel, problem.with_pixels_merged(), tile).emit()


class _Rows:
    """Slides a tile along each row of pixels. Inputs that the next tile needs stay in registers."""

    def __init__(self, kernel: Kernel, problem: Contraction, tile: Tile) -> None:
        self.kernel, self.problem, self.tile = kernel, problem, tile
        self.window, stride = _Window.of(problem), problem.x.strides[-2]
        offsets = [
            sum(i * step for i, step in zip(tap, problem.taps.strides))
            for tap in np.ndindex(*self.window.part)
        ]
        # A missing tap has the weight 0, so any input will do.
        full = [[*g, *g[-1:] * (problem.dot.group - len(g))] for g in self.window.groups]
        self.places: list[list[_Places]] = [
            [tuple(offsets[tap] + row * stride for tap in group) for row in range(tile.rows)]
            for group in full
        ]
        """For each group of taps and each pixel of the tile."""
        needed = dict.fromkeys(itertools.chain(*self.places))
        ahead = {places: tuple(at + tile.rows * stride for at in places) for places in needed}
        may_carry = prod(self.window.counts) == 1
        self.carried = {a: b for a, b in ahead.items() if b in needed and may_carry}
        """For some places of a tile, what they were called in the tile before."""

    def emit(self) -> None:
        kernel, problem, lanes = self.kernel, self.problem, self.tile.lanes
        *outer, width = problem.pixels
        read = abs(typical(problem.x.strides[-2])) * problem.taps.dtype.itemsize
        pixel_bytes = 2 * read + number(problem.output_bytes)
        weight_bytes = number(volume(problem.weights.shape)) * problem.weights.dtype.itemsize
        order = channel_order(lanes, problem.dot.group)
        tiling = Tiling(typical(width), lanes, lanes, pixel_bytes, weight_bytes, order)
        chunk = tiling.chunk(kernel.machine.core, typical(volume(problem.pixels)))

        def compute(block: ChannelBlock, row: Index, slot: Index) -> None:
            self._slide(block, kernel.unflatten(row, outer))

        emit_chunks(kernel, problem, tiling, volume(outer), chunk, compute, None)

    def _slide(self, block: ChannelBlock, row: list[Index]) -> None:
        kernel, rows, group = self.kernel, self.tile.rows, self.problem.dot.group
        width = self.problem.pixels[-1]

        def start_of(column: Index) -> Index:
            return kernel.offset(self.problem.x, [*row, column, block.channel])

        def one_tile(column: Index, inputs: _Inputs) -> None:
            block.finish([*row, column], self._sums(block, start_of(column), inputs))

        def step(column: Index, held: Sequence[Value]) -> list[Value]:
            inputs = {p: held[i * group : (i + 1) * group] for i, p in enumerate(self.carried)}
            one_tile(column, inputs)
            return [x for places in self.carried.values() for x in inputs[places]]

        first = [x for places in self.carried for x in self._load(start_of(0), places)]
        rest = width % rows
        kernel.fold(0, kernel.extent(width - rest), rows, first, step)
        if rest:
            # The last tile overlaps the one before, so that none is partial.
            one_tile(kernel.extent(width - rows), {})

    def _load(self, start: Index, places: _Places) -> list[Value]:
        kernel, taps = self.kernel, self.problem.taps
        stored = kernel.parameter(taps.buffer)
        loaded = {
            at: self.problem.dot.widen(
                stored.load(start + kernel.extent(at), self.tile.lanes), taps.dtype
            )
            for at in dict.fromkeys(places)
        }
        return interleaved([loaded[at] for at in places])

    def _sums(self, block: ChannelBlock, start: Index, inputs: _Inputs) -> list[Value]:
        """For each pixel of a tile. It adds what it loads to `inputs`."""
        kernel, window, group = self.kernel, self.window, self.problem.dot.group
        weights, piece = self.problem.weights, self.tile.lanes // group
        block_number = block.channel // self.tile.lanes

        def add_part(part: Index, sums: Sequence[Value]) -> Sequence[Value]:
            position = kernel.unflatten(part, window.counts)
            axes = zip(position, window.part, window.shape)
            first_tap = [kernel.least(i * size, whole - size) for i, size, whole in axes]
            x_at = start + kernel.offset(replace(self.problem.taps, offset=0), first_tap)
            w_at = kernel.offset(weights, [block_number, part])
            return self.problem.dot.add_block(sums, partial(self._add_part, x_at, w_at, inputs))

        initial = [block.initial.part(i * piece, piece) for i in range(group)] * self.tile.rows
        sums = kernel.fold(0, prod(window.counts), 1, initial, add_part)
        return [concatenate(sums[i : i + group]) for i in range(0, len(sums), group)]

    def _add_part(
        self, x_at: Index, w_at: Index, inputs: _Inputs, sums: Sequence[Value]
    ) -> list[Value]:
        dot, weights, lanes = self.problem.dot, self.problem.weights, self.tile.lanes
        packed, sums = self.kernel.parameter(weights.buffer), list(sums)
        for position, by_pixel in enumerate(self.places):
            starts = (w_at + (position * dot.group + i) * lanes for i in range(dot.group))
            factors = [dot.widen(packed.load(at, lanes), weights.dtype) for at in starts]
            for pixel, places in enumerate(by_pixel):
                if places not in inputs:
                    inputs[places] = self._load(x_at, places)
                for i, (x, w) in enumerate(zip(inputs[places], factors), pixel * dot.group):
                    sums[i] = dot.accumulate(sums[i], x, w)
        return sums
