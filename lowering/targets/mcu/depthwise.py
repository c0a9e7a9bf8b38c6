"""Depthwise convolutions, in 32-bit scalars or in vectors of such lanes along the channels.

Neighbouring pixels share most of their inputs. So a tile goes along each row of its windows, loads
each input once, and multiplies it by every weight that meets it.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, partial
from math import prod

import numpy as np

from qdialect.ir.dtypes import I4, I8, U8, Array
from qdialect.ir.extents import Extent
from qdialect.ir.integer_math import ceil_div, round_up
from qdialect.lowering.kernels.contraction import Contraction, Tile
from qdialect.lowering.kernels.kernel import Kernel
from qdialect.lowering.machine import Core, Machine
from qdialect.lowering.qk.views import number, numbers, typical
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
from qdialect.lowering.vector.emitter import Index, Value

_LONGEST_ROW = 64
"""A row of the window is unrolled."""
_UNROLLED_TAPS = 12
"""In a window with more, the rows are a loop."""


def _meetings(problem: Contraction, rows: int) -> dict[Extent, list[tuple[int, int]]]:
    """By the offset of each input in one row of the windows, the pixels and taps that use it."""
    found = defaultdict(list)
    for row in range(rows):
        for tap in range(number(problem.taps.shape[-1])):
            found[row * problem.x.strides[-2] + tap * problem.taps.strides[-1]].append((row, tap))
    return dict(sorted(found.items(), key=lambda item: typical(item[0])))


def _is_unrolled(problem: Contraction, core: Core) -> bool:
    return number(problem.depth) <= _UNROLLED_TAPS and not core.prefers_size


def _uses_nibbles(problem: Contraction) -> bool:
    return problem.weights.dtype in (I4, I8) and fits_nibbles(problem.weights)


def _row_pitch(problem: Contraction) -> int:
    """The weights that are stored for one row of a window. Nibbles come in pairs."""
    return round_up(number(problem.taps.shape[-1]), 2 if _uses_nibbles(problem) else 1)


class SlidingKernel(OrderedKernel):
    def __init__(self, name: str, *, lanes: int, registers: int) -> None:
        """The `registers` are those that can hold sums and weights."""
        self.name, self.lanes, self.registers = name, lanes, registers

    def obstacle(self, problem: Contraction, machine: Machine) -> str | None:
        if problem.x.strides[-1] != 1:
            return "each channel must read the next element of the input"
        if obstacle := super().obstacle(problem, machine):
            return obstacle
        is_short = number(normalized(problem).taps.shape[-1]) <= _LONGEST_ROW
        return None if is_short else f"a row of the window has up to {_LONGEST_ROW} taps"

    def tiles(self, problem: Contraction) -> Iterable[Tile]:
        def fits(rows: int) -> bool:
            meetings = list(_meetings(problem, rows).values())
            # A weight is held from the first input that it meets to the last.
            spans = defaultdict(list)
            for turn, uses in enumerate(meetings):
                for _, tap in uses:
                    spans[tap].append(turn)
            held = max(
                sum(s[0] <= t <= s[-1] for s in spans.values()) for t in range(len(meetings))
            )
            return rows + held <= self.registers

        return [Tile(rows, 1, self.lanes) for rows in range(1, 9) if rows == 1 or fits(rows)]

    def tile_cost(self, problem: Contraction, core: Core, tile: Tile, rows: int) -> Cost:
        *outer, taps = numbers(problem.taps.shape)
        products = rows * taps * (2 if self.lanes > 1 else 1)
        row = straight(len(_meetings(problem, rows)) + taps + products)
        is_unrolled = _is_unrolled(problem, core)
        window = sum([row] * prod(outer), Cost()) if is_unrolled else row.looped(prod(outer), 4)
        block = window + straight(rows * EPILOGUE_COST + 5)
        whole, rest = divmod(number(problem.channels), self.lanes)
        return block.looped(whole, 8) + (block if rest else Cost())

    def packed_shape(self, problem: Contraction, tile: Tile) -> Sequence[Extent]:
        problem = normalized(problem)
        rows = prod(numbers(problem.taps.shape[:-1]))
        return [ceil_div(problem.channels, tile.lanes), rows, _row_pitch(problem), tile.lanes]

    def pack(self, problem: Contraction, machine: Machine, tile: Tile, weights: Array) -> Array:
        blocks, rows, pitch, lanes = shape = numbers(self.packed_shape(problem, tile))
        by_row = weights.reshape(len(weights), rows, -1)
        padded = np.pad(by_row, [(0, -len(weights) % lanes), (0, 0), (0, pitch - by_row.shape[2])])
        loads = padded.reshape(blocks, lanes, rows, pitch).transpose(0, 2, 3, 1)
        stored = as_nibbles(loads) if _uses_nibbles(problem) else np.ascontiguousarray(loads)
        return stored.reshape(shape)

    def reads_beyond_input(self, problem: Contraction, tile: Tile) -> bool:
        return problem.channels % tile.lanes != 0

    def emit(self, kernel: Kernel, problem: Contraction, tile: Tile) -> None:
        emit_in_order(kernel, normalized(problem), tile, lambda x_at, _: partial(_block, x_at))


def _block(x_at: Index, block: Block) -> None:
    kernel, problem, lanes = block.kernel, block.problem, block.lanes
    taps, weights = problem.taps, problem.weights
    inputs, packed = kernel.parameter(taps.buffer), kernel.parameter(weights.buffer)
    *outer, _ = numbers(taps.shape)
    size, per_byte = max(lanes, 1), 2 if weights.dtype == I4 else 1
    pitch = _row_pitch(problem) // per_byte

    def add_row(x_at: Index, w_at: Index, sums: Sequence[Value]) -> Sequence[Value]:
        load = cache(lambda unit: packed.load(w_at + unit * size, lanes).resize(32, signed=True))

        def weight(tap: int) -> Value:
            stored: Value = load(tap // per_byte)
            return stored if per_byte == 1 else stored >> 4 if tap % 2 else stored << 28 >> 28

        totals = list(sums)
        for offset, uses in _meetings(problem, block.rows).items():
            x = inputs.load(x_at + kernel.extent(offset), lanes).resize(32, signed=taps.dtype != U8)
            for row, tap in uses:
                totals[row] += x * weight(tap)
        return totals

    def nest(axis: int, x_at: Index, w_at: Index, sums: Sequence[Value]) -> Sequence[Value]:
        if axis == len(outer):
            return add_row(x_at, w_at, sums)

        def turn(i: Index, sums: Sequence[Value]) -> Sequence[Value]:
            w_by = i * (prod(outer[axis + 1 :]) * pitch * size)
            return nest(axis + 1, x_at + i * number(taps.strides[axis]), w_at + w_by, sums)

        if not _is_unrolled(problem, kernel.machine.core):
            return kernel.fold(0, outer[axis], 1, sums, turn)
        for i in range(outer[axis]):
            sums = turn(i, sums)
        return sums

    w_at = block.channel * (prod(outer) * pitch) + number(weights.offset) // per_byte
    block.finish(0, nest(0, x_at + block.channel, w_at, [block.bias(0)] * block.rows))
