"""A 3x3 convolution of bytes with 16 products for each 2x2 results, where the plain sum takes 36.

This is Winograd's F(2x2, 3x3). Its weights have halves, so they are doubled along each axis and the
sums shifted right by 2; that is exact while four times a sum fits 32 bits. The transformed operands
need 16 bits, so it pays only on targets whose dot product takes 16 bits anyway.

A patch is the 4x4 inputs of 2x2 results. Here the rows of a register tile are patches.
"""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np

from qdialect.ir.dtypes import I8, I16, I32, U8, Array
from qdialect.lowering.kernels.kernel import Kernel
from qdialect.lowering.kernels.matmul import STAGED_LANES
from qdialect.lowering.kernels.sums import Source, TileSums
from qdialect.lowering.kernels.tiles import MIDDLE_CACHE, ChannelBlock, Problem, Tiling, emit_chunks
from qdialect.lowering.qk.views import View, numbers
from qdialect.lowering.vector.emitter import Index, Value

_WEIGHTS = np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]], np.int16)
_CHANNELS = range(32, 1025)
"""With fewer inputs, the transforms take the time that is saved; more would outgrow the cache."""


def suits(problem: Problem, weights: View) -> bool:
    """For a 3x3 convolution with no stride, dilation or groups, whose pixels are not merged."""
    return (
        problem.dot.x == I16
        and problem.x.dtype in (I8, U8)
        and weights.dtype == I8
        and weights.constant is not None
        and weights.shape[-1] in _CHANNELS
        and problem.channels >= _CHANNELS.start
        and min(problem.pixels[1:]) >= 6
    )


def patch_count(problem: Problem) -> int:
    batch, height, width = problem.pixels
    return batch * -(-height // 2) * -(-width // 2)


def transformed(weights: Array) -> Array:
    """[outputs, 16, inputs padded to whole vectors], from [outputs, 3, 3, inputs]."""
    wide = np.pad(weights.astype(I16), [(0, 0)] * 3 + [(0, -weights.shape[-1] % STAGED_LANES)])
    spread = np.einsum("ih,ohwc,jw->oijc", _WEIGHTS, wide, _WEIGHTS, optimize=True)
    return np.ascontiguousarray(spread).reshape(len(weights), 16, -1)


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


def emit_winograd(kernel: Kernel, problem: Problem, weights: View, rows: int, columns: int) -> None:
    """`weights` is [vectors, 16, steps, lanes * 2], packed from `transformed`."""
    dot, (_, height, width), patches = problem.dot, problem.pixels, patch_count(problem)
    _, _, steps, size = numbers(weights.shape)
    depth, lanes, tiles = 2 * steps, size // 2, -(-patches // rows)
    tiling = Tiling(rows, columns * lanes, lanes, 32 * depth, 2 * prod(numbers(weights.shape)))
    budget = MIDDLE_CACHE if tiling.weight_bytes > 4 * MIDDLE_CACHE else MIDDLE_CACHE // 4
    chunk = min(max(budget // (rows * tiling.pixel_bytes), 1), tiles)
    staged, products = (
        kernel.scratch(I16, chunk * 16 * rows * depth),
        kernel.scratch(I32, 16 * rows * tiling.lanes),
    )
    sums = TileSums(kernel, dot, Source.staged(staged, dot, depth), rows, weights)

    def corner(tile: Index, row: Index) -> list[Index]:
        # Past an odd edge a patch overlaps the one before, and the last tile repeats its last.
        patch, across, down = (
            kernel.least(tile * rows + row, patches - 1),
            -(-width // 2),
            -(-height // 2),
        )
        y, x = patch // across % down * 2, patch % across * 2
        return [patch // (across * down), kernel.least(y, height - 2), kernel.least(x, width - 2)]

    def stage(batch: list[Index], tile: Index, slot: Index) -> None:
        _, down, across, _ = numbers(problem.x.strides)

        def vector(x_at: Index, staged_at: Index) -> None:
            def load(i: int) -> Value:
                at = x_at + (i // 4 * down + i % 4 * across)
                return dot.widen(
                    kernel.parameter(problem.x.buffer).load(at, STAGED_LANES), problem.x.dtype
                )

            for i, value in enumerate(_on_both_axes(_spread, load)):
                staged.store(staged_at + i * rows * depth, value)

        def patch(row: Index) -> None:
            x_at, staged_at = (
                kernel.offset(problem.x, corner(tile, row)),
                (slot * 16 * rows + row) * depth,
            )
            kernel.repeat(0, depth, STAGED_LANES, lambda c: vector(x_at + c, staged_at + c))

        kernel.repeat(0, rows, 1, patch)

    def compute(block: ChannelBlock, tile: Index, slot: Index) -> None:
        def multiply(i: Index) -> None:
            found = sums(
                (slot * 16 + i) * (rows * depth),
                i * (steps * size),
                block.channel,
                block.initial.like(0),
            )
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
