"""Proofs about functions of one number that are constant over long stretches, as a requant is.

The range of the input is halved again and again, until both sides are constant on each piece. So
the work grows with the number of steps in their graphs, and hardly with the width of the input.

That a side is constant on a piece follows from interval arithmetic. An op that is monotone in each
operand has its extremes at the corners of its operands' ranges, so the evaluator can bound it.
"""

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from qdialect.ir import dtypes
from qdialect.ir.dtypes import F32, F64, I32, I64, U64, Array
from qdialect.ir.traced_rounding import TracedRounding
from qdialect.ops.bitwise import BitcastOp, CompareOp
from qdialect.ops.casts import CastOp
from qdialect.ops.requant import RequantOp
from qdialect.proofs.claims import Claim, Clock, Proof, Witness
from qdialect.proofs.graph import Node
from qdialect.proofs.ranks import from_ranks, last_rank, to_ranks

_MAX_PIECES = 1 << 17
"""Enough for a 16-bit result."""
_CHANNELS_AT_ONCE = 128

_ARITHMETIC: dict[str, Callable[..., Array]] = {
    "q.add": operator.add,
    "q.sub": operator.sub,
    "q.mul": operator.mul,
    "q.neg": operator.neg,
    "q.div": operator.truediv,
    "q.fma": lambda a, b, c: a * b + c,
}
"""Monotone as long as no integer wraps, and no float operand is infinite."""
_ORDERED = ("q.min", "q.max", "q.clamp", "q.select", "q.shift_right", "q.sqrt")
"""Monotone wherever there is no NaN."""


class _Bounds(NamedTuple):
    """For each piece, the least and the greatest rank that a value can have."""

    low: Array
    high: Array


def compare_steps(claim: Claim, clock: Clock) -> Proof | Witness | None:
    if len(claim.variables) != 1:
        return None
    pieces = 0
    for start in range(0, claim.channels, _CHANNELS_AT_ONCE):
        channels = np.arange(start, min(start + _CHANNELS_AT_ONCE, claim.channels))
        low, high = (np.full(len(channels), rank, U64) for rank in claim.bounds[0])
        while len(low):
            if len(low) > _MAX_PIECES or not clock.left:
                return None
            left, right = _bounds_of_sides(claim, _Bounds(low, high), channels)
            is_flat = (left.low == left.high) & (right.low == right.high)
            values = (from_ranks(side.low, claim.left.dtype) for side in (left, right))
            if (wrong := is_flat & claim.differing(*values)).any():
                return claim.witness([low[wrong]], channels[wrong])
            pieces += int(is_flat.sum())
            low, high, channels = low[~is_flat], high[~is_flat], np.tile(channels[~is_flat], 2)
            middle = low + (high - low) // 2
            low, high = np.concatenate([low, middle + 1]), np.concatenate([middle, high])
    detail = f"both are constant and equal on each of {pieces:,} ranges that cover the input"
    return Proof("comparing steps", detail)


def _bounds_of_sides(claim: Claim, variable: _Bounds, channels: Array) -> list[_Bounds]:
    bounds = {claim.variables[0]: variable}
    for node, array in claim.constants_in(channels).items():
        bounds[node] = _Bounds(ranks := to_ranks(array), ranks)
    for node in claim.steps:
        bounds[node] = _bounds(node, [bounds[operand] for operand in node.operands])
    sides = bounds[claim.left], bounds[claim.right]
    return [_Bounds(*(np.broadcast_to(end, channels.shape) for end in side)) for side in sides]


def _bounds(node: Node, operands: Sequence[_Bounds]) -> _Bounds:
    """At worst, those of its type."""
    # For each operand its two ends, or its one value if that is fixed on all pieces.
    ends = [
        [from_ranks(ranks, x.dtype) for ranks in bounds[: 1 if np.array_equal(*bounds) else 2]]
        for x, bounds in zip(node.operands, operands)
    ]
    is_fixed, is_monotone = np.array(True), np.array(_is_monotone(node))
    is_bitcast = isinstance(node.op, BitcastOp)
    for bounds, values in zip(operands, ends):
        has_one_value = bounds.low == bounds.high
        if is_monotone.any() and not is_bitcast and node.operands[0].dtype in dtypes.FLOATS:
            # These ops do not look into a NaN, so a range with only NaNs is like one value.
            first, last = map(dtypes.widened, (values[0], values[-1]))
            has_one_value |= (first != first) & (last != last) & (_sign(first) == _sign(last))
        is_fixed = is_fixed & has_one_value
    corners = list(itertools.product(*ends)) if is_monotone else [tuple(v[0] for v in ends)]
    results = [node.compute(corner) for corner in corners]
    if is_monotone:
        for corner, result in zip(corners, results):
            is_monotone = is_monotone & _is_tame(node, corner, corners[0], result)
    ranks = np.stack(np.broadcast_arrays(*map(to_ranks, results)))
    is_known = is_fixed | is_monotone
    widest = np.uint64(0), np.uint64(last_rank(node.dtype))
    return _Bounds(*map(np.where, [is_known] * 2, (ranks.min(0), ranks.max(0)), widest))


def _sign(x: Array) -> Array:
    return np.asarray(np.signbit(x) if x.dtype.kind == "f" else x < 0)


def _is_monotone(node: Node) -> bool:
    """In each operand while the others are fixed, at least where `_is_tame` holds."""
    op = node.op
    if isinstance(op, RequantOp | CastOp):
        # Nothing says that a user's rounding is monotone. A cast to i1 is `x != 0`.
        return not isinstance(op.rounding.function, TracedRounding) and node.dtype != dtypes.BOOL
    if isinstance(op, BitcastOp):
        # Among the floats of one sign, the magnitude rises with the bits.
        return {node.dtype, node.operands[0].dtype} in ({F32, I32}, {F64, I64})
    if isinstance(op, CompareOp):
        return op.predicate.data not in ("eq", "ne")
    return op is not None and op.name in (*_ARITHMETIC, *_ORDERED)


@np.errstate(all="ignore")
def _is_tame(node: Node, corner: Sequence[Array], first: Sequence[Array], result: Array) -> Array:
    """Whether this corner has no NaN, pole or wrap that would break the order."""
    assert node.op is not None
    name, reals = node.op.name, [x.astype(F64) for x in corner]
    is_tame = ~np.isnan(result.astype(F64))
    for x in reals:
        is_tame = is_tame & (np.isfinite(x) if name in _ARITHMETIC else ~np.isnan(x))
    if name == "q.div":
        is_tame = is_tame & (np.sign(reals[1]) * np.sign(first[1].astype(F64)) > 0)
    if name == "q.bitcast":
        is_tame = is_tame & (_sign(corner[0]) == _sign(first[0]))
    if name == "q.requant":
        # The `double` rounding need not be monotone in the shift.
        is_tame = is_tame & (corner[2] == first[2])
    is_integer_cast = name == "q.cast" and corner[0].dtype not in dtypes.FLOATS
    if node.dtype in dtypes.INTEGERS and (is_integer_cast or name in _ARITHMETIC):
        # A wrap moves a result by a multiple of 2^bits, which no rounding error of f64 hides.
        unwrapped = reals[0] if is_integer_cast else _ARITHMETIC[name](*reals)
        is_tame = is_tame & (abs(unwrapped - result.astype(F64)) < last_rank(node.dtype) / 2)
    return np.asarray(is_tame)
