"""The range of values that each integer tensor can hold, whatever the inputs."""

from collections.abc import Mapping

from xdsl.ir import Block, Operation, SSAValue

from qdialect.ir.constants import constant_of
from qdialect.ir.dtypes import BOOL, INTEGERS
from qdialect.ir.interval import Interval
from qdialect.ir.types import dtype_of
from qdialect.ops.base import QOp
from qdialect.ops.fused import FusedOp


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
        return [op.result_range(*operands) if _type_range(op.result) else None]
    return [None] * len(op.results)
