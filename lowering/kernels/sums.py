"""The inner loop of a matmul: the sums of one register tile.

Each step broadcasts one group of inputs for every row of the tile, and takes its dot product with
one vector of weights for every vector of channels.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import i32

from qdialect.ir.dtypes import DType
from qdialect.lowering.kernels.dots import Dot
from qdialect.lowering.kernels.kernel import Kernel
from qdialect.lowering.qk.views import View, numbers, row_major
from qdialect.lowering.vector.emitter import Index, Value, concatenate

_UNROLLED_STEPS = 5


@dataclass(frozen=True)
class Source:
    """Where a tile reads its input: the loops of one sum, and the distance between its rows."""

    buffer: Value
    dtype: DType
    counts: Sequence[int]
    strides: Sequence[int]
    row_stride: int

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
    """[vectors of channels, ..., lanes * group]"""

    @property
    def lanes(self) -> int:
        return numbers(self.weights.shape)[-1] // self.dot.group

    def __call__(self, x_at: Index, w_at: Index, channel: Index, initial: Value) -> list[Value]:
        """The sums of each row, for the lanes of `initial` from `channel` on."""
        w_at += channel // self.lanes * numbers(self.weights.strides)[0]
        vectors = [initial.part(i, self.lanes) for i in range(0, initial.lanes, self.lanes)]
        sums = self._walk(0, x_at, w_at, vectors * self.rows)
        return [concatenate(sums[i : i + len(vectors)]) for i in range(0, len(sums), len(vectors))]

    def _walk(self, axis: int, x_at: Index, w_at: Index, sums: Sequence[Value]) -> Sequence[Value]:
        counts = self.source.counts
        count, is_last = counts[axis], axis == len(counts) - 1
        unroll = 1 if not is_last else max(count, 1) if count <= _UNROLLED_STEPS else 2
        w_stride = numbers(row_major([*counts, self.weights.shape[-1]]))[axis]

        def run(i: Index, sums: Sequence[Value], length: int = unroll) -> Sequence[Value]:
            places = x_at + i * self.source.strides[axis], w_at + i * w_stride
            if not is_last:
                return self._walk(axis + 1, *places, sums) if length else sums
            for number in range(length):
                sums = self._step(*places, sums, number)
            return sums

        looped = count - count % unroll
        return run(looped, self.kernel.fold(0, looped, unroll, sums, run), count - looped)

    def _step(self, x_at: Index, w_at: Index, sums: Sequence[Value], number: int) -> list[Value]:
        dot, packed = self.dot, self.kernel.parameter(self.weights.buffer)
        size, stride = self.lanes * dot.group, numbers(self.weights.strides)[0]
        vectors = [
            dot.widen(packed.load(w_at + (i * stride + number * size), size), self.weights.dtype)
            for i in range(len(sums) // self.rows)
        ]
        offsets = (row * self.source.row_stride + number * dot.group for row in range(self.rows))
        inputs, totals = (self._broadcast(x_at + offset) for offset in offsets), iter(sums)
        return [dot.accumulate(next(totals), x, w) for x in inputs for w in vectors]

    def _broadcast(self, at: Index) -> Value:
        dot, x = self.dot, self.source
        if dot.group == 1:
            return dot.widen(x.buffer.load(at), x.dtype).splat(self.lanes)
        group = dot.widen(x.buffer.load(at, dot.group), x.dtype)
        return group.bitcast(i32).extract(0).splat(self.lanes).bitcast(group.element)
