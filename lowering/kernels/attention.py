"""The kernel of `qk.attend`.

One unit of work is a chunk of queries, in all the heads that share one head of keys. Their scores
stay in scratch memory. A tile is a few heads of one query, since those see the same keys.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from math import inf

from xdsl.dialects.builtin import f32, f64

from qdialect.ir.dtypes import F32
from qdialect.ir.extents import Extent
from qdialect.ir.integer_math import ceil_div, round_up
from qdialect.lowering.kernels.kernel import Kernel
from qdialect.lowering.kernels.reduction import across
from qdialect.lowering.qk.views import View, number, volume
from qdialect.lowering.vector.emitter import INDEX, Index, Value, vector
from qdialect.lowering.vector.floats import Floats
from qdialect.lowering.vector.primitives import emit_body
from qdialect.ops.attention import exponential
from qdialect.ops.summation import PARTIAL_SUMS

_CHUNK_ROWS = 64
"""Pairs of a query and a head, for which the keys are transposed once."""
_SQUARE = 8
"""Keys are transposed in squares of this size."""


@dataclass(frozen=True)
class Attention:
    """The operands of a `q.attention`. The counts and the bias have been broadcast."""

    query: View
    key: View
    value: View
    counts: View
    bias: View | None
    output: View
    scale: float

    @property
    def multiply_adds(self) -> Extent:
        """If each query sees every key."""
        sizes = self.key.shape[3] + self.value.shape[3]
        return volume(self.query.shape[:3]) * self.key.shape[2] * sizes


def _transposed(rows: list[Value]) -> list[Value]:
    """Of 8 vectors of 8 lanes. Two rounds keep the halves of a vector apart, as x86 does."""
    rounds = (
        (1, [0, 8, 1, 9, 4, 12, 5, 13], 2),
        (2, [0, 1, 8, 9, 4, 5, 12, 13], 2),
        (4, [0, 1, 2, 3, 8, 9, 10, 11], 4),
    )
    for distance, low, shift in rounds:
        high, before = [lane + shift for lane in low], rows.copy()
        for i in (i for i in range(_SQUARE) if not i & distance):
            a, b = before[i], before[i + distance]
            rows[i], rows[i + distance] = a.shuffle(low, b), a.shuffle(high, b)
    return [rows[i] for i in (0, 2, 1, 3, 4, 6, 5, 7)]


class AttentionKernel:
    def __init__(self, kernel: Kernel, problem: Attention) -> None:
        self.kernel, self.problem = kernel, problem
        self.group = number(problem.query.shape[1]) // number(problem.key.shape[1])
        self.heads = next(n for n in (4, 3, 2, 1) if self.group % n == 0)
        """In a tile."""
        self.lanes = max(kernel.machine.vector_bytes // 4, PARTIAL_SUMS)
        self.width = self.lanes * (2 if self.heads > 2 else 4)
        """The keys, or the elements of a value, in a tile."""
        self.chunk, self.depth = ceil_div(_CHUNK_ROWS, self.group), number(problem.key.shape[3])
        stride = problem.key.shape[2] + self.width
        self.stride = kernel.extent(stride)
        self.scores = kernel.scratch(F32, self.chunk * self.group * stride)
        self.panel = kernel.scratch(F32, round_up(self.depth, _SQUARE) * self.width)
        self.totals = kernel.scratch(F32, self.heads)

    def emit(self) -> None:
        kernel, (batch, _, length, _) = self.kernel, self.problem.query.shape
        units = [batch, self.problem.key.shape[1], ceil_div(length, self.chunk)]

        def one_unit(unit: Index) -> None:
            item, shared, chunk = kernel.unflatten(unit, units)
            start = chunk * self.chunk
            self._attend(
                item, shared, start, kernel.least(start + self.chunk, kernel.extent(length))
            )

        kernel.repeat(*kernel.share(kernel.extent(volume(units))), 1, one_unit)

    def _count(self, item: Index, query: Index) -> Value:
        """How many keys the query sees."""
        kernel, counts = self.kernel, self.problem.counts
        stated = kernel.load_raw(counts, kernel.offset(counts, [item, query]), 0)
        wide = stated.resize(64, signed=True)
        length = kernel.index(kernel.extent(self.problem.key.shape[2]))
        within = wide.max_signed(0).min_signed(length.convert("index_cast", wide.type))
        return within.convert("index_cast", INDEX)

    def _attend(self, item: Index, shared: Index, start: Index, stop: Index) -> None:
        kernel = self.kernel

        def over_tiles(body: Callable[[list[Index], Index, Value], None]) -> None:
            """Calls `body(position of the tile's query, place of its scores, count)`."""

            def one_tile(query: Index, head: Index) -> None:
                row = (query - start) * self.group + head
                position = [item, shared * self.group + head, query]
                body(position, row * self.stride, self._count(item, query))

            def one_query(query: Index) -> None:
                kernel.repeat(0, self.group, self.heads, partial(one_tile, query))

            kernel.repeat(start, stop, 1, one_query)

        def find_most(query: Index, most: Sequence[Value]) -> list[Value]:
            return [most[0].max_signed(self._count(item, query))]

        [most] = kernel.fold(start, stop, 1, [kernel.index(0)], find_most)

        def one_panel(first: Index) -> None:
            self._transpose_keys(item, shared, first, most - 1)
            over_tiles(partial(self._score, first))

        kernel.repeat(0, most, self.width, one_panel)
        over_tiles(partial(self._mix, shared))

    def _transpose_keys(self, item: Index, shared: Index, first: Index, last: Index) -> None:
        """Fills the panel, [size, keys]. Beyond the `last` key it repeats that one."""
        kernel, key = self.kernel, self.problem.key

        def some_keys(column: Index) -> None:
            keys = [kernel.least(first + column + i, last) for i in range(_SQUARE)]

            def square(k: Index, lanes: int, count: Index | None) -> None:
                places = (kernel.offset(key, [item, shared, j, k]) for j in keys)
                rows = _transposed([kernel.load_raw(key, at, _SQUARE, count) for at in places])
                for i, row in enumerate(rows):
                    self.panel.store(k * self.width + column + i * self.width, row)

            kernel.along(self.depth, _SQUARE, square)

        kernel.repeat(0, self.width, _SQUARE, some_keys)

    def _products(
        self,
        count: Index,
        lanes: int,
        factor: Callable[[int, Index], Value],
        row: Callable[[Index], Value],
    ) -> Sequence[Value]:
        """For each head of a tile, the sum of `factor(head, i) * row(i)` for `i` below `count`."""

        def add(i: Index, sums: Sequence[Value]) -> list[Value]:
            shared = row(i)
            return [s + factor(head, i).splat(lanes) * shared for head, s in enumerate(sums)]

        zeros = [self.kernel.constant(0, vector(f32, lanes))] * self.heads
        return self.kernel.fold(0, count, 1, zeros, add)

    def _score(self, first: Index, position: list[Index], at: Index, count: Value) -> None:
        kernel, query, width = self.kernel, self.problem.query, self.width
        item, first_head, place = position

        def factor(head: int, k: Index) -> Value:
            return kernel.load_raw(
                query, kernel.offset(query, [item, first_head + head, place, k]), 0
            )

        with kernel.when(count.compare("ugt", first)):
            sums = self._products(
                self.depth, width, factor, lambda k: self.panel.load(k * width, width)
            )
            for head, total in enumerate(sums):
                scaled = total * float(F32.type(self.problem.scale))
                self.scores.store(at + head * self.stride + first, scaled)

    def _mix(self, shared: Index, position: list[Index], at: Index, count: Value) -> None:
        kernel, value, output = self.kernel, self.problem.value, self.problem.output
        item, first_head, place = position

        def one_head(head: Index) -> None:
            row = at + head * self.stride
            self.totals.store(head, self._weigh([item, first_head + head, place], row, count))

        def some_elements(k: Index, lanes: int, tail: Index | None) -> None:
            sums = self._products(
                count,
                lanes,
                lambda head, j: self.scores.load(at + head * self.stride + j),
                lambda j: kernel.load_raw(
                    value, kernel.offset(value, [item, shared, j, k]), lanes, tail
                ),
            )
            for head, total in enumerate(sums):
                result = Floats.computed(total / self.totals.load(head).splat(lanes))
                kernel.store(
                    output, kernel.offset(output, [item, first_head + head, place, k]), result, tail
                )

        kernel.repeat(0, self.heads, 1, one_head)
        kernel.along(number(value.shape[3]), self.width, some_elements)

    def _weigh(self, position: list[Index], at: Index, count: Value) -> Value:
        """Turns a row of scores into weights, and gives their sum."""
        kernel, scores, lanes = self.kernel, self.scores, self.lanes
        lowest = kernel.constant(-inf, vector(f32, lanes))

        def add_bias(bias: View, j: Index, lanes: int, tail: Index | None) -> None:
            terms = kernel.load_raw(bias, kernel.offset(bias, [*position, j]), lanes, tail)
            scores.store(at + j, scores.load(at + j, lanes) + terms)

        def greater(a: Value, b: Value) -> Value:
            # It may pass over a NaN, whose own weight then spoils the sum all the same.
            return a.compare("ogt", b).select(a, b)

        def find_top(j: Index, tops: Sequence[Value]) -> list[Value]:
            return [greater(scores.load(at + j, lanes), tops[0])]

        if self.problem.bias is not None:
            kernel.along(count, lanes, partial(add_bias, self.problem.bias))
        scores.store(at + count, lowest)  # The rest of the last vector gets the weight 0.
        top = across(kernel.fold(0, count, lanes, [lowest], find_top)[0], greater).splat(lanes)

        def weigh(j: Index, totals: Sequence[Value]) -> list[Value]:
            below = Floats.computed(scores.load(at + j, lanes) - top)
            [weights] = emit_body(exponential(), kernel, [below], lanes)
            assert isinstance(weights, Floats)
            scores.store(at + j, weights.vector)
            [total] = totals
            for i in range(0, lanes, PARTIAL_SUMS):
                total += weights.vector.part(i, PARTIAL_SUMS).convert("extf", f64)
            return [total]

        zeros = kernel.constant(0, vector(f64, PARTIAL_SUMS))
        [total] = kernel.fold(0, count, lanes, [zeros], weigh)
        return across(total, Value.__add__).convert("truncf", f32)
