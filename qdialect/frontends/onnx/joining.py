"""Operators that join, split and pad tensors."""

from itertools import accumulate, pairwise

import numpy as np

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends import allowance
from qdialect.frontends.graph import integers_of
from qdialect.frontends.onnx import open_sizes
from qdialect.frontends.onnx.reader import Operator, converts
from qdialect.frontends.onnx.scales import Parameters
from qdialect.ir import types
from qdialect.ir.errors import Error


def _part(x: Tensor, axis: int, *bounds: int | None) -> Tensor:
    return open_sizes.folded(q.slice(x, [*[slice(None)] * axis, slice(*bounds)]))


@converts("Concat", inputs=1, optional=None)
def concat(op: Operator, *inputs: Tensor | None) -> Tensor:
    if len(parts := [x for x in inputs if x is not None]) < len(inputs):
        raise Error("has no optional inputs")
    axis = op.attribute("axis", "INT", 0)
    if not any(isinstance(part, open_sizes.OpenShape) for part in parts):
        return open_sizes.folded(
            q.concatenate(parts, open_sizes.axis_of(axis, len(parts[0].shape)))
        )
    arrays = [array for part in parts if (array := open_sizes.known(part)) is not None]
    if len(arrays) < len(parts):
        raise Error("a `?` size can be joined only to constants and shapes")
    allowance.spend(allowance.NUMBER_BYTES * sum(array.size for array in arrays))
    try:
        return open_sizes.as_known(np.concatenate(arrays, open_sizes.axis_of(axis, arrays[0].ndim)))
    except ValueError:
        raise Error(f"cannot join the shapes {[list(a.shape) for a in arrays]}") from None


@converts("com.microsoft.QLinearConcat", inputs=5, optional=None)
def qlinear_concat(op: Operator, *inputs: Tensor) -> Tensor:
    """The result's scale and zero point come first, then each input with its own."""
    if len(inputs) % 3 != 2 or None in inputs:
        raise Error("needs a scale and a zero point for each input")
    to, parts = Parameters.at(op, inputs, 0).result_like(inputs[2]), []
    for position in range(2, len(inputs), 3):
        codes = Parameters.at(op, inputs, position + 1).holding(inputs[position])
        if isinstance(codes, Tensor) and codes.element == to:
            parts.append(codes)
        else:
            parts.append(q.quantize(codes, to, profile=op.profile))
    return q.storage_cast(concat(op, *parts))


@converts("Split", inputs=1, optional=1)
def split(op: Operator, x: Tensor, lengths: Tensor | None = None) -> list[Tensor]:
    axis, count = open_sizes.axis_of(op.attribute("axis", "INT", 0), len(x.shape)), len(op.outputs)
    if (stated := op.attribute("num_outputs", "INT", count)) != count:
        raise Error(f"has {count} outputs, but num_outputs is {stated}")
    given = op.attribute("split", "INTS") if lengths is None else integers_of(lengths, "split")
    if not given:
        [size] = types.static(x.shape[axis : axis + 1])
        given = [-(-size // count)] * count
    elif len(given) != count:
        raise Error(f"has {count} outputs and {len(given)} lengths")
    elif min(given) < 0 or x.shape[axis] not in (None, sum(given)):
        raise Error(f"the lengths {given} do not make up axis {axis}")
    return [_part(x, axis, *ends) for ends in pairwise(accumulate(given, initial=0))]


@converts("Pad", inputs=1, optional=3)
def pad(
    op: Operator,
    x: Tensor,
    pads: Tensor | None = None,
    fill: Tensor | None = None,
    axes: Tensor | None = None,
) -> Tensor:
    # Before opset 11, the amounts and the value are attributes.
    rank = len(x.shape)
    amounts = op.attribute("pads", "INTS", []) if pads is None else integers_of(pads, "pads")
    padded = open_sizes.axes_of(range(rank) if axes is None else integers_of(axes, "axes"), rank)
    if len(amounts) != 2 * len(padded):
        raise Error("needs two amounts for each axis")
    before, after = [0] * rank, [0] * rank
    for axis, first, last in zip(padded, amounts, amounts[len(padded) :]):
        if min(first, last) < 0:
            if (size := x.shape[axis]) is not None:
                # Cropping more than there is takes from the padding at the other end.
                first, last = first + min(size + last, 0), last + min(size + first, 0)
            x = _part(x, axis, max(-first, 0), last if last < 0 else None)
        before[axis], after[axis] = max(first, 0), max(last, 0)
    mode = op.attribute("mode", "STRING", b"constant").decode(errors="replace")
    if mode == "constant":
        value = op.attribute("value", "FLOAT") if fill is None else open_sizes.reshaped(fill, ())
        return q.pad(x, before, after, value)
    if mode not in ("edge", "reflect", "wrap"):
        raise Error(f"the mode cannot be {mode}")
    op.allow("value")
    for axis, (first, last) in enumerate(zip(before, after)):
        if first or last:
            head = [_flipped(_sequel(_flipped(x, axis), axis, first, mode), axis)] if first else []
            tail = [_sequel(x, axis, last, mode)] if last else []
            x = q.concatenate([*head, x, *tail], axis)
    return x


def _flipped(x: Tensor, axis: int) -> Tensor:
    return _part(x, axis, None, None, -1)


def _sequel(x: Tensor, axis: int, count: int, mode: str) -> Tensor:
    """The `count` elements that `mode` puts after `x`. They repeat, so few ops make many."""
    [size] = types.static(x.shape[axis : axis + 1])
    if not size:
        raise Error(f"axis {axis} has no elements to repeat")
    if mode == "edge" or size == 1:
        period, length = _part(x, axis, -1, None), 1
    elif mode == "wrap":
        period, length = x, size
    else:
        period, length = _part(x, axis, -2, None, -1), size - 1
        if length < count:
            period, length = q.concatenate([period, _part(x, axis, 1, None)], axis), 2 * length
    while length < count:
        period, length = q.concatenate([period, period], axis), 2 * length
    return _part(period, axis, 0, count)
