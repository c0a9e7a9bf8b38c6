"""Reductions."""

from collections.abc import Callable, Sequence

import numpy as np

from qdialect import control, q
from qdialect.builder import Tensor
from qdialect.frontends import layers
from qdialect.frontends.graph import integers_of
from qdialect.frontends.onnx import open_sizes, size_tensors
from qdialect.frontends.onnx.axes import along, axes_of, axis_of, in_float32, widened
from qdialect.frontends.onnx.movement import stated_axes
from qdialect.frontends.onnx.nodes import Operator, converts
from qdialect.ir.dtypes import BOOL, F64, FLOATS, I64, INTEGERS, U8
from qdialect.ir.errors import Error
from qdialect.ops import indexing

Axes = Sequence[int]


def _over(reduction: Callable[..., Tensor]) -> Callable[[Tensor, Axes], Tensor]:
    return lambda x, axes: reduction(x, axes, keep_axes=True) if axes else x


total, least, greatest = map(_over, (q.reduce_sum, q.reduce_min, q.reduce_max))


def mean(x: Tensor, axes: Axes, profile: str | None = None) -> Tensor:
    if axes and x.dtype in FLOATS and all(x.shape[axis] is not None for axis in axes):
        return q.mean(x, axes, keep_axes=True, profile=profile)
    count = open_sizes.value_of(open_sizes.product([open_sizes.size_of(x, axis) for axis in axes]))
    wide = widened(x)
    return (total(wide, axes) / count.to(wide.dtype)).to(x.dtype)


def _product(x: Tensor, axes: Axes) -> Tensor:
    """Multiplies the halves of each axis until one element is left."""
    for axis in axes:
        while (size := open_sizes.static_size(x, axis)) != 1:
            margins = [int(a == axis and (size % 2 or not size)) for a in range(len(x.shape))]
            x, half = q.pad(x, [0] * len(margins), margins, 1), (size + 1) // 2
            if size:
                x = layers.part_along(x, axis, half) * layers.part_along(x, axis, half, None)
    return x


def _log_sum_exp(x: Tensor, axes: Axes) -> Tensor:
    top = greatest(x, axes)
    shift = q.select(abs(top) < np.inf, top, 0)
    return q.log(total(q.exp(x - shift), axes)) + shift


_ON_ANY_NUMBERS: dict[str, Callable[[Tensor, Axes], Tensor]] = {
    "ReduceMin": least,
    "ReduceMax": greatest,
    "ReduceSum": total,
    "ReduceMean": mean,
    "ReduceProd": lambda x, axes: _product(widened(x), axes),
    "ReduceL1": lambda x, axes: total(abs(x), axes),
    "ReduceSumSquare": lambda x, axes: total((wide := widened(x)) * wide, axes),
}
_ON_REALS: dict[str, Callable[[Tensor, Axes], Tensor]] = {
    "ReduceL2": lambda x, axes: q.sqrt(total(x * x, axes)),
    "ReduceLogSum": lambda x, axes: q.log(total(x, axes)),
    "ReduceLogSumExp": _log_sum_exp,
}


@converts(*_ON_ANY_NUMBERS, *_ON_REALS, inputs=1, optional=1)
def reduce(op: Operator, x: Tensor, axes: Tensor | None = None) -> Tensor:
    reduced = axes_of(stated_axes(op, axes), len(x.shape))
    if not op.attribute("noop_with_empty_axes", "INT") and not reduced:
        reduced = list(range(len(x.shape)))
    keep_axes = op.attribute("keepdims", "INT", 1)
    if op.name == "ReduceProd" and isinstance(x, size_tensors.SizeTensor):
        return size_tensors.holding(x.sizes.prod(tuple(reduced), keepdims=bool(keep_axes)), x.dtype)
    if op.name == "ReduceMean":
        result = mean(x, reduced, op.profile)
    elif op.name in _ON_REALS:
        result = _ON_REALS[op.name](x.to(F64) if x.dtype in INTEGERS else widened(x), reduced)
    else:
        result = _ON_ANY_NUMBERS[op.name](x.to(U8) if x.dtype == BOOL else x, reduced)
    kept = [size for axis, size in enumerate(result.shape) if keep_axes or axis not in reduced]
    return q.reshape(result, kept).to(x.dtype)


@converts("ArgMax", "ArgMin", inputs=1)
def arg_extreme(op: Operator, x: Tensor) -> Tensor:
    axis = axis_of(op.attribute("axis", "INT", 0), len(x.shape))
    keep_axes = bool(op.attribute("keepdims", "INT", 1))
    first_of = q.argmax if op.name == "ArgMax" else layers.argmin
    if not op.attribute("select_last_index", "INT"):
        return first_of(x, axis, keep_axes=keep_axes)
    from_end = first_of(layers.part_along(x, axis, None, None, -1), axis, keep_axes=keep_axes)
    return open_sizes.value_of(open_sizes.size_of(x, axis) - 1) - from_end


@converts("CumSum", inputs=2)
@in_float32
def cumulative_sum(op: Operator, x: Tensor, axes: Tensor) -> Tensor:
    if len(stated := integers_of(axes, "axis")) != 1:
        raise Error("needs one axis")
    axis = axis_of(stated[0], len(x.shape))
    exclusive, reverse = (bool(op.attribute(name, "INT")) for name in ("exclusive", "reverse"))
    if x.shape[axis] is not None:
        return layers.cumsum(x, axis, exclusive=exclusive, reverse=reverse)
    return _open_cumulative_sum(x, axis, exclusive, reverse)


def _open_cumulative_sum(x: Tensor, axis: int, exclusive: bool, reverse: bool) -> Tensor:
    """The steps of `layers.cumsum` as a loop, so that the bits are the same for a `?` size."""
    size = open_sizes.size_of(x, axis)
    places, count = open_sizes.counting(size), open_sizes.value_of(size)

    def shifted(sums: Tensor, distance: Tensor) -> Tensor:
        sources = places + distance if reverse else places - distance
        is_within = (sources >= 0) & (sources < count)
        moved = indexing.gather(sums, q.select(is_within, sources, 0), axis)
        return q.select(along(is_within, axis, len(x.shape)), moved, 0)

    def double(distance: Tensor, sums: Tensor) -> tuple[Tensor, Tensor]:
        return 2 * distance, sums + shifted(sums, distance)

    one = q.constant(1, I64)
    first = shifted(x, one) if exclusive else x
    sums: Tensor = control.while_loop(lambda distance, _: distance < count, double, one, first)[1]
    return sums
