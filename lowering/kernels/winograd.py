"""A 3x3 convolution of bytes with 16 products for each 2x2 results, where the plain sum takes 36.

This is Winograd's F(2x2, 3x3). Its weights have halves, so they are doubled along each axis and the
sums shifted right by 2; that is exact while four times a sum fits 32 bits. The transformed operands
need 16 bits, so it pays only on targets whose dot product takes 16 bits anyway.

A patch is the 4x4 inputs of 2x2 results. Here the rows of a register tile are patches.
"""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np

from qdialect.ir.dtypes import I8, I16, I32, I64, U8, Array
from qdialect.ir.errors import Error
from qdialect.ir.extents import Extent
from qdialect.ir.integer_math import ceil_div, round_up
from qdialect.lowering.kernels.contraction import Contraction, ContractionKernel, Tile, Wish
from qdialect.lowering.kernels.kernel import Kernel
from qdialect.lowering.kernels.matmul import best_tile, pack_constant, packing_for
from qdialect.lowering.kernels.sums import Source, TileSums
from qdialect.lowering.kernels.tiles import ChannelBlock, Tiling, emit_chunks
from qdialect.lowering.kernels.widening import STAGED_LANES
from qdialect.lowering.machine import Machine
from qdialect.lowering.qk.views import number, numbers, typical
from qdialect.lowering.vector.emitter import Index, Value

_WEIGHTS = np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]], np.int16)
_MOST_INPUTS = 1024
"""More would outgrow the cache."""
_LEAST_INPUTS = 12
"""Inputs are padded to a multiple of 16. With fewer, that takes the time that is saved."""


class WinogradKernel(ContractionKernel):
    name = "winograd"

    def obstacle(self, problem: Contraction, machine: Machine) -> str | None:
        x, taps = problem.x, problem.taps
        is_plain_3x3 = (
            (problem.batch_rank, x.rank, taps.rank) == (0, 4, 3)
            and taps.shape[:2] == (3, 3)
            and (*taps.strides, x.strides[-1]) == (*x.strides[1:3], 1, 0)
            and all(isinstance(n, int) and n >= 2 for n in (*x.shape[1:], taps.shape[-1]))
        )
        if not is_plain_3x3:
            return "it needs a 3x3 convolution with no stride, dilation or groups"
        if (
            problem.dot.name != "i16*i16"
            or x.dtype not in (I8, U8)
            or problem.weights.constant is None
        ):
            return "it needs bytes, constant weights and the dot i16*i16"
        if _inputs(problem) > _MOST_INPUTS:
            return f"it takes up to {_MOST_INPUTS} input channels"
        return None

    def is_worthwhile(self, problem: Contraction, machine: Machine) -> bool:
        _, height, width, channels = map(typical, problem.x.shape)
        # Its weights are larger. If they come from far, each has to serve more patches.
        is_cached = 32 * _inputs(problem) * channels <= machine.core.middle_cache
        return (
            _inputs(problem) >= _LEAST_INPUTS
            and min(height, width) >= (4 if is_cached else 6)
            and not machine.core.is_memory_scarce
            and _is_exact_for(problem.weights.constant)
        )

    def choose_tile(self, problem: Contraction, machine: Machine, wish: Wish) -> Tile:
        patches = _patch_count(problem)
        return best_tile(machine, problem.dot, patches, problem.channels, _inputs(problem), wish)

    def packed_shape(self, problem: Contraction, tile: Tile) -> Sequence[Extent]:
        steps = round_up(_inputs(problem), STAGED_LANES) // 2
        return [ceil_div(problem.channels, tile.lanes), 16, steps, tile.lanes, 2]

    def pack(self, problem: Contraction, machine: Machine, tile: Tile, weights: Array) -> Array:
        if not _is_exact_for(weights):
            raise Error("the weights are too large for the winograd kernel")
        wide = np.pad(weights.astype(I16), [(0, 0)] * 3 + [(0, -weights.shape[-1] % STAGED_LANES)])
        spread = np.einsum("ih,ohwc,jw->oijc", _WEIGHTS, wide, _WEIGHTS, optimize=True)
        packing = packing_for([len(weights), 16, wide.shape[-1]], 0, problem.dot, tile.lanes)
        return pack_constant(packing, spread, I16)

    def reads_beyond_input(self, problem: Contraction, tile: Tile) -> bool:
        return _inputs(problem) % STAGED_LANES != 0

    def work(self, problem: Contraction) -> Extent:
        return problem.multiply_adds // 2

    def emit(self, kernel: Kernel, problem: Contraction, tile: Tile) -> None:
        _emit(kernel, problem, tile)


def _is_exact_for(weights: Array | None) -> bool:
    """Whether transformed weights fit 16 bits, and four times any sum 32."""
    assert weights is not None
    sizes = np.abs(weights, dtype=I32).reshape(len(weights), -1)
    return bool(9 * sizes.max() < 2**15 and 4 * 255 * sizes.sum(1, I64).max() < 2**31)


def _inputs(problem: Contraction) -> int:
    return number(problem.taps.shape[-1])


def _patch_count(problem: Contraction) -> Extent:
    batch, height, width = problem.pixels
    return batch * ceil_div(height, 2) * ceil_div(width, 2)


def _spread(d: Sequence[Value]) -> list[Value]:
    return [d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]]


def _gather(m: Sequence[Value]) -> list[Value]:
    return [m[0] + m[1] + m[2], m[1] - m[2] - m[3]]


def _on_both_axes(
    step: Callable[[Sequence[Value]], list[Value]], element: Callable[[int], Value]
) -> list[Value]:
    """Applies `step` down the columns of a 4x4 square, then along the rows."""
    columns = [step([element(i) for i in range(column, 16, 4)]) for column in range(4)]
    return [value for row in zip(*columns) for value in step(row)]


def _emit(kernel: Kernel, problem: Contraction, shape: Tile) -> None:
    """The weights are [vectors, 16, steps, lanes, 2]."""
    dot, weights, rows, patches = problem.dot, problem.weights, shape.rows, _patch_count(problem)
    height, width = numbers(problem.pixels[1:])
    depth, tiles = 2 * number(weights.shape[2]), ceil_div(patches, rows)
    weight_bytes = 2 * prod(numbers(weights.shape))
    tiling = Tiling(rows, shape.vectors * shape.lanes, shape.lanes, 32 * depth, weight_bytes)
    cache = kernel.machine.core.middle_cache
    budget = cache if weight_bytes > 4 * cache else cache // 4
    chunk = min(max(budget // (rows * tiling.pixel_bytes), 1), typical(tiles))
    staged = kernel.scratch(I16, chunk * 16 * rows * depth)
    products = kernel.scratch(I32, 16 * rows * tiling.lanes)
    sums = TileSums(kernel, dot, Source.staged(staged, dot, depth), rows, shape.lanes, weights)

    def corner(tile: Index, row: Index) -> list[Index]:
        # Past an odd edge a patch overlaps the one before, and the last tile repeats its last.
        patch = kernel.least(tile * rows + row, kernel.extent(patches - 1))
        across, down = ceil_div(width, 2), ceil_div(height, 2)
        y, x = patch // across % down * 2, patch % across * 2
        return [patch // (across * down), kernel.least(y, height - 2), kernel.least(x, width - 2)]

    def stage(batch: list[Index], tile: Index, slot: Index) -> None:
        down, across = map(kernel.extent, problem.x.strides[1:3])

        def vector(x_at: Index, staged_at: Index) -> None:
            def load(i: int) -> Value:
                at = x_at + (i // 4 * down + i % 4 * across)
                return dot.widen(
                    kernel.parameter(problem.x.buffer).load(at, STAGED_LANES), problem.x.dtype
                )

            for i, value in enumerate(_on_both_axes(_spread, load)):
                staged.store(staged_at + i * rows * depth, value)

        def patch(row: Index) -> None:
            x_at = kernel.offset(problem.x, corner(tile, row))
            staged_at = (slot * 16 * rows + row) * depth
            kernel.repeat(0, depth, STAGED_LANES, lambda c: vector(x_at + c, staged_at + c))

        kernel.repeat(0, rows, 1, patch)

    def compute(block: ChannelBlock, tile: Index, slot: Index) -> None:
        def multiply(i: Index) -> None:
            x_at, w_at = (slot * 16 + i) * (rows * depth), kernel.offset(weights, [0, i])
            zeros = block.initial.like(0)
            found = sums(x_at, w_at, block.channel, zeros.lanes, lambda row: zeros)
            for row, value in enumerate(found):
                products.store(i * block.lanes + row * 16 * block.lanes, value)

        def finish(row: Index) -> None:
            start, (n, y, x) = row * (16 * block.lanes), corner(tile, row)
            totals = _on_both_axes(
                _gather, lambda i: products.load(start + i * block.lanes, block.lanes)
            )
            results = [(total >> 2) + block.initial for total in totals]
            block.finish([n, y, x], results[:2])
            block.finish([n, y + 1, x], results[2:])

        kernel.repeat(0, 16, 1, multiply)
        kernel.repeat(0, rows, 1, finish)

    emit_chunks(kernel, problem, tiling, tiles, chunk, compute, stage)
