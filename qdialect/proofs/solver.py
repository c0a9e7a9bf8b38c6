"""Proofs about integers by the z3 solver, for which the width of the inputs is no obstacle."""

import operator
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import z3

from qdialect.ir import dtypes, types
from qdialect.ir.dtypes import U64
from qdialect.ir.interval import Interval
from qdialect.ir.rounding import longest_shift
from qdialect.ops.bitwise import PREDICATES
from qdialect.proofs.bit_vectors import Exact, choose, holds
from qdialect.proofs.claims import Claim, Proof, Witness
from qdialect.proofs.graph import Node

_MAX_MEGABYTES = 2048


def solve(claim: Claim, seconds: float) -> Proof | Witness | None:
    if not all(node.op and node.op.name in _MEANINGS for node in claim.steps):
        return None
    end = time.monotonic() + seconds
    variables, limits = {}, []
    for number, node in enumerate(claim.variables):
        x = Exact.stored(z3.BitVec(f"x{number}", dtypes.bits(node.dtype)), node.dtype)
        range_ = node.range or x.range
        limits.append(holds(operator.ge, x, Exact.of(range_.low)))
        limits.append(holds(operator.le, x, Exact.of(range_.high)))
        variables[node] = Exact(x.bits(range_.signed_bits), range_)
    for channel in range(claim.channels):
        constants = claim.constants_in([channel]).items()
        values = variables | {node: Exact.of(int(array[0])) for node, array in constants}
        for node in claim.steps:
            assert node.op is not None
            exact = _MEANINGS[node.op.name](node.op, *(values[x] for x in node.operands))
            values[node] = exact.wrapped(node.dtype)
        width = dtypes.bits(claim.left.dtype)
        differs = values[claim.left].bits(width) != values[claim.right].bits(width)
        solver = z3.SolverFor("QF_BV")
        milliseconds = np.clip(1000 * (end - time.monotonic()), 1, 2**31)
        solver.set(timeout=int(milliseconds), max_memory=_MAX_MEGABYTES)
        # As sums of monomials, many products are equal at sight. Bit by bit they take for ever.
        solver.add(z3.simplify(differs, som=True, bv_sort_ac=True), *limits)
        if (answer := solver.check()) == z3.sat:
            return _witness(claim, solver.model(), variables, channel)
        if answer != z3.unsat:
            if "keyboard" in solver.reason_unknown():
                raise KeyboardInterrupt
            return None
    return Proof("the solver", "the solver shows that no input tells them apart")


def _witness(
    claim: Claim, model: Any, variables: dict[Node, Exact], channel: int
) -> Witness | None:
    ranks = []
    for node, x in variables.items():
        value = model.eval(x.bits(x.range.signed_bits), model_completion=True).as_signed_long()
        ranks.append(np.array([value - dtypes.limits(node.dtype)[0]], U64))
    return claim.witness(ranks, np.array([channel]))


def _wrapping(function: Callable[..., Any], op: Any, *operands: Exact) -> Exact:
    """An op whose low bits depend only on the low bits of its operands."""
    exact: Exact = function(*operands)
    if exact.range.within(Interval.of_dtype(op.dtype)):
        return exact
    return Exact.stored(function(*(x.bits(dtypes.bits(op.dtype)) for x in operands)), op.dtype)


def _divide(op: Any, a: Exact, b: Exact) -> Exact:
    least, greatest = dtypes.limits(op.dtype)
    range_ = Interval(-a.range.magnitude, a.range.magnitude)
    width = range_.union(b.range).signed_bits
    quotient = Exact(a.bits(width) / b.bits(width), range_)
    return choose(_is_zero(b), (a > 0) * greatest + (a < 0) * least, quotient)


def _is_zero(x: Exact) -> Any:
    return holds(operator.eq, x, Exact.of(0))


def _count(op: Any, count: Exact) -> Exact:
    return count.clip(0, dtypes.bits(op.dtype) - 1)


def _leading_zeros(op: Any, x: Exact) -> Exact:
    zeros = sum(x < (1 << bit) for bit in range(dtypes.bits(op.dtype)))
    return choose(holds(operator.lt, x, Exact.of(0)), 0, zeros)


def _requant(op: Any, x: Exact, multiplier: Exact, shift: Exact, zero_point: Exact) -> Exact:
    product, rounding = x * multiplier, op.rounding.function
    rounded = rounding(product, shift.clip(0, longest_shift(product.range.magnitude, rounding)))
    exact: Exact = rounded + zero_point
    return exact.clip(*dtypes.limits(op.dtype))


def _weighted_sum(op: Any, *inputs: Exact) -> Exact:
    terms = (x * weight for x, weight in zip(inputs, op.weights.get_values()))
    parameters = map(Exact.of, (1, op.shift.value.data, op.zero_point.value.data))
    return _requant(op, sum(terms, Exact.of(op.offset.value.data)), *parameters)


def _table(op: Any, x: Exact) -> Exact:
    def look_up(entries: Sequence[int], first: int) -> Exact:
        if min(entries) == max(entries):
            return Exact.of(entries[0])
        half = len(entries) // 2
        is_low = holds(operator.lt, x, Exact.of(first + half))
        return choose(is_low, look_up(entries[:half], first), look_up(entries[half:], first + half))

    entries = dtypes.widened(op.table.array).tolist()
    return look_up(entries, dtypes.limits(types.dtype_of(op.operands[0].type))[0])


_MEANINGS: dict[str, Callable[..., Exact]] = {
    "q.add": partial(_wrapping, operator.add),
    "q.sub": partial(_wrapping, operator.sub),
    "q.mul": partial(_wrapping, operator.mul),
    "q.and": partial(_wrapping, operator.and_),
    "q.or": partial(_wrapping, operator.or_),
    "q.xor": partial(_wrapping, operator.xor),
    "q.neg": partial(_wrapping, lambda x: 0 - x),
    "q.abs": lambda op, x: x.clip(0 - x, None),
    "q.div": _divide,
    "q.min": lambda op, a, b: a.clip(None, b),
    "q.max": lambda op, a, b: a.clip(b, None),
    "q.clamp": lambda op, x, low, high: x.clip(low, high),
    "q.compare": lambda op, a, b: choose(holds(PREDICATES[op.predicate.data], a, b), 1, 0),
    "q.select": lambda op, condition, a, b: choose(_is_zero(condition), b, a),
    "q.shift_left": lambda op, x, count: x << _count(op, count),
    "q.shift_right": lambda op, x, count: x >> _count(op, count),
    "q.leading_zeros": _leading_zeros,
    "q.cast": lambda op, x: choose(_is_zero(x), 0, 1) if op.dtype == dtypes.BOOL else x,
    "q.bitcast": lambda op, x: x,
    "q.requant": _requant,
    "q.weighted_sum": _weighted_sum,
    "q.table": _table,
}
"""What each primitive computes on integers, before that is wrapped to the type of its result."""
