"""Reductions."""

import operator
from typing import Any

import numpy as np
from xdsl.dialects.builtin import f64

from qdialect.ir.dtypes import F64, FLOATS, I32
from qdialect.lowering.kernels.reduction import Reducer, emit_reduction
from qdialect.lowering.qk.views import merge_axes, volume
from qdialect.lowering.scheduling.schedule import Schedule, schedules
from qdialect.lowering.vector.constant_pool import carrier
from qdialect.lowering.vector.floats import Floats
from qdialect.lowering.vector.integers import Integers
from qdialect.ops.reductions import ExtremeOp, ReduceMaxOp, ReduceMinOp, ReduceSumOp, ReductionOp
from qdialect.ops.summation import PARTIAL_SUMS, row_axes
from qdialect.passes.analysis.interval import Interval


def _same(x: Any) -> Any:
    return x


@schedules(ReduceMinOp, ReduceMaxOp)
def _extreme(schedule: Schedule, op: ExtremeOp) -> None:
    def combine(a: Any, b: Any) -> Any:
        return a.extreme(b, greatest=op.IS_GREATEST)

    lanes = max(schedule.target.vector_bytes // op.dtype.itemsize, 1)
    _reduce(schedule, op, Reducer(op.identity, _same, combine, _same, lanes))


@schedules(ReduceSumOp)
def _sum(schedule: Schedule, op: ReduceSumOp) -> None:
    if op.dtype in FLOATS:
        reducer = Reducer(
            np.zeros((), F64),
            lambda x: Floats.computed(x.vector.convert("extf", f64)),
            lambda a, b: Floats.computed(a.vector + b.vector),
            lambda x: Floats.computed(x.vector.convert("truncf", carrier(op.dtype))),
            PARTIAL_SUMS,
            is_ordered=True,
        )
    else:
        dtype = I32 if schedule.ranges[op.result].signed_bits <= 32 else op.dtype
        wrap = Interval.of_dtype(dtype)
        reducer = Reducer(
            np.zeros((), dtype),
            lambda x: Integers.of(x.at(8 * dtype.itemsize), wrap),
            lambda a, b: a.combine(operator.add, b, wrap),
            lambda x: x.wrapped(Interval.of_dtype(op.dtype)),
            schedule.target.vector_bytes,
        )
    _reduce(schedule, op, reducer)


def _reduce(schedule: Schedule, op: ReductionOp, reducer: Reducer) -> None:
    result = schedule.destination(op.result)
    if volume(result.shape):
        source = schedule.views[op.operands[0]]
        [row] = merge_axes([source.pick(row_axes(op.reduced, len(source.shape)))])
        if reducer.is_ordered and len(row.shape) > 1:
            source = schedule.dense(op.operands[0], op)
        with schedule.kernel("reduction", op, volume(source.shape)) as kernel:
            emit_reduction(kernel, source, op.reduced, result, reducer)
