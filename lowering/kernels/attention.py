"""The kernel of `qk.attend`.

One unit of work is a chunk of queries, in all the heads that share one head of keys. Their scores
stay in scratch memory. A row is one query in one head, and a tile is up to four rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from math import gcd, inf
from typing import NamedTuple

from xdsl.dialects.builtin import f32, f64, i32

from qdialect.ir.dtypes import F32
from qdialect.ir.extents import Extent
from qdialect.ir.integer_math import ceil_div, round_up
from qdialect.lowering.kernels.kernel import Kernel
from qdialect.lowering.kernels.reduction import across
from qdialect.lowering.qk.views import View, number, volume
from qdialect.lowering.vector.emitter import INDEX, Index, Value, vector
from qdialect.lowering.vector.floats import Floats
from qdialect.ops.attention import LEAST_EXPONENT, exponential_parts
from qdialect.ops.summation import PARTIAL_SUMS

_CHUNK_ROWS = 64
"""Pairs of a query and a head, for which the keys are transposed once."""
_TILE_ROWS = 4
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


class _Row(NamedTuple):
    position: list[Index]
    """The batch, the head and the query."""
    at: Index
    """Where its scores start."""
    seen: Value
    """The number of its keys."""


class AttentionKernel:
    def __init__(self, kernel: Kernel, problem: Attention) -> None:
        self.kernel, self.problem = kernel, problem
        self.group = number(problem.query.shape[1]) // number(problem.key.shape[1])
        self.heads = next(n for n in range(_TILE_ROWS, 0, -1) if self.group % n == 0)
        self.queries = _TILE_ROWS // self.heads
        """The heads and the queries of a tile."""
        self.lanes = max(kernel.machine.vector_bytes // 4, PARTIAL_SUMS)
        self.width = 4 * self.lanes
        """The keys in a panel."""
        self.chunk = round_up(ceil_div(_CHUNK_ROWS, self.group), self.queries)
        self.depth = number(problem.key.shape[3])
        stride = problem.key.shape[2] + self.width
        self.stride = kernel.extent(stride)
        self.scores = kernel.scratch(F32, self.chunk * self.group * stride)
        self.panel = kernel.scratch(F32, round_up(self.depth, _SQUARE) * self.width)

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

        def row(query: Index, head: Index) -> _Row:
            at = ((query - start) * self.group + head) * self.stride
            return _Row([item, shared * self.group + head, query], at, self._count(item, query))

        def over_tiles(body: Callable[[list[_Row]], None]) -> None:
            def tiles(queries: int, query: Index) -> None:
                def one_tile(head: Index) -> None:
                    body(
                        [
                            row(query + i, head + j)
                            for i in range(queries)
                            for j in range(self.heads)
                        ]
                    )

                kernel.repeat(0, self.group, self.heads, one_tile)

            middle = stop if self.queries == 1 else stop - (stop - start) % self.queries
            kernel.repeat(start, middle, self.queries, partial(tiles, self.queries))
            if self.queries > 1:
                kernel.repeat(middle, stop, 1, partial(tiles, 1))

        def weigh(query: Index) -> None:
            kernel.repeat(0, self.group, 1, lambda head: self._weigh(row(query, head)))

        def find_most(query: Index, most: Sequence[Value]) -> list[Value]:
            return [most[0].max_signed(self._count(item, query))]

        [most] = kernel.fold(start, stop, 1, [kernel.index(0)], find_most)

        def one_panel(first: Index) -> None:
            self._transpose_keys(item, shared, first, most - 1)
            over_tiles(partial(self._score, first))

        kernel.repeat(0, most, self.width, one_panel)
        kernel.repeat(start, stop, 1, weigh)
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

    def _tile_lanes(self, rows: Sequence[_Row]) -> int:
        """Eight sums or so keep the adders busy, and leave registers for the factors."""
        return self.width if len(rows) <= 2 else self.width // 2

    def _zeros(self, count: int, lanes: int) -> list[Value]:
        return [self.kernel.constant(0, vector(f32, lanes))] * count

    def _score(self, first: Index, rows: list[_Row]) -> None:
        """For the keys of the panel, which start at `first`."""
        kernel, query, lanes = self.kernel, self.problem.query, self._tile_lanes(rows)
        starts = [kernel.offset(query, row.position) for row in rows]
        stride, steps = kernel.extent(query.strides[3]), gcd(self.depth, 4)

        def some_keys(column: Index) -> None:
            def add(k: Index, sums: Sequence[Value]) -> Sequence[Value]:
                for step in range(steps):
                    keys = self.panel.load(k * self.width + column + step * self.width, lanes)
                    places = (start + k * stride + step * stride for start in starts)
                    factors = (kernel.load_raw(query, at, 0).splat(lanes) for at in places)
                    sums = [total + factor * keys for total, factor in zip(sums, factors)]
                return sums

            sums = kernel.fold(0, self.depth, steps, self._zeros(len(rows), lanes), add)
            for row, total in zip(rows, sums):
                self.scores.store(
                    row.at + first + column, total * float(F32.type(self.problem.scale))
                )

        most = reduce(Value.max_signed, [row.seen for row in rows])
        kernel.repeat(0, (most - first).max_signed(0).min_signed(self.width), lanes, some_keys)

    def _mix(self, shared: Index, rows: list[_Row]) -> None:
        """The rows go over the values together, as far as all of them see those."""
        kernel, value, output = self.kernel, self.problem.value, self.problem.output
        common = reduce(Value.min_signed, [row.seen for row in rows])

        def some_elements(k: Index, lanes: int, tail: Index | None) -> None:
            start = kernel.offset(value, [rows[0].position[0], shared, 0, k])

            def add(some: Sequence[_Row], j: Index, sums: Sequence[Value]) -> list[Value]:
                at = start + j * kernel.extent(value.strides[2])
                values = kernel.load_raw(value, at, lanes, tail)
                weights = (self.scores.load(row.at + j).splat(lanes) for row in some)
                return [total + weight * values for total, weight in zip(sums, weights)]

            sums = kernel.fold(0, common, 1, self._zeros(len(rows), lanes), partial(add, rows))
            for row, total in zip(rows, sums):
                if len(rows) > self.heads:
                    [total] = kernel.fold(common, row.seen, 1, [total], partial(add, [row]))
                result = Floats.computed(total / self.scores.load(row.at + row.seen).splat(lanes))
                kernel.store(output, kernel.offset(output, [*row.position, k]), result, tail)

        kernel.along(number(value.shape[3]), self._tile_lanes(rows), some_elements)

    def _weigh(self, row: _Row) -> None:
        """Turns a row's scores into weights, and puts their sum after them."""
        kernel, scores, lanes, (position, at, count) = self.kernel, self.scores, self.lanes, row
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
            below = scores.load(at + j, lanes) - top
            series, carrying = exponential_parts(below)
            grown = series * (carrying.bitcast(i32) << 23).bitcast(f32)
            weights = below.compare("olt", LEAST_EXPONENT).select(below.like(0), grown)
            scores.store(at + j, weights)
            [total] = totals
            for i in range(0, lanes, PARTIAL_SUMS):
                total += weights.part(i, PARTIAL_SUMS).convert("extf", f64)
            return [total]

        zeros = kernel.constant(0, vector(f64, PARTIAL_SUMS))
        [total] = kernel.fold(0, count, lanes, [zeros], weigh)
        scores.store(at + count, across(total, Value.__add__).convert("truncf", f32))
