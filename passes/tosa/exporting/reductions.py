"""Reductions, and pools, which are reductions of windows."""

from dataclasses import replace

import numpy as np
from xdsl.dialects.builtin import i8, i16, i32

from qdialect.ir import dtypes
from qdialect.ir.types import dtype_of, shape_of, static
from qdialect.ops.movement import PadOp
from qdialect.ops.reductions import ReductionOp
from qdialect.ops.sliding import WindowsOp
from qdialect.passes.tosa.exporting.elementwise import wrapped
from qdialect.passes.tosa.exporting.emitter import Inexpressible
from qdialect.passes.tosa.exporting.products import Window, convolve, tiled, windows_of
from qdialect.passes.tosa.exporting.rules import Values, exports
from qdialect.passes.tosa.exporting.words import IN_FLOATS, Word, check_fits, exactly, range_of


def _pooled(op: ReductionOp, values: Values) -> tuple[Word, list[Window]] | None:
    """The image and its windows, if `op` reduces just the taps of those."""
    source = op.input.owner
    if not isinstance(source, WindowsOp) or source.spatial_rank != 2 or op.reduced != (3, 4):
        return None
    image, windows = source.operands[0], windows_of(source, source.props.window)
    if isinstance(pad := image.owner, PadOp) and pad.paddings[0] == pad.paddings[3] == (0, 0):
        # TOSA's own padding changes no sum and no maximum, and must be smaller than the window.
        neutral = 0 if op.name == "q.reduce_sum" else dtypes.limits(dtype_of(image.type))[0]
        margins = pad.paddings[1:3]
        is_small = all(max(margin) < window.taps for margin, window in zip(margins, windows))
        if is_small and values[pad.operands[1]].range == exactly(neutral):
            image = pad.operands[0]
            windows = [w._replace(before=a, after=b) for w, (a, b) in zip(windows, margins)]
    return values[image], windows


def _along_axes(x: Word, op: ReductionOp) -> Word:
    for axis in op.reduced:
        shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        x = x.through(op.name.removeprefix("q."), shape, axis=axis)
    return x


@exports("reduce_min", "reduce_max")
def _extreme(op: ReductionOp, values: Values) -> Word:
    if op.name == "q.reduce_max" and (pooled := _pooled(op, values)):
        image, windows = pooled
        if image.fits(i16) and all(window.dilation == 1 for window in windows):
            x, padding, places = tiled(image.narrowed(i8 if image.fits(i8) else i16), windows)
            result = x.through(
                "max_pool2d",
                (x.shape[0], *places, x.shape[-1]),
                kernel=[window.taps for window in windows],
                stride=[window.stride for window in windows],
                pad=padding,
            )
            return result.reshape(shape_of(op.result.type))
    if (x := values[op.input]).bounds is None:
        raise Inexpressible(IN_FLOATS)
    return _along_axes(x if x.element in (i8, i16) else x.held_as(i32), op)


@exports("reduce_sum")
def _sum(op: ReductionOp, values: Values) -> Word:
    if (pooled := _pooled(op, values)) and pooled[0].range.within(range_of(i16)):
        # `tosa.avg_pool2d` has a rounding of its own, so the sums come from a convolution.
        x, windows = pooled
        [channels] = static(x.shape[-1:])
        ones = x.beside(np.ones((channels, *(window.taps for window in windows), 1), np.int8))
        sums = convolve(x, ones, x.beside(np.zeros(channels, np.int32)), windows, channels)
        return wrapped(sums.reshape(shape_of(op.result.type)), op.dtype)
    x = values[op.input]
    count = int(np.prod(static(tuple(x.shape[axis] for axis in op.reduced))))
    check_fits(bounds := x.range * exactly(count))
    return wrapped(replace(_along_axes(x.held_as(i32), op), bounds=bounds), op.dtype)
