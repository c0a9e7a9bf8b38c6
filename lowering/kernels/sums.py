"""The inner loop of a matmul: the sums of one register tile.

Each step broadcasts one group of inputs for every row of the tile, and takes its dot product with
one vector of weights for every vector of channels.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from xdsl.dialects.builtin import i32

from qdialect.ir.dtypes import DType
from qdialect.ir.extents import Extent
from qdialect.lowering.kernels.dots import Dot
from qdialect.lowering.kernels.kernel import Kernel
from qdialect.lowering.qk.views import View, number, volume
from qdialect.lowering.vector import qv
from qdialect.lowering.vector.emitter import Index, Value, concatenate

_UNROLLED_PRODUCTS = 96
"""A run of no more products than this is written out."""
_BUSY_SUMS = 14
"""With so many sums, one step hides the cost of a loop's turn. With fewer, a turn takes two."""


@dataclass(frozen=True)
class Source:
    """Where a tile reads its input: the loops of one sum, and the distance between its rows."""

    buffer: Value
    dtype: DType
    counts: Sequence[Extent]
    strides: Sequence[Extent]
    row_stride: Extent

    @staticmethod
    def staged(scratch: Value, dot: Dot, depth: int) -> "Source":
        """Rows of `depth` elements, one after the other."""
        return Source(scratch, dot.x, [depth // dot.group], [dot.group], depth)


InitialSums = Callable[[Index], Value]
"""What the sums of a row start from, by the row's number in its tile."""


@dataclass(frozen=True)
class TileSums:
    kernel: Kernel
    dot: Dot
    source: Source
    rows: int
    lanes: int
    weights: View
    """[vectors of channels, ..., lanes, group]"""
    fetches_ahead: bool = field(default=False, kw_only=True)
    """Whether to ask for the weights of the next tile of channels, which are in no near cache."""

    def __call__(
        self, x_at: Index, w_at: Index, channel: Index, lanes: int, initial: InitialSums
    ) -> Sequence[Value]:
        """The sums of each row, for `lanes` channels from `channel` on."""
        starts, rows = range(0, lanes, self.lanes), list(map(initial, range(self.rows)))
        vectors = [row.part(start, self.lanes) for row in rows for start in starts]
        sums = self.add_products(x_at, w_at + self.channel_offset(channel), vectors)
        return [concatenate(sums[i : i + len(starts)]) for i in range(0, len(sums), len(starts))]

    def begin(self) -> None:
        """Before the first tile of a kernel."""

    def end(self) -> None:
        """After its last."""

    # The layout of the weights.

    def channel_offset(self, channel: Index) -> Index:
        return channel // self.lanes * self.kernel.extent(self.weights.strides[0])

    @property
    def step_stride(self) -> Extent:
        return self.lanes * self.dot.group

    def load_weights(self, at: Index, count: int) -> Sequence[Value]:
        """One step's weights, for `count` vectors of channels."""
        kernel, weights, size = self.kernel, self.weights, self.lanes * self.dot.group
        starts = (at + kernel.extent(i * weights.strides[0]) for i in range(count))
        loaded = (kernel.parameter(weights.buffer).load(start, size) for start in starts)
        return [self.dot.widen(vector, weights.dtype) for vector in loaded]

    # The loops.

    def add_products(self, x_at: Index, w_at: Index, sums: Sequence[Value]) -> Sequence[Value]:
        """`sums` has a vector for each row and each vector of channels, row by row."""
        return self._walk(0, x_at, w_at, sums)

    def _walk(self, axis: int, x_at: Index, w_at: Index, sums: Sequence[Value]) -> Sequence[Value]:
        kernel, counts = self.kernel, self.source.counts
        count, x_stride = map(kernel.extent, (counts[axis], self.source.strides[axis]))
        w_stride = kernel.extent(volume(counts[axis + 1 :]) * self.step_stride)

        def inner(i: Index, sums: Sequence[Value]) -> Sequence[Value]:
            return self._walk(axis + 1, x_at + i * x_stride, w_at + i * w_stride, sums)

        if axis < len(counts) - 1:
            return kernel.fold(0, count, 1, sums, inner)
        if (longest := self.dot.longest_block) is None:
            return self._run(x_at, w_at, count, sums)

        def block(i: Index, totals: Sequence[Value]) -> Sequence[Value]:
            length = kernel.least(longest, count - i)
            run = partial(self._run, x_at + i * x_stride, w_at + i * w_stride, length)
            return self.dot.add_block(totals, run)

        return kernel.fold(0, count, longest, sums, block)

    def _run(
        self, x_at: Index, w_at: Index, count: Index, sums: Sequence[Value]
    ) -> Sequence[Value]:
        """`count` steps along the last axis."""
        kernel = self.kernel
        x_stride, w_stride = map(kernel.extent, (self.source.strides[-1], self.step_stride))
        unroll = 2 if len(sums) < _BUSY_SUMS else 1
        if isinstance(count, int) and count * len(sums) <= _UNROLLED_PRODUCTS:
            unroll = max(count, 1)

        def steps(length: int, i: Index, sums: Sequence[Value]) -> Sequence[Value]:
            for step in range(length):
                sums = self.step(x_at + i * x_stride, w_at + i * w_stride, sums, step)
            return sums

        looped = count if unroll == 1 else count - count % unroll
        sums = kernel.fold(0, looped, unroll, sums, partial(steps, unroll))
        return sums if unroll == 1 else kernel.fold(looped, count, 1, sums, partial(steps, 1))

    def step(self, x_at: Index, w_at: Index, sums: Sequence[Value], step: int = 0) -> list[Value]:
        kernel, dot = self.kernel, self.dot
        w_at += kernel.extent(step * self.step_stride)
        vectors = self.load_weights(w_at, len(sums) // self.rows)
        if self.fetches_ahead:
            self._fetch_next(w_at, len(vectors), step)
        x_offsets = (row * self.source.row_stride + step * dot.group for row in range(self.rows))
        inputs = (self._broadcast(x_at + kernel.extent(offset)) for offset in x_offsets)
        totals = iter(sums)
        return [dot.accumulate(next(totals), x, w) for x in inputs for w in vectors]

    def _fetch_next(self, w_at: Index, count: int, step: int) -> None:
        kernel, weights = self.kernel, self.weights
        step_bytes = number(self.step_stride) * weights.dtype.itemsize
        if step * step_bytes % kernel.machine.core.cache_line == 0:
            for vector in range(count, 2 * count):
                ahead = kernel.extent(vector * weights.strides[0])
                qv.prefetch(kernel.parameter(weights.buffer), w_at + ahead)

    def _broadcast(self, at: Index) -> Value:
        dot, x = self.dot, self.source
        if dot.group == 1:
            return dot.widen(x.buffer.load(at), x.dtype).splat(self.lanes)
        group = dot.widen(x.buffer.load(at, dot.group), x.dtype)
        return group.bitcast(i32).extract(0).splat(self.lanes).bitcast(group.element)
