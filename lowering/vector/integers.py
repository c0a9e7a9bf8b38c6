"""Vectors of integers that never overflow: each result gets lanes as wide as its range needs."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from xdsl.dialects.builtin import i32, i64

from qdialect.ir.integer_math import round_up
from qdialect.ir.interval import Interval
from qdialect.lowering.vector import qv
from qdialect.lowering.vector.emitter import Emitter, Value, concatenate, integer, vector

_BIT = Interval(0, 1)


def lane_width(bits: int) -> int:
    return next((width for width in (8, 16, 32) if bits <= width), round_up(bits, 64))


def _ring(function: Callable[[Any, Any], Any], *, swap: bool = False) -> Callable[..., Integers]:
    def method(self: Integers, other: Integers | int) -> Integers:
        a, b = (self.like(other), self) if swap else (self, self.like(other))
        return a.combine(function, b)

    return method


def _comparison(predicate: str) -> Callable[..., Integers]:
    return lambda self, other: self.compare(predicate, self.like(other))


@dataclass(frozen=True, eq=False)
class Integers:
    """Lanes whose values lie in `range`. They are signed only if that has negative values."""

    emitter: Emitter
    lanes: int
    range: Interval
    _vector: Value | None = None
    """`None` for a constant."""
    _unclamped: Interval | None = None
    """The range of `_vector`, if the clamp to `range` is still due. A narrowing may do it free."""
    _paired: bool = False
    """64-bit lanes in the order evens, odds: x86 widens and narrows that way with no shuffle."""

    @staticmethod
    def of(vector: Value, range: Interval) -> Integers:
        return Integers(vector.emitter, vector.lanes, range, None if range.is_constant else vector)

    @property
    def held(self) -> Value | None:
        """The value that holds these lanes, unless they are constant."""
        return self._vector

    def like(self, other: Integers | int) -> Integers:
        if isinstance(other, Integers):
            return other
        return Integers(self.emitter, self.lanes, Interval(int(other), int(other)))

    def at(self, width: int, *, paired: bool = False, signed: bool = True) -> Value:
        """The low `width` bits of each value. `signed` says how to extend if either way works."""
        if self._vector is None:
            return self.emitter.constant(self.range.low, vector(integer(width), self.lanes))
        if self._unclamped is not None:
            return self._clamped(width).at(width, paired=paired, signed=signed)
        may_be_signed = self.range.signed_bits <= self._vector.bits
        signed = self.range.low < 0 or (signed and may_be_signed)
        if paired and not self._paired:
            return self._into_pairs(signed)
        if self._paired and not paired:
            return self._out_of_pairs(width).resize(width, signed=signed)
        return self._vector.resize(width, signed=signed)

    def _into_pairs(self, signed: bool) -> Value:
        """As 64-bit lanes: the even ones, then the odd ones."""
        x = self._vector
        assert x is not None
        if x.bits > 32:
            return x.resize(64).shuffle([*range(0, self.lanes, 2), *range(1, self.lanes, 2)])
        # Each 64 bits hold an even lane in their low half, and an odd one in their high half.
        both = x.resize(32, signed=signed).bitcast(i64)
        shift_right = Value.__rshift__ if signed else Value.shift_right_unsigned
        return concatenate([shift_right(both << 32, 32), shift_right(both, 32)])

    def _out_of_pairs(self, width: int) -> Value:
        """Back in their order, in lanes of at least `width` bits."""
        assert self._vector is not None
        if width <= 32:
            return self._half(0)
        half = self.lanes // 2
        return self._vector.shuffle([side + lane for lane in range(half) for side in (0, half)])

    def _half(self, which: int) -> Value:
        """The low (0) or high (1) 32 bits of paired lanes, back in their order."""
        assert self._vector is not None
        starts = (which, self.lanes + which)
        return self._vector.bitcast(i32).shuffle(
            [i + s for i in range(0, self.lanes, 2) for s in starts]
        )

    def _clamped(self, width: int) -> Integers:
        """Does the clamp that is due, on the way to lanes of `width`."""
        assert self._vector is not None and self._unclamped is not None
        x, held, wanted = self._vector, self._unclamped, self.range
        narrow = max(width, lane_width(wanted.bits))
        if x.bits > 32 >= held.signed_bits:
            x = replace(self, range=held, _unclamped=None).at(32)
        if narrow < x.bits <= 32 and held.signed_bits <= x.bits:
            unsigned = wanted.signed_bits > narrow or (wanted.low == 0 and narrow == 8)
            x = qv.saturating_narrow(x, narrow, unsigned=unsigned)
            held = held.clamp(Interval.of_width(narrow, signed=not unsigned))
        is_signed = held.signed_bits <= x.bits
        if held.low < wanted.low:
            x = x.max_signed(wanted.low) if is_signed else x.max_unsigned(wanted.low)
        if held.high > wanted.high:
            x = x.min_signed(wanted.high) if is_signed else x.min_unsigned(wanted.high)
        return Integers(self.emitter, self.lanes, wanted, x, None, self._paired and x.bits == 64)

    def _layout(self, other: Integers, bits: int) -> tuple[int, bool]:
        """The width, and whether paired, for an op on these two that needs `bits`.

        Narrowing costs shuffles, so lanes stay as wide as they are, up to 32 bits.
        """
        held = [x._vector.bits for x in (self, other) if x._vector and x._unclamped is None]
        width = lane_width(max(bits, min(max(held, default=0), 32)))
        is_natural = any(x._vector and x._vector.bits > 32 and not x._paired for x in (self, other))
        is_natural = is_natural and not (self._paired or other._paired)
        can_pair = self.emitter.machine.pairs_wide_lanes and self.lanes % 2 == 0 and self.lanes > 0
        return width, width == 64 and can_pair and not is_natural

    def _result(self, range: Interval, vector: Value, paired: bool) -> Integers:
        return Integers(self.emitter, self.lanes, range, vector, None, paired)

    def combine(
        self, function: Callable[[Any, Any], Any], other: Integers, wrap: Interval | None = None
    ) -> Integers:
        """`+ - * & | ^` or `<<`. The result is exact, or wraps into the range of a type."""
        range = function(self.range, other.range)
        if range.is_constant:
            return self.like(range.low).wrapped(wrap or range)
        if (same := self._unchanged_by(function, other)) is not None:
            return same.wrapped(wrap or range)
        if wrap is not None and not range.within(wrap):
            width = lane_width(wrap.bits)
            return Integers.wrapping(function(self.at(width), other.at(width)), wrap)
        # CPUs have no multiplication or shift of bytes.
        least = 16 if function in (operator.mul, operator.lshift) else 8
        width, paired = self._layout(other, max(range.bits, least))
        signed = min(self.range.low, other.range.low) < 0
        a, b = (x.at(width, paired=paired, signed=signed) for x in (self, other))
        return self._result(range, function(a, b), paired)

    def _unchanged_by(
        self, function: Callable[[Any, Any], Any], other: Integers
    ) -> Integers | None:
        neutral = 1 if function in (operator.mul, operator.and_) else 0
        commutes = function not in (operator.sub, operator.lshift)
        for x, constant in [(self, other), (other, self)][: 1 + commutes]:
            is_kept = function is not operator.and_ or x.range.within(_BIT)
            if constant.range == Interval(neutral, neutral) and is_kept:
                return x
        return None

    @staticmethod
    def wrapping(x: Value, type: Interval) -> Integers:
        """The low bits of `x`, read as a type with this range."""
        if x.bits > type.bits:
            sign = -type.low
            x = ((x & ((1 << type.bits) - 1)) ^ sign) - sign
        return Integers.of(x, type)

    def wrapped(self, type: Interval) -> Integers:
        if self.range.within(type):
            return self
        if self.range.is_constant:
            return self.like((self.range.low - type.low) % (1 << type.bits) + type.low)
        return Integers.wrapping(self.at(lane_width(type.bits)), type)

    __add__, __radd__ = _ring(operator.add), _ring(operator.add, swap=True)
    __sub__, __rsub__ = _ring(operator.sub), _ring(operator.sub, swap=True)
    __mul__, __rmul__ = _ring(operator.mul), _ring(operator.mul, swap=True)
    __and__ = __rand__ = _ring(operator.and_)
    __or__ = __ror__ = _ring(operator.or_)
    __xor__ = __rxor__ = _ring(operator.xor)
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("lt", "le", "gt", "ge"))

    def __lshift__(self, count: Integers | int) -> Integers:
        return self.combine(operator.lshift, self.like(count).clip(0, None))

    def __rlshift__(self, x: int) -> Integers:
        return self.like(x) << self

    def __rrshift__(self, x: int) -> Integers:
        return self.like(x) >> self

    def __neg__(self) -> Integers:
        return 0 - self

    def __rshift__(self, by: Integers | int) -> Integers:
        count = self.like(by).clip(0, None)
        range = self.range >> count.range
        if range.is_constant or count.range.high == 0:
            return self.like(range.low) if range.is_constant else self
        if self._paired and self._unclamped is None and count.range.low >= 32:
            return Integers.of(self._half(1), self.range >> Interval(32, 32)) >> (count - 32)
        is_logical = self.range.low >= 0 and count.range.high < lane_width(self.range.bits)
        bits = self.range.bits if is_logical else self.range.signed_bits
        width, paired = self._layout(count, max(bits, 16 if count.range.is_constant else 32))
        x, amount = (v.at(width, paired=paired) for v in (self, count.clip(0, width - 1)))
        if width == 64 and range.bits <= 32 and count.range.high <= 32:
            # The bits that a logical shift gets wrong are cut off, and x86 has only that one.
            return Integers.of(
                self._result(range, x.shift_right_unsigned(amount), paired).at(32), range
            )
        return self._result(
            range, x.shift_right_unsigned(amount) if is_logical else x >> amount, paired
        )

    def clip(self, low: int | None, high: int | None) -> Integers:
        range = self.range if low is None else self.range.max(Interval(low, low))
        range = range if high is None else range.min(Interval(high, high))
        if range == self.range or range.is_constant:
            return self if range == self.range else self.like(range.low)
        return replace(self, range=range, _unclamped=self._unclamped or self.range)

    def _side_by_side(self, other: Integers) -> tuple[Value, Value, bool, bool]:
        """Both in lanes that hold either; whether those are signed, and whether paired."""
        both = self.range.union(other.range)
        width, paired = self._layout(other, both.bits)
        a, b = (x.at(width, paired=paired) for x in (self, other))
        return a, b, both.signed_bits <= width, paired

    def compare(self, predicate: str, other: Integers) -> Integers:
        """1 where eq, ne, lt, le, gt or ge holds, else 0."""
        gap = self.range - other.range
        gaps = (gap.low, Interval(0, 0).clamp(gap).low, gap.high)
        outcomes = {getattr(operator, predicate)(difference, 0) for difference in gaps}
        if len(outcomes) == 1:
            return self.like(outcomes.pop())
        a, b, signed, paired = self._side_by_side(other)
        prefix = "" if predicate in ("eq", "ne") else "s" if signed else "u"
        holds = a.compare(prefix + predicate, b)
        return self._result(_BIT, holds.resize(64) if paired else holds, paired)

    def extreme(self, other: Integers, *, greatest: bool) -> Integers:
        for x, bound in ((self, other.range), (other, self.range)):
            if bound.is_constant:
                return x.clip(bound.low, None) if greatest else x.clip(None, bound.low)
        a, b, signed, paired = self._side_by_side(other)
        if greatest:
            chosen = a.max_signed(b) if signed else a.max_unsigned(b)
            return self._result(self.range.max(other.range), chosen, paired)
        chosen = a.min_signed(b) if signed else a.min_unsigned(b)
        return self._result(self.range.min(other.range), chosen, paired)

    def select(self, a: Integers, b: Integers) -> Integers:
        """`a` where this is 1, `b` where it is 0."""
        both = a.range.union(b.range)
        width = a._layout(b, both.bits)[0]
        return Integers.of(self.at(1).select(a.at(width), b.at(width)), both)
