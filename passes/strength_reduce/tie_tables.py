"""Finds a small correction, looked up in tables, that makes a weighted sum equal to a recipe.

With scales such as 0.0313, 0.0207 and 0.0452 the exact sum of two codes often lies just halfway
between two results. The recipe's own rounding errors then send some of these ties up and others
down, which no straight line does. But a line comes very close, and `of_a[a] + of_b[b]` can make up
the rest. Each pair of codes bounds that sum from both sides, so the tables are the solution of a
system of difference constraints, which the Bellman-Ford method finds.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from qdialect.ir.dtypes import I64, U8, Array
from qdialect.passes.strength_reduce.linear_fit import LinearForm, linear_forms

_FINE, _COARSE = 12, 7
"""By how little the line may miss, as negative powers of two. A coarse one has shorter weights."""
_RESOLUTION = 6
"""A correction counts in steps that are this many bits finer than the line's miss."""
_UNBOUNDED = 1 << 40
_MOST_ROUNDS = 256

_Tables = tuple[Array | None, Array | None]


class CorrectedForm(NamedTuple):
    form: LinearForm
    """Its third weight is that of the correction."""
    tables: _Tables
    """The correction is the sum of their entries for the two inputs."""


def corrected_forms(a: Array, b: Array, results: Array, count: int) -> Iterator[CorrectedForm]:
    """Forms with `count` tables that give `results`, which has a row for `a`, a column for `b`."""
    flat_a, flat_b, flat_results = (x.ravel() for x in np.broadcast_arrays(a, b, results))
    for miss in (_FINE,) if count == 1 else (_COARSE, _FINE):
        line = next(linear_forms(flat_a, flat_b, flat_results, slack=2.0**-miss), None)
        if line is None or line.rounding != "floor":
            continue
        line, unit = _with_steps(line, miss + _RESOLUTION)
        least, most = _bounds(line, unit, a, b, results)
        for tables in _one_table(least, most) if count == 1 else _two_tables(least, most):
            # The tables start at zero, and the offset takes over what they lose by that.
            base = sum(int(table.min()) for table in tables if table is not None)
            if sum(int(table.max()) for table in tables if table is not None) - base <= 255:
                of_a, of_b = (None if t is None else (t - t.min()).astype(U8) for t in tables)
                weights, offset = (*line.weights, unit), line.offset + base * unit
                yield CorrectedForm(line._replace(weights=weights, offset=offset), (of_a, of_b))


def _with_steps(line: LinearForm, bits: int) -> tuple[LinearForm, int]:
    """The same line with at least `bits` of fraction, and the weight that 2^-bits has in it."""
    more = max(bits - line.shift, 0)
    weights = tuple(weight << more for weight in line.weights)
    finer = LinearForm(weights, line.offset << more, line.shift + more)
    return finer, 1 << (finer.shift - bits)


def _bounds(line: LinearForm, unit: int, a: Array, b: Array, results: Array) -> tuple[Array, Array]:
    """The least and the greatest correction that gives each result."""
    total = line.weights[0] * a.astype(I64) + line.weights[1] * b.astype(I64) + line.offset
    needed = (results.astype(I64) << line.shift) - total
    least, most = -(-needed // unit), (needed + (1 << line.shift) - 1) // unit
    # Where a result is clamped, the sum is bounded on one side only.
    return (
        np.where(results > results.min(), least, -_UNBOUNDED),
        np.where(results < results.max(), most, _UNBOUNDED),
    )


def _one_table(least: Array, most: Array) -> Iterator[_Tables]:
    """A table with only two values is far quicker to look up, so those come first."""
    limits = [(least.max(other_axis), most.min(other_axis)) for other_axis in (1, 0)]
    two_valued = [np.where(low <= high.min(), high.min(), low.max()) for low, high in limits]
    any_valued = [np.zeros_like(low).clip(low, high) for low, high in limits]
    for tables in (two_valued, any_valued):
        for side, (table, (low, high)) in enumerate(zip(tables, limits)):
            if ((low <= table) & (table <= high)).all():
                yield (None, table) if side else (table, None)


def _two_tables(least: Array, most: Array) -> Iterator[_Tables]:
    """One table only rises and the other only falls, each by no more than it has to."""
    of_a, of_b = np.zeros(len(least), I64), np.zeros(len(least), I64)
    for _ in range(_MOST_ROUNDS):
        of_a = np.maximum(of_a, (least - of_b).max(1))
        lowered = np.minimum(of_b, (most - of_a[:, None]).min(0))
        if np.array_equal(lowered, of_b):
            yield of_a, of_b
            return
        if np.ptp(of_b := lowered) > 255:
            return
