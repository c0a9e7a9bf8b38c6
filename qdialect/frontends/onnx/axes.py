"""Axes as a file states them, and the checks of ranks and types that converters share."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends.onnx.folding import folded, worked_out
from qdialect.frontends.operators import Converter
from qdialect.ir.dtypes import F32, HALVES
from qdialect.ir.errors import Error


def axis_of(axis: int, rank: int) -> int:
    """`axis`, counted from the front."""
    if not -rank <= axis < rank:
        raise Error(f"a tensor of rank {rank} has no axis {axis}")
    return axis % rank


def axes_of(axes: Sequence[int], rank: int) -> list[int]:
    if len(set(found := [axis_of(axis, rank) for axis in axes])) < len(found):
        raise Error(f"the axes {list(axes)} are not distinct")
    return found


def check_rank(x: Tensor | None, role: str, *ranks: int) -> None:
    if x is not None and len(x.shape) not in ranks:
        wanted = " or ".join(map(str, ranks))
        raise Error(f"the {role} must have {wanted} axes, not {len(x.shape)}")


def filled_up(inputs: Sequence[Tensor | None], count: int) -> list[Tensor | None]:
    """The first `count` optional inputs, of which a node may leave out the last."""
    return [*inputs, *[None] * count][:count]


def axis_moved(x: Tensor, axis: int, place: int) -> Tensor:
    """numpy's `moveaxis`."""
    order = list(range(len(x.shape)))
    order.insert(place % len(order), order.pop(axis))
    return folded(q.transpose(x, order))


def with_ones(x: Tensor, *places: int) -> Tensor:
    """numpy's `expand_dims`."""
    shape = list(x.shape)
    for place in sorted(axes_of(places, len(shape) + len(places))):
        shape.insert(place, 1)
    return folded(q.reshape(x, shape))


def along(vector: Tensor, axis: int, rank: int) -> Tensor:
    """`vector`, arranged to broadcast along one axis of a tensor."""
    return with_ones(vector, *range(1, rank - axis))


def widened(x: Tensor) -> Tensor:
    return worked_out(x.to(F32)) if x.dtype in HALVES else x


def in_float32(converter: Converter) -> Callable[..., Any]:
    """Makes a converter work on 16-bit floats in float32, and round only its results."""

    @wraps(converter)
    def convert(op: Any, first: Tensor, *others: Tensor | None) -> Sequence[Tensor]:
        results = converter(op, *(x if x is None else widened(x) for x in (first, *others)))
        return [
            y.to(first.dtype) if first.dtype in HALVES and y.dtype == F32 else y
            for y in ([results] if isinstance(results, Tensor) else results)
        ]

    return convert
