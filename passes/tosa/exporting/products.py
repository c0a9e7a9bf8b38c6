"""Convolutions and matrix products. An operand's offset becomes its zero point."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import i8, i16, i32
from xdsl.ir import Attribute

from qdialect.ir import dtypes, types
from qdialect.ir.errors import Error
from qdialect.ir.interval import Interval
from qdialect.ir.types import Shape, shape_of, static
from qdialect.ops.products import ConvOp, MatmulOp, ProductOp
from qdialect.ops.sliding import SlidingOp
from qdialect.passes.tosa.exporting.elementwise import add, wrapped
from qdialect.passes.tosa.exporting.emitter import Inexpressible
from qdialect.passes.tosa.exporting.movement import (
    broadcast,
    concatenate,
    count_of,
    part,
    transpose,
)
from qdialect.passes.tosa.exporting.rules import Values, exports
from qdialect.passes.tosa.exporting.words import Word, check_fits, exactly, range_of
from qdialect.tosa.dense import I48

_ZERO = exactly(0)


class Window(NamedTuple):
    """How a window slides along one axis."""

    taps: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0


def windows_of(op: SlidingOp, taps: Sequence[int]) -> list[Window]:
    before, after = (amounts[1:-1] for amounts in op.paddings)
    return list(map(Window, taps, op.window_strides, op.window_dilations, before, after))


def tiled(x: Word, windows: Sequence[Window]) -> tuple[Word, list[int], Shape]:
    """TOSA wants the last window to end where the padded input does, so the rest is cut off.

    Returns the input, its padding in TOSA's order, and the number of windows along each axis.
    """
    padding: list[int] = []
    places: list[int | None] = []
    for axis, (taps, stride, dilation, before, after) in enumerate(windows, 1):
        if x.shape[axis] is None and stride == 1:
            padding += before, after
            places.append(None)
            continue
        [size] = static(x.shape[axis : axis + 1])
        steps, unread = divmod(size + before + after - (taps - 1) * dilation - 1, stride)
        if unread - after >= size:
            raise Inexpressible("its windows hold only padding")
        x = part(x, axis, 0, size - max(unread - after, 0))
        padding += before, max(after - unread, 0)
        places.append(steps + 1)
    return x, padding, tuple(places)


def _sum_range(x: Word, w: Word, bias: Word) -> Interval:
    """Bounds on every partial sum, with or without the bias. `w` has its outputs first."""
    terms = x.range.union(_ZERO)
    if w.array is None or bias.array is None:
        depth = int(np.prod(static(w.shape[1:])))
        return terms * w.range * exactly(depth) + bias.range.union(_ZERO)
    rows = w.array.reshape(len(w.array), -1).astype(dtypes.I64)
    rising, falling = rows.clip(min=0).sum(1), rows.clip(max=0).sum(1)
    addend = bias.array.astype(dtypes.I64)
    low = rising * terms.low + falling * terms.high + addend.clip(max=0)
    high = rising * terms.high + falling * terms.low + addend.clip(min=0)
    return Interval(int(low.min()), int(high.max()))


def _factor(x: Word, accumulator: Attribute) -> Word:
    return x.narrowed(i8, _ZERO) if accumulator == i32 else x.held_as(i16)


def convolve(x: Word, w: Word, bias: Word, windows: Sequence[Window], groups: int) -> Word:
    """`q.conv`, on up to three axes. Bytes sum in i32, and wider inputs in i48."""
    if len(windows) == 1:
        x, w = (t.reshape([t.shape[0], 1, *t.shape[1:]]) for t in (x, w))
        sums = convolve(x, w, bias, [Window(), *windows], groups)
        return sums.reshape([sums.shape[0], *sums.shape[2:]])
    if len(windows) > 3:
        raise Inexpressible("TOSA convolves along at most 3 axes")
    outputs, *taps, inputs = static(w.shape)
    is_depthwise = groups > 1 and inputs == 1 and len(windows) == 2
    if groups > 1 and not is_depthwise:
        last, count = len(windows) + 1, outputs // groups
        operands = (
            (part(x, last, i * inputs, inputs), *(part(t, 0, i * count, count) for t in (w, bias)))
            for i in range(groups)
        )
        return concatenate([convolve(a, b, c, windows, 1) for a, b, c in operands], last)
    bounds = _sum_range(x, w, bias)
    accumulator = i32 if x.fits(i8) and bounds.within(range_of(i32)) else I48
    check_fits(bounds, accumulator)
    x, padding, places = tiled(_factor(x, accumulator), windows)
    if is_depthwise:
        w = transpose(w, [1, 2, 0, 3]).reshape([*taps, groups, outputs // groups])
    w = w.narrowed(i8, _ZERO)
    zero_points = (x.out.constant([t.offset], t.element) for t in (x, w))
    value = x.out.op(
        "depthwise_conv2d" if is_depthwise else f"conv{len(windows)}d",
        [x.value, w.value, bias.held_as(accumulator).value, *zero_points],
        types.tensor((x.shape[0], *places, outputs), accumulator),
        pad=padding,
        stride=[window.stride for window in windows],
        dilation=[window.dilation for window in windows],
        acc_type=accumulator,
    )
    return Word(x.out, value, bounds)


def _multiply_batches(x: Word, w: Word, shape: Shape) -> Word:
    """`tosa.matmul` takes one batch axis, and factors of one type."""
    *batch, rows, columns = shape
    [depth] = static(w.shape[-2:-1])
    bounds = x.range.union(_ZERO) * w.range * exactly(depth)
    is_narrow = x.fits(i8) and w.fits(i8) and bounds.within(range_of(i32))
    check_fits(bounds, accumulator := i32 if is_narrow else I48)
    count = count_of(tuple(batch))
    x, w = (
        broadcast(_factor(t, accumulator), (*batch, *t.shape[-2:])).reshape([count, *t.shape[-2:]])
        for t in (x, w)
    )
    zero_points = (x.out.constant([t.offset], t.element) for t in (x, w))
    type = types.tensor((count, rows, columns), accumulator)
    value = x.out.op("matmul", [x.value, w.value, *zero_points], type)
    return Word(x.out, value, bounds).reshape(shape)


@exports("conv", "matmul")
def _product(op: ProductOp, values: Values) -> Word:
    if op.accumulator is not None:
        raise Error("TOSA has no accumulator that overflows")
    x, w, *biases = (values[operand] for operand in op.operands)
    shape = shape_of(op.result.type)
    if isinstance(op, MatmulOp) and (len(w.shape) > 2 or not w.fits(i8)):
        sums = _multiply_batches(x, w, shape)
    else:
        # A bias that is not constant may have any value, and so the sum with it may wrap.
        is_known = biases and biases[0].array is not None
        bias = biases.pop() if is_known else x.beside(np.zeros(static(shape[-1:]), dtypes.I32))
        if isinstance(op, ConvOp):
            windows = windows_of(op, static(w.shape[1:-1]))
            sums = convolve(x, w, bias, windows, op.props.groups)
        else:
            depth, outputs = static(w.shape)
            pixels = x.reshape([count_of(x.shape[:-1]), 1, 1, depth])
            filters = transpose(w, [1, 0]).reshape([outputs, 1, 1, depth])
            sums = convolve(pixels, filters, bias, [Window()] * 2, 1).reshape(shape)
    return add(sums, biases[0], op) if biases else wrapped(sums, op.dtype)
