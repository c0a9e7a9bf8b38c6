"""Comparisons, choices and bits."""

import operator

import numpy as np

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends.onnx import size_tensors
from qdialect.frontends.onnx.axes import widened
from qdialect.frontends.onnx.nodes import Operator, converts
from qdialect.ir import dtypes
from qdialect.ir.errors import Error

_PREDICATES = {
    "Equal": "eq",
    "Greater": "gt",
    "GreaterOrEqual": "ge",
    "Less": "lt",
    "LessOrEqual": "le",
}
_CONNECTIVES = {"And": operator.and_, "Or": operator.or_, "Xor": operator.xor}


@converts(*_PREDICATES, inputs=2)
def compare(op: Operator, a: Tensor, b: Tensor) -> Tensor:
    left, right = (x.to(dtypes.U8) if x.dtype == dtypes.BOOL else widened(x) for x in (a, b))
    return size_tensors.computed(op.name, q.compare(left, _PREDICATES[op.name], right), a, b)


@converts("IsNaN", inputs=1)
def is_nan(op: Operator, x: Tensor) -> Tensor:
    return q.compare(wide := widened(x), "ne", wide)


@converts("IsInf", inputs=1)
def is_infinite(op: Operator, x: Tensor) -> Tensor:
    # Nothing equals a NaN.
    low = -np.inf if op.attribute("detect_negative", "INT", 1) else np.nan
    high = np.inf if op.attribute("detect_positive", "INT", 1) else np.nan
    return q.compare(wide := widened(x), "eq", low) | q.compare(wide, "eq", high)


@converts("Where", inputs=3)
@size_tensors.moves(slice(1, 3))
def where(op: Operator, condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return q.select(condition, a, b)


@converts(*_CONNECTIVES, *(f"Bitwise{name}" for name in _CONNECTIVES), inputs=2)
def connective(op: Operator, a: Tensor, b: Tensor) -> Tensor:
    result: Tensor = _CONNECTIVES[op.name.removeprefix("Bitwise")](a, b)
    return result


@converts("Not", "BitwiseNot", inputs=1)
def complement(op: Operator, x: Tensor) -> Tensor:
    all_bits = sum(dtypes.limits(x.dtype))  # -1, or the greatest unsigned value
    return x ^ all_bits


@converts("BitShift", inputs=2)
def bit_shift(op: Operator, x: Tensor, count: Tensor) -> Tensor:
    """A count that is negative, or no less than the width, shifts every bit out."""
    if "direction" not in op.attributes:
        raise Error("needs the attribute direction")
    last = dtypes.bits(x.dtype) - 1
    is_within = (count >= 0) & (count <= last)
    if op.choice("direction", "LEFT", "RIGHT") == "LEFT":
        return q.select(is_within, x << count, 0)
    return q.select(is_within, x >> count, x >> last >> 1)
