"""Rules that drop and merge changes of element type."""

import numpy as np
from xdsl.pattern_rewriter import PatternRewriter

from qdialect.builder import Tensor
from qdialect.evaluator import evaluate_ops
from qdialect.ir import dtypes
from qdialect.ir.dtypes import BOOL, F32, F64, HALVES, INTEGERS, DType
from qdialect.ir.types import element_of, quantization_of
from qdialect.ops.arithmetic import (
    ClampOp,
)
from qdialect.ops.base import QOp
from qdialect.ops.bitwise import BitcastOp
from qdialect.ops.casts import CastOp, DequantizeOp, QuantizeOp, StorageCastOp
from qdialect.passes.rules import Rule, constants, defined_by


def holds(wide: DType, integers: DType) -> bool:
    """Whether every value of an integer type is a value of `wide`."""
    least, greatest = dtypes.limits(integers)
    if wide in INTEGERS:
        return dtypes.limits(wide)[0] <= least and greatest <= dtypes.limits(wide)[1]
    return wide in (F32, F64) and dtypes.bits(integers) <= np.finfo(wide).nmant + 1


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
