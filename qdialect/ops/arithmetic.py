"""Arithmetic on plain and quantized tensors. Plain integers wrap; floats follow IEEE 754."""

from typing import ClassVar

import numpy as np
from xdsl.dialects.builtin import IntegerAttr
from xdsl.irdl import opt_prop_def

from qdialect import q
from qdialect.builder import Tensor
from qdialect.ir import dtypes
from qdialect.ir.dtypes import NUMBERS, Array, DType, widened
from qdialect.ir.types import dtype_of, element_of
from qdialect.ops.base import register_op, require
from qdialect.ops.elementwise import ArithmeticOp
from qdialect.profiles.profile import DEFAULT_PROFILE


class BinaryOp(ArithmeticOp):
    ARITY: ClassVar = (2,)
    ACCEPTS: ClassVar[frozenset[DType]] = NUMBERS

    @property
    def may_depend_on_shapes(self) -> bool:
        """A runtime's recipe may: ONNX Runtime's add depends on which input is broadcast."""
        return self.profile.data != DEFAULT_PROFILE


class SumOp(BinaryOp):
    pot_scale_int16 = opt_prop_def(IntegerAttr)
    """Present if a .tflite file asks for LiteRT's shift-only kernel for power-of-two scales."""


@register_op
class AddOp(SumOp):
    """`a + b`. Quantized tensors each have their own scale, zero point and signedness."""

    name = "q.add"

    def evaluate(self, a: Array, b: Array) -> Array:
        return self.finish(widened(a) + widened(b))


@register_op
class SubOp(SumOp):
    """`a - b`."""

    name = "q.sub"

    def evaluate(self, a: Array, b: Array) -> Array:
        return self.finish(widened(a) - widened(b))


@register_op
class MulOp(BinaryOp):
    """`a * b`."""

    name = "q.mul"

    def evaluate(self, a: Array, b: Array) -> Array:
        return self.finish(widened(a) * widened(b))


@register_op
class DivOp(BinaryOp):
    """`a / b`. Plain integers round toward zero; `a / 0` saturates by the sign of `a`, 0/0 is 0."""

    name = "q.div"
    COST: ClassVar = 10

    def evaluate(self, a: Array, b: Array) -> Array:
        a, b = widened(a), widened(b)
        if self.dtype in dtypes.FLOATS:
            return self.finish(a / b)
        least, greatest = np.array(dtypes.limits(self.dtype), a.dtype)
        quotient = (a - np.fmod(a, b)) // b
        return self.finish(np.where(b == 0, (a > 0) * greatest + (a < 0) * least, quotient))


def extreme(a: Array, b: Array, *, greatest: bool) -> Array:
    """The greater or the lesser of each pair. A NaN wins, and -0.0 is less than 0.0."""
    a, b = widened(a), widened(b)
    chosen: Array = (np.maximum if greatest else np.minimum)(a, b)
    if a.dtype.kind == "f":
        return np.where(a == b, np.where(np.signbit(a) == greatest, b, a), chosen)
    return chosen


@register_op
class MinOp(BinaryOp):
    """The lesser of `a` and `b`; NaN if either is, and -0.0 is less than 0.0."""

    name = "q.min"

    def evaluate(self, a: Array, b: Array) -> Array:
        return self.finish(extreme(a, b, greatest=False))


@register_op
class MaxOp(BinaryOp):
    """The greater of `a` and `b`; NaN if either is, and 0.0 is greater than -0.0."""

    name = "q.max"

    def evaluate(self, a: Array, b: Array) -> Array:
        return self.finish(extreme(a, b, greatest=True))


@register_op
class ClampOp(ArithmeticOp):
    """`min(max(x, low), high)`, so `high` wins if the bounds cross.

    For a quantized `x` the bounds are real numbers, as tensors of its expressed type.
    """

    name = "q.clamp"
    ARITY: ClassVar = (3,)
    ACCEPTS: ClassVar = NUMBERS
    COST: ClassVar = 2

    def check_types(self) -> None:
        if not self.is_quantized:
            return super().check_types()
        real, *bounds, result = self.real_dtypes()
        require(
            real and result and real == result, "the input and the result must both be quantized"
        )
        for bound, is_quantized in zip(self.inputs[1:], bounds):
            require(
                not is_quantized and dtype_of(bound.type) == real,
                f"the bounds of a quantized tensor are {real}, not {element_of(bound.type)}",
            )

    def evaluate(self, x: Array, low: Array, high: Array) -> Array:
        return self.finish(extreme(extreme(x, low, greatest=True), high, greatest=False))


@register_op
class NegOp(ArithmeticOp):
    """`-x`."""

    name = "q.neg"
    ACCEPTS: ClassVar = NUMBERS

    def evaluate(self, x: Array) -> Array:
        return self.finish(np.negative(widened(x)))


@register_op
class AbsOp(ArithmeticOp):
    """`|x|`. The least plain integer wraps to itself."""

    name = "q.abs"
    ACCEPTS: ClassVar = NUMBERS

    def evaluate(self, x: Array) -> Array:
        return self.finish(np.abs(widened(x)))


@register_op
class SqrtOp(ArithmeticOp):
    """The square root; NaN below zero, which quantizes to the minimum."""

    name = "q.sqrt"
    COST: ClassVar = 14

    def evaluate(self, x: Array) -> Array:
        return self.finish(np.sqrt(x))


@register_op
class RecipOp(ArithmeticOp):
    """`1 / x`. The reciprocal of zero is infinite, and so quantizes to the maximum."""

    name = "q.recip"

    def formula(self, x: Tensor) -> Tensor:
        return 1 / x


@register_op
class RsqrtOp(ArithmeticOp):
    """`recip(sqrt(x))`, with both steps rounded."""

    name = "q.rsqrt"
    ULPS: ClassVar = 1.5

    def formula(self, x: Tensor) -> Tensor:
        return q.recip(q.sqrt(x))
