"""The simplifications that ops declare themselves, which xDSL's `canonicalize` also applies."""

from xdsl.pattern_rewriter import PatternRewriter

from qdialect.builder import Tensor, constant
from qdialect.ir.types import element_of
from qdialect.ops.base import QOp
from qdialect.passes.rules import Rule


class FoldConstants(Rule[QOp]):
    """An op on constants is its result. Unlike `canonicalize`, it reports one that fails."""

    def rewrite(self, op: QOp, rewriter: PatternRewriter) -> Tensor | None:
        arrays = op.folded()
        return None if arrays is None else constant(arrays[0], element_of(op.result.type))


class Canonicalize(Rule[QOp]):
    """An op of class `root` is the operand that it leaves unchanged, or else its simpler form."""

    def __init__(self, root: type[QOp] = QOp) -> None:
        self.root = root

    def rewrite(self, op: QOp, rewriter: PatternRewriter) -> Tensor | None:
        if (same := op.identity()) is not None and same.type == op.result.type:
            return Tensor(same)
        return op.canonicalize()
