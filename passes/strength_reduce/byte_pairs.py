"""Replaces a function of two bytes by one weighted sum, proved equal on all 65,536 pairs."""

from collections.abc import Iterator
from functools import reduce
from itertools import islice
from operator import add

import numpy as np
from xdsl.ir import Block, Operation, SSAValue

from qdialect import q
from qdialect.builder import Tensor, building, emit
from qdialect.evaluator import evaluate_ops
from qdialect.ir import dtypes
from qdialect.ir.constants import constant_of
from qdialect.ir.dtypes import I8, U8, Array, DType
from qdialect.ir.types import dtype_of, quantization_of, shape_of
from qdialect.ops.base import QOp
from qdialect.ops.bitwise import TableOp
from qdialect.ops.elementwise import broadcast_shape
from qdialect.ops.requant import WeightedSumOp
from qdialect.passes.analysis.narrow_values import is_uniform
from qdialect.passes.editing import building_before, redirect
from qdialect.passes.strength_reduce.linear_fit import LinearForm, linear_forms
from qdialect.passes.strength_reduce.tie_tables import CorrectedForm, corrected_forms

_LARGEST_REGION = 64
_MOST_PROOFS = 12
_BIT_TABLE_COST = 2


def _is_byte(value: SSAValue) -> bool:
    return dtype_of(value.type) in (I8, U8) and not quantization_of(value.type)


def _region(last: QOp) -> tuple[list[QOp], list[SSAValue]] | None:
    """The ops, in order, that compute `last` from the nearest bytes, and those bytes."""
    ops: dict[QOp, None] = {}
    sources: dict[SSAValue, None] = {}

    def visit(op: Operation | Block, depth: int) -> bool:
        if not isinstance(op, QOp) or not is_uniform(op) or depth + len(ops) > _LARGEST_REGION:
            return False
        for value in op.operands:
            if _is_byte(value) and ((array := constant_of(value)) is None or array.size != 1):
                sources[value] = None
            elif value.owner not in ops and not visit(value.owner, depth + 1):
                return False
        ops[op] = None
        return True

    return (list(ops), list(sources)) if visit(last, 0) else None


def _forms(a: Array, b: Array, results: Array, budget: int) -> Iterator[CorrectedForm]:
    """Forms that may give `results`, cheapest first. Their tables cost less than `budget`."""
    points = (array.ravel() for array in np.broadcast_arrays(a, b, results))
    wide = []
    for form in islice(linear_forms(*points), _MOST_PROOFS):
        if _is_wide(form):
            wide.append(CorrectedForm(form, (None, None)))
        else:
            yield CorrectedForm(form, (None, None))
    for count in (1, 2):
        for found in corrected_forms(a, b, results, count):
            if sum(_table_cost(table) for table in found.tables if table is not None) < budget:
                yield found
    yield from wide


def _is_wide(form: LinearForm) -> bool:
    """Whether it rounds its ties on a sum of over 32 bits, which takes longer than two tables."""
    return form.rounding != "floor" and 128 * sum(map(abs, form.weights)) >= 2**31


def _table_cost(table: Array) -> int:
    return _BIT_TABLE_COST if len(np.unique(table)) <= 2 else TableOp.COST


def _build(found: CorrectedForm, sources: list[SSAValue], dtype: DType) -> Tensor:
    terms = [q.table(Tensor(x), t) for x, t in zip(sources, found.tables) if t is not None]
    correction = reduce(add, terms) if terms else None
    lhs, rhs = sources
    return emit(WeightedSumOp(lhs, rhs, dtype, correction=correction, **found.form._asdict()))


def _evaluate(found: CorrectedForm, pairs: dict[SSAValue, Array], dtype: DType) -> Array:
    block = Block(arg_types=[source.type for source in pairs])
    with building(block.add_op):
        result = _build(found, list(block.args), dtype).value
    return evaluate_ops(list(block.ops), dict(zip(block.args, pairs.values())), [result])[0]


def reduce_pair(op: QOp) -> str | None:
    """If `op` ends a costly function of two bytes, tries to replace that; says how it went."""
    if not _is_byte(op.result) or (region := _region(op)) is None or len(region[1]) != 2:
        return None
    ops, sources = region
    shapes = [shape_of(source.type) for source in sources]
    saving = sum(member.COST for member in ops) - WeightedSumOp.COST
    if saving <= 0 or broadcast_shape(shapes, shapes) != shape_of(op.result.type):
        return None
    a, b = np.ix_(*(dtypes.domain(dtype_of(source.type)) for source in sources))
    pairs = dict(zip(sources, (a, b)))
    expected = evaluate_ops(ops, pairs, [op.result])[0].reshape(256, 256)
    bounds = int(expected.min()), int(expected.max())
    for found in _forms(a, b, expected, budget=saving):
        actual = _evaluate(found, pairs, op.dtype)
        if np.array_equal(actual.clip(*bounds), expected):
            with building_before(op):
                result = _build(found, sources, op.dtype)
                is_in_bounds = np.array_equal(actual, expected)
                redirect(op.result, (result if is_in_bounds else q.clamp(result, *bounds)).value)
            count = sum(table is not None for table in found.tables)
            tables = ["", ", corrected by a table", ", corrected by two tables"][count]
            return f"proved on all 65536 pairs: {found.form}{tables}"
    return "kept: no weighted sum of its two inputs is equal on all pairs"
