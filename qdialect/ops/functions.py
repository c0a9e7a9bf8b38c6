"""Element-wise functions that are formulas in other ops."""

import math
from typing import ClassVar

from xdsl.dialects.builtin import FloatAttr, IntegerAttr
from xdsl.irdl import opt_prop_def, prop_def

from qdialect import q
from qdialect.builder import Tensor
from qdialect.ir.dtypes import INTEGERS
from qdialect.ops.arithmetic import BinaryOp
from qdialect.ops.base import register_op
from qdialect.ops.elementwise import ArithmeticOp
from qdialect.ops.formulas import erf, exp, log, trigonometry


@register_op
class FloorOp(ArithmeticOp):
    """The greatest whole number that is not above `x`."""

    name = "q.floor"

    def formula(self, x: Tensor) -> Tensor:
        nearest = q.round(x)
        return q.select(nearest > x, nearest - 1, nearest)


@register_op
class CeilOp(ArithmeticOp):
    """`-floor(-x)`."""

    name = "q.ceil"

    def formula(self, x: Tensor) -> Tensor:
        return -q.floor(-x)


@register_op
class LogOp(ArithmeticOp):
    """The natural logarithm; minus infinity at zero, and NaN below."""

    name = "q.log"
    ULPS: ClassVar = 1

    def formula(self, x: Tensor) -> Tensor:
        return log.log(x)


@register_op
class PowOp(BinaryOp):
    """`a` to the power `b`, with the special cases of C's `pow`.

    Floats are worked out as `e^(b * log|a|)` in f64, so an f64 result has an error of about
    `|b * log|a||` ulps. Plain integers wrap, and a negative power is 0 unless `a` is 1 or -1.
    """

    name = "q.pow"
    ULPS: ClassVar = 1

    def formula(self, a: Tensor, b: Tensor) -> Tensor:
        return (log.integer_power if a.dtype in INTEGERS else log.float_power)(a, b)


@register_op
class SinOp(ArithmeticOp):
    """The sine. On f64 the error is below 2^-48 for angles below 2^128, however small the sine."""

    name = "q.sin"
    ULPS: ClassVar = 1

    def formula(self, x: Tensor) -> Tensor:
        return trigonometry.sin(x)


@register_op
class CosOp(ArithmeticOp):
    """The cosine, with the error of `q.sin`."""

    name = "q.cos"
    ULPS: ClassVar = 1

    def formula(self, x: Tensor) -> Tensor:
        return trigonometry.cos(x)


@register_op
class ErfOp(ArithmeticOp):
    """The error function."""

    name = "q.erf"
    ULPS: ClassVar = 3

    def formula(self, x: Tensor) -> Tensor:
        return erf.erf(x)


@register_op
class GeluOp(ArithmeticOp):
    """`x / 2 * (1 - erf(-x / sqrt(2)))`, with each step rounded.

    With `approximate = 1` it is `x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3)))`.
    """

    name = "q.gelu"
    approximate = opt_prop_def(IntegerAttr)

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
        return 0.5 * x * (1 + q.tanh(inner) if self.is_approximate else erf.erfc(inner))


@register_op
class EluOp(ArithmeticOp):
    """`alpha * (e^x - 1)` where `x < 0`, else `x`."""

    name = "q.elu"
    ULPS: ClassVar = 2
    alpha = prop_def(FloatAttr, default_value=FloatAttr(1.0, 64))

    def formula(self, x: Tensor) -> Tensor:
        # From -40 down, even an f64 result is `-alpha`.
        dip = exp.exp_minus_one(q.clamp(x, -40, 0))
        return q.select(x < 0, dip * self.alpha.value.data, x * 1)


@register_op
class PreluOp(BinaryOp):
    """`a * b` where `a < 0`, else `a`: a leaky rectifier whose slopes are a tensor."""

    name = "q.prelu"

    def formula(self, x: Tensor, slope: Tensor) -> Tensor:
        return x * q.select(x < 0, slope, 1)


@register_op
class SquaredDifferenceOp(BinaryOp):
    """`(a - b)^2`."""

    name = "q.squared_difference"

    def formula(self, a: Tensor, b: Tensor) -> Tensor:
        difference = a - b
        return difference * difference
