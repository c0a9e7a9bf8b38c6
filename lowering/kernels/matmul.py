"""The kernel of matmuls, and of convolutions whose sums run over channels."""

from collections.abc import Sequence
from functools import partial
from math import prod

from qdialect.ir.dtypes import I16
from qdialect.ir.integer_math import powers_of_two
from qdialect.lowering.kernels.dots import Dot
from qdialect.lowering.kernels.kernel import Kernel
from qdialect.lowering.kernels.sums import Source, TileSums
from qdialect.lowering.kernels.tiles import Problem, Staging, Tiling, emit_tiles
from qdialect.lowering.qk.views import View, numbers
from qdialect.lowering.targets import Target
from qdialect.lowering.vector.emitter import Index, Value

STAGED_LANES = 16
_MOST_STAGED_BYTES = 96 << 10
"""Beyond this, the widened copy would no longer stay in cache."""
_TILE_OVERHEAD = 12
"""Cycles to enter and leave a tile."""


def vector_lanes(target: Target, dot: Dot, channels: int) -> int:
    native = max(target.vector_bytes // dot.sum.itemsize, 1)
    return min(native, max(4, 1 << (channels - 1).bit_length()))


def choose_tile(target: Target, dot: Dot, width: int, vectors: int, steps: int) -> tuple[int, int]:
    """Rows and vectors of the tile that fits the registers and takes the fewest cycles.

    The model core starts two products and two loads in a cycle, and six instructions in all.
    """

    def cycles(rows: int, columns: int) -> float:
        products, loads = rows * columns, rows + columns
        instructions = products * (1 if dot.is_fused else 2) + loads + 1
        latency = 4 if dot.is_fused else 1
        step = max(products / 2, loads / 2, instructions / 6, latency) + loads / 20
        return steps * step + _TILE_OVERHEAD

    def total(tile: tuple[int, int]) -> float:
        rows, columns = tile
        return -(-width // rows) * sum(cycles(rows, n) for n in powers_of_two(vectors, columns))

    def fits(rows: int, columns: int) -> bool:
        held = columns if rows > 1 else 1
        return rows * columns + held + 2 - dot.is_fused <= target.register_count

    tiles = ((r, c) for r in range(1, min(width, 8) + 1) for c in (1, 2, 4, 8) if c <= vectors)
    return min((tile for tile in tiles if fits(*tile)), key=total)


def emit_matmul(
    kernel: Kernel, problem: Problem, taps: View, weights: View, rows: int, columns: int
) -> None:
    """`taps` walks the input of one sum; its last axis is contiguous.

    `weights` is [batches..., vectors, taps in groups..., lanes * group], zero beyond the real ones.
    """
    dot, rank, pixels = problem.dot, problem.batch_rank, prod(problem.pixels)
    *steps, size = numbers(weights.shape)[rank + 1 :]
    lanes, depth = size // dot.group, prod(steps) * dot.group
    pixel_stride = numbers(problem.x.strides)[-2]
    is_widened = dot.group > 1 and dot.x.itemsize > taps.dtype.itemsize
    is_staged = is_widened and 0 < 2 * rows * depth <= _MOST_STAGED_BYTES
    written = sum(view.dtype.itemsize for view in problem.epilogue.outputs) * problem.channels
    read = 2 * depth if is_staged else min(depth, 3 * abs(pixel_stride)) * taps.dtype.itemsize
    weight_bytes = depth * problem.channels * weights.dtype.itemsize
    tiling, staging = Tiling(rows, columns * lanes, lanes, read + written, weight_bytes), None
    if is_staged:
        tiles = min(tiling.chunk(pixels), _MOST_STAGED_BYTES // (2 * rows * depth), pixels)
        scratch = kernel.scratch(I16, tiles * rows * depth + STAGED_LANES)
        staging = Staging(
            tiles, rows * depth, partial(_stage, kernel, problem, taps, rows, scratch)
        )
        source = Source.staged(scratch, dot, depth)
    else:
        strides = [*numbers(taps.strides)[:-1], dot.group]
        source = Source(kernel.parameter(taps.buffer), taps.dtype, steps, strides, pixel_stride)
    sums = TileSums(kernel, dot, source, rows, weights.pick(range(rank, len(weights.shape))))

    def accumulate(batch: list[Index], x_at: Index, channel: Index, initial: Value) -> list[Value]:
        return sums(x_at, kernel.offset(weights, batch), channel, initial)

    emit_tiles(kernel, problem, tiling, accumulate, staging)


def _stage(
    kernel: Kernel,
    problem: Problem,
    taps: View,
    rows: int,
    scratch: Value,
    x_at: Index,
    staged_at: Index,
) -> None:
    """Widens a tile's bytes to 16 bits, so that a broadcast is only a load.

    A run is copied in whole vectors; the next one overwrites what it wrote beyond its end.
    """
    *runs, run = numbers(taps.shape)
    run += run % problem.dot.group
    x, steps = (
        kernel.parameter(taps.buffer),
        [numbers(problem.x.strides)[-2], *numbers(taps.strides)],
    )

    def copy(source: Index, destination: Index, i: Index) -> None:
        scratch.store(
            destination + i, problem.dot.widen(x.load(source + i, STAGED_LANES), taps.dtype)
        )

    def nest(
        source: Index, destination: Index, sizes: Sequence[int], strides: Sequence[int]
    ) -> None:
        if not sizes:
            kernel.unrolled(run, STAGED_LANES, partial(copy, source, destination))
            return
        inner = prod(sizes[1:]) * run
        loop = kernel.unrolled if inner <= 4 * STAGED_LANES else partial(kernel.repeat, 0)
        loop(
            sizes[0],
            1,
            lambda i: nest(
                source + i * strides[0], destination + i * inner, sizes[1:], strides[1:]
            ),
        )

    nest(x_at, staged_at, [rows, *runs], steps)
