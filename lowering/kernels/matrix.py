"""A matmul whose tiles a matrix unit sums. The weights are packed as for any other."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from xdsl.dialects.builtin import DenseArrayBase, IntegerAttr, i64

from qdialect.ir.dtypes import I8, I32, U8
from qdialect.ir.errors import Error
from qdialect.ir.extents import Extent
from qdialect.ir.integer_math import ceil_div, next_power_of_two
from qdialect.lowering.kernels.contraction import Contraction, Tile, Wish
from qdialect.lowering.kernels.kernel import Kernel
from qdialect.lowering.kernels.matmul import MatmulKernel, normalized
from qdialect.lowering.kernels.sums import InitialSums, TileSums
from qdialect.lowering.kernels.tiles import StoredSums
from qdialect.lowering.machine import Machine
from qdialect.lowering.qk.views import number, numbers, typical
from qdialect.lowering.vector.emitter import Index, Value
from qdialect.lowering.vector.matrix_ops import (
    LANES,
    ROWS,
    VECTORS,
    MatrixDotOp,
    MatrixShapeOp,
)

_LEAST_ROWS, _LEAST_RUN = 3, 20
"""The unit takes about as long for a few rows, or for a short run, as for a whole register."""
_LEAST_MULTIPLY_ADDS = 1 << 18
"""Vectors do so many in the time that it takes to ready the unit."""


class MatrixKernel(MatmulKernel):
    name = "matrix"

    def obstacle(self, problem: Contraction, machine: Machine) -> str | None:
        types = problem.dot.x, problem.dot.w, problem.taps.dtype, problem.weights.dtype
        if types != (U8, I8, U8, I8):
            return "it multiplies only uint8 inputs by int8 weights"
        problem = normalized(problem)
        fixed = (
            *problem.taps.shape,
            *problem.taps.strides,
            *problem.x.strides[-2:],
            problem.channels,
        )
        if not (problem.depth and all(isinstance(extent, int) for extent in fixed)):
            return "it needs sums whose lengths and strides are known"
        return None

    def is_worthwhile(self, problem: Contraction, machine: Machine) -> bool:
        problem = normalized(problem)
        return (
            machine.has_matrix_unit
            and typical(problem.pixels[-1]) >= _LEAST_ROWS
            and number(problem.taps.shape[-1]) >= _LEAST_RUN
            and typical(problem.multiply_adds) >= _LEAST_MULTIPLY_ADDS
        )

    def choose_tile(self, problem: Contraction, machine: Machine, wish: Wish) -> Tile:
        width = normalized(problem).pixels[-1]
        vectors = min(next_power_of_two(ceil_div(number(problem.channels), LANES)), VECTORS)
        # The tiles of a row are equally long, so that the last overlaps little.
        rows = ceil_div(width, ceil_div(width, ROWS)) if isinstance(width, int) and width else ROWS
        tile = Tile(wish.rows or rows, wish.vectors or vectors, wish.lanes or LANES)
        most_rows = min(width, ROWS) if isinstance(width, int) else ROWS
        if tile.rows > most_rows or tile.vectors not in (1, 2, VECTORS) or tile.lanes != LANES:
            raise Error(
                f"a tile of this kernel has up to {most_rows} pixels by 1, 2 or {VECTORS} vectors "
                f"of {LANES} lanes"
            )
        return tile

    def work(self, problem: Contraction) -> Extent:
        return super().work(problem) // 4

    def emit(self, kernel: Kernel, problem: Contraction, tile: Tile) -> None:
        self.emit_with(_MatrixSums, kernel, problem, tile)

    def emit_short_rows(
        self, inner_loop: Callable[..., TileSums], kernel: Kernel, problem: Contraction, tile: Tile
    ) -> None:
        in_vectors = MatmulKernel()
        usual = in_vectors.choose_tile(problem, kernel.machine, Wish(lanes=tile.lanes))
        in_vectors.emit(kernel, problem, usual)


def _integers(**values: Extent) -> dict[str, Any]:
    return {name: IntegerAttr(number(value), i64) for name, value in values.items()}


class _MatrixSums(TileSums):
    @cached_property
    def _stored(self) -> Value:
        return self.kernel.scratch(I32, self.rows * VECTORS * LANES)

    def begin(self) -> None:
        shape = _integers(rows=self.rows, steps=self.source.counts[-1])
        MatrixShapeOp.emit(None, self._stored, **shape)

    def end(self) -> None:
        MatrixShapeOp.emit(None, self._stored, **_integers(rows=0, steps=0))

    def __call__(
        self, x_at: Index, w_at: Index, channel: Index, lanes: int, initial: InitialSums
    ) -> Sequence[Value]:
        kernel, source = self.kernel, self.source
        *runs, steps = numbers(source.counts)
        sizes = _integers(rows=self.rows, vectors=lanes // LANES, steps=steps)
        strides = _integers(row_stride=source.row_stride, vector_stride=self.weights.strides[0])
        MatrixDotOp.emit(
            None,
            self._stored,
            source.buffer,
            kernel.index(x_at),
            kernel.parameter(self.weights.buffer),
            kernel.index(w_at + self.channel_offset(channel)),
            runs=DenseArrayBase.from_list(i64, runs),
            run_strides=DenseArrayBase.from_list(i64, numbers(source.strides[:-1])),
            **sizes,
            **strides,
        )

        def of_row(row: Index) -> Value:
            return initial(row) + self._stored.load(row * (VECTORS * LANES), lanes)

        return StoredSums(self.rows, of_row)
