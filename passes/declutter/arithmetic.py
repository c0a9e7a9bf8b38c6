"""Rules that fold, drop and merge arithmetic."""

import numpy as np
from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter

from qdialect import q
from qdialect.builder import Tensor, constant, constant_of, worth_folding
from qdialect.evaluator import evaluate_op, evaluate_ops
from qdialect.ir import dtypes
from qdialect.ir.dtypes import F32, F64, INTEGERS
from qdialect.ir.types import dtype_of, element_of, quantization_of
from qdialect.ops.activations import ReluOp
from qdialect.ops.arithmetic import (
    AddOp,
    ClampOp,
    DivOp,
    MaxOp,
    MinOp,
    MulOp,
    RecipOp,
    SqrtOp,
    SubOp,
    extreme,
)
from qdialect.ops.base import QOp
from qdialect.ops.bitwise import OrOp, ShiftLeftOp, ShiftRightOp, XorOp
from qdialect.ops.casts import (
    ConstantOp,
)
from qdialect.ops.requant import RequantOp
from qdialect.passes.rules import Rule, constants, defined_by


def is_all(value: SSAValue, number: int) -> bool:
    array = constant_of(value)
    return array is not None and bool((dtypes.widened(array) == number).all())


class FoldConstants(Rule):
    """An op on constants is the evaluator's result, unless that is large and larger than they."""

    def rewrite(self, op: QOp, rewriter: PatternRewriter) -> Tensor | None:
        arrays = constants(list(op.operands))
        if isinstance(op, ConstantOp) or arrays is None or not worth_folding(op):
            return None
        return constant(evaluate_op(op, arrays)[0], element_of(op.result.type))


class DropNeutralOperand(Rule):
    """`x + 0`, `x * 1`, `x << 0`, a clamp to the full range and the like are `x`.

    This holds on plain integers, if the constants do not broadcast `x` to a larger shape.
    """

    def rewrite(self, op: QOp, rewriter: PatternRewriter) -> Tensor | None:
        if op.dtype not in INTEGERS:
            return None
        least, greatest = dtypes.limits(op.dtype)
        match op:
            case AddOp() | SubOp() | OrOp() | XorOp() | ShiftLeftOp() | ShiftRightOp():
                neutral = [0]
            case MulOp() | DivOp():
                neutral = [1]
            case MinOp() | MaxOp():
                neutral = [greatest if isinstance(op, MinOp) else least]
            case ClampOp():
                neutral = [least, greatest]
            case _:
                return None
        if op.is_quantized:
            return None
        commutes = isinstance(op, AddOp | MulOp | OrOp | XorOp | MinOp | MaxOp)
        operands = list(op.operands)
        for x, *others in (operands, operands[::-1]) if commutes else (operands,):
            if x.type == op.result.type and all(map(is_all, others, neutral)):
                return Tensor(x)
        return None


class DropIdentityRequant(Rule):
    """`requant(x, 2^n, n)` to the type of `x` is `x`, as there is nothing to round."""

    def rewrite(self, op: QOp, rewriter: PatternRewriter) -> Tensor | None:
        if not isinstance(op, RequantOp) or op.operands[0].type != op.result.type:
            return None
        if (given := constants(list(op.operands[1:]))) is None:
            return None
        multiplier, shift, zero_point = map(dtypes.widened, given or op.stated_parameters())
        if zero_point.any() or (shift > 62).any() or (multiplier > 2**62).any():
            return None
        unit = 1 << shift.astype(dtypes.I64).clip(0)
        return Tensor(op.operands[0]) if (multiplier.astype(dtypes.I64) == unit).all() else None


class MergeClamps(Rule):
    """`f(clamp(x, a, b)) = clamp(x, f(a), f(b))` for a clamp `f`, overlapping or not.

    On quantized tensors it holds within one type and profile, as quantizing a bound is monotone.
    """

    def rewrite(self, op: QOp, rewriter: PatternRewriter) -> Tensor | None:
        if not isinstance(op, ClampOp) or (inner := defined_by(op.operands[0], ClampOp)) is None:
            return None
        # A shared inner clamp survives, so merging it would save no work.
        if not inner.result.has_one_use() or op.has_run_time_scales or inner.has_run_time_scales:
            return None
        if (bounds := constants([*inner.operands[1:], *op.operands[1:]])) is None:
            return None
        x = Tensor(inner.operands[0])
        if op.is_quantized and (
            op.profile != inner.profile
            or not x.element == element_of(inner.result.type) == element_of(op.result.type)
            or any(np.isnan(bound).any() for bound in bounds)
        ):
            return None
        *ends, low, high = bounds
        with np.errstate(all="ignore"):
            merged = [extreme(extreme(e, low, greatest=True), high, greatest=False) for e in ends]
        dtype = dtype_of(op.operands[1].type)
        return op.like(x, *(constant(np.asarray(end).astype(dtype)) for end in merged))


class FormRsqrt(Rule):
    """`recip(sqrt(x)) = rsqrt(x)` on f32 and f64. Narrower types round the root in between."""

    def rewrite(self, op: QOp, rewriter: PatternRewriter) -> Tensor | None:
        if not isinstance(op, RecipOp) or op.dtype not in (F32, F64):
            return None
        root = defined_by(op.operands[0], SqrtOp)
        if root is None or not root.result.has_one_use():
            return None
        return q.rsqrt(Tensor(root.operands[0]))


class ReluToClamp(Rule):
    """`relu(x) = clamp(x, 0, inf)` on an unchanged grid under `onnx`, if so for every code."""

    def rewrite(self, op: QOp, rewriter: PatternRewriter) -> Tensor | None:
        if not isinstance(op, ReluOp) or op.profile.data != "onnx" or op.has_run_time_scales:
            return None
        x, grid = op.operands[0], quantization_of(op.result.type)
        if not grid or not grid.is_per_tensor or op.dtype.itemsize > 2 or x.type != op.result.type:
            return None
        codes = dtypes.domain(op.dtype)
        [result] = evaluate_ops([op], {x: codes}, [op.result])
        clamped = dtypes.widened(codes).clip(max(grid.zero_points[0], grid.minimum), grid.maximum)
        return q.clamp(Tensor(x), 0) if np.array_equal(dtypes.widened(result), clamped) else None
