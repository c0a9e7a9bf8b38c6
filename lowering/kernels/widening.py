"""Widens the bytes that a tile reads to 16 bits, so that broadcasting a pair is only a load."""

from collections.abc import Sequence
from functools import partial
from math import prod

from qdialect.ir.extents import Extent
from qdialect.ir.integer_math import round_up
from qdialect.lowering.kernels.contraction import Contraction
from qdialect.lowering.kernels.kernel import Kernel
from qdialect.lowering.kernels.sums import Source
from qdialect.lowering.qk.views import numbers
from qdialect.lowering.vector.emitter import Index, Value

STAGED_LANES = 16


class WidenedTile:
    """The copy has a line for each run of taps. A line has that run for every pixel of the tile.

    Where the runs of adjacent pixels touch or overlap, they do so in the copy too.
    """

    def __init__(self, problem: Contraction, rows: int) -> None:
        self.problem, self.rows = problem, rows
        *self.runs, run = numbers(problem.taps.shape)
        self.run = round_up(run, problem.dot.group)
        stride = problem.x.strides[-2]
        self.is_dense = isinstance(stride, int) and 0 <= stride <= self.run
        self.pixel_stride = stride if isinstance(stride, int) and self.is_dense else self.run
        self.line = (rows - 1) * self.pixel_stride + self.run
        self.size = prod(self.runs) * self.line

    def source(self, scratch: Value) -> Source:
        dot, runs = self.problem.dot, self.runs
        strides = [prod(runs[axis + 1 :]) * self.line for axis in range(len(runs))]
        counts = [*runs, self.run // dot.group]
        return Source(scratch, dot.x, counts, [*strides, dot.group], self.pixel_stride)

    def fill(
        self, kernel: Kernel, scratch: Value, batch: list[Index], x_at: Index, staged_at: Index
    ) -> None:
        """It copies whole vectors; each piece overwrites what the one before wrote too far."""
        taps, dot = self.problem.taps, self.problem.dot
        x, piece = kernel.parameter(taps.buffer), self.line if self.is_dense else self.run

        def copy(source: Index, destination: Index, i: Index) -> None:
            # The last vector of a long piece ends with it, and so reads no further than a run does.
            i = kernel.least(i, max(piece - STAGED_LANES, 0))
            scratch.store(destination + i, dot.widen(x.load(source + i, STAGED_LANES), taps.dtype))

        def nest(source: Index, destination: Index, axes: Sequence[tuple[int, Extent]]) -> None:
            if not axes:
                kernel.unrolled(piece, STAGED_LANES, partial(copy, source, destination))
                return
            (count, stride), *others = axes
            inner = prod(size for size, _ in others) * piece

            def turn(i: Index) -> None:
                nest(source + i * kernel.extent(stride), destination + i * inner, others)

            loop = kernel.unrolled if inner <= 4 * STAGED_LANES else partial(kernel.repeat, 0)
            loop(count, 1, turn)

        pixels = [] if self.is_dense else [(self.rows, self.problem.x.strides[-2])]
        nest(x_at, staged_at, [*zip(self.runs, taps.strides), *pixels])
