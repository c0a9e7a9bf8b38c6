"""`q-quantize`: from float ops between dequantize and quantize to ops on quantized types."""

from dataclasses import dataclass
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter

from qdialect import q
from qdialect.builder import Tensor, building
from qdialect.ops.arithmetic import ClampOp
from qdialect.ops.base import ProfiledOp, QOp
from qdialect.ops.casts import DequantizeOp, QuantizeOp
from qdialect.ops.elementwise import ArithmeticOp
from qdialect.passes.rules import Rule, apply_rules, defined_by
from qdialect.types import element_of, shape_of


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


class QuantizeSandwich(Rule):
    """`quantize(f(dequantize(x), ...))` is `f(x, ...)`, up to the roundings of the profile.

    Clamps between `f` and the quantize move after it, as quantizing is monotone.
    """

    def rewrite(self, op: QOp, rewriter: PatternRewriter) -> Tensor | None:
        if not isinstance(op, QuantizeOp):
            return None
        clamps: list[ProfiledOp] = []
        inner = op.operands[0].owner
        while True:
            if not isinstance(inner, ProfiledOp) or inner.is_quantized:
                return None
            # A clamp that broadcasts would leave `f` a shape that per-axis scales do not fit.
            if clamps and shape_of(inner.result.type) != shape_of(op.result.type):
                return None
            if (inputs := quantized_inputs(inner)) is not None:
                break
            if not isinstance(inner, ClampOp):
                return None
            clamps.append(inner)
            inner = inner.operands[0].owner

        def rebuild(real: ProfiledOp, *operands: Tensor | q.Scaled) -> Tensor:
            properties: dict[str, Any] = {**real.properties, "profile": op.profile}
            with building(rewriter.insert, real):
                shape = shape_of(real.result.type)
                return q.apply(real.name, *operands, to=target_of(op), shape=shape, **properties)

        result = rebuild(inner, *inputs)
        for clamp in reversed(clamps):
            codes = with_parameters(result, op.grouped(op.operands)[-1])
            result = rebuild(clamp, codes, *map(Tensor, clamp.operands[1:]))
        return result


@dataclass(frozen=True)
class QuantizePass(ModulePass):
    """Turns dequantize, float op, quantize into the op on quantized types.

    The op takes the profile of the quantize, whose recipe may give other bits than the floats did.
    A float op with other users stays for them.
    """

    name = "q-quantize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_rules(op, [QuantizeCodes(), QuantizeSandwich()])
