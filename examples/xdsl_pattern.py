"""A plain xDSL pattern on q ops, and its pass.

qopt FILE --load examples/xdsl_pattern.py -p subtract-negation
"""

from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriteWalker, RewritePattern, op_type_rewrite_pattern

import qdialect as qd
from qdialect.ops import AddOp, NegOp, SubOp


class SubtractNegation(RewritePattern):
    """`a - (-b) = a + b`, unless the negation rounds or saturates to a quantized type."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: SubOp, rewriter):
        if isinstance(negation := op.rhs.owner, NegOp) and not op.is_quantized:
            rewriter.replace(op, AddOp(op.lhs, negation.input, op.result.type))


@qd.register_pass
class SubtractNegationPass(ModulePass):
    name = "subtract-negation"

    def apply(self, ctx, op):
        PatternRewriteWalker(SubtractNegation()).rewrite_module(op)
