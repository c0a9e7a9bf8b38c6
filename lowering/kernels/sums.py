"""The inner loop of a matmul: the sums of one register tile.

Each step broadcasts one group of inputs for every row of the tile, and takes its dot product with
one vector of weights for every vector of channels.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from xdsl.dialects.builtin import i32

from qdialect.ir.dtypes import DType
from qdialect.ir.extents import Extent
from qdialect.lowering.kernels.dots import Dot
from qdialect.lowering.kernels.kernel import Kernel
from qdialect.lowering.qk.views import View, number, volume
from qdialect.lowering.vector.emitter import Index, Value, concatenate

_UNROLLED_STEPS = 5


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


@dataclass(frozen=True)
class TileSums:
    kernel: Kernel
    dot: Dot
    source: Source
    rows: int
    weights: View
    """[vectors of channels, ..., lanes, group]"""

    @property
    def lanes(self) -> int:
        return number(self.weights.shape[-2])

    def __call__(self, x_at: Index, w_at: Index, channel: Index, initial: Value) -> list[Value]:
        """The sums of each row, for the lanes of `initial` from `channel` on."""
        w_at += channel // self.lanes * self.kernel.extent(self.weights.strides[0])
        vectors = [initial.part(i, self.lanes) for i in range(0, initial.lanes, self.lanes)]
        sums = self._walk(0, x_at, w_at, vectors * self.rows)
        return [concatenate(sums[i : i + len(vectors)]) for i in range(0, len(sums), len(vectors))]

    def _walk(self, axis: int, x_at: Index, w_at: Index, sums: Sequence[Value]) -> Sequence[Value]:
        kernel, counts = self.kernel, self.source.counts
        count, is_last = kernel.extent(counts[axis]), axis == len(counts) - 1
        is_short = isinstance(count, int) and count <= _UNROLLED_STEPS
        unroll = 1 if not is_last else max(number(counts[axis]), 1) if is_short else 2
        x_stride = kernel.extent(self.source.strides[axis])
        w_stride = kernel.extent(volume(counts[axis + 1 :]) * self.lanes * self.dot.group)

        def run(length: int, i: Index, sums: Sequence[Value]) -> Sequence[Value]:
            places = x_at + i * x_stride, w_at + i * w_stride
            if not is_last:
                return self._walk(axis + 1, *places, sums)
            for step in range(length):
                sums = self._step(*places, sums, step)
            return sums

        looped = count if unroll == 1 else count - count % unroll
        sums = kernel.fold(0, looped, unroll, sums, partial(run, unroll))
        return sums if unroll == 1 else kernel.fold(looped, count, 1, sums, partial(run, 1))

    def _step(self, x_at: Index, w_at: Index, sums: Sequence[Value], step: int) -> list[Value]:
        kernel, dot, weights = self.kernel, self.dot, self.weights
        packed, size = kernel.parameter(weights.buffer), self.lanes * dot.group
        w_offsets = (i * weights.strides[0] + step * size for i in range(len(sums) // self.rows))
        vectors = [
            dot.widen(packed.load(w_at + kernel.extent(offset), size), weights.dtype)
            for offset in w_offsets
        ]
        x_offsets = (row * self.source.row_stride + step * dot.group for row in range(self.rows))
        inputs = (self._broadcast(x_at + kernel.extent(offset)) for offset in x_offsets)
        totals = iter(sums)
        return [dot.accumulate(next(totals), x, w) for x in inputs for w in vectors]

    def _broadcast(self, at: Index) -> Value:
        dot, x = self.dot, self.source
        if dot.group == 1:
            return dot.widen(x.buffer.load(at), x.dtype).splat(self.lanes)
        group = dot.widen(x.buffer.load(at, dot.group), x.dtype)
        return group.bitcast(i32).extract(0).splat(self.lanes).bitcast(group.element)
