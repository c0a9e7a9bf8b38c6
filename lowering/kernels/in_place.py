"""A matmul of a few rows, whose weights arrive at run time and are read where they lie."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qdialect.ir import dtypes
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error
from qdialect.ir.extents import Extent, exact_quotient
from qdialect.lowering.kernels.contraction import Contraction, ContractionKernel, Tile, Wish
from qdialect.lowering.kernels.interleaving import channel_order, interleaved
from qdialect.lowering.kernels.kernel import Kernel
from qdialect.lowering.kernels.matmul import best_tile
from qdialect.lowering.kernels.sums import Source, TileSums
from qdialect.lowering.kernels.tiles import Tiling, emit_tiles
from qdialect.lowering.machine import Machine
from qdialect.lowering.qk.views import typical, volume
from qdialect.lowering.vector import qv
from qdialect.lowering.vector.emitter import Index, Value, concatenate, interleave

_FEW_ROWS = 8
"""With more, a packed copy of the weights repays the time that it takes to make."""
_ROWS_AHEAD = 16
"""The kernel walks down columns, where the CPU does not fetch ahead by itself."""


class InPlaceKernel(ContractionKernel):
    """Like the matmul kernel, but it interleaves the weights of a group as it loads them."""

    name = "in_place"

    def obstacle(self, problem: Contraction, machine: Machine) -> str | None:
        weights, taps = problem.weights, problem.taps
        if weights.buffer.constant is not None or dtypes.bits(weights.dtype) < 8:
            return "the weights must be whole bytes that arrive at run time"
        is_matmul = taps.strides == (1,) and problem.x.strides[-1] == 0
        if not is_matmul or weights.rank != problem.batch_rank + 2 or weights.strides[-2] != 1:
            return "it needs a matmul whose weights are contiguous along the result's columns"
        if exact_quotient(problem.depth, problem.dot.group) is None or problem.dot.group > 2:
            return "it takes the products singly or in whole pairs"
        widest = machine.vector_bytes // problem.dot.sum.itemsize
        if not weights.buffer.has_slack and exact_quotient(problem.channels, widest or 1) is None:
            return "the columns must fill whole vectors"
        is_static = isinstance(problem.with_pixels_merged().pixels[-1], int)
        return None if is_static else "it needs a static number of rows"

    def is_worthwhile(self, problem: Contraction, machine: Machine) -> bool:
        return typical(volume(problem.pixels)) <= _FEW_ROWS

    def choose_tile(self, problem: Contraction, machine: Machine, wish: Wish) -> Tile:
        width = problem.with_pixels_merged().pixels[-1]
        tile = best_tile(machine, problem.dot, width, problem.channels, problem.depth, wish)
        if tile.lanes > max(machine.vector_bytes // problem.dot.sum.itemsize, 1):
            raise Error("this kernel's vectors must fit a register")
        return tile

    def packed_shape(self, problem: Contraction, tile: Tile) -> None:
        return None

    def pack(self, problem: Contraction, machine: Machine, tile: Tile, weights: Array) -> Array:
        return weights

    def reads_beyond_input(self, problem: Contraction, tile: Tile) -> bool:
        return False

    def work(self, problem: Contraction) -> Extent:
        return 3 * problem.multiply_adds

    def emit(self, kernel: Kernel, problem: Contraction, tile: Tile) -> None:
        problem = problem.with_pixels_merged()
        dot, x, rank = problem.dot, problem.x, problem.batch_rank
        weights = problem.weights.broadcast([*problem.batches, *problem.weights.shape[rank:]])
        steps = [problem.depth // dot.group]
        source = Source(kernel.parameter(x.buffer), x.dtype, steps, [dot.group], x.strides[-2])
        sums = _InPlaceSums(kernel, dot, source, tile.rows, tile.lanes, weights.pick([-2, -1]))
        depth = typical(problem.depth)
        pixel_bytes = depth * x.dtype.itemsize + typical(problem.output_bytes)
        weight_bytes = depth * typical(problem.channels) * weights.dtype.itemsize
        tiling = Tiling(tile.rows, tile.vectors * tile.lanes, tile.lanes, pixel_bytes, weight_bytes)

        def accumulate(
            batch: list[Index], x_at: Index, slot: Index, channel: Index, initial: Value
        ) -> Sequence[Value]:
            w_at = kernel.offset(weights, batch)
            return sums(x_at, w_at, channel, initial.lanes, lambda row: initial)

        emit_tiles(kernel, problem, tiling, accumulate)


@dataclass(frozen=True)
class _InPlaceSums(TileSums):
    """Its weights are [channels, depth]."""

    def channel_offset(self, channel: Index) -> Index:
        return channel

    @property
    def step_stride(self) -> Extent:
        return self.dot.group * self.weights.strides[-1]

    def _is_reordered(self, count: int) -> bool:
        """Whether vectors are paired in the cheap way, which leaves the channels out of order."""
        return self.dot.group == 2 and count % 2 == 0 and self.lanes % 4 == 0

    def add_products(self, x_at: Index, w_at: Index, sums: Sequence[Value]) -> Sequence[Value]:
        if not self._is_reordered(len(sums) // self.rows):
            return super().add_products(x_at, w_at, sums)

        def shuffled(vectors: Sequence[Value], order: Sequence[int]) -> list[Value]:
            pairs = (concatenate(pair).shuffle(order) for pair in zip(vectors[::2], vectors[1::2]))
            return [pair.part(start, self.lanes) for pair in pairs for start in (0, self.lanes)]

        order = channel_order(2 * self.lanes, 2)
        totals = super().add_products(x_at, w_at, shuffled(sums, order))
        return shuffled(totals, np.argsort(order).tolist())

    def load_weights(self, at: Index, count: int) -> Sequence[Value]:
        kernel, dot, weights = self.kernel, self.dot, self.weights
        stored, size = kernel.parameter(weights.buffer), self.lanes * dot.group
        row_stride = kernel.extent(weights.strides[-1])
        starts = [at + k * row_stride for k in range(dot.group)]
        line = kernel.machine.core.cache_line // weights.dtype.itemsize
        for start, column in itertools.product(starts, range(0, count * self.lanes, line)):
            qv.prefetch(stored, start + column + _ROWS_AHEAD * row_stride)

        def rows(column: int, lanes: int) -> list[Value]:
            return [dot.widen(stored.load(s + column, lanes), weights.dtype) for s in starts]

        if self._is_reordered(count):
            return [
                w for i in range(0, count * self.lanes, size) for w in interleaved(rows(i, size))
            ]
        first, *second = rows(0, count * self.lanes)
        grouped = interleave(first, *second) if second else first
        return [grouped.part(i * size, size) for i in range(count)]
