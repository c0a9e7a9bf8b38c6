"""`q-tabulate`: replaces costly functions of one narrow value by tables."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue
from xdsl.passes import ModulePass

from qdialect import q
from qdialect.builder import Tensor
from qdialect.evaluator import evaluate_ops
from qdialect.ir import dtypes
from qdialect.ir.constants import constant_of
from qdialect.ir.dtypes import NUMBERS, Array, widened
from qdialect.ir.errors import Error, error_at
from qdialect.ir.types import dtype_of, element_of, shape_of
from qdialect.ops.base import QOp
from qdialect.ops.bitwise import TableOp
from qdialect.passes.analysis.narrow_values import NarrowSubgraphs, is_narrow
from qdialect.passes.editing import blocks_of, building_before, clean, redirect

MARGIN = 1.25
"""How many times as costly as a look-up a subgraph has to be, as costs are only estimates."""


def producer(value: SSAValue) -> QOp:
    assert isinstance(value.owner, QOp)
    return value.owner


def cost(op: QOp) -> int:
    """The sum of the costs of `op`'s primitives, less those that would fold."""
    if op.is_primitive:
        return op.COST
    try:
        block, _ = op.expansion([shape_of(type) for type in op.operand_types])
    except Error as error:
        raise error_at(op, error) from None
    varying: set[SSAValue] = {a for a, v in zip(block.args, op.operands) if constant_of(v) is None}
    total = 0
    for primitive in block.ops:
        if isinstance(primitive, QOp) and not varying.isdisjoint(primitive.operands):
            varying.add(primitive.result)
            total += primitive.COST
    return total


def pays(value: SSAValue, subgraphs: NarrowSubgraphs, cost_of: Callable[[QOp], int]) -> bool:
    """Whether a table is clearly cheaper than computing `value`.

    A wide value is charged only from the last narrow ones, since those can have smaller tables.
    """
    [source] = subgraphs.sources[value]
    dtype = dtype_of(value.type)
    if dtype not in NUMBERS or shape_of(value.type) != shape_of(source.type):
        return False
    budget = MARGIN * TableOp.COST * dtype.itemsize
    pending, seen = [value], {value}
    while pending and budget > 0:
        op = producer(pending.pop())
        budget -= cost_of(op)
        for operand in op.operands:
            is_charged = is_narrow(value) or not is_narrow(operand)
            if is_charged and subgraphs.sources.get(operand) and operand not in seen:
                seen.add(operand)
                pending.append(operand)
    return budget <= 0


def choose(subgraphs: NarrowSubgraphs) -> dict[SSAValue, list[SSAValue]]:
    """For each source, the last values in its subgraphs that are worth a table."""
    chosen = defaultdict(list)
    cost_of = cache(cost)
    needed = set(subgraphs.outputs())
    for value, sources in reversed(subgraphs.sources.items()):
        if sources and value in needed:
            if pays(value, subgraphs, cost_of):
                chosen[next(iter(sources))].append(value)
            else:
                needed.update(producer(value).operands)
    return chosen


def look_up(codes: Tensor, entries: Array) -> Tensor:
    """`q.table`, unless the entries are those of the identity or of a clamp."""
    if entries.dtype == codes.dtype:
        wide = widened(entries)
        low, high = int(wide[0]), int(wide[-1])
        if np.array_equal(wide, widened(dtypes.domain(codes.dtype)).clip(low, high)):
            return codes if (low, high) == dtypes.limits(codes.dtype) else q.clamp(codes, low, high)
    return q.table(codes, entries)


def tabulate(block: Block) -> None:
    clean(block)
    subgraphs = NarrowSubgraphs(block)
    tables = {}
    for source, values in choose(subgraphs).items():
        domain = dtypes.domain(dtype_of(source.type))
        for value, entries in zip(
            values, evaluate_ops(subgraphs.ops(values), {source: domain}, values)
        ):
            tables[value] = source, entries.ravel()
    for value, (source, entries) in tables.items():
        with building_before(producer(value)):
            result = look_up(q.storage_cast(Tensor(source)), entries)
            redirect(value, q.storage_cast(result, element_of(value.type)).value)
    if tables:
        clean(block)


@dataclass(frozen=True)
class TabulatePass(ModulePass):
    """Replaces element-wise ops on one 4- or 8-bit value by a table, where that is cheaper.

    The evaluator fills the table from every value of the storage type, so no bit changes.
    """

    name = "q-tabulate"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for block in reversed(blocks_of(op, fused=True)):
            tabulate(block)
