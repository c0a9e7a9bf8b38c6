"""Interval arithmetic on unbounded integers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from operator import lshift, mul, rshift

from qdialect.ir import dtypes
from qdialect.ir.dtypes import Array, DType


@dataclass(frozen=True)
class Interval:
    """The integers from `low` to `high`. An operator bounds its result on all their pairs."""

    low: int
    high: int

    @staticmethod
    def of_dtype(dtype: DType) -> Interval:
        return Interval(*dtypes.limits(dtype))

    @staticmethod
    def of_array(array: Array) -> Interval:
        values = dtypes.widened(array)
        return Interval(int(values.min()), int(values.max())) if values.size else Interval(0, 0)

    @staticmethod
    def of_width(width: int, *, signed: bool) -> Interval:
        low = -(1 << (width - 1)) if signed else 0
        return Interval(low, low + (1 << width) - 1)

    @property
    def is_constant(self) -> bool:
        return self.low == self.high

    @property
    def magnitude(self) -> int:
        return max(-self.low, self.high)

    @property
    def signed_bits(self) -> int:
        return max(~self.low, self.high, 0).bit_length() + 1

    @property
    def bits(self) -> int:
        """The width that holds every value: unsigned, if none is negative."""
        return self.signed_bits - (self.low >= 0)

    def roughened(self, digits: int) -> Interval:
        """Widened until only so many leading bits of each end tell. It needs no more bits."""
        low, high = ((1 << max(end.bit_length() - digits, 0)) - 1 for end in (self.low, self.high))
        return Interval(self.low & ~low, self.high | high)

    def within(self, other: Interval) -> bool:
        return other.low <= self.low and self.high <= other.high

    def union(self, other: Interval) -> Interval:
        return Interval(min(self.low, other.low), max(self.high, other.high))

    def min(self, other: Interval) -> Interval:
        return Interval(min(self.low, other.low), min(self.high, other.high))

    def max(self, other: Interval) -> Interval:
        return Interval(max(self.low, other.low), max(self.high, other.high))

    def clamp(self, bounds: Interval) -> Interval:
        return Interval(*(min(max(end, bounds.low), bounds.high) for end in (self.low, self.high)))

    def _corners(self, other: Interval, function: Callable[[int, int], int]) -> Interval:
        values = [function(a, b) for a in (self.low, self.high) for b in (other.low, other.high)]
        return Interval(min(values), max(values))

    def __add__(self, other: Interval) -> Interval:
        return Interval(self.low + other.low, self.high + other.high)

    def __sub__(self, other: Interval) -> Interval:
        return Interval(self.low - other.high, self.high - other.low)

    def __mul__(self, other: Interval) -> Interval:
        return self._corners(other, mul)

    def __lshift__(self, other: Interval) -> Interval:
        return self._corners(other, lshift)

    def __rshift__(self, other: Interval) -> Interval:
        return self._corners(other, rshift)

    def __and__(self, other: Interval) -> Interval:
        if self.is_constant and other.is_constant:
            return Interval(self.low & other.low, self.low & other.low)
        if highs := [side.high for side in (self, other) if side.low >= 0]:
            return Interval(0, min(highs))
        return self._same_width(other)

    def __or__(self, other: Interval) -> Interval:
        if self.is_constant and other.is_constant:
            return Interval(self.low | other.low, self.low | other.low)
        return self._same_width(other)

    def __xor__(self, other: Interval) -> Interval:
        if self.is_constant and other.is_constant:
            return Interval(self.low ^ other.low, self.low ^ other.low)
        return self._same_width(other)

    def _same_width(self, other: Interval) -> Interval:
        both = self.union(other)
        return Interval.of_width(both.bits, signed=both.low < 0)
