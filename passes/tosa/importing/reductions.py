"""Reductions along an axis, and pools."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from qdialect import q
from qdialect.builder import Tensor
from qdialect.ir.dtypes import BOOL, I8, I32, I64, Array
from qdialect.ir.limits import check_table
from qdialect.ir.types import static
from qdialect.passes.tosa.importing.source import (
    FLOATS,
    INTEGERS,
    NARROW,
    Source,
    centered,
    check_rank,
    converts,
    error_if,
    zero_point,
)
from qdialect.passes.tosa.importing.windows import (
    Sliding,
    check_accumulator,
    check_tiling,
    read_padding,
)


def _choose(op: Source, choose: Callable[[Tensor], Tensor], x: Tensor, loser: float) -> Tensor:
    """`choose(x)`. If the op ignores NaNs, a result is NaN only where all its candidates are."""
    if not op.ignores_nan:
        return choose(x)
    is_nan, never = x != x, q.constant(loser, x.dtype)
    has_no_number = choose(q.select(is_nan, never, 0)) == never
    return q.select(has_no_number, math.nan, choose(q.select(is_nan, never, x)))


@converts("reduce_max", "reduce_min")
def _extreme(op: Source, x: Tensor) -> Tensor:
    op.check_same(*INTEGERS, *FLOATS)
    reduce, loser = (
        (q.reduce_max, -math.inf) if op.name == "reduce_max" else (q.reduce_min, math.inf)
    )
    return _choose(op, partial(reduce, axes=op.axis(x), keep_axes=True), x, loser)


@converts("reduce_all", "reduce_any")
def _truth(op: Source, x: Tensor) -> Tensor:
    op.check_same("i1")
    reduce = q.reduce_min if op.name == "reduce_all" else q.reduce_max
    return reduce(x.to(I8), op.axis(x), keep_axes=True).to(BOOL)


@converts("reduce_sum")
def _sum(op: Source, x: Tensor) -> Tensor:
    op.check_same("i32", *FLOATS)
    return q.reduce_sum(x, op.axis(x), keep_axes=True)


@converts("reduce_product")
def _product(op: Source, x: Tensor) -> Tensor:
    """Multiplies the two halves of the axis, until one element is left."""
    op.check_same(*FLOATS)
    axis = op.axis(x)
    leading, none = (slice(None),) * axis, [0] * len(x.shape)
    while (count := static(x.shape[axis : axis + 1])[0]) > 1:
        even = q.pad(x, none, [count % 2 * (a == axis) for a in range(len(none))], 1)
        x = even[(*leading, slice(0, None, 2))] * even[(*leading, slice(1, None, 2))]
    return x


@converts("argmax")
def _argmax(op: Source, x: Tensor) -> Tensor:
    op.check_types(*(f"{name} i32" for name in (*NARROW, *FLOATS)))
    axis = op.axis(x)
    if op.ignores_nan:
        greatest = q.reduce_max(q.select(x != x, -math.inf, x), axis, keep_axes=True)
        x = (x == greatest).to(I8)
    return q.argmax(x, axis, to=I32)


def _pool_options(op: Source, x: Tensor) -> dict[str, Any]:
    op.check_same(*NARROW, *FLOATS)
    check_rank(x, 4, "the input")
    window, strides = op.integers("kernel", 2, 1), op.integers("stride", 2, 1)
    padding = read_padding(op, 2)
    error_if(
        any(amount >= size for amount, size in zip(padding, window * 2)),
        f"the padding must be smaller than the kernel, {window}",
    )
    check_tiling(x, window, strides, padding)
    return {"window": window, "strides": strides, "padding": padding}


def _with_less_padding(
    x: Tensor, fill: int, window: list[int], strides: list[int], padding: list[int]
) -> tuple[Tensor, dict[str, Any]]:
    sliding = Sliding(x, [*window], [*strides], [1, 1], [*padding])
    for axis in range(2):
        sliding.skip_padding(axis, fill)
    return sliding.x, {name: getattr(sliding, name) for name in ("window", "strides", "padding")}


@converts("max_pool2d")
def _max_pool(op: Source, x: Tensor) -> Tensor:
    options = _pool_options(op, x)
    if not op.has_floats:
        x, options = _with_less_padding(x, int(np.iinfo(x.dtype).min), **options)
    return _choose(op, partial(q.max_pool, **options), x, -math.inf)


@converts("avg_pool2d")
def _average_pool(op: Source, x: Tensor, input_zp: Tensor, output_zp: Tensor) -> Tensor:
    """On integers: the sum times a reciprocal of the count that is slightly too large."""
    options = _pool_options(op, x)
    check_accumulator(op, "i32")
    steps = centered(x, zero_point(input_zp, "input_zp"))
    offset = zero_point(output_zp, "output_zp")
    if op.has_floats:
        return q.average_pool(x, **options)
    counts = _counts(x, **options)
    steps, options = _with_less_padding(steps, 0, **options)
    top, left, bottom, right = options.pop("padding")
    padded = q.pad(steps, [0, top, left, 0], [0, bottom, right, 0])
    sums = q.reduce_sum(q.apply("q.windows", padded, **options), [3, 4], to=I32)
    bits = np.frexp(counts - 1)[1].astype(I64)
    multiplier, shift = q.constant(((2**30 + 1) << bits) // counts), q.constant(30 + bits)
    return q.requant(sums, multiplier, shift, rounding="half_up", zero_point=offset, to=x.dtype)


def _counts(x: Tensor, window: list[int], strides: list[int], padding: list[int]) -> Array:
    """How many elements of each window are not padding."""
    if not any(padding):
        return np.array(math.prod(window))
    sizes, along_axes = static(x.shape[1:3]), []
    check_table(math.prod(sizes))
    for size, taps, stride, before, after in zip(sizes, window, strides, padding, padding[2:]):
        starts = np.arange(-before, size + after - taps + 1, stride)
        along_axes.append(np.minimum(starts + taps, size) - np.maximum(starts, 0))
    return np.outer(*along_axes)[..., np.newaxis]
