"""Tensors of the TOSA program, with the range of the numbers that each stands for.

TOSA has only signed integers, computes mostly in i32, and leaves an overflow undefined. So a
number is held in any type that is wide enough, and each operation proves that its result fits.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from xdsl.dialects.builtin import IntegerAttr, IntegerType, i1, i8, i16, i32
from xdsl.dialects.tosa import RoundingMode, RoundingModeAttr
from xdsl.ir import Attribute, SSAValue

from qdialect.ir import dtypes, types
from qdialect.ir.dtypes import Array
from qdialect.ir.interval import Interval
from qdialect.ir.types import Shape
from qdialect.passes.tosa.exporting.emitter import Emitter, Inexpressible
from qdialect.tosa.dense import I48

Operand: TypeAlias = "Word | int | Array"

TRUTHS = Interval(0, 1)
IN_FLOATS = "it computes in floats, where TOSA allows an error"


def range_of(element: Attribute) -> Interval:
    assert isinstance(element, IntegerType)
    return TRUTHS if element == i1 else Interval.of_width(element.bitwidth, signed=True)


def exactly(number: int) -> Interval:
    return Interval(number, number)


def check_fits(numbers: Interval, element: Attribute = i32) -> None:
    if not numbers.within(range_of(element)):
        raise Inexpressible(f"it needs integers of {numbers.signed_bits} bits")


def _swapped(method: Callable[[Word, Word], Word]) -> Callable[[Word, Operand], Word]:
    return lambda self, other: method(self.beside(other), self)


@dataclass(frozen=True, eq=False)
class Word:
    """Its operators are those of unbounded integers, so a rounding function can run on it."""

    __array_ufunc__ = None

    out: Emitter
    value: SSAValue
    bounds: Interval | None
    """Of the numbers; `None` for floats, which can only be moved."""
    offset: int = 0
    """`value` holds each number plus this. That is how an i8 holds a u8, or has a zero point."""
    array: Array | None = None
    """The numbers, if they are constant."""
    view: Shape | None = None
    """The shape that an i48 is to get once it is rescaled, since no op can reshape it."""

    @staticmethod
    def of_array(out: Emitter, array: Array) -> Word:
        if array.dtype not in dtypes.INTEGERS | {dtypes.BOOL}:
            return Word(out, out.constant(array, dtypes.to_type(array.dtype)), None, 0, array)
        bounds = Interval.of_array(array)
        check_fits(bounds, I48)
        choices = [i1] if array.dtype == dtypes.BOOL else [i8, i16, i32, I48]
        element = next(choice for choice in choices if bounds.within(range_of(choice)))
        return Word(out, out.constant(array, element), bounds, 0, array)

    def beside(self, other: Operand) -> Word:
        return other if isinstance(other, Word) else Word.of_array(self.out, np.asarray(other))

    @property
    def shape(self) -> Shape:
        return types.shape_of(self.value.type) if self.view is None else self.view

    @property
    def element(self) -> Attribute:
        return types.element_of(self.value.type)

    @property
    def range(self) -> Interval:
        if self.bounds is None:
            raise Inexpressible(IN_FLOATS)
        return self.bounds

    def within(self, bounds: Interval) -> Word:
        """The same tensor, whose numbers the caller knows to lie in `bounds`."""
        return replace(self, bounds=self.range.clamp(bounds))

    def through(self, name: str, shape: Shape, *operands: SSAValue, **properties: Any) -> Word:
        """The result of an op that picks among these elements."""
        type = types.tensor(shape, self.element)
        value = self.out.op(name, [self.value, *operands], type, **properties)
        return replace(self, value=value, array=None)

    # How the numbers are held.

    def held_as(self, element: Attribute, offset: int = 0) -> Word:
        if (element, offset) == (self.element, self.offset):
            return self
        check_fits(self.range + exactly(offset), element)
        if self.array is not None:
            value = self.out.constant(self.array.astype(dtypes.I64) + offset, element)
            return replace(self, value=value, offset=offset)
        if self.element == I48:
            # Only a rescale reads an i48.
            return self.rescaled([1 << 14], [14], i32, self.range).held_as(element, offset)
        if element == I48:
            raise Inexpressible("only a product can give an i48")
        value = self.value
        if offset != self.offset:
            check_fits(self.range + exactly(self.offset))
            change = np.full([1] * len(self.shape), offset - self.offset)
            operands = [self._cast(value, i32), self.out.constant(change, i32)]
            value = self.out.op("add", operands, operands[0].type)
        return replace(self, value=self._cast(value, element), offset=offset)

    def _cast(self, value: SSAValue, element: Attribute) -> SSAValue:
        type = types.tensor(self.shape, element)
        return value if value.type == type else self.out.op("cast", [value], type)

    def narrowed(self, element: Attribute, bounds: Interval | None = None) -> Word:
        """Held in `element`, with an offset that also leaves room for the numbers in `bounds`."""
        needed, room = self.range.union(bounds or self.range), range_of(element)
        preferred = [self.offset] if self.element == element else []
        for offset in (*preferred, 0, room.low, room.low - needed.low):
            if (needed + exactly(offset)).within(room):
                return self.held_as(element, offset)
        raise Inexpressible(f"it needs {needed.bits}-bit integers where TOSA takes {element}")

    def fits(self, element: Attribute) -> bool:
        """Whether some offset lets `element` hold these numbers, and 0."""
        needed, room = self.range.union(exactly(0)), range_of(element)
        return needed.high - needed.low <= room.high - room.low

    def rescaled(
        self,
        multipliers: Array | Sequence[int],
        shifts: Array | Sequence[int],
        element: Attribute,
        bounds: Interval,
        *,
        zero_point: int = 0,
        double: bool = False,
    ) -> Word:
        """`tosa.rescale`, with one multiplier and shift, or with those of each last index."""
        scale32 = self.element != I48
        operands = [
            self.value,
            self.out.constant(multipliers, i32 if scale32 else i16),
            self.out.constant(shifts, i8),
            self.out.constant([self.offset], self.element),
            self.out.constant([zero_point], element),
        ]
        mode = RoundingMode.DOUBLE_ROUND if double else RoundingMode.SINGLE_ROUND
        value = self.out.op(
            "rescale",
            operands,
            types.tensor(types.shape_of(self.value.type), element),
            scale32=scale32,
            rounding_mode=RoundingModeAttr(mode),
            per_channel=len(multipliers) > 1,
            input_unsigned=False,
            output_unsigned=False,
        )
        return Word(self.out, value, bounds).reshape(self.shape)

    def reshape(self, shape: Sequence[int | None]) -> Word:
        if tuple(shape) == self.shape:
            return self
        if self.array is not None:
            return self.beside(self.array.reshape(types.static(tuple(shape)))).like(self)
        if self.element == I48:
            is_viewable = tuple(shape[-1:]) == self.shape[-1:]
            return (
                replace(self, view=tuple(shape))
                if is_viewable
                else self.held_as(i32).reshape(shape)
            )
        if list(shape).count(None) > 1:
            raise Inexpressible("a reshape can have only one `?` size; give the input shapes")
        return self.through("reshape", tuple(shape), self.out.shape(tuple(shape)))

    def like(self, other: Word) -> Word:
        return self.held_as(other.element, other.offset)

    # Arithmetic.

    def binary(self, name: str, other: Operand, bounds: Interval, **properties: Any) -> Word:
        """An op on two i32s, whose result lies in `bounds`."""
        check_fits(bounds)
        operands = [self.held_as(i32), self.beside(other).held_as(i32)]
        return Word(self.out, elementwise(name, operands, i32, **properties), bounds)

    def times(self, other: Operand, bounds: Interval, shift: int = 0) -> Word:
        """The product over `2^shift`, with ties up. With no shift, its low 32 bits."""
        check_fits(bounds)
        operands = [self.held_as(i32), self.beside(other).held_as(i32)]
        value = elementwise("mul", operands, i32, self.out.constant([shift], i8))
        return Word(self.out, value, bounds)

    def __add__(self, other: Operand) -> Word:
        other = self.beside(other)
        bounds = self.range + other.range
        if _is_number(other) and (self.element in (i8, i16) or not other.range.low):
            if self.array is not None:
                return self.beside(self.array.astype(dtypes.I64) + other.range.low)
            return replace(self, bounds=bounds, offset=self.offset - other.range.low)
        return self.binary("add", other, bounds)

    def __sub__(self, other: Operand) -> Word:
        other = self.beside(other)
        if _is_number(other):
            return self + -other.range.low
        return self.binary("sub", other, self.range - other.range)

    def __mul__(self, other: Operand) -> Word:
        other = self.beside(other)
        is_one = _is_number(other) and other.range.low == 1
        return self if is_one else self.times(other, self.range * other.range)

    def __and__(self, other: Operand) -> Word:
        return self._bitwise("and", operator.and_, self.beside(other))

    def __or__(self, other: Operand) -> Word:
        return self._bitwise("or", operator.or_, self.beside(other))

    def __xor__(self, other: Operand) -> Word:
        return self._bitwise("xor", operator.xor, self.beside(other))

    def _bitwise(self, name: str, function: Callable[..., Interval], other: Word) -> Word:
        if self.element == other.element == i1:
            return Word(self.out, elementwise(f"logical_{name}", [self, other], i1), TRUTHS)
        return self.binary(f"bitwise_{name}", other, function(self.range, other.range))

    def __lshift__(self, count: Operand) -> Word:
        count = self.beside(count).clip(0, None)
        if count.range.high > 31:
            raise Inexpressible("it shifts left by more than 31 bits")
        return self.binary("logical_left_shift", count, self.range << count.range)

    def __rshift__(self, count: Operand) -> Word:
        count = self.beside(count).clip(0, 31)
        return self.binary("arithmetic_right_shift", count, self.range >> count.range, round=False)

    def __neg__(self) -> Word:
        return 0 - self

    def __abs__(self) -> Word:
        check_fits(bounds := Interval(max(self.range.low, 0), self.range.magnitude))
        return Word(self.out, elementwise("abs", [self.held_as(i32)], i32), bounds)

    __radd__, __rmul__, __rand__, __ror__, __rxor__ = __add__, __mul__, __and__, __or__, __xor__
    __rsub__, __rlshift__, __rrshift__ = map(_swapped, (__sub__, __lshift__, __rshift__))

    def _compared(self, name: str, other: Operand) -> Word:
        operands = [self.held_as(i32), self.beside(other).held_as(i32)]
        return Word(self.out, elementwise(name, operands, i1), TRUTHS)

    def __gt__(self, other: Word | int) -> Word:
        return self._compared("greater", other)

    def __ge__(self, other: Word | int) -> Word:
        return self._compared("greater_equal", other)

    def __lt__(self, other: Word | int) -> Word:
        return self.beside(other) > self

    def __le__(self, other: Word | int) -> Word:
        return self.beside(other) >= self

    def __eq__(self, other: Operand) -> Word:  # type: ignore[override]
        return self._compared("equal", other)

    def __ne__(self, other: Operand) -> Word:  # type: ignore[override]
        return (self == other) ^ True

    def clip(self, low: Operand | None, high: Operand | None) -> Word:
        """`min(max(self, low), high)`, less any bound that the range makes idle."""
        floor = self.beside(self.range.low if low is None else low)
        ceiling = self.beside(max(self.range.high, floor.range.high) if high is None else high)
        bounds = self.range.max(floor.range).min(ceiling.range)
        if _is_number(floor) and _is_number(ceiling):
            if bounds == self.range:
                return self
            held = bounds + exactly(self.offset)
            if self.element in (i8, i16) and held.within(range_of(self.element)):
                assert isinstance(self.element, IntegerType)
                least, greatest = (IntegerAttr(end, self.element) for end in (held.low, held.high))
                clamped = self.through("clamp", self.shape, min_val=least, max_val=greatest)
                return replace(clamped, bounds=bounds)
        x = self
        if not (_is_number(floor) and floor.range.high <= x.range.low):
            x = x.binary("maximum", floor, x.range.max(floor.range))
        if not (_is_number(ceiling) and ceiling.range.low >= x.range.high):
            x = x.binary("minimum", ceiling, bounds)
        return x

    def select(self, a: Operand, b: Operand) -> Word:
        """`a` where this truth holds, else `b`."""
        a, b = alike([self.beside(a), self.beside(b)])
        return replace(a, value=elementwise("select", [self.held_as(i1), a, b], a.element))


def _is_number(x: Word) -> bool:
    """Whether `x` is one constant, which cannot stretch the shape of another operand."""
    return x.array is not None and not x.shape


def elementwise(
    name: str, operands: Sequence[Word], element: Attribute, *others: SSAValue, **properties: Any
) -> SSAValue:
    """TOSA stretches sizes of 1, but needs equal ranks."""
    rank = max(len(x.shape) for x in operands)
    ranked = [x.reshape([*[1] * (rank - len(x.shape)), *x.shape]) for x in operands]
    shape = [
        max(sizes, key=lambda size: (size not in (1, None), size is None))
        for sizes in zip(*(x.shape for x in ranked))
    ]
    values = [*(x.value for x in ranked), *others]
    return operands[0].out.op(name, values, types.tensor(shape, element), **properties)


def alike(words: Sequence[Word]) -> list[Word]:
    """The same numbers, all held in one way and with the range of them all."""
    if words[0].bounds is None:
        return [replace(x, array=None) for x in words]
    bounds = reduce(Interval.union, (x.range for x in words))
    ways = [(x.element, x.offset) for x in sorted(words, key=lambda x: x.array is not None)]
    fitting = (
        (element, offset)
        for element, offset in ways
        if element != I48 and (bounds + exactly(offset)).within(range_of(element))
    )
    way = next(fitting, (i32, 0))
    return [replace(x.held_as(*way), bounds=bounds, array=None) for x in words]
