"""The matmul of the DSP extension, whose `smlad` adds two products of 16-bit halves.

`sxtb16` widens bytes 0 and 2 of a word to such halves, or with a rotation bytes 1 and 3. Weights
stay bytes, and are widened once for all pixels of a tile. Inputs are widened once for all channels,
into scratch memory.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial

from xdsl.dialects.builtin import i16, i32

from qdialect.ir.dtypes import I16, U8, Array
from qdialect.lowering.kernels.contraction import Contraction, Tile
from qdialect.lowering.kernels.kernel import Kernel
from qdialect.lowering.targets.mcu.cortex_m import intrinsic
from qdialect.lowering.targets.mcu.matmul import (
    STAGING_BYTES,
    DotKernel,
    Operands,
    Source,
    Walk,
    over_runs,
)
from qdialect.lowering.vector.emitter import Index, Value, vector

SMLAD, SXTB16, UXTB16 = (intrinsic(name, "dsp") for name in ("smlad", "sxtb16", "uxtb16"))
_WIDTH = 4
_REGISTERS = 14


def _word(four_bytes: Value) -> Value:
    return four_bytes.emitter.pure("vector.bitcast", vector(i32, 1), four_bytes).extract(0)


def _halves(word: Value, odd: int, *, signed: bool = True) -> Value:
    rotated = word.shift_right_unsigned(8) | word << 24 if odd else word
    return word.emitter.call_intrinsic(SXTB16 if signed else UXTB16, i32, rotated)


class SmladKernel(DotKernel):
    name = "smlad"

    def widths(self, problem: Contraction) -> Sequence[int]:
        return [_WIDTH]

    def register_tiles(self, problem: Contraction) -> Iterable[Tile]:
        """Beside the sums: two pairs of weights, one of inputs, two pointers and a count."""
        for rows in range(1, 9):
            for channels in (1, 2, 4):
                tile = Tile(rows, channels, 1)
                is_widened = problem.taps.dtype == I16 or self.staged_walk(problem, tile)
                held = (channels - 2 if channels > 2 and rows > 1 else 0) + (
                    0 if is_widened else rows
                )
                if rows * channels + held + 6 <= _REGISTERS:
                    yield tile

    def step_cost(self, problem: Contraction, tile: Tile, rows: int) -> float:
        is_widened = problem.taps.dtype == I16 or self.staged_walk(problem, tile)
        per_channel = 2 if problem.weights.dtype == I16 else 3
        return (
            2 * rows * tile.vectors + per_channel * tile.vectors + (2 if is_widened else 3) * rows
        )

    def arrange(self, problem: Contraction, step: Array) -> Array:
        """Pairs of taps: the first pair of each channel, and then the second."""
        *outer, channels, _ = step.shape
        taps = [[0, 1], [2, 3]] if problem.taps.dtype == I16 else [[0, 2], [1, 3]]
        pairs = step[..., taps].swapaxes(-3, -2).reshape(*outer, 2 * channels, 2)
        if step.dtype == I16:
            return pairs
        return pairs.reshape(*outer, channels, 2, 2).swapaxes(-1, -2).reshape(step.shape)

    def step(self, operands: Operands, sums: Sequence[Value]) -> list[Value]:
        channels, dtype = len(sums) // operands.rows, operands.source.dtype
        x_word = cache(lambda row: _word(operands.inputs(row, 0, _WIDTH)))
        w_word = cache(lambda position: operands.unit(position, _WIDTH, _word))

        def inputs(row: int, half: int) -> Value:
            if dtype == I16:
                return _word(operands.inputs(row, 2 * half, 2))
            return _halves(x_word(row), half, signed=dtype != U8)

        @cache
        def weights(pair: int) -> Value:
            if operands.weight_dtype == I16:
                return operands.unit(pair, 2, _word)
            return _halves(w_word(pair // 2), pair % 2)

        totals = list(sums)
        for half in range(2):
            for row in range(operands.rows):
                x = inputs(row, half)
                for channel in range(channels):
                    w, i = weights(half * channels + channel), row * channels + channel
                    totals[i] = x.emitter.call_intrinsic(SMLAD, i32, x, w, totals[i])
        return totals

    def staged_walk(self, problem: Contraction, tile: Tile) -> Walk | None:
        direct = self.direct_walk(problem)
        fits = 2 * tile.rows * direct.depth <= STAGING_BYTES
        if tile.rows == 1 or problem.taps.dtype == I16 or not fits:
            return None
        return self.walk_over(problem, direct.runs.pick([]), direct.depth)

    def stage(
        self, kernel: Kernel, problem: Contraction, tile: Tile
    ) -> Callable[[Index, int], Source]:
        """The copy is [steps, pixels, taps], so that one pointer and short offsets reach it all."""
        walk, stored = self.direct_walk(problem), kernel.parameter(problem.x.buffer)
        scratch = kernel.scratch(I16, tile.rows * walk.depth)
        row_stride, is_signed = kernel.extent(problem.x.strides[-2]), problem.taps.dtype != U8

        def copy(x_at: Index, rows: int) -> Source:
            def step(source: Index, destination: Index, tap: Index) -> None:
                for row in range(rows):
                    word = _word(stored.load(source + tap + row * row_stride, _WIDTH))
                    for half in range(2):
                        pair = _halves(word, half, signed=is_signed).splat(1).bitcast(i16)
                        scratch.store(destination + tap * rows + (row * _WIDTH + 2 * half), pair)

            def run(offset: Index, number: Index) -> None:
                places = x_at + offset, number * (walk.padded * rows)
                kernel.repeat(0, walk.padded, _WIDTH, partial(step, *places))

            over_runs(kernel, walk.runs, run, unroll=False)
            return Source(scratch, I16, _WIDTH, rows)

        return copy
