"""Gives each convolution and matmul the operands that the target's dot product takes.

Constant weights are computed and narrowed. A constant zero point moves into the bias, so that the
producer of the input stores bare codes. Padding becomes an op, so that no kernel checks bounds.
"""

from collections.abc import Mapping

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from qdialect import dtypes, q
from qdialect.builder import Tensor, constant_of
from qdialect.dtypes import I8, I16, I32, I64, U8, Array, DType
from qdialect.evaluator import evaluate_ops
from qdialect.lowering.dots import byte_input
from qdialect.lowering.targets import Target
from qdialect.ops.arithmetic import SubOp
from qdialect.ops.base import QOp
from qdialect.ops.casts import CastOp
from qdialect.ops.products import ConvOp, ProductOp
from qdialect.passes.blocks import blocks_of, building_before, clean, erase, redirect
from qdialect.passes.interval import Interval
from qdialect.passes.ranges import integer_ranges
from qdialect.passes.rules import defined_by
from qdialect.types import dtype_of, static


def prepare_operands(module: ModuleOp, target: Target) -> None:
    for block in blocks_of(module):
        if not (products := [op for op in block.ops if isinstance(op, ProductOp)]):
            continue
        ranges = integer_ranges(block)
        fixed: dict[Operation, int] = {}
        for position, op in enumerate(block.ops):
            if isinstance(op, QOp) and all(operand.owner in fixed for operand in op.operands):
                fixed[op] = position
        for op in reversed(products):
            with building_before(op):
                operands = [_computed(value, fixed) for value in op.operands]
                redirect(op.result, _prepared(op, operands, ranges, target).value)
            erase(op)
        clean(block)


def _computed(value: SSAValue, fixed: Mapping[Operation, int]) -> Tensor:
    """`value` as a constant, however large, if it depends on no input."""
    if value.owner not in fixed or constant_of(value) is not None:
        return Tensor(value)
    ops: set[Operation] = set()
    pending = [value]
    while pending:
        if isinstance(op := pending.pop().owner, Operation) and op not in ops:
            ops.add(op)
            pending += op.operands
    return q.constant(evaluate_ops(sorted(ops, key=fixed.__getitem__), {}, [value])[0])


def _narrowest(x: Tensor, ranges: Mapping[SSAValue, Interval], *choices: DType) -> Tensor:
    known = ranges[x.value] if x.constant is None else Interval.of_array(x.constant)
    dtype = next((d for d in choices if known.within(Interval.of_dtype(d))), x.dtype)
    return x.to(dtype) if x.constant is None else q.constant(x.constant.astype(dtype))


def _codes_and_zero_point(x: Tensor) -> tuple[Tensor, int] | None:
    """If `x` is bytes less a constant, as a recipe centres them."""
    value, zero_point = x.value, 0
    if (sub := defined_by(value, SubOp)) and (given := constant_of(sub.operands[1])) is not None:
        if given.ndim or sub.dtype not in (I16, I32):
            return None
        value, zero_point = sub.operands[0], int(given)
    if (cast := defined_by(value, CastOp)) and cast.dtype in (I16, I32):
        value = cast.operands[0]
    if (dtype := dtype_of(value.type)) not in (I8, U8):
        return None
    is_code = Interval(zero_point, zero_point).within(Interval.of_dtype(dtype))
    return (Tensor(value), zero_point) if is_code else None


def _as_bytes(codes: Tensor, zero_point: int, dtype: DType) -> tuple[Tensor, int]:
    if dtype in (I16, codes.dtype):
        return codes.to(dtype), zero_point
    step = 128 if dtype == U8 else -128
    return (codes.to(I16) + step).to(dtype), zero_point + step


def _folded_bias(op: ProductOp, weights: Array, bias: Array | None, zero_point: int) -> Tensor:
    sums = weights.sum(op.summed_axes(weights.ndim), I64).ravel()
    return q.constant(((0 if bias is None else bias) - zero_point * sums).astype(op.dtype))


def _prepared(
    op: ProductOp, operands: list[Tensor], ranges: Mapping[SSAValue, Interval], target: Target
) -> Tensor:
    (x, w, *bias), fill = operands, 0
    groups = op.groups.value.data if isinstance(op, ConvOp) else 1
    is_depthwise = groups > 1 and w.shape[-1] == 1
    if x.dtype in dtypes.INTEGERS:
        w, peeled = _narrowest(w, ranges, I8, I16, I32), _codes_and_zero_point(x)
        is_batched = not isinstance(op, ConvOp) and len(w.shape) > 2
        addends = [b.constant for b in bias]
        if (
            peeled
            and w.constant is not None
            and not is_batched
            and all(a is not None for a in addends)
        ):
            # A depthwise kernel reads each element a few times only, so it widens them itself.
            stored = byte_input(target) if w.dtype == I8 else None
            is_kept = is_depthwise or target.rule_for("qv.dot", "i32 i16 i16 i32") is None
            x, fill = _as_bytes(
                *peeled, (peeled[0].dtype if is_kept else I16) if stored is None else stored
            )
            bias = [_folded_bias(op, w.constant, next(iter(addends), None), fill)]
        else:
            x = _narrowest(x, ranges, I16, I32)
    if not isinstance(op, ConvOp):
        return op.like(x, w, *bias, to=op.dtype)
    if is_depthwise and (multiplier := static(w.shape)[0] // groups) > 1:
        repeated = q.broadcast(q.reshape(x, [*x.shape, 1]), [*x.shape, multiplier])
        groups *= multiplier
        x = q.reshape(repeated, [*x.shape[:-1], groups])
    padded = q.pad(x, *op.margins, np.array(fill, x.dtype))
    return op.like(padded, w, *bias, to=op.dtype, padding=None, groups=groups)
