"""The rules of `relaxed=true`. They hold on real numbers, and may change bits."""

import numpy as np
from xdsl.pattern_rewriter import PatternRewriter

from qdialect import q
from qdialect.builder import Tensor
from qdialect.ir import dtypes
from qdialect.ir.constants import defined_by
from qdialect.ops.arithmetic import DivOp, RecipOp, RsqrtOp
from qdialect.ops.requant import RequantOp
from qdialect.passes.rules import Rule


class DivideByReciprocal(Rule[DivOp]):
    """`x / y` is `x * recip(y)` on floats."""

    def rewrite(self, op: DivOp, rewriter: PatternRewriter) -> Tensor | None:
        if op.dtype not in dtypes.FLOATS:
            return None
        return q.mul(op.lhs, q.recip(op.rhs))


class CancelReciprocal(Rule[RecipOp]):
    """`recip(recip(x))` is `x`, and `recip(rsqrt(x))` is `sqrt(x)`, on floats."""

    def rewrite(self, op: RecipOp, rewriter: PatternRewriter) -> Tensor | None:
        if op.dtype not in dtypes.FLOATS:
            return None
        match inner := op.input.owner:
            case RecipOp():
                return Tensor(inner.input)
            case RsqrtOp():
                return q.sqrt(Tensor(inner.input))
        return None


class MergeRequants(Rule[RequantOp]):
    """Two requants are one, by the product of their factors and with the second's rounding.

    The first must add no zero point, and its saturation must not show in the result.
    """

    def rewrite(self, op: RequantOp, rewriter: PatternRewriter) -> Tensor | None:
        if not (inner := defined_by(op.input, RequantOp)):
            return None
        if len(op.operands) > 1 or len(inner.operands) > 1 or not inner.result.has_one_use():
            return None
        x = Tensor(inner.input)
        axes = {requant.props.axis for requant in (inner, op)} - {None}
        *first, inner_zero_point = inner.stated_parameters()
        *second, zero_point = op.stated_parameters()
        if len(axes) > 1 or inner_zero_point or self.shows_saturation(x, inner, op):
            return None
        multipliers, shifts = [], []
        for multiplier1, shift1, multiplier2, shift2 in np.broadcast(*first, *second):
            product, shift = int(multiplier1) * int(multiplier2), int(shift1) + int(shift2)
            # A multiplier has 64 bits, so a longer product loses its lowest ones.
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
        for end in dtypes.limits(inner.dtype):
            is_reached = any((dtypes.widened(values) == end).any() for values in reached)
            result = dtypes.widened(op.evaluate(np.array(end, inner.dtype)))
            if is_reached and not np.isin(result, dtypes.limits(op.dtype)).all():
                return True
        return False
