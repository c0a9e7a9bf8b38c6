"""Ops that scale or shift each row along one axis by what they find in that row."""

from abc import ABC
from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import FloatAttr, IntegerAttr
from xdsl.irdl import prop_def

from qdialect.builder import Input, Tensor, emit
from qdialect.ir.errors import require
from qdialect.ir.types import Shape
from qdialect.ops import arithmetic
from qdialect.ops.activations import exp
from qdialect.ops.arithmetic import rsqrt, sqrt
from qdialect.ops.base import ResultType, axes_of
from qdialect.ops.elementwise import RealOp, check_scales_fit
from qdialect.ops.functions import log
from qdialect.ops.profiled import OneInputOp
from qdialect.ops.reductions import mean, reduce_max, reduce_sum
from qdialect.ops.registration import register_op
from qdialect.ops.summation import keeps_order_of_terms

__all__ = [
    "L2NormalizeOp",
    "LayerNormOp",
    "LogSoftmaxOp",
    "SoftmaxOp",
    "l2_normalize",
    "layer_norm",
    "log_softmax",
    "softmax",
]


class NormalizationOp(OneInputOp, RealOp, ABC):
    axis = prop_def(IntegerAttr)

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        require(0 <= self.axis.value.data < len(shapes[0]), "the input has no such axis")
        return check_scales_fit(self, shapes, shapes[0])

    def before_transpose(self, order: Sequence[int]) -> dict[str, Any] | None:
        axis = self.axis.value.data
        return {"axis": order[axis]} if keeps_order_of_terms([axis], order) else None


@register_op
class SoftmaxOp(NormalizationOp):
    """`e / sum(e)` along `axis`, where `e = exp(beta * (x - max(x)))`."""

    name = "q.softmax"
    axis = prop_def(IntegerAttr)
    beta = prop_def(FloatAttr, default_value=FloatAttr(1.0, 64))

    def __init__(
        self,
        input: Input,
        result_type: ResultType = None,
        *,
        axis: int,
        beta: float = 1.0,
        profile: str | None = None,
    ) -> None:
        self.initialize([input], result_type, axis=axis, beta=float(beta), profile=profile)

    def formula(self, x: Tensor) -> Tensor:
        axis = self.axis.value.data
        grown = exp((x - reduce_max(x, axis, keep_axes=True)) * self.beta.value.data)
        return grown / reduce_sum(grown, axis, keep_axes=True)


@register_op
class LogSoftmaxOp(NormalizationOp):
    """`d - log(sum(exp(d)))` along `axis`, where `d = x - max(x)`."""

    name = "q.log_softmax"

    def __init__(
        self, input: Input, result_type: ResultType = None, *, axis: int, profile: str | None = None
    ) -> None:
        self.initialize([input], result_type, axis=axis, profile=profile)

    def formula(self, x: Tensor) -> Tensor:
        axis = self.axis.value.data
        below = x - reduce_max(x, axis, keep_axes=True)
        return below - log(reduce_sum(exp(below), axis, keep_axes=True))


@register_op
class L2NormalizeOp(NormalizationOp):
    """`x / max(sqrt(sum(x * x)), epsilon)` along `axis`."""

    name = "q.l2_normalize"
    epsilon = prop_def(FloatAttr, default_value=FloatAttr(0.0, 64))

    def __init__(
        self,
        input: Input,
        result_type: ResultType = None,
        *,
        axis: int,
        epsilon: float = 0.0,
        profile: str | None = None,
    ) -> None:
        self.initialize([input], result_type, axis=axis, epsilon=float(epsilon), profile=profile)

    def formula(self, x: Tensor) -> Tensor:
        length = sqrt(reduce_sum(x * x, self.axis.value.data, keep_axes=True))
        return x / arithmetic.max(length, self.epsilon.value.data)


@register_op
class LayerNormOp(NormalizationOp):
    """`d / sqrt(mean(d * d) + epsilon)` along `axis`, where `d = x - mean(x)`."""

    name = "q.layer_norm"
    epsilon = prop_def(FloatAttr, default_value=FloatAttr(1e-5, 64))

    def __init__(
        self,
        input: Input,
        result_type: ResultType = None,
        *,
        axis: int,
        epsilon: float = 1e-5,
        profile: str | None = None,
    ) -> None:
        self.initialize([input], result_type, axis=axis, epsilon=float(epsilon), profile=profile)

    def formula(self, x: Tensor) -> Tensor:
        axis = self.axis.value.data
        centered = x - mean(x, axis, keep_axes=True)
        variance = mean(centered * centered, axis, keep_axes=True)
        return centered * rsqrt(variance + self.epsilon.value.data)


def softmax(
    x: Input,
    axis: int = -1,
    *,
    beta: float = 1.0,
    to: ResultType = None,
    profile: str | None = None,
) -> Tensor:
    """Builds `q.softmax`."""
    return emit(SoftmaxOp(x, to, axis=axes_of(x, axis)[0], beta=beta, profile=profile))


def log_softmax(
    x: Input, axis: int = -1, *, to: ResultType = None, profile: str | None = None
) -> Tensor:
    """Builds `q.log_softmax`."""
    return emit(LogSoftmaxOp(x, to, axis=axes_of(x, axis)[0], profile=profile))


def l2_normalize(
    x: Input,
    axis: int = -1,
    *,
    epsilon: float = 0.0,
    to: ResultType = None,
    profile: str | None = None,
) -> Tensor:
    """Builds `q.l2_normalize`."""
    return emit(L2NormalizeOp(x, to, axis=axes_of(x, axis)[0], epsilon=epsilon, profile=profile))


def layer_norm(
    x: Input,
    axis: int = -1,
    *,
    epsilon: float = 1e-5,
    to: ResultType = None,
    profile: str | None = None,
) -> Tensor:
    """Builds `q.layer_norm`. A layer's scale and bias are a product and a sum after it."""
    return emit(LayerNormOp(x, to, axis=axes_of(x, axis)[0], epsilon=epsilon, profile=profile))
