"""Rules that merge and drop reshapes and transposes."""

from collections.abc import Sequence

from xdsl.pattern_rewriter import PatternRewriter

from qdialect import q
from qdialect.builder import Tensor
from qdialect.ir.types import Shape, quantization_of, shape_of
from qdialect.ops.base import QOp
from qdialect.ops.movement import (
    BroadcastOp,
    ConcatenateOp,
    PadOp,
    ReshapeOp,
    SliceOp,
    TransposeOp,
)
from qdialect.passes.rules import Rule, defined_by


def keeps_flat_order(shape: Shape, order: Sequence[int]) -> bool:
    """Whether transposing a tensor of `shape` moves only axes of size 1."""
    longer = [axis for axis in order if shape[axis] != 1]
    return longer == sorted(longer)


def has_several_scales(x: Tensor) -> bool:
    return (grid := quantization_of(x.element)) is not None and not grid.is_per_tensor


class DropIdleMovement(Rule):
    """A movement that leaves each element of `x` in its place, and adds none, is `x`."""

    def rewrite(self, op: QOp, rewriter: PatternRewriter) -> Tensor | None:
        match op:
            case ReshapeOp() | BroadcastOp():
                is_idle = True
            case TransposeOp():
                is_idle = list(op.order) == sorted(op.order)
            case PadOp():
                is_idle = not any(map(any, op.margins))
            case ConcatenateOp():
                is_idle = len(op.operands) == 1
            case SliceOp():
                sizes = [2**63 - 1 if n is None else n for n in shape_of(op.operands[0].type)]
                is_idle = all(range(n)[part] == range(n) for n, part in zip(sizes, op.slices))
            case _:
                return None
        return Tensor(op.operands[0]) if is_idle and op.operands[0].type == op.result.type else None


class MergeTransposes(Rule):
    """Two transposes are one, by the composed permutation."""

    def rewrite(self, op: QOp, rewriter: PatternRewriter) -> Tensor | None:
        if not isinstance(op, TransposeOp) or not (
            inner := defined_by(op.operands[0], TransposeOp)
        ):
            return None
        return q.transpose(Tensor(inner.operands[0]), [inner.order[axis] for axis in op.order])


class MergeReshapes(Rule):
    """Two reshapes are the second, if the number of elements alone decides its `?` size."""

    def rewrite(self, op: QOp, rewriter: PatternRewriter) -> Tensor | None:
        if not isinstance(op, ReshapeOp) or not (inner := defined_by(op.operands[0], ReshapeOp)):
            return None
        shape = op.stated_shape
        if None in shape and (shape.count(None) > 1 or 0 in shape):
            return None
        return op.like(Tensor(inner.operands[0]))


class TransposeToReshape(Rule):
    """A transpose that moves only axes of size 1 is a reshape, unless it moves a quantized axis."""

    def rewrite(self, op: QOp, rewriter: PatternRewriter) -> Tensor | None:
        if not isinstance(op, TransposeOp):
            return None
        x = Tensor(op.operands[0])
        if has_several_scales(x) or not keeps_flat_order(x.shape, op.order):
            return None
        return q.reshape(x, op.stated_shape)
