"""Reductions."""

from qdialect import dtypes, q
from qdialect.builder import Tensor
from qdialect.frontends.onnx import sizes
from qdialect.frontends.onnx.movement import stated_axes
from qdialect.frontends.onnx.reader import Operator, converts

_REDUCTIONS = {"ReduceMin": q.reduce_min, "ReduceMax": q.reduce_max}


@converts(*_REDUCTIONS, inputs=1, optional=1)
def reduce(op: Operator, x: Tensor, axes: Tensor | None = None) -> Tensor:
    reduced = sizes.axes_of(stated_axes(op, axes), len(x.shape))
    if not x.shape or (not reduced and op.attribute("noop_with_empty_axes", "INT")):
        return x
    numbers = x.to(dtypes.U8) if x.dtype == dtypes.BOOL else x
    keep_axes = bool(op.attribute("keepdims", "INT", 1))
    return _REDUCTIONS[op.name](numbers, reduced or None, keep_axes=keep_axes).to(x.dtype)
