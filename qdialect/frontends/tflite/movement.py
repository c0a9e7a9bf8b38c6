"""Operators that only move elements. Their kernels copy bytes, whatever the result's scale."""

import math

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends.tflite.constants import integers_of, sizes_of
from qdialect.frontends.tflite.nodes import Operator, axes_of, axis_of, converts
from qdialect.ir.errors import Error
from qdialect.ir.types import Shape, static


@converts("RESHAPE", inputs=1, optional=1)
def reshape(op: Operator, x: Tensor, shape: Tensor | None = None) -> Tensor:
    """Any type; constant shape."""
    target = list(op.options["new_shape"])
    if shape is not None and len(shape.shape) == 1:
        target = integers_of(shape, "shape")
    else:
        # Old converters write a scalar's shape as [0].
        target = [] if target == [0] else target
    if target.count(-1) > 1 or min(target, default=0) < -1:
        raise Error(f"{target} is not a shape")
    stored = op.operands[0].shape if op.operands[0] else ()
    return _reshaped(op, x, _following_batch(target, stored, x.shape))


def _following_batch(target: list[int], stored: Shape, actual: Shape) -> Shape:
    """`target`, with the input's new batch size where it has the stored one."""
    if not (target and stored and actual) or target[0] != stored[0] or actual[0] == stored[0]:
        return tuple(target)
    if None not in actual and math.prod(static(actual)) == math.prod(target):
        return tuple(target)
    rest = target[1:]
    if -1 in rest and None not in actual[1:]:
        rest[rest.index(-1)] = math.prod(static(actual[1:])) // (-math.prod(rest) or 1)
    return (actual[0], *rest)


@converts("SQUEEZE", inputs=1)
def squeeze(op: Operator, x: Tensor) -> Tensor:
    """Any type."""
    ones = [axis for axis, size in enumerate(x.shape) if size == 1]
    axes = axes_of(op.options["squeeze_dims"], len(x.shape)) or ones
    if others := sorted(set(axes) - set(ones)):
        raise Error(f"axis {others[0]} does not have size 1")
    return _reshaped(op, x, tuple(size for axis, size in enumerate(x.shape) if axis not in axes))


@converts("EXPAND_DIMS", inputs=2)
def expand_dims(op: Operator, x: Tensor, axis: Tensor) -> Tensor:
    """Any type; constant axis."""
    at = axis_of(axis, len(x.shape) + 1)
    return _reshaped(op, x, (*x.shape[:at], 1, *x.shape[at:]))


@converts("TRANSPOSE", inputs=2)
def transpose(op: Operator, x: Tensor, permutation: Tensor) -> Tensor:
    """Any type; constant permutation."""
    order = axes_of(integers_of(permutation, "permutation"), len(x.shape))
    return op.copied(q.transpose(x, order))


@converts("REVERSE_V2", inputs=2)
def reverse(op: Operator, x: Tensor, axes: Tensor) -> Tensor:
    """Any type; constant axes."""
    turned = axes_of(integers_of(axes, "axes"), len(x.shape))
    steps = [-1 if axis in turned else 1 for axis in range(len(x.shape))]
    return op.copied(q.slice(x, [slice(None, None, step) for step in steps]))


@converts("BROADCAST_TO", inputs=2)
def broadcast_to(op: Operator, x: Tensor, shape: Tensor) -> Tensor:
    """Any type; constant shape."""
    return op.copied(q.broadcast(x, sizes_of(shape)))


@converts("DENSIFY", inputs=1)
def densify(op: Operator, x: Tensor) -> Tensor:
    """Any type. Every sparse tensor is made dense as it is read."""
    return op.copied(x)


def _reshaped(op: Operator, x: Tensor, shape: Shape) -> Tensor:
    return op.copied(q.reshape(x, shape))
