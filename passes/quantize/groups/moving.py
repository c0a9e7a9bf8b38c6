"""Rules that let ops which only move or pick elements work on codes. They change no rounding."""

from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter

from qdialect import q
from qdialect.builder import Tensor, building
from qdialect.ir.constants import constant_of, defined_by
from qdialect.ir.dtypes import MINIFLOATS
from qdialect.ir.types import dtype_of, quantization_of, shape_of
from qdialect.ops.base import QOp
from qdialect.ops.casts import DequantizeOp, QuantizeOp
from qdialect.ops.movement import ConcatenateOp, MovementOp, PadOp, TransposeOp
from qdialect.ops.pooling import MaxPoolOp
from qdialect.ops.reductions import ArgmaxOp, ExtremeOp
from qdialect.passes.quantize.groups.codes import (
    codes_of,
    is_per_tensor,
    is_transparent,
    picks_elements,
    target_of,
)
from qdialect.passes.rules import Rule
from qdialect.profiles.fusion import fusion_of, users_of


class QuantizeCodes(Rule[QuantizeOp]):
    """`quantize(dequantize(x))` is `quantize(x)`, up to the roundings of the profile."""

    def rewrite(self, op: QuantizeOp, rewriter: PatternRewriter) -> Tensor | None:
        if (codes := codes_of(op.operands[0])) is None:
            return None
        return q.quantize(codes, target_of(op), profile=op.profile.data)


def folded(x: Tensor) -> Tensor:
    """`x` as a constant if it only moves one, so that weights reach their op as constants."""
    op = x.value.owner
    arrays = op.folded() if isinstance(op, MovementOp) else None
    return x if arrays is None else q.constant(arrays[0], x.element)


def transposed_along(op: QOp, parameter: Tensor) -> Tensor:
    """A run-time scale or zero point of the input of `op`, arranged for its result."""
    if not parameter.shape:
        return parameter
    ones = [1] * (len(shape_of(op.result.type)) - len(parameter.shape))
    return op.like(q.reshape(parameter, [*ones, *parameter.shape]))


def may_pass(source: DequantizeOp, op: QOp) -> bool:
    """Whether `source` may move after `op`, without making a group that the runtime lacks."""
    if fusion_of(source).carries(op):
        return True
    # If only quantizes read the elements in the end, no op is there to make a group with.
    pending, seen = users_of(op), set[Operation]()
    while pending:
        user = pending.pop()
        if not (is_transparent(user) or isinstance(user, QuantizeOp)):
            return False
        if not isinstance(user, QuantizeOp) and user not in seen:
            seen.add(user)
            pending += users_of(user)
    return True


class DelayDequantize(Rule[QOp]):
    """`f(dequantize(x)) = dequantize(f(x))` for a movement, a least or a greatest element `f`.

    It needs one scale for the tensor, except under a transpose. The extreme of no floats is
    infinite, which no code is, so an axis that may be empty needs a quantize to follow.
    """

    def rewrite(self, op: QOp, rewriter: PatternRewriter) -> Tensor | None:
        if not op.operands or not (source := defined_by(op.operands[0], DequantizeOp)):
            return None
        is_pool = isinstance(op, MaxPoolOp) and fusion_of(source).carries(op)
        if not (is_pool or (picks_elements(op) and may_pass(source, op))):
            return None
        codes, *parameters = source.operands
        if dtype_of(codes.type) in MINIFLOATS and not isinstance(op, MovementOp):
            return None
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
            result = source.like(moved, *arranged)
        if isinstance(delayed := result.value.owner, DequantizeOp):
            delayed.attributes.update(source.attributes)
        return result


class ReadCodes(Rule[ArgmaxOp | ConcatenateOp | PadOp]):
    """Argmax, concatenate and padding with zeros need only the codes of one per-tensor type."""

    def rewrite(
        self, op: ArgmaxOp | ConcatenateOp | PadOp, rewriter: PatternRewriter
    ) -> Tensor | None:
        inputs = op.operands[:1] if isinstance(op, PadOp) else op.operands
        codes = [found for value in inputs if isinstance(found := codes_of(value), Tensor)]
        if len(codes) < len(inputs) or len({x.element for x in codes}) > 1:
            return None
        if not (grid := quantization_of(codes[0].element)) or not grid.is_per_tensor:
            return None
        if isinstance(op, ArgmaxOp):
            # Wider codes or narrower floats would make ties that the codes do not have.
            is_exact = grid.storage.itemsize <= 2 < grid.expressed.itemsize
            is_ordered = grid.storage not in MINIFLOATS
            return op.like(*codes, to=op.dtype) if is_exact and is_ordered else None
        source = inputs[0].owner
        assert isinstance(source, DequantizeOp)
        if not may_pass(source, op):
            return None
        if isinstance(op, PadOp):
            if (fill := constant_of(op.operands[1])) is None or any(fill.tobytes()):
                return None
            codes.append(q.constant(grid.zero_points[0], codes[0].element))
        return source.like(op.like(*codes))


class QuantizeParts(Rule[QuantizeOp]):
    """Quantizing a concatenation or a padded tensor with one scale is quantizing each part."""

    def rewrite(self, op: QuantizeOp, rewriter: PatternRewriter) -> Tensor | None:
        parameters, whole = op.grouped(op.operands)[-1], op.operands[0].owner
        if not isinstance(whole, ConcatenateOp | PadOp) or not is_per_tensor(op.result, parameters):
            return None
        if all(codes_of(part) is None for part in whole.operands):
            return None
        # A quantize that moved up to a computed part would make a group with its op.
        computed = [x for x in whole.operands if codes_of(x) is None and constant_of(x) is None]
        if computed and not fusion_of(op).carries(whole):
            return None
        to, profile = target_of(op), op.profile.data
        parts = [q.quantize(Tensor(part), to, profile=profile) for part in whole.operands]
        with building(rewriter.insert, whole):
            return whole.like(*parts)
