"""Element-wise functions that are formulas in other ops."""

import math
from typing import ClassVar

from xdsl.dialects.builtin import FloatAttr, IntegerAttr
from xdsl.irdl import opt_prop_def, prop_def

from qdialect.builder import Input, Tensor, emit
from qdialect.ir.dtypes import INTEGERS
from qdialect.ops import arithmetic
from qdialect.ops.activations import tanh
from qdialect.ops.arithmetic import clamp
from qdialect.ops.base import ResultType
from qdialect.ops.bitwise import select
from qdialect.ops.elementwise import BinaryOp, UnaryOp
from qdialect.ops.formulas import erf as error_function
from qdialect.ops.formulas import exp, trigonometry
from qdialect.ops.formulas import log as logarithm
from qdialect.ops.registration import function_of, register_op

__all__ = [
    "CeilOp",
    "CosOp",
    "EluOp",
    "ErfOp",
    "FloorOp",
    "GeluOp",
    "LogOp",
    "PowOp",
    "PreluOp",
    "SinOp",
    "SquaredDifferenceOp",
    "ceil",
    "cos",
    "elu",
    "erf",
    "floor",
    "gelu",
    "log",
    "pow",
    "prelu",
    "sin",
    "squared_difference",
]


@register_op
class FloorOp(UnaryOp):
    """The greatest whole number that is not above `x`."""

    name = "q.floor"

    def formula(self, x: Tensor) -> Tensor:
        nearest = arithmetic.round(x)
        return select(nearest > x, nearest - 1, nearest)


@register_op
class CeilOp(UnaryOp):
    """`-floor(-x)`."""

    name = "q.ceil"

    def formula(self, x: Tensor) -> Tensor:
        return -floor(-x)


@register_op
class LogOp(UnaryOp):
    """The natural logarithm; minus infinity at zero, and NaN below."""

    name = "q.log"
    ULPS: ClassVar = 1

    def formula(self, x: Tensor) -> Tensor:
        return logarithm.log(x)


@register_op
class PowOp(BinaryOp):
    """`a` to the power `b`, with the special cases of C's `pow`.

    Floats are worked out as `e^(b * log|a|)` in f64, so an f64 result has an error of about
    `|b * log|a||` ulps. Plain integers wrap, and a negative power is 0 unless `a` is 1 or -1.
    """

    name = "q.pow"
    ULPS: ClassVar = 1

    def formula(self, a: Tensor, b: Tensor) -> Tensor:
        return (logarithm.integer_power if a.dtype in INTEGERS else logarithm.float_power)(a, b)


@register_op
class SinOp(UnaryOp):
    """The sine. On f64 the error is below 2^-48 for angles below 2^128, however small the sine."""

    name = "q.sin"
    ULPS: ClassVar = 1

    def formula(self, x: Tensor) -> Tensor:
        return trigonometry.sin(x)


@register_op
class CosOp(UnaryOp):
    """The cosine, with the error of `q.sin`."""

    name = "q.cos"
    ULPS: ClassVar = 1

    def formula(self, x: Tensor) -> Tensor:
        return trigonometry.cos(x)


@register_op
class ErfOp(UnaryOp):
    """The error function."""

    name = "q.erf"
    ULPS: ClassVar = 3

    def formula(self, x: Tensor) -> Tensor:
        return error_function.erf(x)


@register_op
class GeluOp(UnaryOp):
    """`x / 2 * (1 - erf(-x / sqrt(2)))`, with each step rounded.

    With `approximate = 1` it is `x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3)))`.
    """

    name = "q.gelu"
    approximate = opt_prop_def(IntegerAttr)

    def __init__(
        self,
        input: Input,
        result_type: ResultType = None,
        *,
        approximate: bool | None = None,
        profile: str | None = None,
    ) -> None:
        self.initialize([input], result_type, approximate=approximate or None, profile=profile)

    @property
    def is_approximate(self) -> bool:
        return self.approximate is not None and bool(self.approximate.value.data)

    def argument(self, x: Tensor) -> Tensor:
        """What the hyperbolic tangent, or the complement of the error function, is taken of."""
        if self.is_approximate:
            return math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)
        return x * -math.sqrt(1 / 2)

    def formula(self, x: Tensor) -> Tensor:
        inner = self.argument(x)
        return 0.5 * x * (1 + tanh(inner) if self.is_approximate else error_function.erfc(inner))


@register_op
class EluOp(UnaryOp):
    """`alpha * (e^x - 1)` where `x < 0`, else `x`."""

    name = "q.elu"
    ULPS: ClassVar = 2
    alpha = prop_def(FloatAttr, default_value=FloatAttr(1.0, 64))

    def __init__(
        self,
        input: Input,
        result_type: ResultType = None,
        *,
        alpha: float = 1.0,
        profile: str | None = None,
    ) -> None:
        self.initialize([input], result_type, alpha=float(alpha), profile=profile)

    def formula(self, x: Tensor) -> Tensor:
        # From -40 down, even an f64 result is `-alpha`.
        dip = exp.exp_minus_one(clamp(x, -40, 0))
        return select(x < 0, dip * self.alpha.value.data, x * 1)


@register_op
class PreluOp(BinaryOp):
    """`a * b` where `a < 0`, else `a`: a leaky rectifier whose slopes are a tensor."""

    name = "q.prelu"

    def formula(self, x: Tensor, slope: Tensor) -> Tensor:
        return x * select(x < 0, slope, 1)


@register_op
class SquaredDifferenceOp(BinaryOp):
    """`(a - b)^2`."""

    name = "q.squared_difference"

    def formula(self, a: Tensor, b: Tensor) -> Tensor:
        difference = a - b
        return difference * difference


floor = function_of(FloorOp)
ceil = function_of(CeilOp)
log = function_of(LogOp)
pow = function_of(PowOp)
sin = function_of(SinOp)
cos = function_of(CosOp)
erf = function_of(ErfOp)
prelu = function_of(PreluOp)
squared_difference = function_of(SquaredDifferenceOp)


def elu(
    x: Input, alpha: float = 1.0, *, to: ResultType = None, profile: str | None = None
) -> Tensor:
    """Builds `q.elu`."""
    return emit(EluOp(x, to, alpha=alpha, profile=profile))


def gelu(
    x: Input, *, approximate: bool = False, to: ResultType = None, profile: str | None = None
) -> Tensor:
    """Builds `q.gelu`."""
    return emit(GeluOp(x, to, approximate=approximate, profile=profile))
