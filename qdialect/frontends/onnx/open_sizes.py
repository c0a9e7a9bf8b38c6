"""Values that are worked out while the file is read: axes, shapes, and the `?` sizes in them."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np
from xdsl.ir import SSAValue

from qdialect import builder, q
from qdialect.builder import Tensor
from qdialect.frontends import graph
from qdialect.ir import dtypes, types
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error
from qdialect.ops.base import QOp
from qdialect.ops.elementwise import ElementwiseOp
from qdialect.ops.movement import ReshapeOp, TransposeOp
from qdialect.ops.normalization import SoftmaxOp
from qdialect.ops.reductions import ReductionOp
from qdialect.ops.sliding import SlidingOp

FITS = -1
"""The size that is whatever the others leave."""


class OpenSize:
    """A `?`. Two are equal if they are known to be one size."""

    def __init__(self, value: SSAValue, axis: int) -> None:
        place = _Axis(value, axis)
        while (earlier := _copied_from(place)) is not None:
            place = earlier
        self.source = place

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OpenSize) and self.source == other.source

    def __hash__(self) -> int:
        return hash(self.source)


Size: TypeAlias = int | OpenSize


class _Axis(NamedTuple):
    value: SSAValue
    axis: int


def _open_axes(value: SSAValue) -> list[int]:
    return [axis for axis, size in enumerate(types.shape_of(value.type)) if size is None]


def _copied_from(place: _Axis) -> _Axis | None:
    """The axis of an operand that has the same `?` size, if one is sure to."""
    value, axis = place
    op, shape = value.owner, types.shape_of(value.type)
    if isinstance(op, TransposeOp):
        return _Axis(op.operands[0], op.order[axis])
    if isinstance(op, ReductionOp | SoftmaxOp) or (isinstance(op, SlidingOp) and axis == 0):
        return _Axis(op.operands[0], axis)
    if isinstance(op, ElementwiseOp):
        for operand in op.operands:
            aligned = axis - len(shape) + len(types.shape_of(operand.type))
            if aligned in _open_axes(operand):
                return _Axis(operand, aligned)
    if isinstance(op, ReshapeOp):
        source = op.operands[0]
        before, after = _open_axes(source), _open_axes(value)
        counts = {math.prod(filter(None, s)) for s in (shape, types.shape_of(source.type))}
        if axis != after[-1] or (len(before) == len(after) and len(counts) == 1):
            return _Axis(source, before[after.index(axis)])
    return None


class OpenShape(Tensor):
    """Part of a shape with a `?` in it. It is no value of the program; only shapes use it."""

    def __init__(self, sizes: Array) -> None:
        self.sizes = sizes

    @property
    def value(self) -> NoReturn:  # type: ignore[override]
        raise Error("a `?` size can be used only as a size of a Reshape; give the input shapes")


def sizes_of(x: Tensor) -> list[Size]:
    return [OpenSize(x.value, axis) if n is None else n for axis, n in enumerate(x.shape)]


def known(x: Tensor) -> Array | None:
    """The elements, if the file alone settles them, up to `?` sizes."""
    return x.sizes if isinstance(x, OpenShape) else x.constant


def as_known(elements: Any) -> Tensor:
    """The inverse of `known`."""
    if (array := np.asarray(elements)).dtype != object:
        return builder.constant(array)
    if any(isinstance(size, OpenSize) for size in array.flat):
        return OpenShape(array)
    return builder.constant(array.astype(dtypes.I64))


def axis_of(axis: int, rank: int) -> int:
    """`axis`, counted from the front."""
    if not -rank <= axis < rank:
        raise Error(f"a tensor of rank {rank} has no axis {axis}")
    return axis % rank


def axes_of(axes: Sequence[int], rank: int) -> list[int]:
    if len(set(found := [axis_of(axis, rank) for axis in axes])) < len(found):
        raise Error(f"the axes {list(axes)} are not distinct")
    return found


def folded(x: Tensor) -> Tensor:
    """`x` as a constant if its operands are, so that it can be a shape or a scale."""
    op = x.value.owner
    if not (isinstance(op, QOp) and op.operands and op.is_primitive and builder.worth_folding(op)):
        return x
    return graph.evaluated(op)


def product(sizes: Sequence[Size]) -> Size:
    """The size of these axes as one; `FITS` if it has no simpler form."""
    factors = [size for size in sizes if size != 1]
    if any(isinstance(size, OpenSize) for size in factors):
        return factors[0] if len(factors) == 1 else FITS
    return _static_product(factors)


def _static_product(sizes: Sequence[Size]) -> int:
    return math.prod(size for size in sizes if isinstance(size, int) and size != FITS)


def reshaped(x: Tensor, wanted: Sequence[Size]) -> Tensor:
    """`x` with the `wanted` sizes, if `q.reshape` can state them."""
    given = sizes_of(x)
    opened = [size for size in given if isinstance(size, OpenSize)]
    if Counter(opened) == Counter(size for size in wanted if isinstance(size, OpenSize)):
        # The `?` sizes cancel, so what fits is a number.
        rest, left_over = divmod(_static_product(given), _static_product(wanted) or 1)
        wanted = [rest if size == FITS and not left_over else size for size in wanted]
    shape = [size if isinstance(size, int) and size != FITS else None for size in wanted]
    copied = [size for size, stated in zip(wanted, shape) if stated is None][:-1]
    if copied != opened[: len(copied)]:
        shapes = " to ".join(map(types.format_shape, (x.shape, tuple(shape))))
        raise Error(f"cannot follow the `?` sizes from {shapes}; give the input shapes")
    return folded(q.reshape(x, shape))
