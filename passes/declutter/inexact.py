"""The rules of `relaxed=true`. They hold on real numbers, and may change bits."""

import numpy as np
from xdsl.pattern_rewriter import PatternRewriter

from qdialect import q
from qdialect.builder import Tensor, defined_by
from qdialect.ir import dtypes
from qdialect.ops.arithmetic import DivOp, RecipOp, RsqrtOp
from qdialect.ops.requant import RequantOp
from qdialect.passes.rules import Rule


class DivideByReciprocal(Rule[DivOp]):
    """`x / y` is `x * recip(y)` on floats."""

    def rewrite(self, op: DivOp, rewriter: PatternRewriter) -> Tensor | None:
        if op.dtype not in dtypes.FLOATS:
            return None
        return Tensor(op.operands[0]) * q.recip(Tensor(op.operands[1]))


class CancelReciprocal(Rule[RecipOp]):
    """`recip(recip(x))` is `x`, and `recip(rsqrt(x))` is `sqrt(x)`, on floats."""

    def rewrite(self, op: RecipOp, rewriter: PatternRewriter) -> Tensor | None:
        if op.dtype not in dtypes.FLOATS:
            return None
        match inner := op.operands[0].owner:
            case RecipOp():
                return Tensor(inner.operands[0])
            case RsqrtOp():
                return q.sqrt(Tensor(inner.operands[0]))
        return None


class MergeRequants(Rule[RequantOp]):
    """Two requants are one, by the product of their factors and with the second's rounding.

    The first must add no zero point, and its saturation must not show in the result.
    """

    def rewrite(self, op: RequantOp, rewriter: PatternRewriter) -> Tensor | None:
        if not (inner := defined_by(op.operands[0], RequantOp)):
            return None
        if len(op.operands) > 1 or len(inner.operands) > 1 or not inner.result.has_one_use():
            return None
        x = Tensor(inner.operands[0])
        axes = {o.axis.value.data for o in (inner, op) if o.axis is not None}
        *first, offset = inner.stated_parameters()
        *second, zero_point = op.stated_parameters()
        if len(axes) > 1 or offset or self.shows_saturation(x, inner, op):
            return None
        multipliers, shifts = [], []
        for a, m, b, n in np.broadcast(*first, *second):
            product, shift = int(a) * int(b), int(m) + int(n)
            excess = max(product.bit_length() - 63, 0)
            if not 0 <= shift - excess < 2**32:
                return None
            multipliers.append(product >> excess)
            shifts.append(shift - excess)
        axis = axes.pop() if len(shifts) != 1 else None
        return q.requant(
            x,
            multipliers[0] if axis is None else multipliers,
            shifts[0] if axis is None else shifts,
            rounding=op.rounding.data,
            zero_point=int(zero_point),
            axis=axis,
            to=op.dtype,
        )

    def shows_saturation(self, x: Tensor, inner: RequantOp, op: RequantOp) -> bool:
        """Whether `inner` can reach an end of its type that `op` keeps inside its own."""
        reached = [inner.evaluate(np.array(end, x.dtype)) for end in dtypes.limits(x.dtype)]
        return any(
            any((dtypes.widened(values) == end).any() for values in reached)
            and not np.isin(
                dtypes.widened(op.evaluate(np.array(end, inner.dtype))), dtypes.limits(op.dtype)
            ).all()
            for end in dtypes.limits(inner.dtype)
        )
