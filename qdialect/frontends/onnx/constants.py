"""Operators that make a tensor from a few numbers."""

import math

import numpy as np

from qdialect import builder, q
from qdialect.builder import Tensor
from qdialect.frontends.onnx import open_sizes, schema
from qdialect.frontends.onnx.axes import axis_of, check_rank, in_float32, with_ones
from qdialect.frontends.onnx.folding import numbers_of
from qdialect.frontends.onnx.nodes import Operator, converts
from qdialect.frontends.onnx.size_tensors import holding, size_in, sizes_in
from qdialect.ir.dtypes import F32, FLOATS, I64
from qdialect.ir.errors import Error
from qdialect.ir.extents import Extent

_FORMS = {
    "value": ("TENSOR", None),
    "sparse_value": ("SPARSE_TENSOR", None),
    "value_float": ("FLOAT", F32),
    "value_floats": ("FLOATS", F32),
    "value_int": ("INT", I64),
    "value_ints": ("INTS", I64),
}


@converts("Constant", inputs=0)
def constant(op: Operator) -> Tensor:
    for name, (kind, dtype) in _FORMS.items():
        if name in op.attributes:
            return builder.constant(op.attribute(name, kind), dtype)
    raise Error(f"needs one of the attributes {', '.join(_FORMS)}")


@converts("ConstantOfShape", inputs=1)
def constant_of_shape(op: Operator, shape: Tensor) -> Tensor:
    fill = q.reshape(q.constant(op.attribute("value", "TENSOR", np.float32(0))), ())
    return open_sizes.broadcast(fill, sizes_in(shape, "sizes"))


@converts("Shape", inputs=1)
def shape(op: Operator, x: Tensor) -> Tensor:
    part = slice(op.attribute("start", "INT"), op.attribute("end", "INT"))
    return holding(open_sizes.sizes_of(x)[part])


@converts("Size", inputs=1)
def size(op: Operator, x: Tensor) -> Tensor:
    return holding(open_sizes.product(open_sizes.sizes_of(x)))


def _one_number(x: Tensor, role: str) -> float:
    if len(numbers := numbers_of(x, role)) != 1 or not math.isfinite(numbers[0]):
        raise Error(f"the {role} must be one finite number")
    return numbers[0]


@converts("Range", inputs=3)
@in_float32
def range_(op: Operator, start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    op.allow("stash_type")  # float32 is the only one.
    if not (step := _one_number(delta, "step")):
        raise Error("the step cannot be 0")
    count: Extent
    if start.dtype in FLOATS:
        steps = (_one_number(limit, "limit") - _one_number(start, "start")) / step
        count = math.ceil(min(max(steps, 0), 2.0**63))
    else:
        distance = (size_in(limit, "limit") - size_in(start, "start")) * (1 if step > 0 else -1)
        count = (distance + int(abs(step)) - 1) // int(abs(step))
    places = open_sizes.counting(count).to(start.dtype)
    return (places if step == 1 else places * q.reshape(delta, ())) + q.reshape(start, ())


@converts("OneHot", inputs=3)
def one_hot(op: Operator, indices: Tensor, depth: Tensor, values: Tensor) -> Tensor:
    count = int(_one_number(depth, "depth")) if depth.dtype in FLOATS else size_in(depth, "depth")
    axis = axis_of(op.attribute("axis", "INT", -1), rank := len(indices.shape) + 1)
    if values.shape != (2,):
        raise Error("needs two values")
    chosen = with_ones(indices.to(I64), axis)
    # Before opset 11, a negative index picks nothing.
    if op.opset >= 11:
        chosen = q.select(chosen < 0, chosen + open_sizes.value_of(count), chosen)
    places = with_ones(open_sizes.counting(count), *range(1, rank - axis))
    return q.select(chosen == places, values[1:], values[:1])


def _diagonals(x: Tensor) -> Tensor:
    """For each place in the last two axes, its column less its row."""
    rows, columns = map(open_sizes.counting, open_sizes.sizes_of(x)[-2:])
    return columns - with_ones(rows, 1)


@converts("EyeLike", inputs=1)
def eye_like(op: Operator, x: Tensor) -> Tensor:
    check_rank(x, "input", 2)
    code = op.attribute("dtype", "INT")
    ones = q.compare(_diagonals(x), "eq", op.attribute("k", "INT", 0))
    return ones.to(schema.dtype_of(code) if code else x.dtype)


@converts("Trilu", inputs=1, optional=1)
def trilu(op: Operator, x: Tensor, diagonal: Tensor | None = None) -> Tensor:
    axis_of(-2, len(x.shape))
    edge = 0 if diagonal is None else q.reshape(diagonal, ())
    is_kept = q.compare(_diagonals(x), "ge" if op.attribute("upper", "INT", 1) else "le", edge)
    return q.select(is_kept, x, np.zeros((), x.dtype))
