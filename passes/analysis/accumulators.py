"""The range that each integer sum can reach, from the real weights."""

from collections.abc import Iterator
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from qdialect.ir import program
from qdialect.ir.dtypes import FLOATS, INTEGERS, DType
from qdialect.ir.errors import error_at
from qdialect.ir.types import dtype_of
from qdialect.ops.base import QOp
from qdialect.ops.products import ProductOp
from qdialect.ops.reductions import ReduceSumOp
from qdialect.ops.requant import RequantOp
from qdialect.passes.analysis.expansions import expansions
from qdialect.passes.analysis.interval import Interval
from qdialect.passes.analysis.ranges import exact_range


class Accumulator(NamedTuple):
    label: str
    op: str
    range: Interval
    """Bounds on the finished sum with its bias, before any wrapping, whatever the inputs."""
    dtype: DType
    """The type that the op sums in."""


def accumulators(module: ModuleOp) -> Iterator[Accumulator]:
    """One for each integer convolution, matrix product or sum, also inside a pool or a softmax."""
    ranges: dict[SSAValue, Interval] = {}

    def range_of(value: SSAValue) -> Interval:
        return ranges.get(value) or Interval.of_dtype(dtype_of(value.type))

    for op, label, _, block, results in expansions(program.entry_function(module)):
        ranges.update({a: ranges[v] for a, v in zip(block.args, op.operands) if v in ranges})
        for step in block.ops:
            dtypes = {dtype_of(v.type) for v in (*step.operands, *step.results)}
            if not isinstance(step, QOp) or step.dtype not in INTEGERS or dtypes & FLOATS:
                continue
            bound = _requant_range if isinstance(step, RequantOp) else exact_range
            reach = bound(step, *map(range_of, step.operands))
            if reach and reach.within(Interval.of_dtype(step.dtype)):
                ranges[step.result] = reach
            if isinstance(step, ProductOp | ReduceSumOp):
                if reach is None:
                    raise error_at(op, "the sum runs over an open size; give its shape (--shape)")
                yield Accumulator(label, op.name, reach, step.dtype)
        ranges.update({v: ranges[r] for v, r in zip(op.results, results) if r in ranges})


def _requant_range(op: QOp, x: Interval, *parameters: Interval) -> Interval:
    """Good enough for a report, not for a proof: a user's rounding may stray by over a step."""
    assert isinstance(op, RequantOp)
    multiplier, shift, zero_point = parameters or map(Interval.of_array, op.stated_parameters())
    floor = x * multiplier >> shift.clamp(Interval(0, 1 << 32))
    return (floor + Interval(0, 1) + zero_point).clamp(Interval.of_dtype(op.dtype))
