"""The kernel of matmuls, and of convolutions whose sums run over channels."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from qdialect.ir.dtypes import I16, Array, DType
from qdialect.ir.errors import Error
from qdialect.ir.extents import Extent, exact_quotient
from qdialect.ir.integer_math import ceil_div, next_power_of_two, powers_of_two
from qdialect.lowering.kernels.contraction import (
    MAX_TILE_VECTORS,
    Contraction,
    ContractionKernel,
    Packing,
    Tile,
    Wish,
)
from qdialect.lowering.kernels.dots import Dot
from qdialect.lowering.kernels.kernel import Kernel
from qdialect.lowering.kernels.sums import Source, TileSums
from qdialect.lowering.kernels.tiles import Staging, Tiling, emit_tiles
from qdialect.lowering.kernels.widening import STAGED_LANES, WidenedTile
from qdialect.lowering.machine import Machine
from qdialect.lowering.qk.views import merge_axes, numbers, typical, volume
from qdialect.lowering.vector.emitter import Index, Value, vector

_FEW_ROWS = 2
"""With so few pixels to use them, weights are best kept narrow and widened as they are loaded."""
_FEW_PIXELS = 256
"""With so few, the wait for the first use of large weights is a notable part of the time."""
_MAX_ROWS = 16
_CYCLES_PER_LOAD = 0.05
"""A small charge, so that of two tiles with the same bottleneck the one with fewer loads wins."""
_WINDOW_ROWS = 3
"""Windows overlap, so a step to the next pixel reads about one new pixel in each such row."""


def best_tile(
    machine: Machine, dot: Dot, width: Extent, channels: Extent, depth: Extent, wish: Wish
) -> Tile:
    """The tile that fits the registers and takes the fewest cycles, for rows of `width` sums."""
    core, is_fused = machine.core, dot.is_fused(machine)
    native = max(machine.vector_bytes // dot.sum.itemsize, 1)
    lanes = wish.lanes or min(native, max(4, next_power_of_two(typical(channels))))
    pixels, vectors = typical(width), ceil_div(typical(channels), lanes)
    steps = typical(depth) // dot.group

    def cycles(rows: int, columns: int) -> float:
        products, loads = rows * columns, rows + columns
        instructions = products * (1 if is_fused else 2) + loads + 1
        weight_bytes = columns * lanes * dot.sum.itemsize
        outgrows_near_cache = rows > 1 and steps * weight_bytes > core.near_cache
        bottleneck = max(
            weight_bytes / core.middle_bytes_per_cycle if outgrows_near_cache else 0,
            products / core.products_per_cycle,
            loads / core.loads_per_cycle,
            instructions / core.instructions_per_cycle,
            core.dot_latency if is_fused else 1,
        )
        return steps * (bottleneck + loads * _CYCLES_PER_LOAD) + core.tile_overhead

    def total(tile: tuple[int, int]) -> float:
        rows, columns = tile
        across = sum(cycles(rows, part) for part in powers_of_two(vectors, columns))
        return ceil_div(pixels, rows) * across

    def fits(rows: int, columns: int) -> bool:
        held_weights = columns if rows > 1 else 1
        return rows * columns + held_weights + (1 if is_fused else 2) <= machine.register_count

    row_choices = [wish.rows] if wish.rows else range(1, min(pixels, 8) + 1)
    column_choices = [wish.vectors] if wish.vectors else [n for n in (1, 2, 4, 8) if n <= vectors]
    tiles = [(rows, columns) for rows in row_choices for columns in column_choices]
    # A researcher may ask for a tile that spills.
    rows, columns = min([tile for tile in tiles if fits(*tile)] or tiles[:1], key=total)
    if isinstance(width, int) and rows > width:
        raise Error(f"a tile of {rows} pixels is longer than a row of {width}")
    if rows > _MAX_ROWS or columns.bit_count() != 1 or rows * columns > MAX_TILE_VECTORS:
        raise Error(
            f"a tile has up to {_MAX_ROWS} pixels by a power of two vectors, and up to "
            f"{MAX_TILE_VECTORS} vectors in all, unlike [{rows}, {columns}]"
        )
    return Tile(rows, columns, lanes)


def packing_for(shape: Sequence[Extent], batch_rank: int, dot: Dot, lanes: int) -> Packing:
    """Puts the groups of weights that one step of the kernel reads side by side.

    [batches..., channels, runs..., run] becomes [batches..., vectors, runs..., steps, lanes, group]
    """
    batches, (channels, *runs, run) = shape[:batch_rank], shape[batch_rank:]
    vectors, steps = ceil_div(channels, lanes), ceil_div(run, dot.group)
    split = [*batches, vectors, lanes, *runs, steps, dot.group]
    lane_axis, group_axis = batch_rank + 1, len(split) - 1
    others = [axis for axis in range(group_axis) if axis != lane_axis]
    padded = [*batches, vectors * lanes, *runs, steps * dot.group]
    return Packing(shape, padded, split, [*others, lane_axis, group_axis])


def pack_constant(packing: Packing, weights: Array, dtype: DType) -> Array:
    given = weights.reshape(numbers(packing.given))
    widths = [(0, full - n) for full, n in zip(numbers(packing.padded), given.shape)]
    padded = np.pad(given, widths) if np.any(widths) else given
    split = np.ascontiguousarray(padded, dtype).reshape(numbers(packing.split))
    if split.size and packing.permutation[-1] == split.ndim - 1:
        # numpy moves a group several times as fast if it is one element.
        split = split.view(f"V{split.shape[-1] * split.itemsize}")
    return np.ascontiguousarray(split.transpose(packing.permutation)).view(dtype)


def normalized(problem: Contraction) -> Contraction:
    """With an input that all channels share, and with contiguous runs of taps."""
    if problem.x.strides[-1] != 0:
        # Each channel of a depthwise convolution is a batch with one channel.
        rank, pixel_axes = problem.batch_rank, range(problem.batch_rank, problem.x.rank - 1)
        order = [*range(rank), -1, *pixel_axes]
        problem = problem.rearranged(
            lambda views: [v.pick(order).with_axis(v.rank, 1, 0) for v in views]
        )
        problem = replace(problem, batch_rank=rank + 1)
    [taps] = merge_axes([problem.taps])
    taps = taps if taps.strides[-1] == 1 else taps.with_axis(taps.rank, 1, 1)
    return replace(problem.with_pixels_merged(), taps=taps)


class MatmulKernel(ContractionKernel):
    """Broadcasts a group of inputs, and takes its dot product with the weights of each lane."""

    name = "matmul"
    takes_weight_offset = True

    def obstacle(self, problem: Contraction, machine: Machine) -> str | None:
        return None

    def choose_tile(self, problem: Contraction, machine: Machine, wish: Wish) -> Tile:
        problem = normalized(problem)
        width = problem.pixels[-1]
        return best_tile(machine, problem.dot, width, problem.channels, problem.depth, wish)

    def run_time_packing(self, problem: Contraction, tile: Tile) -> Packing:
        normal = normalized(problem)
        # An axis of batches along which the weights are the same keeps its size of 1.
        batches = [
            *problem.weights.shape[: problem.batch_rank],
            *normal.batches[problem.batch_rank :],
        ]
        shape = [*batches, normal.channels, *normal.taps.shape]
        return packing_for(shape, normal.batch_rank, problem.dot, tile.lanes)

    def packed_shape(self, problem: Contraction, tile: Tile) -> Sequence[Extent]:
        problem = normalized(problem)
        packing = packing_for([problem.channels, *problem.taps.shape], 0, problem.dot, tile.lanes)
        vectors, *rest = (packing.split[axis] for axis in packing.permutation)
        return [vectors + bool(problem.weight_offset), *rest]

    def pack(self, problem: Contraction, machine: Machine, tile: Tile, weights: Array) -> Array:
        may_have_few_rows = tile.rows <= _FEW_ROWS or (
            not _always_fills(normalized(problem).pixels[-1], tile.rows)
            and weights.nbytes > machine.core.near_cache
        )
        stays_narrow = may_have_few_rows or machine.core.is_memory_scarce
        dtype = weights.dtype if stays_narrow else problem.dot.w
        packing = self.run_time_packing(problem, tile)
        packed = pack_constant(packing, weights, dtype)
        if not problem.weight_offset:
            return packed
        # One more vector of channels, whose sums are what the offset adds to every other sum.
        offsets = pack_constant(packing, np.full_like(weights, problem.weight_offset), dtype)
        axis = normalized(problem).batch_rank
        return np.concatenate([packed, offsets.take([0], axis)], axis)

    def reads_beyond_input(self, problem: Contraction, tile: Tile) -> bool:
        run = normalized(problem).taps.shape[-1]
        return problem.dot.group > 1 and exact_quotient(run, STAGED_LANES) is None

    def work(self, problem: Contraction) -> Extent:
        return 2 * problem.multiply_adds // problem.dot.group

    def emit(self, kernel: Kernel, problem: Contraction, tile: Tile) -> None:
        self.emit_with(TileSums, kernel, problem, tile)

    def emit_with(
        self, inner_loop: Callable[..., TileSums], kernel: Kernel, problem: Contraction, tile: Tile
    ) -> None:
        problem = normalized(problem)
        leading = problem.weights.shape[: -len(MatmulKernel.packed_shape(self, problem, tile))]
        if len(leading) != problem.batch_rank or any(
            own not in (1, size) for own, size in zip(leading, problem.batches)
        ):
            raise Error("the weights were packed for other batches, or for other strides of x")
        if _always_fills(width := problem.pixels[-1], tile.rows):
            _emit(inner_loop, kernel, problem, tile)
            return
        # A `?` number of rows may be too small for the tile.
        length = kernel.index(kernel.extent(width))
        with kernel.when(length.compare("sge", tile.rows)):
            _emit(inner_loop, kernel, problem, tile)
        with kernel.when(length.compare("slt", tile.rows)):
            self.emit_short_rows(inner_loop, kernel, problem, tile)

    def emit_short_rows(
        self, inner_loop: Callable[..., TileSums], kernel: Kernel, problem: Contraction, tile: Tile
    ) -> None:
        """Takes one pixel at a time."""
        wish = Wish(lanes=tile.lanes)
        one_row = best_tile(kernel.machine, problem.dot, 1, problem.channels, problem.depth, wish)
        _emit(inner_loop, kernel, problem, one_row)


def _always_fills(width: Extent, rows: int) -> bool:
    """Whether `width` is either 0 or at least `rows`, whatever the `?` sizes are."""
    if isinstance(width, int) or rows == 1:
        return True
    return len(width.terms) == 1 and width.terms[0][1] >= rows


def _emit(
    inner_loop: Callable[..., TileSums], kernel: Kernel, problem: Contraction, tile: Tile
) -> None:
    """The weights are [batches..., vectors, runs..., steps, lanes, group], padded with zeros."""
    dot, taps, core, rows = problem.dot, problem.taps, kernel.machine.core, tile.rows
    weights = problem.weights.broadcast(
        [*problem.batches, *problem.weights.shape[problem.batch_rank :]]
    )
    steps = weights.shape[problem.batch_rank + 1 : -2]
    depth, pixel_stride = typical(volume(steps)) * dot.group, problem.x.strides[-2]
    is_widened = dot.group > 1 and dot.x.itemsize > taps.dtype.itemsize
    is_static = isinstance(volume(steps), int)
    widened = WidenedTile(problem, rows) if is_widened and is_static and depth else None
    if widened and (problem.weight_offset or 2 * widened.size > core.staging_bytes):
        widened = None
    unstaged_bytes = min(depth, _WINDOW_ROWS * abs(typical(pixel_stride))) * taps.dtype.itemsize
    input_bytes = ceil_div(2 * widened.size, rows) if widened else unstaged_bytes
    pixel_bytes = input_bytes + typical(problem.output_bytes)
    weight_bytes = depth * typical(problem.channels) * weights.dtype.itemsize
    tiling = Tiling(rows, tile.vectors * tile.lanes, tile.lanes, pixel_bytes, weight_bytes)
    pixels = typical(volume(problem.pixels))
    tiles, staging = min(tiling.chunk(core, pixels), pixels), None
    if widened:
        tiles = min(tiles, core.staging_bytes // (2 * widened.size))
        scratch = kernel.scratch(I16, tiles * widened.size + STAGED_LANES)
        staging = Staging(tiles, widened.size, partial(widened.fill, kernel, scratch))
        source = widened.source(scratch)
    else:
        strides = [*taps.strides[:-1], dot.group]
        source = Source(kernel.parameter(taps.buffer), taps.dtype, steps, strides, pixel_stride)
    of_one_batch = weights.pick(range(problem.batch_rank, weights.rank))
    is_far = weight_bytes > core.middle_cache // 2 and 1 < rows < pixels <= _FEW_PIXELS
    sums = inner_loop(kernel, dot, source, rows, tile.lanes, of_one_batch, fetches_ahead=is_far)

    def sum_offsets(batch: list[Index], x_at: Index, staged_at: Index) -> None:
        last = kernel.extent((of_one_batch.shape[0] - 1) * tile.lanes)
        zeros = kernel.constant(0, vector(dot.element, tile.lanes))
        totals = sums(x_at, kernel.offset(weights, batch), last, tile.lanes, lambda row: zeros)
        for row, total in enumerate(totals):
            offset_sums.store(staged_at + row, total.extract(0))

    if problem.weight_offset:
        offset_sums = kernel.scratch(dot.total or dot.sum, tiles * rows)
        staging = Staging(tiles, rows, sum_offsets)

    def accumulate(
        batch: list[Index], x_at: Index, staged_at: Index, channel: Index, bias: Value
    ) -> Sequence[Value]:
        def initial(row: Index) -> Value:
            if not problem.weight_offset:
                return bias
            return bias + offset_sums.load(staged_at + row).splat(bias.lanes)

        read_at, w_at = staged_at if widened else x_at, kernel.offset(weights, batch)
        return sums(read_at, w_at, channel, bias.lanes, initial)

    sums.begin()
    emit_tiles(kernel, problem, tiling, accumulate, staging)
    sums.end()
