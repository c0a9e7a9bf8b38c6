"""Rules that put an op on codes in the place of a group, where its profile would."""

import math
import warnings

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter

from qdialect import q
from qdialect.builder import Tensor, building, with_parameters
from qdialect.ir.dtypes import F32, HALVES
from qdialect.ir.errors import error_at
from qdialect.ir.types import dtype_of, shape_of
from qdialect.ops.base import QOp
from qdialect.ops.casts import CastOp, DequantizeOp, QuantizeOp
from qdialect.ops.interfaces import ClampLike
from qdialect.ops.movement import MovementOp
from qdialect.ops.normalization import SoftmaxOp
from qdialect.ops.pooling import AveragePoolOp, MaxPoolOp
from qdialect.ops.products import ProductOp
from qdialect.ops.profiled import ProfiledOp
from qdialect.ops.reductions import MeanOp
from qdialect.passes.quantize.groups.codes import (
    has_quantized_form,
    is_per_tensor,
    obstacle,
    picks_elements,
    quantized_inputs,
    target_of,
)
from qdialect.passes.rules import Rule
from qdialect.profiles.fusion import Group, fusion_of, source_of


def group_of(quantize: QuantizeOp) -> Group | None:
    """The nearest op before `quantize` that has a quantized form, if only steps lie between."""
    fusion = fusion_of(quantize)
    has_one_scale = is_per_tensor(quantize.result, quantize.grouped(quantize.operands)[-1])
    steps: list[QOp] = []
    op = quantize.operands[0].owner
    # A product of halves is summed anew on codes, so it hardly matters that they were widened.
    is_widened = False
    if isinstance(op, CastOp) and op.source in HALVES and op.dtype == F32:
        op, is_widened = op.operands[0].owner, True
    while isinstance(op, QOp) and not op.is_quantized:
        is_reshaped = steps and shape_of(op.result.type) != shape_of(quantize.result.type)
        if (is_reshaped or picks_elements(op)) and not has_one_scale:
            return None
        if isinstance(op, ProfiledOp) and has_quantized_form(op):
            is_fit = isinstance(op, ProductOp) or not is_widened
            return Group(op, tuple(reversed(steps)), quantize) if is_fit else None
        is_pool = isinstance(op, MaxPoolOp) and has_one_scale and fusion.carries(op)
        if not (is_pool or op.has_trait(ClampLike) or picks_elements(op)):
            return None
        steps.append(op)
        op = op.operands[0].owner
    return None


class QuantizeSandwich(Rule[QuantizeOp]):
    """`quantize(f(dequantize(x), ...))` is `f(x, ...)`, up to the roundings of the profile.

    Clamps, relus, movements and extremes between `f` and the quantize move after it, as quantizing
    is monotone. Those that change the shape need one scale for the whole result.
    """

    def rewrite(self, op: QuantizeOp, rewriter: PatternRewriter) -> Tensor | None:
        if (group := group_of(op)) is None:
            return None
        if (fusion := fusion_of(op)).objection(group):
            return None
        inner, target = group.op, target_of(op)
        with building(rewriter.insert, inner, primitives_only=True):
            inputs = quantized_inputs(inner, fusion)
        with building(rewriter.insert, inner):
            result = inner.on_inputs(*inputs, to=target, profile=op.profile)
        for step in group.steps:
            with building(rewriter.insert, step):
                result = _on_codes(step, result, op)
        return result


def _on_codes(step: QOp, codes: Tensor, quantize: QuantizeOp) -> Tensor:
    """Builds `step` on codes that have the grid of `quantize`."""
    if not step.has_trait(ClampLike):
        return step.like(codes)
    real = dtype_of(quantize.operands[0].type)
    bounds = [Tensor(bound).to(real) for bound in step.operands[1:]]
    bounds = bounds or [q.constant(end, real) for end in (0.0, math.inf)]
    x = with_parameters(codes, quantize.grouped(quantize.operands)[-1])
    return q.clamp(x, *bounds, to=target_of(quantize), profile=quantize.profile.data)


class FollowFloatProduct(Rule[ProductOp]):
    """A product of dequantized factors that stays in float takes its runtime's steps, if known."""

    def rewrite(self, op: ProductOp, rewriter: PatternRewriter) -> Tensor | None:
        if op.is_quantized or obstacle(op):
            return None
        source = source_of(op.inputs[0])
        assert source is not None
        with building(rewriter.insert, op, primitives_only=True):
            return fusion_of(source).float_product(op)


def warn_of_floats(module: ModuleOp) -> None:
    """Float sums are slower than the model promises, and their order shows in their bits."""
    objections: dict[Operation, str | None] = {}
    for op in module.walk():
        if isinstance(op, QuantizeOp) and (group := group_of(op)):
            objections[group.op] = fusion_of(op).objection(group)
    for op in module.walk():
        reason = None
        if isinstance(op, AveragePoolOp | MeanOp | SoftmaxOp):
            reason = objections.get(op)
        elif isinstance(op, ProductOp) and any(map(_is_dequantized, op.inputs[:2])):
            reason = objections.get(op) or _why_in_float(op)
        if reason:
            warnings.warn(str(error_at(op, f"stays in float, as {reason}")), stacklevel=2)


def _moved_source(value: SSAValue) -> DequantizeOp | None:
    """The dequantize that gives the elements of `value`, however they were moved since."""
    while isinstance(op := value.owner, MovementOp):
        value = op.operands[0]
    return source_of(value)


def _is_dequantized(value: SSAValue) -> bool:
    return _moved_source(value) is not None


def _why_in_float(op: ProductOp) -> str:
    factors = op.inputs[:2]
    if all(map(_is_dequantized, factors)) and not all(map(source_of, factors)):
        return "a factor is moved after it is dequantized"
    return obstacle(op) or "its result is needed in float"
