"""Rewrite patterns that are written with the builder."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import TypeVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import (
    GreedyRewritePatternApplier,
    PatternRewriter,
    PatternRewriteWalker,
    RewritePattern,
)

from qdialect.builder import Tensor, building, constant_of, placed
from qdialect.dtypes import Array
from qdialect.errors import Error, error_at
from qdialect.ops.base import QOp
from qdialect.passes.blocks import blocks_of, clean

_OpT = TypeVar("_OpT", bound=QOp)


def defined_by(value: SSAValue, op_class: type[_OpT]) -> _OpT | None:
    return value.owner if isinstance(value.owner, op_class) else None


def constants(values: Sequence[SSAValue]) -> list[Array] | None:
    """The elements of `values`, if all are constants."""
    arrays = [array for value in values if (array := constant_of(value)) is not None]
    return arrays if len(arrays) == len(values) else None


class Rule(RewritePattern):
    """Replaces one op by an expression of the same type."""

    @abstractmethod
    def rewrite(self, op: QOp, rewriter: PatternRewriter) -> Tensor | None:
        """Builds the replacement, or declines before it has built anything."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if not isinstance(op, QOp):
            return
        try:
            with building(rewriter.insert, op):
                if (result := self.rewrite(op, rewriter)) is not None:
                    rewriter.replace(op, [], [placed(result)])
        except Error as error:
            raise error_at(op, error) from None


def apply_rules(module: ModuleOp, rules: Sequence[Rule]) -> None:
    """Rewrites until nothing changes. Merging equal ops can leave a value with one user."""
    walker = PatternRewriteWalker(GreedyRewritePatternApplier(list(rules)))
    while True:
        for block in reversed(blocks_of(module, fused=True)):
            clean(block)
        if not walker.rewrite_module(module):
            return
