"""The range of values that each integer tensor can hold, whatever the inputs."""

import math
import operator
from collections.abc import Callable, Mapping
from functools import reduce, singledispatch
from typing import Any

import numpy as np
from xdsl.ir import Block, Operation, SSAValue

from qdialect.builder import constant_of
from qdialect.ir.dtypes import BOOL, I64, INTEGERS, widened
from qdialect.ir.types import dtype_of, shape_of, static
from qdialect.ops.arithmetic import AddOp, ClampOp, MaxOp, MinOp, MulOp, SubOp
from qdialect.ops.base import QOp
from qdialect.ops.bitwise import SelectOp, TableOp
from qdialect.ops.casts import CastOp, ConstantOp, StorageCastOp
from qdialect.ops.fused import FusedOp
from qdialect.ops.movement import MovementOp
from qdialect.ops.products import ProductOp
from qdialect.ops.reductions import ReduceSumOp
from qdialect.passes.analysis.interval import Interval

_ARITHMETIC: dict[type[QOp], Callable[[Any, Any], Interval]] = {
    AddOp: operator.add,
    SubOp: operator.sub,
    MulOp: operator.mul,
    MinOp: Interval.min,
    MaxOp: Interval.max,
}


def _type_range(value: SSAValue) -> Interval | None:
    if value.type.name != "tensor" or (dtype := dtype_of(value.type)) not in INTEGERS | {BOOL}:
        return None
    return Interval.of_dtype(dtype)


def integer_ranges(
    block: Block, given: Mapping[SSAValue, Interval] | None = None
) -> dict[SSAValue, Interval]:
    """A range for each integer value that `block` has or uses: at worst, that of its type."""
    ranges = {a: full for a in block.args if (full := _type_range(a))} | dict(given or {})
    for op in block.ops:
        for outer in op.operands:
            if outer not in ranges and (full := _type_range(outer)):
                array = constant_of(outer)
                ranges[outer] = full if array is None else Interval.of_array(array)
        for result, exact in zip(op.results, _result_ranges(op, ranges)):
            if full := _type_range(result):
                ranges[result] = exact if exact and exact.within(full) else full
    return ranges


def _result_ranges(op: Operation, ranges: Mapping[SSAValue, Interval]) -> list[Interval | None]:
    if isinstance(op, FusedOp) and op.block.last_op is not None:
        given: dict[SSAValue, Interval] = {
            a: ranges[v] for a, v in zip(op.block.args, op.operands) if v in ranges
        }
        return list(map(integer_ranges(op.block, given).get, op.block.last_op.operands))
    if isinstance(op, QOp) and op.is_primitive and all(v in ranges for v in op.operands):
        operands = (ranges[operand] for operand in op.operands)
        return [exact_range(op, *operands) if _type_range(op.result) else None]
    return [None] * len(op.results)


@singledispatch
def exact_range(op: QOp, *operands: Interval) -> Interval | None:
    """Bounds on an integer primitive's result before it wraps, or `None` if there are none."""
    function = _ARITHMETIC.get(type(op))
    return reduce(function, operands) if function else None


@exact_range.register
def _(op: ConstantOp) -> Interval:
    return Interval.of_array(op.value.array)


@exact_range.register
def _(op: TableOp, x: Interval) -> Interval:
    return Interval.of_array(op.table.array)


@exact_range.register
def _(op: ClampOp, x: Interval, low: Interval, high: Interval) -> Interval:
    return x.max(low).min(high)


@exact_range.register
def _(op: SelectOp, condition: Interval, a: Interval, b: Interval) -> Interval:
    return a.union(b)


@exact_range.register
def _(op: CastOp | StorageCastOp | MovementOp, *operands: Interval) -> Interval:
    return reduce(Interval.union, operands)


@exact_range.register
def _(op: ReduceSumOp, x: Interval) -> Interval | None:
    sizes = [shape_of(op.operands[0].type)[axis] for axis in op.reduced]
    count = None if None in sizes else math.prod(static(tuple(sizes)))
    return None if count is None else x * Interval(count, count)


@exact_range.register
def _(op: ProductOp, x: Interval, w: Interval, bias: Interval | None = None) -> Interval | None:
    shape, weights = shape_of(op.operands[1].type), constant_of(op.operands[1])
    if None in shape:
        return None
    # Padding adds zeros.
    x, bias, depth = x.union(Interval(0, 0)), bias or Interval(0, 0), op.depth(shape)
    loose = x * w * Interval(depth, depth) + bias
    addend = constant_of(op.operands[2]) if op.operands[2:] else 0
    if weights is None or addend is None or loose.signed_bits > 62:
        return loose
    axes, wide = op.summed_axes(weights.ndim), widened(weights)
    rising, total = wide.clip(min=0).sum(axes, I64), wide.sum(axes, I64)
    ends = [
        rising * a + (total - rising) * b + addend for a, b in ((x.low, x.high), (x.high, x.low))
    ]
    return Interval.of_array(np.stack(ends))
