"""Rounding and the activation functions. Each is one declaration."""

from typing import ClassVar

import numpy as np
from xdsl.dialects.builtin import FloatAttr
from xdsl.irdl import prop_def

from qdialect import q
from qdialect.builder import Tensor
from qdialect.ir.dtypes import NUMBERS, Array
from qdialect.ops.base import register_op
from qdialect.ops.elementwise import ArithmeticOp
from qdialect.ops.formulas import exp as transcendental


@register_op
class RoundOp(ArithmeticOp):
    """The nearest whole number, ties to even."""

    name = "q.round"

    def evaluate(self, x: Array) -> Array:
        return self.finish(np.rint(x))


@register_op
class ReluOp(ArithmeticOp):
    """`max(x, 0)`."""

    name = "q.relu"
    ACCEPTS: ClassVar = NUMBERS

    def formula(self, x: Tensor) -> Tensor:
        return q.max(x, 0)


@register_op
class LeakyReluOp(ArithmeticOp):
    """`x * alpha` where `x < 0`, else `x`."""

    name = "q.leaky_relu"
    alpha = prop_def(FloatAttr)

    def formula(self, x: Tensor) -> Tensor:
        return x * q.select(x < 0, q.constant(self.alpha.value.data, x.dtype), 1)


@register_op
class HardSwishOp(ArithmeticOp):
    """`x * clamp(x * (1/6) + 1/2, 0, 1)`, with each step rounded."""

    name = "q.hard_swish"

    def formula(self, x: Tensor) -> Tensor:
        return x * q.clamp(x * (1 / 6) + 0.5, 0, 1)


@register_op
class ExpOp(ArithmeticOp):
    """`e^x`."""

    name = "q.exp"
    ULPS: ClassVar = 1

    def formula(self, x: Tensor) -> Tensor:
        return transcendental.exp(x)


@register_op
class SigmoidOp(ArithmeticOp):
    """`1 / (1 + e^-x)`."""

    name = "q.sigmoid"
    ULPS: ClassVar = 3

    def formula(self, x: Tensor) -> Tensor:
        # With an exponent that is never positive, nothing overflows.
        small = q.exp(-abs(x))
        return q.select(x < 0, small, 1) / (1 + small)


@register_op
class TanhOp(ArithmeticOp):
    """The hyperbolic tangent."""

    name = "q.tanh"
    ULPS: ClassVar = 3

    def formula(self, x: Tensor) -> Tensor:
        # From 20 on, even an f64 result is 1.
        grown = transcendental.exp_minus_one(2 * q.min(abs(x), 20))
        size = grown / (grown + 2)
        return q.select(x > 0, size, q.select(x < 0, -size, x * 1))
