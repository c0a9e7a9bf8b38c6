"""`q-quantize`: from float ops between dequantize and quantize to ops on quantized types."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter

from qdialect import q
from qdialect.builder import Tensor, building, constant_of, worth_folding
from qdialect.dtypes import F32, I32, I64
from qdialect.errors import Error, error_at
from qdialect.ops.activations import ReluOp
from qdialect.ops.arithmetic import ClampOp
from qdialect.ops.base import ProfiledOp, QOp
from qdialect.ops.casts import DequantizeOp, QuantizeOp
from qdialect.ops.elementwise import ArithmeticOp
from qdialect.ops.movement import ConcatenateOp, MovementOp, PadOp, TransposeOp
from qdialect.ops.pooling import PoolOp
from qdialect.ops.products import MatmulOp, ProductOp
from qdialect.ops.reductions import ArgmaxOp, ExtremeOp, MeanOp, SoftmaxOp
from qdialect.passes.calibration.ranges_file import read_ranges
from qdialect.passes.calibration.rewrite import Quantizer, Scheme
from qdialect.passes.declutter.casts import DropCodePreservingOps, MergeReinterpretations
from qdialect.passes.declutter.scales import ScalesToTypes
from qdialect.passes.rules import Rule, apply_rules, defined_by
from qdialect.types import dtype_of, element_of, quantization_of, shape_of


def quantized_input_count(op: ProfiledOp) -> int:
    """How many of the first inputs are codes in `op`'s quantized form; 0 if it has no such form."""
    if op.is_quantized or not isinstance(op, ArithmeticOp | PoolOp | MeanOp | SoftmaxOp):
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


def varying_axes(op: DequantizeOp) -> set[int]:
    """The axes along which the scale or the zero point may change."""
    codes, *parameters = op.operands
    rank = len(shape_of(codes.type))
    if grid := quantization_of(codes.type):
        return set(range(rank)) if grid.blocks else set() if grid.axis is None else {grid.axis}
    shapes = [shape_of(parameter.type) for parameter in parameters]
    return {axis for s in shapes for axis, size in enumerate(s, rank - len(s)) if size != 1}


def obstacle(op: ProductOp) -> str | None:
    """Why `op` cannot sum codes even if a quantize follows it."""
    for side, value in enumerate(op.inputs[:2]):
        if (source := defined_by(value, DequantizeOp)) is None:
            return "only one of its factors is quantized"
        if dtype_of(source.operands[0].type).itemsize > 2:
            return "its codes have more than 16 bits"
        allowed = op.scaled_axes(side, rank := len(shape_of(value.type)))
        if op.inputs[2:] and isinstance(op, MatmulOp):
            allowed &= {rank - 1}
        if not varying_axes(source) <= allowed:
            return "a scale varies within a sum"
    if any(constant_of(b) is None and codes_of(b) is None for b in op.inputs[2:]):
        return "its bias is neither constant nor quantized"
    return None


def scales_of(codes: Tensor | q.Scaled) -> Tensor:
    """The scale, or those along the one axis that has several, in float32."""
    if isinstance(codes, q.Scaled):
        assert isinstance(codes.scale, Tensor)
        return q.reshape(codes.scale, [-1] if codes.scale.shape else []).to(F32)
    grid = quantization_of(codes.element)
    assert grid is not None
    return q.constant(grid.scale.astype(F32))


def integer_bias(bias: SSAValue, x: Tensor | q.Scaled, w: Tensor | q.Scaled) -> Tensor:
    """`bias` in units of the product of the factors' scales. Needs constants to fold as built."""
    units, codes = scales_of(x) * scales_of(w), codes_of(bias)
    if isinstance(codes, Tensor) and (grid := quantization_of(codes.element)):
        # Exporters may round the product of the scales differently.
        known = units.constant
        is_in_units = known is not None and np.allclose(grid.scale.astype(F32), known, 1e-6, 0)
        if is_in_units and not any(grid.zero_points):
            return q.storage_cast(codes).to(I32)
    real = Tensor(bias) if codes is None else q.dequantize(codes)
    steps = real.to(F32) / units
    # Tiny weights can push a bias past int32.
    is_wide = steps.constant is not None and np.abs(steps.constant).max(initial=0) >= 2**31
    return q.cast(steps, I64 if is_wide else I32, rounding="half_even")


def quantized_inputs(op: ProfiledOp, rewriter: PatternRewriter) -> list[Tensor | q.Scaled] | None:
    """The inputs of `op`'s quantized form, if it can take one."""
    if isinstance(op, ProductOp):
        x, w = map(codes_of, op.inputs[:2])
        if x is None or w is None or obstacle(op):
            return None
        with building(rewriter.insert, op, primitives_only=True):
            return [x, w, *(integer_bias(bias, x, w) for bias in op.inputs[2:])]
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


def folded(x: Tensor) -> Tensor:
    """`x` as a constant if it only moves one, so that weights reach their op as constants."""
    op = x.value.owner
    if not (isinstance(op, MovementOp) and worth_folding(op)):
        return x
    return q.constant(op.evaluate(*map(constant_of, op.operands)), x.element)


def transposed_along(op: QOp, parameter: Tensor) -> Tensor:
    """A run-time scale or zero point of the input of `op`, arranged for its result."""
    if not parameter.shape:
        return parameter
    ones = [1] * (len(shape_of(op.result.type)) - len(parameter.shape))
    return op.like(q.reshape(parameter, [*ones, *parameter.shape]))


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
        moves_axis = isinstance(op, TransposeOp) and not (grid and grid.blocks)
        if not (moves_axis or is_per_tensor(codes, parameters)):
            return None
        if (
            isinstance(op, ExtremeOp)
            and not all(shape_of(codes.type)[axis] for axis in op.reduced)
            and not all(isinstance(use.operation, QuantizeOp) for use in op.result.uses)
        ):
            return None
        moved = folded(op.like(Tensor(codes)))
        arranged = [transposed_along(op, Tensor(parameter)) for parameter in parameters]
        with building(rewriter.insert, source):
            return source.like(moved, *arranged)


class ReadCodes(Rule):
    """Argmax, concatenate and padding with zeros need only the codes of one per-tensor type."""

    def rewrite(self, op: QOp, rewriter: PatternRewriter) -> Tensor | None:
        if not isinstance(op, ArgmaxOp | ConcatenateOp | PadOp):
            return None
        inputs = op.operands[:1] if isinstance(op, PadOp) else op.operands
        codes = [found for value in inputs if isinstance(found := codes_of(value), Tensor)]
        if len(codes) < len(inputs) or len({x.element for x in codes}) > 1:
            return None
        if not (grid := quantization_of(codes[0].element)) or not grid.is_per_tensor:
            return None
        if isinstance(op, ArgmaxOp):
            # Wider codes or narrower floats would make ties that the codes do not have.
            is_exact = grid.storage.itemsize <= 2 < grid.expressed.itemsize
            return op.like(*codes, to=op.dtype) if is_exact else None
        if isinstance(op, PadOp):
            if (fill := constant_of(op.operands[1])) is None or any(fill.tobytes()):
                return None
            codes.append(q.constant(grid.zero_points[0], codes[0].element))
        source = inputs[0].owner
        assert isinstance(source, DequantizeOp)
        return source.like(op.like(*codes))


class QuantizeParts(Rule):
    """Quantizing a concatenation or a padded tensor with one scale is quantizing each part."""

    def rewrite(self, op: QOp, rewriter: PatternRewriter) -> Tensor | None:
        if not isinstance(op, QuantizeOp):
            return None
        parameters, whole = op.grouped(op.operands)[-1], op.operands[0].owner
        if not isinstance(whole, ConcatenateOp | PadOp) or not is_per_tensor(op.result, parameters):
            return None
        if all(codes_of(part) is None for part in whole.operands):
            return None
        to, profile = target_of(op), op.profile.data
        parts = [q.quantize(Tensor(part), to, profile=profile) for part in whole.operands]
        with building(rewriter.insert, whole):
            return whole.like(*parts)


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
            if isinstance(inner, ProfiledOp) and (inputs := quantized_inputs(inner, rewriter)):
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


def warn_of_floats(module: ModuleOp) -> None:
    """Float sums of products are slower than the model promises, and give other bits."""
    for op in module.walk():
        if isinstance(op, ProductOp) and any(codes_of(x) is not None for x in op.inputs[:2]):
            reason = obstacle(op) or "its result is needed in float"
            warnings.warn(str(error_at(op, f"stays in float, as {reason}")), stacklevel=2)


@dataclass(frozen=True)
class QuantizePass(ModulePass):
    """Turns dequantize, float op, quantize into the op on quantized types.

    The op takes the profile of the quantize, whose recipe may give other bits than the floats did.
    A float op with other users stays for them. A convolution or a matrix product that stays in
    float, although a factor is dequantized, causes a warning.

    With `ranges`, a file from `qrun --calibrate`, it quantizes a float program instead. The other
    options are then those of `qd.quantize`.
    """

    name = "q-quantize"

    ranges: str | None = None
    activation_bits: int = 8
    weight_bits: int = 8
    per_channel: bool = True
    keep_float: tuple[str | int, ...] = ()
    profile: str | None = None
    input_type: str | int | None = None
    output_type: str | int | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if self.ranges is not None:
            return self._apply_ranges(self.ranges, op)
        if self != QuantizePass():
            raise Error('the options of q-quantize need ranges="FILE.json"')
        apply_rules(op, [ScalesToTypes(), MergeReinterpretations(), DelayDequantize(), ReadCodes()])
        fusions = [QuantizeCodes(), QuantizeParts(), QuantizeSandwich(), DropCodePreservingOps()]
        apply_rules(op, fusions)
        warn_of_floats(op)

    def _apply_ranges(self, path: str, module: ModuleOp) -> None:
        scheme = Scheme(**{field.name: getattr(self, field.name) for field in fields(Scheme)})
        quantizer = Quantizer(module, scheme)
        result = quantizer.finish(quantizer.build(read_ranges(path, quantizer.names.values())))
        module.body.detach_block(0)
        result.body.move_blocks(module.body)
