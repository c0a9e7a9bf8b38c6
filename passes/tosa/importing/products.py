"""Convolutions and `tosa.matmul`."""

from collections.abc import Sequence

from qdialect import q
from qdialect.builder import Tensor
from qdialect.ir.integer_math import ceil_div
from qdialect.ir.types import format_shape, static
from qdialect.passes.tosa.importing.source import (
    FLOATS,
    Source,
    centered,
    check_rank,
    converts,
    error_if,
    reshaped,
    zero_point,
)
from qdialect.passes.tosa.importing.windows import (
    Sliding,
    check_accumulator,
    check_tiling,
    read_padding,
)

_CONVOLUTION_TYPES = (
    *("i8 i8 i32 i8 i8 i32", "i8 i4 i32 i8 i4 i32", "i16 i8 i48 i16 i8 i48"),
    *(" ".join([name] * 6) for name in FLOATS),
)


def _factors(
    op: Source, rank: int, x: Tensor, w: Tensor, input_zp: Tensor, weight_zp: Tensor
) -> tuple[Tensor, Tensor]:
    """The input and the weights of a convolution, less their zero points."""
    op.check_types(*_CONVOLUTION_TYPES)
    check_accumulator(op, op.result_type)
    check_rank(x, rank, "the input")
    check_rank(w, rank, "the weights")
    offsets = zero_point(input_zp, "input_zp"), zero_point(weight_zp, "weight_zp")
    return centered(x, offsets[0]), centered(w, offsets[1])


def _for_each_channel(bias: Tensor, channels: int) -> Tensor:
    error_if(
        bias.shape not in ((1,), (channels,)),
        f"the bias must have shape [1] or [{channels}], not {format_shape(bias.shape)}",
    )
    return q.broadcast(bias, [channels])


@converts("conv2d", "conv3d", "depthwise_conv2d")
def _convolution(
    op: Source, x: Tensor, w: Tensor, bias: Tensor, input_zp: Tensor, weight_zp: Tensor
) -> Tensor:
    axes = 3 if op.name == "conv3d" else 2
    x, w = _factors(op, axes + 2, x, w, input_zp, weight_zp)
    groups = 1
    if op.name == "depthwise_conv2d":
        height, width, groups, multiplier = static(w.shape)
        w = q.transpose(q.reshape(w, [height, width, groups * multiplier, 1]), [2, 0, 1, 3])
    outputs, *window, _ = static(w.shape)
    strides, dilations = op.integers("stride", axes, 1), op.integers("dilation", axes, 1)
    padding = read_padding(op, axes)
    reaches = [(taps - 1) * dilation + 1 for taps, dilation in zip(window, dilations)]
    check_tiling(x, reaches, strides, padding)
    sliding = Sliding(x, window, strides, dilations, padding)
    for axis in range(axes):
        if (kept := sliding.skip_padding(axis, 0)) is not None:
            w = q.gather(w, kept, axis=axis + 1)
    return q.conv(
        sliding.x,
        w,
        _for_each_channel(bias, outputs),
        strides=sliding.strides,
        dilations=sliding.dilations,
        padding=sliding.padding,
        groups=groups,
    )


@converts("transpose_conv2d")
def _transposed_convolution(
    op: Source, x: Tensor, w: Tensor, bias: Tensor, input_zp: Tensor, weight_zp: Tensor
) -> Tensor:
    """Input `i` and tap `k` add to output `i * stride + k + out_pad`."""
    x, w = _factors(op, 4, x, w, input_zp, weight_zp)
    outputs, *window, _ = static(w.shape)
    sizes, strides = static(x.shape[1:3]), op.integers("stride", 2, 1)
    out_pad = op.integers("out_pad", 4)
    before, after = out_pad[::2], out_pad[1::2]
    error_if(
        any(min(a, b) <= -taps for a, b, taps in zip(before, after, window)),
        f"`out_pad` {out_pad} cuts off a whole window of {window}",
    )
    lengths = [
        (n - 1) * s + k + a + b for n, s, k, a, b in zip(sizes, strides, window, before, after)
    ]
    error_if(min(lengths) < 1, f"`out_pad` {out_pad} leaves no output")
    # Along an axis of one element, the stride says nothing.
    strides = [taps if n == 1 else stride for n, stride, taps in zip(sizes, strides, window)]
    sums = _spread(x, w, strides, op)
    leading = [max(amount, 0) for amount in before]
    starts = [max(-amount, 0) for amount in before]
    missing = [
        max(start + length - first - size, 0)
        for start, length, first, size in zip(starts, lengths, leading, static(sums.shape[1:3]))
    ]
    padded = q.pad(sums, [0, *leading, 0], [0, *missing, 0])
    rows, columns = (slice(start, start + length) for start, length in zip(starts, lengths))
    return padded[:, rows, columns] + _for_each_channel(bias, outputs)


def _spread(x: Tensor, w: Tensor, strides: Sequence[int], op: Source) -> Tensor:
    """The sums of a transposed convolution, from output 0 on, with no product of a zero.

    The outputs whose positions leave the same remainder by the stride use the same taps. So each
    remainder, or phase, is a small ordinary convolution, and their results are interleaved.
    """
    outputs, *window, inputs = static(w.shape)
    phases = [min(stride, taps) for stride, taps in zip(strides, window)]
    steps = [ceil_div(taps, stride) for stride, taps in zip(strides, window)]
    spare = [a * b - taps for a, b, taps in zip(steps, phases, window)]
    filled = q.pad(w, [0] * 4, [0, *spare, 0])
    split = q.reshape(filled, [outputs, steps[0], phases[0], steps[1], phases[1], inputs])
    by_phase = q.transpose(split[:, ::-1, :, ::-1], [2, 4, 0, 1, 3, 5])
    filters = q.reshape(by_phase, [-1, *steps, inputs])
    sums = q.conv(x, filters, padding=[count - 1 for count in steps] * 2, to=op.dtype)
    batch, (height, width) = sums.shape[0], static(sums.shape[1:3])
    tiles = q.transpose(
        q.reshape(sums, [batch, height, width, *phases, outputs]), [0, 1, 3, 2, 4, 5]
    )
    gaps = [stride - count for stride, count in zip(strides, phases)]
    whole = q.pad(tiles, [0] * 6, [0, 0, gaps[0], 0, gaps[1], 0])
    return q.reshape(whole, [batch, height * strides[0], width * strides[1], outputs])


@converts("matmul")
def _matmul(op: Source, a: Tensor, b: Tensor, a_zp: Tensor, b_zp: Tensor) -> Tensor:
    pairs = ("i8 i32", "i16 i48", "f16 f16", "f16 f32", "bf16 f32", "f32 f32")
    op.check_types(*(f"{pair.split()[0]} " * 3 + pair for pair in pairs))
    check_rank(a, 3, "A")
    check_rank(b, 3, "B")
    batches = {a.shape[0], b.shape[0]} - {None}
    error_if(len(batches) > 1, f"the batches of A and B differ: {a.shape[0]} and {b.shape[0]}")
    if b.shape[0] == 1:
        # One matrix of weights can be packed once.
        b = reshaped(b, b.shape[1:])
    a, b = centered(a, zero_point(a_zp, "A_zp")), centered(b, zero_point(b_zp, "B_zp"))
    if op.has_floats:
        a, b = a.to(op.dtype), b.to(op.dtype)
    return q.matmul(a, b, to=op.dtype)
