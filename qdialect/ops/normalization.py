"""Ops that scale or shift each row along one axis by what they find in that row."""

from abc import ABC
from collections.abc import Sequence

from xdsl.dialects.builtin import FloatAttr, IntegerAttr
from xdsl.irdl import prop_def

from qdialect import q
from qdialect.builder import Tensor
from qdialect.ir.types import Shape
from qdialect.ops.base import register_op, require
from qdialect.ops.elementwise import RealOp, check_scales_fit


class NormalizationOp(RealOp, ABC):
    axis = prop_def(IntegerAttr)

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        require(0 <= self.axis.value.data < len(shapes[0]), "the input has no such axis")
        return check_scales_fit(self, shapes, shapes[0])


@register_op
class LogSoftmaxOp(NormalizationOp):
    """`d - log(sum(exp(d)))` along `axis`, where `d = x - max(x)`."""

    name = "q.log_softmax"

    def formula(self, x: Tensor) -> Tensor:
        axis = self.axis.value.data
        below = x - q.reduce_max(x, axis, keep_axes=True)
        return below - q.log(q.reduce_sum(q.exp(below), axis, keep_axes=True))


@register_op
class L2NormalizeOp(NormalizationOp):
    """`x / max(sqrt(sum(x * x)), epsilon)` along `axis`."""

    name = "q.l2_normalize"
    epsilon = prop_def(FloatAttr, default_value=FloatAttr(0.0, 64))

    def formula(self, x: Tensor) -> Tensor:
        length = q.sqrt(q.reduce_sum(x * x, self.axis.value.data, keep_axes=True))
        return x / q.max(length, self.epsilon.value.data)


@register_op
class LayerNormOp(NormalizationOp):
    """`d / sqrt(mean(d * d) + epsilon)` along `axis`, where `d = x - mean(x)`."""

    name = "q.layer_norm"
    epsilon = prop_def(FloatAttr, default_value=FloatAttr(1e-5, 64))

    def formula(self, x: Tensor) -> Tensor:
        axis = self.axis.value.data
        centered = x - q.mean(x, axis, keep_axes=True)
        variance = q.mean(centered * centered, axis, keep_axes=True)
        return centered * q.rsqrt(variance + self.epsilon.value.data)
