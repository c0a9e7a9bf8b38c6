"""`q-declutter`: simplifications that change no bit.

Float arithmetic makes every NaN canonical, so not even `x * 1.0` is an identity. No rule merges
two roundings.
"""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter

from qdialect import dtypes, q
from qdialect.builder import Tensor, constant, constant_of, worth_folding
from qdialect.dtypes import BOOL, F32, F64, HALVES, INTEGERS, Array, DType
from qdialect.evaluator import evaluate_op, evaluate_ops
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
    BitcastOp,
    CastOp,
    ConstantOp,
    DequantizeOp,
    QuantizeOp,
    StorageCastOp,
)
from qdialect.ops.requant import RequantOp
from qdialect.passes.rules import Rule, apply_rules, defined_by
from qdialect.types import dtype_of, element_of, quantization_of


def constants(values: list[SSAValue]) -> list[Array] | None:
    """The elements of `values`, if all are constants."""
    arrays = [array for value in values if (array := constant_of(value)) is not None]
    return arrays if len(arrays) == len(values) else None


def is_all(value: SSAValue, number: int) -> bool:
    array = constant_of(value)
    return array is not None and bool((dtypes.widened(array) == number).all())


def holds(wide: DType, integers: DType) -> bool:
    """Whether every value of an integer type is a value of `wide`."""
    least, greatest = dtypes.limits(integers)
    if wide in INTEGERS:
        return dtypes.limits(wide)[0] <= least and greatest <= dtypes.limits(wide)[1]
    return wide in (F32, F64) and dtypes.bits(integers) <= np.finfo(wide).nmant + 1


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


class MergeReinterpretations(Rule):
    """Two storage casts, or two bitcasts, are one; and one to the same type is none."""

    def rewrite(self, op: QOp, rewriter: PatternRewriter) -> Tensor | None:
        if not isinstance(op, StorageCastOp | BitcastOp):
            return None
        if op.operands[0].type == op.result.type:
            return Tensor(op.operands[0])
        if (inner := defined_by(op.operands[0], type(op))) is None:
            return None
        return op.like(Tensor(inner.operands[0]), to=element_of(op.result.type))


class MergeCasts(Rule):
    """`cast(cast(x))` is `cast(x)` for an integer `x`, if the first keeps all the second needs.

    A cast of an integer to its own type is none. One of a float still makes NaNs canonical.
    """

    def rewrite(self, op: QOp, rewriter: PatternRewriter) -> Tensor | None:
        if not isinstance(op, CastOp) or len(op.operands) > 1 or op.dtype in HALVES:
            return None
        if op.source == op.dtype and op.dtype in INTEGERS | {BOOL}:
            return Tensor(op.operands[0])
        inner = defined_by(op.operands[0], CastOp)
        if inner is None or inner.source not in INTEGERS:
            return None
        is_exact = holds(op.source, inner.source)
        if op.dtype in INTEGERS and op.source in INTEGERS:
            is_exact |= dtypes.bits(op.dtype) <= dtypes.bits(op.source)
        elif op.dtype in INTEGERS:
            # From a float the cast saturates, where from an integer it would wrap.
            is_exact &= holds(op.dtype, inner.source)
        return Tensor(inner.operands[0]).to(op.dtype) if is_exact else None


class DropCodePreservingOps(Rule):
    """`quantize(dequantize(x))`, `quantize(x)` and `clamp(x)` are `x` if they keep every code.

    That depends on the scale and the profile, so all codes are tried: up to 16 bits, per tensor.
    """

    def rewrite(self, op: QOp, rewriter: PatternRewriter) -> Tensor | None:
        if not isinstance(op, QuantizeOp | ClampOp):
            return None
        grid = quantization_of(op.result.type)
        if grid is None or not grid.is_per_tensor or op.dtype.itemsize > 2:
            return None
        inner = defined_by(op.operands[0], DequantizeOp)
        chain = [inner, op] if inner else [op]
        x, others = chain[0].operands[0], constants([v for o in chain for v in o.operands[1:]])
        if x.type != op.result.type or others is None or any(a.size != 1 for a in others):
            return None
        codes = dtypes.domain(op.dtype)
        [result] = evaluate_ops(chain, {x: codes}, [op.result])
        return Tensor(x) if np.array_equal(result.ravel(), codes) else None


class MergeClamps(Rule):
    """`f(clamp(x, a, b)) = clamp(x, f(a), f(b))` for a clamp `f`, overlapping or not.

    On quantized tensors it holds within one type and profile, as quantizing a bound is monotone.
    """

    def rewrite(self, op: QOp, rewriter: PatternRewriter) -> Tensor | None:
        if not isinstance(op, ClampOp) or (inner := defined_by(op.operands[0], ClampOp)) is None:
            return None
        # A shared inner clamp survives, so merging it would save no work.
        if not inner.result.has_one_use() or op.run_time is not None or inner.run_time is not None:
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


@dataclass(frozen=True)
class DeclutterPass(ModulePass):
    """Folds constants, drops identities and dead casts, and merges clamps. Changes no bit."""

    name = "q-declutter"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rules = [
            FoldConstants(),
            DropNeutralOperand(),
            DropIdentityRequant(),
            MergeReinterpretations(),
            MergeCasts(),
            DropCodePreservingOps(),
            MergeClamps(),
            FormRsqrt(),
        ]
        apply_rules(op, rules)
