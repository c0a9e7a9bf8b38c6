"""`q-quantize`: from float ops between dequantize and quantize to ops on quantized types."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter

from qdialect import q
from qdialect.builder import Tensor, building
from qdialect.ops.activations import ReluOp
from qdialect.ops.arithmetic import ClampOp
from qdialect.ops.base import ProfiledOp, QOp
from qdialect.ops.casts import DequantizeOp, QuantizeOp
from qdialect.ops.elementwise import ArithmeticOp
from qdialect.ops.movement import MovementOp, TransposeOp
from qdialect.ops.reductions import ExtremeOp
from qdialect.passes.declutter.casts import DropCodePreservingOps, MergeReinterpretations
from qdialect.passes.declutter.scales import ScalesToTypes
from qdialect.passes.rules import Rule, apply_rules, defined_by
from qdialect.types import element_of, quantization_of, shape_of


def quantized_input_count(op: ProfiledOp) -> int:
    """How many of the first inputs are codes in `op`'s quantized form; 0 if it has no such form."""
    if op.is_quantized or not isinstance(op, ArithmeticOp):
        return 0
    return 1 if isinstance(op, ClampOp) else len(op.inputs)


def with_parameters(codes: Any, parameters: list[SSAValue]) -> Any:
    """A tensor or an element type, with its run-time scale and zero point if it has them."""
    return q.Scaled(codes, *map(Tensor, parameters)) if parameters else codes


def codes_of(value: SSAValue) -> Tensor | q.Scaled | None:
    """What was dequantized to give `value`, if anything was."""
    if (op := defined_by(value, DequantizeOp)) is None:
        return None
    codes, *parameters = op.operands
    found: Tensor | q.Scaled = with_parameters(Tensor(codes), parameters)
    return found


def quantized_inputs(op: ProfiledOp) -> list[Tensor | q.Scaled] | None:
    count = quantized_input_count(op)
    codes = [found for value in op.inputs[:count] if (found := codes_of(value)) is not None]
    return [*codes, *map(Tensor, op.inputs[count:])] if 0 < count == len(codes) else None


def target_of(op: QuantizeOp) -> Any:
    """The `to` that gives an op the result of `op`."""
    parameters = op.grouped(op.operands)[-1]
    return with_parameters(op.dtype if parameters else element_of(op.result.type), parameters)


class QuantizeCodes(Rule):
    """`quantize(dequantize(x))` is `quantize(x)`, up to the roundings of the profile."""

    def rewrite(self, op: QOp, rewriter: PatternRewriter) -> Tensor | None:
        if not isinstance(op, QuantizeOp) or (codes := codes_of(op.operands[0])) is None:
            return None
        return q.quantize(codes, target_of(op), profile=op.profile.data)


def is_per_tensor(value: SSAValue, parameters: Sequence[SSAValue]) -> bool:
    grid = quantization_of(value.type)
    return grid.is_per_tensor if grid else not any(shape_of(p.type) for p in parameters)


def picks_elements(op: object) -> bool:
    """Whether `op` only moves or chooses elements, and so commutes with a monotone function."""
    return isinstance(op, MovementOp | ExtremeOp) and len(op.operands) == 1


class DelayDequantize(Rule):
    """`f(dequantize(x)) = dequantize(f(x))` for a movement, a least or a greatest element `f`.

    It needs one scale for the tensor, except under a transpose. The extreme of no floats is
    infinite, which no code is, so an axis that may be empty needs a quantize to follow.
    """

    def rewrite(self, op: QOp, rewriter: PatternRewriter) -> Tensor | None:
        if not picks_elements(op) or not (source := defined_by(op.operands[0], DequantizeOp)):
            return None
        codes, *parameters = source.operands
        grid = quantization_of(codes.type)
        moves_axis = isinstance(op, TransposeOp) and grid is not None and not grid.blocks
        if not (moves_axis or is_per_tensor(codes, parameters)):
            return None
        if (
            isinstance(op, ExtremeOp)
            and not all(shape_of(codes.type)[axis] for axis in op.reduced)
            and not all(isinstance(use.operation, QuantizeOp) for use in op.result.uses)
        ):
            return None
        moved = op.like(Tensor(codes))
        with building(rewriter.insert, source):
            return source.like(moved, *map(Tensor, parameters))


class QuantizeSandwich(Rule):
    """`quantize(f(dequantize(x), ...))` is `f(x, ...)`, up to the roundings of the profile.

    Clamps, relus, movements and extremes between `f` and the quantize move after it, as quantizing
    is monotone. Those that change the shape need one scale for the whole result.
    """

    def rewrite(self, op: QOp, rewriter: PatternRewriter) -> Tensor | None:
        if not isinstance(op, QuantizeOp):
            return None
        parameters = op.grouped(op.operands)[-1]
        has_one_scale = is_per_tensor(op.result, parameters)
        between: list[QOp] = []
        inner = op.operands[0].owner
        while True:
            if not isinstance(inner, QOp) or inner.is_quantized:
                return None
            is_reshaped = between and shape_of(inner.result.type) != shape_of(op.result.type)
            if (is_reshaped or picks_elements(inner)) and not has_one_scale:
                return None
            if isinstance(inner, ProfiledOp) and (inputs := quantized_inputs(inner)) is not None:
                break
            if not (isinstance(inner, ClampOp | ReluOp) or picks_elements(inner)):
                return None
            between.append(inner)
            inner = inner.operands[0].owner

        target = target_of(op)
        with building(rewriter.insert, inner):
            properties: dict[str, Any] = {**inner.properties, "profile": op.profile}
            shape = shape_of(inner.result.type)
            result = q.apply(inner.name, *inputs, to=target, shape=shape, **properties)
        for step in reversed(between):
            with building(rewriter.insert, step):
                if picks_elements(step):
                    result = step.like(result)
                    continue
                bounds = [*map(Tensor, step.operands[1:])] or [
                    q.constant(end, step.dtype) for end in (0.0, math.inf)
                ]
                codes = with_parameters(result, parameters)
                result = q.apply("q.clamp", codes, *bounds, to=target, profile=op.profile)
        return result


@dataclass(frozen=True)
class QuantizePass(ModulePass):
    """Turns dequantize, float op, quantize into the op on quantized types.

    The op takes the profile of the quantize, whose recipe may give other bits than the floats did.
    A float op with other users stays for them.
    """

    name = "q-quantize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_rules(op, [ScalesToTypes(), MergeReinterpretations(), DelayDequantize()])
        apply_rules(op, [QuantizeCodes(), QuantizeSandwich(), DropCodePreservingOps()])
