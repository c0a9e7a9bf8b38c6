"""Reductions over any axes of a view."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from xdsl.dialects.builtin import i32

from qdialect.ir import dtypes
from qdialect.ir.dtypes import FLOATS, Array, DType
from qdialect.ir.errors import Error
from qdialect.ir.integer_math import next_power_of_two
from qdialect.ir.interval import Interval
from qdialect.lowering.kernels.kernel import Kernel
from qdialect.lowering.qk.views import View, merge_axes
from qdialect.lowering.vector.emitter import Index, Value
from qdialect.lowering.vector.floats import Floats
from qdialect.lowering.vector.integers import Integers
from qdialect.lowering.vector.lanes import Lanes, from_memory, splat, to_memory
from qdialect.lowering.vector.memory import machine_type
from qdialect.ops.summation import row_axes


@dataclass(frozen=True)
class Reducer:
    """One way to reduce, on running results that are raw values of the type `dtype`."""

    kind: str
    dtype: DType

    @property
    def identity(self) -> Array:
        least, greatest = (-np.inf, np.inf) if self.dtype in FLOATS else dtypes.limits(self.dtype)
        return np.array({"sum": 0, "min": greatest, "max": least}[self.kind], self.dtype)

    def start(self, kernel: Kernel, lanes: int) -> Value:
        return self.raw(splat(kernel, self.identity, lanes))

    def raw(self, x: Lanes) -> Value:
        return x.vector if isinstance(x, Floats) else to_memory(x, self.dtype)

    def held(self, raw: Value) -> Lanes:
        lanes = from_memory(raw, self.dtype)
        return replace(lanes, has_raw_nans=True) if isinstance(lanes, Floats) else lanes

    def admit(self, x: Lanes) -> Lanes:
        """Elements as running results."""
        if self.kind != "sum":
            return x
        if isinstance(x, Floats):
            return Floats.computed(x.vector.convert("extf", machine_type(self.dtype)))
        return Integers.of(x.at(8 * self.dtype.itemsize), Interval.of_dtype(self.dtype))

    def combine(self, total: Value, x: Any) -> Value:
        held: Any = self.held(total)
        if self.kind != "sum":
            return self.raw(held.extreme(x, greatest=self.kind == "max"))
        if isinstance(held, Floats):
            return held.vector + x.vector  # type: ignore[no-any-return]
        return self.raw(held.combine(operator.add, x, Interval.of_dtype(self.dtype)))

    def finish(self, total: Value, dtype: DType) -> Lanes:
        held = self.held(total)
        if isinstance(held, Floats):
            return Floats.computed(held.vector.convert("truncf", machine_type(dtype)))
        return held.wrapped(Interval.of_dtype(dtype))


class Reduction:
    """Vectors run along whichever of the kept and the reduced axes is contiguous.

    With `partial_sums` the order of the terms matters, and is that of `sum_in_order`.
    """

    def __init__(
        self,
        kernel: Kernel,
        source: View,
        axes: Sequence[int],
        result: View,
        reducer: Reducer,
        partial_sums: int | None,
    ) -> None:
        self.kernel, self.reducer, self.partial_sums = kernel, reducer, partial_sums
        others = [axis for axis in range(source.rank) if axis not in axes]
        self.kept, self.written = merge_axes([source.pick(others), result.pick(others)])
        [self.reduced] = merge_axes([source.pick(sorted(axes))])
        self.runs_along_terms = self.reduced.strides[-1] == 1 and self.reduced.shape[-1] not in (
            0,
            1,
        )
        if partial_sums is not None:
            last = row_axes(axes, source.rank) if partial_sums > 1 else []
            [row] = merge_axes([source.pick(last)])
            if row.rank > 1:
                raise Error("the terms of a row of floats must lie evenly in memory")
            [rows] = merge_axes([source.pick([a for a in sorted(axes) if a not in last])])
            self.reduced = rows.with_axis(rows.rank, row.shape[0], row.strides[0])
            self.runs_along_terms = row.shape[0] not in (0, 1)

    def emit(self, lanes: int) -> None:
        kernel = self.kernel
        if self.runs_along_terms:
            kernel.over(self.kept.shape, partial(self._one_result, self.partial_sums or lanes))
            return
        *outer, width = self.kept.shape

        def row(position: list[Index]) -> None:
            body = partial(self._vector_of_results, position)
            kernel.along(kernel.extent(width), lanes, body, shared=not outer)

        kernel.over(outer, row)

    def _fold(
        self, axes: range, at: Index, total: Value, visit: Callable[[Index, Value], Value]
    ) -> Value:
        """Calls `visit` at each place along these reduced axes, and passes the total on."""
        if not axes:
            return visit(at, total)
        size, stride = (
            self.kernel.extent(part[axes[0]]) for part in (self.reduced.shape, self.reduced.strides)
        )

        def step(index: Index, totals: Sequence[Value]) -> list[Value]:
            return [self._fold(axes[1:], at + index * stride, totals[0], visit)]

        return self.kernel.fold(0, size, 1, [total], step)[0]

    def _vector_of_results(
        self, position: list[Index], column: Index, lanes: int, count: Index | None
    ) -> None:
        kernel, reducer = self.kernel, self.reducer

        def visit(at: Index, total: Value) -> Value:
            return reducer.combine(total, reducer.admit(kernel.load(self.kept, at, lanes, count)))

        start, place = (kernel.offset(v, [*position, column]) for v in (self.kept, self.written))
        total = self._fold(range(self.reduced.rank), start, reducer.start(kernel, lanes), visit)
        kernel.store(self.written, place, reducer.finish(total, self.written.dtype), count)

    def _one_result(self, lanes: int, position: list[Index]) -> None:
        kernel, reducer, length = self.kernel, self.reducer, self.reduced.shape[-1]
        if isinstance(length, int):
            lanes = min(lanes, next_power_of_two(length))
        start, outer_axes = kernel.offset(self.kept, position), range(self.reduced.rank - 1)
        total = self._fold(outer_axes, start, reducer.start(kernel, lanes), self._add_row)
        while (half := total.lanes // 2) > 0:
            total = reducer.combine(total.part(0, half), reducer.held(total.part(half, half)))
        result = reducer.finish(total, self.written.dtype)
        kernel.store(self.written, kernel.offset(self.written, position), result, 1)

    def _add_row(self, at: Index, total: Value) -> Value:
        kernel, reducer, lanes = self.kernel, self.reducer, total.lanes
        length = kernel.extent(self.reduced.shape[-1])
        stride = kernel.extent(self.reduced.strides[-1])
        rest = length % lanes

        def terms(index: Index, count: Index | None = None) -> Lanes:
            return reducer.admit(kernel.load(self.reduced, at + index * stride, lanes, count))

        def add_vector(index: Index, totals: Sequence[Value]) -> list[Value]:
            return [reducer.combine(totals[0], terms(index))]

        def add_tail(index: Index, totals: Sequence[Value]) -> list[Value]:
            tail = _first_lanes(reducer.raw(terms(index, rest)), rest, reducer.start(kernel, lanes))
            return [reducer.combine(totals[0], reducer.held(tail))]

        totals = kernel.fold(0, length - rest, lanes, [total], add_vector)
        return kernel.fold(length - rest, length, lanes, totals, add_tail)[0]


def across(x: Value, combine: Callable[[Value, Value], Value]) -> Value:
    """A scalar from all lanes: the upper half is combined with the lower, until one is left."""
    while half := x.lanes // 2:
        x = combine(x.part(0, half), x.part(half, half))
    return x.extract(0)


def _first_lanes(x: Value, count: Index, others: Value) -> Value:
    """`count` lanes of `x`, and then those of `others`."""
    if isinstance(count, int):
        return x.shuffle([lane if lane < count else x.lanes for lane in range(x.lanes)], others)
    numbers = x.emitter.lanes_of(np.arange(x.lanes, dtype=np.int32))
    return numbers.compare("slt", count.convert("index_cast", i32).splat(x.lanes)).select(x, others)
