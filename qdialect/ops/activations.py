"""The activation functions. Each is one declaration."""

from typing import ClassVar

from xdsl.dialects.builtin import FloatAttr
from xdsl.irdl import prop_def, traits_def

from qdialect.builder import Input, Tensor, constant, emit
from qdialect.ir.dtypes import NUMBERS
from qdialect.ops import arithmetic
from qdialect.ops.arithmetic import clamp
from qdialect.ops.base import ResultType
from qdialect.ops.bitwise import select
from qdialect.ops.elementwise import UnaryOp
from qdialect.ops.formulas import exp as transcendental
from qdialect.ops.interfaces import ClampLike, SelectsElements
from qdialect.ops.registration import function_of, register_op

__all__ = [
    "ExpOp",
    "HardSwishOp",
    "LeakyReluOp",
    "ReluOp",
    "SigmoidOp",
    "TanhOp",
    "exp",
    "hard_swish",
    "leaky_relu",
    "relu",
    "sigmoid",
    "tanh",
]


@register_op
class ReluOp(UnaryOp):
    """`max(x, 0)`."""

    name = "q.relu"
    traits = traits_def(SelectsElements(), ClampLike())
    ACCEPTS: ClassVar = NUMBERS

    def formula(self, x: Tensor) -> Tensor:
        return arithmetic.max(x, 0)


@register_op
class LeakyReluOp(UnaryOp):
    """`x * alpha` where `x < 0`, else `x`."""

    name = "q.leaky_relu"
    alpha = prop_def(FloatAttr)

    def __init__(
        self,
        input: Input,
        result_type: ResultType = None,
        *,
        alpha: float,
        profile: str | None = None,
    ) -> None:
        self.initialize([input], result_type, alpha=float(alpha), profile=profile)

    def formula(self, x: Tensor) -> Tensor:
        return x * select(x < 0, constant(self.alpha.value.data, x.dtype), 1)


@register_op
class HardSwishOp(UnaryOp):
    """`x * clamp(x * (1/6) + 1/2, 0, 1)`, with each step rounded."""

    name = "q.hard_swish"

    def formula(self, x: Tensor) -> Tensor:
        return x * clamp(x * (1 / 6) + 0.5, 0, 1)


@register_op
class ExpOp(UnaryOp):
    """`e^x`."""

    name = "q.exp"
    ULPS: ClassVar = 1

    def formula(self, x: Tensor) -> Tensor:
        return transcendental.exp(x)


@register_op
class SigmoidOp(UnaryOp):
    """`1 / (1 + e^-x)`."""

    name = "q.sigmoid"
    ULPS: ClassVar = 3

    def formula(self, x: Tensor) -> Tensor:
        # With an exponent that is never positive, nothing overflows.
        small = exp(-abs(x))
        return select(x < 0, small, 1) / (1 + small)


@register_op
class TanhOp(UnaryOp):
    """The hyperbolic tangent."""

    name = "q.tanh"
    ULPS: ClassVar = 3

    def formula(self, x: Tensor) -> Tensor:
        # From 20 on, even an f64 result is 1.
        grown = transcendental.exp_minus_one(2 * arithmetic.min(abs(x), 20))
        size = grown / (grown + 2)
        return select(x > 0, size, select(x < 0, -size, x * 1))


relu = function_of(ReluOp)
hard_swish = function_of(HardSwishOp)
exp = function_of(ExpOp)
sigmoid = function_of(SigmoidOp)
tanh = function_of(TanhOp)


def leaky_relu(
    x: Input, alpha: float, *, to: ResultType = None, profile: str | None = None
) -> Tensor:
    """Builds `q.leaky_relu`."""
    return emit(LeakyReluOp(x, to, alpha=alpha, profile=profile))
