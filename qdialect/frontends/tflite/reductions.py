"""Reductions along constant axes."""

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends.tflite.reader import Operator, axes_of, converts, integers_of


@converts("REDUCE_MIN", "REDUCE_MAX", inputs=2)
def extreme(op: Operator, x: Tensor, axes: Tensor) -> Tensor:
    reduce = q.reduce_min if op.name == "REDUCE_MIN" else q.reduce_max
    # An axis may be listed twice.
    distinct = sorted(set(axes_of(integers_of(axes, "axes"), len(x.shape))))
    return reduce(x, distinct, keep_axes=bool(op.option("KeepDims"))) if distinct else x
