"""Arithmetic on plain and quantized tensors. Plain integers wrap; floats follow IEEE 754."""

import operator
from functools import reduce
from typing import ClassVar

import numpy as np
from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import SSAValue
from xdsl.irdl import operand_def, opt_prop_def, traits_def

from qdialect.builder import Input, Operand, Scaled, Tensor, as_tensor, constant, emit
from qdialect.ir import dtypes
from qdialect.ir.constants import constants_of, defined_by
from qdialect.ir.dtypes import NUMBERS, Array, widened
from qdialect.ir.errors import Error, require
from qdialect.ir.interval import Interval
from qdialect.ir.types import dtype_of, element_of, quantization_of
from qdialect.ops.base import ResultType
from qdialect.ops.constraints import ANY_TENSOR, scaled_operand_def
from qdialect.ops.elementwise import ArithmeticOp, UnaryOp, is_all
from qdialect.ops.elementwise import BinaryOp as BinaryOp
from qdialect.ops.interfaces import ClampLike, SelectsElements
from qdialect.ops.registration import function_of, register_op

__all__ = [
    "AbsOp",
    "AddOp",
    "ClampOp",
    "DivOp",
    "MaxOp",
    "MinOp",
    "MulOp",
    "NegOp",
    "RecipOp",
    "RoundOp",
    "RsqrtOp",
    "SqrtOp",
    "SubOp",
    "abs",
    "add",
    "clamp",
    "div",
    "max",
    "min",
    "mul",
    "neg",
    "recip",
    "round",
    "rsqrt",
    "sqrt",
    "sub",
]


class SumOp(BinaryOp):
    pot_scale_int16 = opt_prop_def(IntegerAttr)
    """Present if a .tflite file asks for LiteRT's shift-only kernel for power-of-two scales."""

    def __init__(
        self,
        lhs: Input,
        rhs: Input,
        result_type: ResultType = None,
        *,
        profile: str | None = None,
        pot_scale_int16: bool | None = None,
    ) -> None:
        self.initialize(
            [lhs, rhs], result_type, profile=profile, pot_scale_int16=pot_scale_int16 or None
        )


@register_op
class AddOp(SumOp):
    """`a + b`. Quantized tensors each have their own scale, zero point and signedness."""

    name = "q.add"

    def evaluate(self, a: Array, b: Array) -> Array:
        return self.finish(widened(a) + widened(b))

    def identity(self) -> SSAValue | None:
        return self.beside_neutral(0, commutes=True)

    def result_range(self, *operands: Interval) -> Interval:
        return reduce(operator.add, operands)


@register_op
class SubOp(SumOp):
    """`a - b`."""

    name = "q.sub"

    def evaluate(self, a: Array, b: Array) -> Array:
        return self.finish(widened(a) - widened(b))

    def identity(self) -> SSAValue | None:
        return self.beside_neutral(0)

    def result_range(self, *operands: Interval) -> Interval:
        return reduce(operator.sub, operands)


@register_op
class MulOp(BinaryOp):
    """`a * b`."""

    name = "q.mul"

    def evaluate(self, a: Array, b: Array) -> Array:
        return self.finish(widened(a) * widened(b))

    def identity(self) -> SSAValue | None:
        return self.beside_neutral(1, commutes=True)

    def result_range(self, *operands: Interval) -> Interval:
        return reduce(operator.mul, operands)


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

    def identity(self) -> SSAValue | None:
        return self.beside_neutral(1)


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
    traits = traits_def(SelectsElements())

    def evaluate(self, a: Array, b: Array) -> Array:
        return self.finish(extreme(a, b, greatest=False))

    def identity(self) -> SSAValue | None:
        if self.dtype not in dtypes.INTEGERS:
            return None
        return self.beside_neutral(dtypes.limits(self.dtype)[1], commutes=True)

    def result_range(self, *operands: Interval) -> Interval:
        return reduce(Interval.min, operands)


@register_op
class MaxOp(BinaryOp):
    """The greater of `a` and `b`; NaN if either is, and 0.0 is greater than -0.0."""

    name = "q.max"
    traits = traits_def(SelectsElements())

    def evaluate(self, a: Array, b: Array) -> Array:
        return self.finish(extreme(a, b, greatest=True))

    def identity(self) -> SSAValue | None:
        if self.dtype not in dtypes.INTEGERS:
            return None
        return self.beside_neutral(dtypes.limits(self.dtype)[0], commutes=True)

    def result_range(self, *operands: Interval) -> Interval:
        return reduce(Interval.max, operands)


@register_op
class ClampOp(ArithmeticOp):
    """`min(max(x, low), high)`, so `high` wins if the bounds cross.

    For a quantized `x` the bounds are real numbers, as tensors of its expressed type.
    """

    name = "q.clamp"
    traits = traits_def(SelectsElements(), ClampLike())
    ACCEPTS: ClassVar = NUMBERS
    COST: ClassVar = 2

    input, input_scale, input_zero_point = scaled_operand_def()
    low = operand_def(ANY_TENSOR)
    high = operand_def(ANY_TENSOR)

    def __init__(
        self,
        input: Input,
        low: Operand,
        high: Operand,
        result_type: ResultType = None,
        *,
        profile: str | None = None,
    ) -> None:
        self.initialize([input, low, high], result_type, profile=profile)

    def check_types(self) -> None:
        if not self.is_quantized:
            return super().check_types()
        real, *bounds, result = self.real_dtypes()
        require(
            real and result and real == result, "the input and the result must both be quantized"
        )
        for bound, is_quantized in zip(self.inputs[1:], bounds):
            if not (not is_quantized and dtype_of(bound.type) == real):
                raise Error(
                    f"the bounds of a quantized tensor are {real}, not {element_of(bound.type)}"
                )

    def evaluate(self, x: Array, low: Array, high: Array) -> Array:
        return self.finish(extreme(extreme(x, low, greatest=True), high, greatest=False))

    def result_range(self, *operands: Interval) -> Interval:
        x, low, high = operands
        return x.max(low).min(high)

    def identity(self) -> SSAValue | None:
        if self.dtype not in dtypes.INTEGERS or self.is_quantized:
            return None
        least, greatest = dtypes.limits(self.dtype)
        return self.input if is_all(self.low, least) and is_all(self.high, greatest) else None

    def canonicalize(self) -> Tensor | None:
        """`f(clamp(x, a, b)) = clamp(x, f(a), f(b))` for a clamp `f`, overlapping or not.

        On quantized tensors it holds within one type and profile, as quantizing is monotone.
        """
        inner = defined_by(self.input, ClampOp)
        # A shared inner clamp survives, so merging it would save no work.
        if inner is None or not inner.result.has_one_use():
            return None
        bounds = constants_of([inner.low, inner.high, self.low, self.high])
        if bounds is None or self.has_run_time_scales or inner.has_run_time_scales:
            return None
        x = Tensor(inner.input)
        if self.is_quantized and (
            self.profile != inner.profile
            or not x.element == element_of(inner.result.type) == element_of(self.result.type)
            or any(np.isnan(bound).any() for bound in bounds)
        ):
            return None
        *ends, low, high = bounds
        with np.errstate(all="ignore"):
            merged = [extreme(extreme(e, low, greatest=True), high, greatest=False) for e in ends]
        dtype = dtype_of(self.low.type)
        return self.like(x, *(constant(np.asarray(end).astype(dtype)) for end in merged))


@register_op
class NegOp(UnaryOp):
    """`-x`."""

    name = "q.neg"
    ACCEPTS: ClassVar = NUMBERS

    def evaluate(self, x: Array) -> Array:
        return self.finish(np.negative(widened(x)))


@register_op
class AbsOp(UnaryOp):
    """`|x|`. The least plain integer wraps to itself."""

    name = "q.abs"
    ACCEPTS: ClassVar = NUMBERS

    def evaluate(self, x: Array) -> Array:
        return self.finish(np.abs(widened(x)))


@register_op
class SqrtOp(UnaryOp):
    """The square root; NaN below zero, which quantizes to the minimum."""

    name = "q.sqrt"
    COST: ClassVar = 14

    def evaluate(self, x: Array) -> Array:
        return self.finish(np.sqrt(x))


@register_op
class RecipOp(UnaryOp):
    """`1 / x`. The reciprocal of zero is infinite, and so quantizes to the maximum."""

    name = "q.recip"

    def formula(self, x: Tensor) -> Tensor:
        return 1 / x

    def canonicalize(self) -> Tensor | None:
        """`recip(sqrt(x)) = rsqrt(x)` on f32 and f64. Narrower types round the root in between."""
        root = defined_by(self.input, SqrtOp)
        if root is None or self.dtype not in (dtypes.F32, dtypes.F64):
            return None
        return rsqrt(root.input) if root.result.has_one_use() else None


@register_op
class RsqrtOp(UnaryOp):
    """`recip(sqrt(x))`, with both steps rounded."""

    name = "q.rsqrt"
    ULPS: ClassVar = 1.5

    def formula(self, x: Tensor) -> Tensor:
        return recip(sqrt(x))


@register_op
class RoundOp(UnaryOp):
    """The nearest whole number, ties to even."""

    name = "q.round"

    def evaluate(self, x: Array) -> Array:
        return self.finish(np.rint(x))


add = function_of(AddOp)
sub = function_of(SubOp)
mul = function_of(MulOp)
div = function_of(DivOp)
min = function_of(MinOp)
max = function_of(MaxOp)
neg = function_of(NegOp)
abs = function_of(AbsOp)
sqrt = function_of(SqrtOp)
recip = function_of(RecipOp)
rsqrt = function_of(RsqrtOp)
round = function_of(RoundOp)


def clamp(
    x: Input,
    low: Operand | None = None,
    high: Operand | None = None,
    *,
    to: ResultType = None,
    profile: str | None = None,
) -> Tensor:
    """Builds `q.clamp`. The bounds of a quantized tensor are real numbers, not codes."""
    if isinstance(x, Scaled):
        dtype = as_tensor(x.scale, dtypes.F32).dtype
    else:
        x = as_tensor(x)
        dtype = grid.expressed if (grid := quantization_of(x.element)) else x.dtype
    least, greatest = dtypes.limits(dtype) if dtype in dtypes.INTEGERS else (-np.inf, np.inf)
    low = as_tensor(least if low is None else low, dtype)
    high = as_tensor(greatest if high is None else high, dtype)
    return emit(ClampOp(x, low, high, to, profile=profile))
