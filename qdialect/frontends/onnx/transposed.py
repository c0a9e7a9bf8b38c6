"""ConvTranspose, as one ordinary convolution, so that a Q/DQ group around it can sum codes.

The results whose places leave one remainder by the strides, a phase, read the same few taps. The
convolution gives all phases as channels, and those are then interleaved.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends import layers
from qdialect.frontends.onnx import open_sizes
from qdialect.frontends.onnx.axes import check_rank
from qdialect.frontends.onnx.folding import worked_out
from qdialect.frontends.onnx.nodes import Operator, converts
from qdialect.frontends.onnx.windows import channels_first, channels_last
from qdialect.ir import limits, types
from qdialect.ir.dtypes import I64, Array, widened
from qdialect.ir.errors import Error
from qdialect.ir.integer_math import ceil_div
from qdialect.ops import indexing
from qdialect.profiles.fusion import source_of


class _Axis(NamedTuple):
    window: int
    stride: int
    dilation: int
    before: int
    """How many results of the whole transposed convolution are dropped at the front."""
    extra: int
    """The size of the result, less that of the input times the stride."""

    @property
    def taps(self) -> int:
        return ceil_div((self.window - 1) * self.dilation + 1, self.stride)

    @property
    def padding(self) -> tuple[int, int]:
        after = ceil_div(self.before + self.extra, self.stride)
        return max(self.taps - 1 - self.before // self.stride, 0), max(after, 0)

    @property
    def crop(self) -> slice:
        start = self.before - (self.taps - 1 - self.padding[0]) * self.stride
        return slice(start, self.before + self.extra - self.padding[1] * self.stride or None)

    def sources(self) -> Array:
        """For each phase and tap, its place in the window; one beyond that for a zero."""
        places = layers.counting(self.taps * self.stride).reshape(self.taps, self.stride)[::-1].T
        source, between = np.divmod(places, self.dilation)
        return np.where(between, self.window, source.clip(max=self.window))


@converts("ConvTranspose", inputs=2, optional=1)
def conv_transpose(op: Operator, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    x = channels_last(x)
    check_rank(w, "weights", len(x.shape))
    inputs, outputs, *window = types.static(w.shape)
    if (groups := op.attribute("group", "INT", 1)) < 1 or inputs % groups:
        raise Error(f"{inputs} channels do not make {groups} groups")
    axes, rank = _axes(op, x, window), len(window)
    strides = [axis.stride for axis in axes]
    shape = (groups, math.prod(strides), outputs)
    rows = layers.counting(math.prod(shape)).reshape(shape)

    def phase_taps(w: Tensor) -> Tensor:
        w = q.pad(
            q.reshape(w, [groups, -1, outputs, *window]), [0] * (rank + 3), [0] * 3 + [1] * rank
        )
        for position, axis in reversed(list(enumerate(axes, 3))):
            w = indexing.gather(w, axis.sources(), position)
        w = q.transpose(w, [0, *range(3, 3 + 2 * rank, 2), 2, *range(4, 3 + 2 * rank, 2), 1])
        return q.reshape(w, [rows.size, *(axis.taps for axis in axes), inputs // groups])

    w = _rearranged(w, phase_taps, 1, (rows % max(outputs, 1)).ravel())
    if bias is not None:
        if bias.shape != (groups * outputs,):
            raise Error(f"the bias must have shape [{groups * outputs}]")
        channels = np.broadcast_to(
            np.arange(groups * outputs).reshape(groups, 1, -1), shape
        ).ravel()
        bias = _rearranged(bias, lambda bias: indexing.gather(bias, channels), 0, channels)
    padding = [amount for side in zip(*(axis.padding for axis in axes)) for amount in side]
    y = q.conv(x, w, bias, padding=padding, groups=groups, profile=op.profile)

    batch, *places, _ = open_sizes.sizes_of(y)
    y = open_sizes.reshaped(y, [batch, *places, groups, *strides, outputs])
    pairs = [position for axis in range(rank) for position in (1 + axis, rank + 2 + axis)]
    y = q.transpose(y, [0, *pairs, rank + 1, -1])
    y = open_sizes.reshaped(y, [batch, *(n * s for n, s in zip(places, strides)), groups * outputs])
    return channels_first(q.slice(y, [slice(None), *(axis.crop for axis in axes)]))


def _axes(op: Operator, x: Tensor, window: Sequence[int]) -> list[_Axis]:
    rank = len(window)
    if op.attribute("kernel_shape", "INTS", window) != window:
        raise Error(f"kernel_shape must be {window}, like the weights")
    strides, dilations = (op.attribute(n, "INTS") or [1] * rank for n in ("strides", "dilations"))
    pads = op.attribute("pads", "INTS") or [0] * 2 * rank
    added = op.attribute("output_padding", "INTS") or [0] * rank
    sizes = op.attribute("output_shape", "INTS", [])[-rank:]
    lengths = {len(strides), len(dilations), len(pads) / 2, len(added), len(sizes) or rank}
    if (
        lengths != {rank}
        or min(*window, *strides, *dilations) < 1
        or min(*pads, *added, *sizes) < 0
    ):
        raise Error(f"needs a positive size, stride and dilation, and two pads for {rank} axes")
    limits.check_steps((*strides, *dilations))
    mode = op.choice("auto_pad", "NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER")
    axes = []
    for i, (stride, dilation) in enumerate(zip(strides, dilations)):
        whole = (window[i] - 1) * dilation + 1 - stride + added[i]
        before, extra = pads[i], whole - pads[i] - pads[rank + i]
        if sizes or mode.startswith("SAME"):
            extra = sizes[i] - open_sizes.static_size(x, i + 1) * stride if sizes else min(whole, 0)
            dropped = max(whole - extra, 0)
            before = dropped // 2 if mode == "SAME_UPPER" else dropped - dropped // 2
        axes.append(_Axis(window[i], stride, dilation, before, extra))
    return axes


def _rearranged(x: Tensor, move: Callable[[Tensor], Tensor], axis: int, channels: Array) -> Tensor:
    """`move(x)`, whose rows come from these `channels` along `axis`. Constant codes stay codes."""
    source = source_of(x.value)
    codes = x if source is None else Tensor(source.operands[0])
    grid = types.quantization_of(codes.element)
    if codes.constant is None or grid is None or grid.blocks or grid.axis not in (None, axis):
        return worked_out(move(x), any_size=True)
    assert source is not None
    steps = widened(codes.constant).astype(I64) - grid.spread(grid.zero_point, codes.shape)
    moved = worked_out(move(q.constant(steps)), any_size=True).constant
    assert moved is not None
    element = codes.element
    if grid.axis is not None:
        scales, zero_points = (each[channels] for each in (grid.scale, grid.zero_point))
        element = types.quantized(grid.storage, scales, zero_points, axis=0, expressed=x.dtype)
        grid = element.data
    stored = moved + grid.spread(grid.zero_point, moved.shape)
    return source.like(q.constant(stored, element))
