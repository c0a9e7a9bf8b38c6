"""Reductions over any axes of a view."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from qdialect.ir.dtypes import Array
from qdialect.lowering.kernels.kernel import Kernel
from qdialect.lowering.qk.views import View, merge_axes
from qdialect.lowering.vector.emitter import Index, Value
from qdialect.lowering.vector.floats import Floats
from qdialect.lowering.vector.lanes import Lanes, from_memory, splat, to_memory
from qdialect.ops.summation import row_axes


@dataclass(frozen=True)
class Reducer:
    identity: Array
    """A scalar of the type that the running result has."""
    admit: Callable[[Any], Lanes]
    """From elements to that type."""
    combine: Callable[[Any, Any], Lanes]
    finish: Callable[[Any], Lanes]
    """From that type to the result's."""
    lanes: int
    is_ordered: bool = False
    """Whether the order of the terms shows in the result, and so must be that of `sum_in_order`."""


def emit_reduction(
    kernel: Kernel, source: View, axes: Sequence[int], result: View, reducer: Reducer
) -> None:
    """Vectors run along whichever of the kept and the reduced axes is contiguous."""
    others = [axis for axis in range(len(source.shape)) if axis not in axes]
    kept, written = merge_axes([source.pick(others), result.pick(others)])
    [reduced] = merge_axes([replace(source.pick(axes), offset=0)])
    runs_along = reduced.strides[-1] == 1 and reduced.shape[-1] not in (0, 1)
    if reducer.is_ordered:
        last = row_axes(axes, len(source.shape))
        [row] = merge_axes([source.pick(last)])
        [outer] = merge_axes([source.pick([axis for axis in sorted(axes) if axis not in last])])
        reduced = replace(
            reduced, shape=outer.shape + row.shape, strides=outer.strides + row.strides
        )
        runs_along = row.shape[0] not in (0, 1)
    dtype = reducer.identity.dtype

    def held(raw: Value) -> Lanes:
        lanes = from_memory(raw, dtype)
        return replace(lanes, has_raw_nans=True) if isinstance(lanes, Floats) else lanes

    def raw(x: Lanes) -> Value:
        return x.vector if isinstance(x, Floats) else to_memory(x, dtype)

    def add(total: Value, x: Lanes) -> Value:
        return raw(reducer.combine(held(total), x))

    def fold(
        rank: int, at: Index, total: Value, visit: Callable[[Index, Value], Value], axis: int = 0
    ) -> Value:
        """Calls `visit` at each place of the first `rank` reduced axes."""
        if axis == rank:
            return visit(at, total)
        size, stride = kernel.extent(reduced.shape[axis]), kernel.extent(reduced.strides[axis])
        return kernel.fold(
            0, size, 1, [total], lambda i, t: [fold(rank, at + i * stride, t[0], visit, axis + 1)]
        )[0]

    def across(position: list[Index], column: Index, lanes: int, count: Index | None) -> None:
        def visit(at: Index, total: Value) -> Value:
            return add(total, reducer.admit(kernel.load(kept, at, lanes, count)))

        start, place = (kernel.offset(view, [*position, column]) for view in (kept, written))
        total = fold(len(reduced.shape), start, raw(splat(kernel, reducer.identity, lanes)), visit)
        kernel.store(written, place, reducer.finish(held(total)), count)

    def along(position: list[Index]) -> None:
        size, stride = reduced.shape[-1], kernel.extent(reduced.strides[-1])
        assert isinstance(size, int)
        lanes = min(reducer.lanes, 1 << (size - 1).bit_length())
        identity, whole = splat(kernel, reducer.identity, lanes), size - size % lanes

        def visit(at: Index, total: Value) -> Value:
            def step(i: Index, totals: Sequence[Value]) -> list[Value]:
                return [add(totals[0], reducer.admit(kernel.load(reduced, at + i * stride, lanes)))]

            [total] = kernel.fold(0, whole, lanes, [total], step)
            if whole == size:
                return total
            rest = raw(
                reducer.admit(kernel.load(reduced, at + whole * stride, lanes, size - whole))
            )
            order = [lane if lane < size - whole else lanes for lane in range(lanes)]
            return add(total, held(rest.shuffle(order, raw(identity))))

        total = fold(len(reduced.shape) - 1, kernel.offset(kept, position), raw(identity), visit)
        while (half := total.lanes // 2) > 0:
            total = add(total.part(0, half), held(total.part(half, half)))
        kernel.store(written, kernel.offset(written, position), reducer.finish(held(total)), 1)

    if runs_along:
        kernel.over(kept.shape, along)
        return
    *rows, width = kept.shape
    kernel.over(
        rows,
        lambda position: kernel.along(
            kernel.extent(width), reducer.lanes, partial(across, position), shared=not rows
        ),
    )
