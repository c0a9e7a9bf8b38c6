"""Integers that never overflow, as terms of the z3 solver.

They have the operators that a rounding may use, so the solver sees the very function that the
evaluator calls. Each knows its range, and is just wide enough for it.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import z3

from qdialect.ir import dtypes
from qdialect.ir.dtypes import DType
from qdialect.ir.interval import Interval

_Operator = Callable[[Any, Any], Any]


def _binary(function: _Operator, *, swap: bool = False) -> Any:
    def method(self: Exact, other: Exact | int) -> Exact:
        a, b = (Exact.of(other), self) if swap else (self, Exact.of(other))
        if a.range.is_constant and b.range.is_constant:
            return Exact.of(function(a.range.low, b.range.low))
        range = function(a.range, b.range)
        width = range.union(a.range).union(b.range).signed_bits
        return Exact(function(a.bits(width), b.bits(width)), range)

    return method


def _comparison(function: _Operator) -> Any:
    def method(self: Exact, other: Exact | int) -> Exact:
        return choose(holds(function, self, Exact.of(other)), 1, 0)

    return method


class Exact:
    def __init__(self, term: Any, range: Interval) -> None:
        """`term` is a bit vector in two's complement, whose value lies in `range`."""
        self.range = range
        width = range.signed_bits
        self._term = z3.BitVecVal(range.low, width) if range.is_constant else _resized(term, width)

    @staticmethod
    def of(value: Exact | int) -> Exact:
        return value if isinstance(value, Exact) else Exact(None, Interval(int(value), int(value)))

    @staticmethod
    def stored(term: Any, dtype: DType) -> Exact:
        """The value that these bits have as an element of `dtype`."""
        range = Interval.of_dtype(dtype)
        return Exact(term if range.low else z3.ZeroExt(1, term), range)

    def bits(self, width: int) -> Any:
        """The low bits."""
        return _resized(self._term, width)

    def wrapped(self, dtype: DType) -> Exact:
        fits = self.range.within(Interval.of_dtype(dtype))
        return self if fits else Exact.stored(self.bits(dtypes.bits(dtype)), dtype)

    def clip(self, low: Exact | int | None = None, high: Exact | int | None = None) -> Exact:
        x = self
        for limit, beyond, bound in ((low, operator.lt, "max"), (high, operator.gt, "min")):
            if limit is not None:
                limit = Exact.of(limit)
                range = getattr(x.range, bound)(limit.range)
                x = Exact(choose(holds(beyond, x, limit), limit, x)._term, range)
        return x

    def __mul__(self, other: Exact | int) -> Exact:
        x, factor = sorted((self, Exact.of(other)), key=lambda term: term.range.is_constant)
        if factor.range.is_constant and (number := factor.range.low):
            # Products by m and by 4m then share their multiplier, which is hard to reason about.
            zeros = (number & -number).bit_length() - 1
            product: Exact = x._times(number >> zeros) << zeros
        else:
            product = x._times(factor)
        return product

    __rmul__, _times = __mul__, _binary(operator.mul)
    __add__ = __radd__ = _binary(operator.add)
    __sub__, __rsub__ = _binary(operator.sub), _binary(operator.sub, swap=True)
    __and__ = __rand__ = _binary(operator.and_)
    __or__ = __ror__ = _binary(operator.or_)
    __xor__ = __rxor__ = _binary(operator.xor)
    __lshift__, __rlshift__ = _binary(operator.lshift), _binary(operator.lshift, swap=True)
    __rshift__, __rrshift__ = _binary(operator.rshift), _binary(operator.rshift, swap=True)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)


def _resized(term: Any, width: int) -> Any:
    extra = width - term.size()
    return z3.SignExt(extra, term) if extra > 0 else z3.Extract(width - 1, 0, term)


def holds(predicate: _Operator, a: Exact, b: Exact) -> Any:
    """A comparison, as a Boolean term."""
    width = a.range.union(b.range).signed_bits
    return z3.simplify(predicate(a.bits(width), b.bits(width)))


def choose(condition: Any, a: Exact | int, b: Exact | int) -> Exact:
    a, b = Exact.of(a), Exact.of(b)
    if z3.is_true(condition) or z3.is_false(condition):
        return a if z3.is_true(condition) else b
    range = a.range.union(b.range)
    return Exact(z3.If(condition, a.bits(range.signed_bits), b.bits(range.signed_bits)), range)
