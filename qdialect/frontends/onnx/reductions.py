"""Reductions."""

from collections.abc import Callable

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends.onnx import open_sizes
from qdialect.frontends.onnx.movement import stated_axes
from qdialect.frontends.onnx.reader import Operator, converts
from qdialect.ir import dtypes, types

_REDUCTIONS: dict[str, Callable[..., Tensor]] = {
    "ReduceMin": q.reduce_min,
    "ReduceMax": q.reduce_max,
    "ReduceSum": q.reduce_sum,
    "ReduceMean": q.mean,
}


@converts(*_REDUCTIONS, inputs=1, optional=1)
def reduce(op: Operator, x: Tensor, axes: Tensor | None = None) -> Tensor:
    reduced = open_sizes.axes_of(stated_axes(op, axes), len(x.shape))
    keep_axes = bool(op.attribute("keepdims", "INT", 1))
    none_means_all = not op.attribute("noop_with_empty_axes", "INT")
    if not x.shape or not (reduced or none_means_all):
        return x
    numbers = x.to(dtypes.U8) if x.dtype == dtypes.BOOL else x
    options = {"profile": op.profile} if op.name == "ReduceMean" else {}
    result = _REDUCTIONS[op.name](numbers, reduced or None, keep_axes=keep_axes, **options)
    return result.to(x.dtype)


@converts("ArgMax", inputs=1)
def argmax(op: Operator, x: Tensor) -> Tensor:
    axis = open_sizes.axis_of(op.attribute("axis", "INT", 0), len(x.shape))
    keep_axes = bool(op.attribute("keepdims", "INT", 1))
    if not op.attribute("select_last_index", "INT"):
        return q.argmax(x, axis, keep_axes=keep_axes)
    [size] = types.static(x.shape[axis : axis + 1])
    backwards = q.slice(x, [*[slice(None)] * axis, slice(None, None, -1)])
    return size - 1 - q.argmax(backwards, axis, keep_axes=keep_axes)
