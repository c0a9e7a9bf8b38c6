"""Helium, the vector extension of the Cortex-M55 and M85: its rules, and its matmul."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache

from xdsl.dialects.builtin import i8, i16, i32

from qdialect.ir.dtypes import I8, I16, U8
from qdialect.ir.integer_math import round_up
from qdialect.lowering.kernels.contraction import Contraction, Tile
from qdialect.lowering.kernels.kernel import Kernel
from qdialect.lowering.targets.mcu.cortex_m import CORTEX_M, intrinsic
from qdialect.lowering.targets.mcu.matmul import (
    STAGING_BYTES,
    DotKernel,
    Operands,
    Source,
    Walk,
    over_runs,
)
from qdialect.lowering.targets.target import registers_of
from qdialect.lowering.vector import qv
from qdialect.lowering.vector.emitter import Index, Value, concatenate, vector

LANES = 4
"""Of 32 bits."""
_BYTES = 16
VMLADAVA = {n: intrinsic(f"mve.vmldava.v{n}i{128 // n}", "mve") for n in (4, 8, 16)}
VQRDMULH = intrinsic("mve.vqrdmulh.v4i32", "mve")
VSHL = intrinsic("mve.vshl.vector.v4i32.v4i32", "mve")
VQMOVN = {
    32: intrinsic("mve.vqmovn.v8i16.v4i32", "mve"),
    16: intrinsic("mve.vqmovn.v16i8.v8i16", "mve"),
}


def _call(name: str, type: object, operands: Sequence[Value], flags: Sequence[int] = ()) -> Value:
    emitter = operands[0].emitter
    constants = (emitter.constant(flag, i32) for flag in flags)
    return emitter.call_intrinsic(name, type, *operands, *constants)  # type: ignore[arg-type]


def _by_register(function: Callable[..., Value], *operands: Value) -> Value:
    pieces = zip(*(registers_of(operand, _BYTES) for operand in operands))
    return concatenate([function(*piece) for piece in pieces]).part(0, operands[0].lanes)


@CORTEX_M.rule("qv.high_product", "i32 i32 i32", needs="mve")
def high_product(op: qv.HighProductOp, a: Value, b: Value) -> Value:
    return _by_register(lambda x, y: _call(VQRDMULH, x.type, [x, y]), a, b)


@CORTEX_M.rule("qv.rounding_shift", "i32 i32 i32", needs="mve")
def rounding_shift(op: qv.RoundingShiftOp, x: Value, count: Value) -> Value:
    """`vrshl` shifts right by a negative count. Its flags: not saturating, rounding, signed."""
    return _by_register(lambda a, n: _call(VSHL, a.type, [a, 0 - n], [0, 1, 0]), x, count)


@CORTEX_M.rule("qv.saturating_narrow", "i32 i8, i32 u8", needs="mve")
def narrow(op: qv.SaturatingNarrowOp, x: Value) -> Value:
    """`vqmovnb` saturates into the low half of each lane, and needs no register for bounds."""

    def in_low_bytes(words: Value) -> Value:
        halves = _call(VQMOVN[32], vector(i16, 8), [words.bitcast(i16), words], [0, 0, 0])
        flags = [op.unsigned is not None, 0, 0]
        return _call(VQMOVN[16], vector(i8, 16), [halves.bitcast(i8), halves], flags).bitcast(i32)

    return _by_register(in_low_bytes, x).resize(8)


class VmladavKernel(DotKernel):
    """`vmladava` adds the dot product of two vectors to a scalar, in one of 7 registers.

    So the sums of a vector of channels may take several passes.
    """

    name = "vmladav"
    unrolled = 48

    def widths(self, problem: Contraction) -> Sequence[int]:
        """A load widens 4 or 8 elements to fill the vector."""
        are_signed_bytes = problem.taps.dtype == I8 and problem.weights.dtype != I16
        return [4, 8, 16] if are_signed_bytes else [4, 8]

    def register_tiles(self, problem: Contraction) -> Iterable[Tile]:
        return [Tile(rows, 1, LANES) for rows in (1, 2, 3)]

    def pass_channels(self, tile: Tile) -> int:
        return LANES if tile.rows == 1 else 2

    def step_cost(self, problem: Contraction, tile: Tile, rows: int) -> float:
        channels = self.pass_channels(tile)
        return rows * channels + rows + channels

    def step(self, operands: Operands, sums: Sequence[Value]) -> list[Value]:
        channels, width = len(sums) // operands.rows, operands.width
        bits, is_signed = 8 * _BYTES // width, operands.source.dtype != U8
        x = cache(lambda row: operands.inputs(row, 0, width).resize(bits, signed=is_signed))
        w = cache(lambda channel: operands.unit(channel, width).resize(bits, signed=True))
        # The flags are: signed, adding, and not exchanging lanes.
        flags = [sums[0].like(0)] * 3
        return [
            _call(VMLADAVA[width], i32, [*flags, total, x(i // channels), w(i % channels)])
            for i, total in enumerate(sums)
        ]

    def staged_walk(self, problem: Contraction, tile: Tile) -> Walk | None:
        """Short runs leave most of a vector empty, so a copy puts them end to end."""
        direct = self.direct_walk(problem)
        closed = self.walk_over(problem, direct.runs.pick([]), direct.run_count * direct.length)
        saved = (direct.step_count - closed.step_count) * problem.channels
        fits = tile.rows * closed.depth * problem.taps.dtype.itemsize <= STAGING_BYTES
        return closed if isinstance(saved, int) and saved > direct.step_count and fits else None

    def stage(
        self, kernel: Kernel, problem: Contraction, tile: Tile
    ) -> Callable[[Index, int], Source]:
        """A run is copied in whole steps; the next one overwrites what it wrote beyond its end."""
        walk, dtype = self.direct_walk(problem), problem.taps.dtype
        pitch = round_up(walk.run_count * walk.length, walk.width) + walk.width
        stored = kernel.parameter(problem.x.buffer)
        scratch = kernel.scratch(dtype, tile.rows * pitch)
        row_stride = kernel.extent(problem.x.strides[-2])

        def copy(x_at: Index, rows: int) -> Source:
            def run(offset: Index, number: Index) -> None:
                def step(width: int, tap: Index) -> None:
                    for row in range(rows):
                        taps = stored.load(x_at + offset + tap + row * row_stride, width)
                        scratch.store(number * walk.length + tap + row * pitch, taps)

                whole = walk.steps * walk.width
                kernel.repeat(0, whole, walk.width, lambda tap: step(walk.width, tap))
                if walk.tail:
                    step(walk.tail, whole)

            is_short = walk.run_count <= 4 and not kernel.machine.core.prefers_size
            over_runs(kernel, walk.runs, run, unroll=is_short)
            return Source(scratch, dtype, pitch)

        return copy
