"""The vector ops that arith lacks. Each has a plain expansion, and a target may do it better."""

from abc import ABC
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate
from typing import Any, ClassVar

import numpy as np
from xdsl.dialects.builtin import (
    IntegerAttr,
    MemRefType,
    UnitAttr,
    VectorType,
    f32,
    f64,
    i8,
    i16,
    i32,
    i64,
)
from xdsl.ir import Attribute
from xdsl.irdl import (
    AnyAttr,
    AnyOf,
    AttrConstraint,
    AttrSetConstraint,
    IRDLOperation,
    ParsePropInAttrDict,
    VarConstraint,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import MemoryReadEffect, Pure
from xdsl.utils.exceptions import VerifyException

from qdialect.ir.attributes import Elements, ElementsAttr
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error, require
from qdialect.ir.integer_math import next_power_of_two, powers_of_two
from qdialect.ir.interval import Interval
from qdialect.lowering.vector.emitter import (
    INDEX,
    Index,
    Value,
    bits_of,
    from_scalars,
    integer,
    vector,
)


def _element(type: Attribute) -> Attribute:
    return getattr(type, "element_type", type)


def _lanes(type: Attribute) -> int:
    return type.get_shape()[0] if isinstance(type, VectorType) else 0


def _lanes_of(*elements: Attribute) -> AttrConstraint[Attribute]:
    """A vector of one of these elements, or a scalar."""
    return AnyOf.get(
        *[AttrSetConstraint.get(*elements), VectorType.constr(AttrSetConstraint.get(*elements))]
    )


_type_name = cache(str)
_UNSIGNED = UnitAttr()
_NO_RESULT = "operands attr-dict `:` ` ` `(` type(operands) `)` `->` ` ` `(` `)`"
_FLOATS, _INTEGERS = _lanes_of(f32, f64), _lanes_of(i8, i16, i32, i64)


class QvOp(IRDLOperation, ABC):
    SIGNED_BY_FLAG: ClassVar[int] = 1
    """Which of the operands and results `unsigned` speaks of."""

    unsigned = opt_prop_def(UnitAttr)
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = "operands attr-dict `:` functional-type(operands, results)"

    @property
    def element(self) -> Attribute:
        return _element(self.results[0].type)

    def signature(self, operands: Sequence[Value]) -> str:
        """The element types of the operands and results, by which a target finds its rule."""
        elements = (*(x.element for x in operands), *map(_element, self.result_types))
        names = list(map(_type_name, elements))
        if self.unsigned is not None:
            names[self.SIGNED_BY_FLAG] = "u" + names[self.SIGNED_BY_FLAG][1:]
        return " ".join(names)

    def expand(self, *operands: Any) -> Value | None:
        """The same result from arith and vector ops, or from simpler `qv` ops."""
        raise NotImplementedError

    def verify_(self) -> None:
        types = (*self.operand_types, *self.result_types)
        shapes = [t.get_shape() for t in types if isinstance(t, VectorType | MemRefType)]
        try:
            require(all(len(shape) == 1 for shape in shapes), "takes only flat vectors and buffers")
            self.verify_types()
        except Error as error:
            raise VerifyException(str(error)) from None

    def verify_types(self) -> None:
        counts = set(map(_lanes, (*self.operand_types, *self.result_types)))
        require(len(counts) == 1, "the operands and the result must have equally many lanes")

    @classmethod
    def emit(
        cls, type: Attribute | None, *operands: Value, unsigned: bool = False, **more: Any
    ) -> Any:
        properties = {**more, "unsigned": _UNSIGNED} if unsigned else more
        return operands[0].emitter.sink.add_qv(cls, type, operands, properties)


class _AccessOp(QvOp, ABC):
    """Its first two operands are a buffer and an index."""

    def verify_types(self) -> None:
        buffer, _, *others = self.operand_types
        moved = [type for type in (*others, *self.result_types) if type != INDEX]
        is_same = all(_element(type) == _element(buffer) for type in moved)
        require(is_same, "the vector must have the buffer's element type")


@irdl_op_definition
class SaturatingNarrowOp(QvOp):
    """Signed integers, clamped to the narrower result type, which may be `unsigned`."""

    name = "qv.saturating_narrow"
    input = operand_def(_INTEGERS)
    result = result_def(_INTEGERS)
    traits = traits_def(Pure())

    def verify_types(self) -> None:
        super().verify_types()
        require(bits_of(self.element) < bits_of(_element(self.input.type)), "must narrow")

    def expand(self, x: Value) -> Value:
        width = bits_of(self.element)
        bounds = Interval.of_width(width, signed=self.unsigned is None)
        return x.max_signed(bounds.low).min_signed(bounds.high).resize(width)


@irdl_op_definition
class RoundEvenOp(QvOp):
    """Floats rounded to whole numbers, ties to even."""

    name = "qv.round_even"
    T: ClassVar = VarConstraint("T", _FLOATS)
    input = operand_def(T)
    result = result_def(T)
    traits = traits_def(Pure())

    def expand(self, x: Value) -> Value:
        # From here up a float has no fraction, so adding this much rounds it off.
        whole = 2.0 ** (23 if x.element == f32 else 52)
        size = magnitude(x)
        return size.compare("olt", whole).select(copy_sign(size + whole - whole, x), x)


@irdl_op_definition
class RoundToIntOp(QvOp):
    """The nearest integers, ties to even. They must fit the result type."""

    name = "qv.round_to_int"
    input = operand_def(_FLOATS)
    result = result_def(_lanes_of(i32))
    traits = traits_def(Pure())

    def expand(self, x: Value) -> Value:
        return round_even(x).convert("fptosi", self.element)


@irdl_op_definition
class SaturatingRoundOp(QvOp):
    """The nearest integer, ties to even, plus `zero_point`, saturated to a byte. NaN is least."""

    name = "qv.saturating_round"
    input = operand_def(_lanes_of(f32))
    result = result_def(_lanes_of(i8))
    zero_point = prop_def(IntegerAttr)
    traits = traits_def(Pure())

    def expand(self, x: Value) -> Value:
        whole = round_to_int(clamp_floats(x, -512, 512)) + self.zero_point.value.data
        return saturating_narrow(whole, 8, unsigned=self.unsigned is not None)


@irdl_op_definition
class FmaOp(QvOp):
    """`a * b + c` on f32, rounded once."""

    name = "qv.fma"
    T: ClassVar = VarConstraint("T", _lanes_of(f32))
    a = operand_def(T)
    b = operand_def(T)
    c = operand_def(T)
    result = result_def(T)
    traits = traits_def(Pure())

    def expand(self, a: Value, b: Value, c: Value) -> Value:
        # The product is exact in f64. Rounding the sum to odd makes the second rounding harmless.
        product, addend = a.convert("extf", f64) * b.convert("extf", f64), c.convert("extf", f64)
        total = product + addend
        virtual = total - product
        error = (product - (total - virtual)) + (addend - virtual)
        stored = total.bitcast(i64)
        truncated = stored + ((stored ^ error.bitcast(i64)) >> 63)
        return (
            error.compare("one", 0)
            .select((truncated | 1).bitcast(f64), total)
            .convert("truncf", f32)
        )


@irdl_op_definition
class HighProductOp(QvOp):
    """`(a * b + 2^30) >> 31` on i32, with an exact product. The result must fit."""

    name = "qv.high_product"
    T: ClassVar = VarConstraint("T", _lanes_of(i32))
    a = operand_def(T)
    b = operand_def(T)
    result = result_def(T)
    traits = traits_def(Pure())

    def expand(self, a: Value, b: Value) -> Value:
        product = a.resize(64, signed=True) * b.resize(64, signed=True)
        return ((product + 2**30) >> 31).resize(32)


@irdl_op_definition
class RoundingShiftOp(QvOp):
    """`x / 2^count` on i32, to nearest with ties toward plus infinity. A count is from 0 to 32."""

    name = "qv.rounding_shift"
    T: ClassVar = VarConstraint("T", _lanes_of(i32))
    x = operand_def(T)
    count = operand_def(T)
    result = result_def(T)
    traits = traits_def(Pure())

    def expand(self, x: Value, count: Value) -> Value:
        halves = (x.resize(64, signed=True) << 1) >> count.resize(64)
        return ((halves + 1) >> 1).resize(32)


@irdl_op_definition
class LookupOp(QvOp):
    """`table[index]` for unsigned indices, in a table of 16 or 256 bytes."""

    name = "qv.lookup"
    index = operand_def(_lanes_of(i8))
    result = result_def(_lanes_of(i8))
    table = prop_def(ElementsAttr)
    traits = traits_def(Pure())

    def verify_types(self) -> None:
        super().verify_types()
        entries = self.table.array
        require(entries.shape in ((16,), (256,)) and entries.itemsize == 1, "needs 16 or 256 bytes")

    def expand(self, index: Value) -> Value:
        return gather(self.table.array, index)


@irdl_op_definition
class DotOp(QvOp):
    """Adds to each lane of `sum` the products of its group of adjacent lanes of `a` and `b`.

    `a` may be `unsigned`. A group's products must sum within the type of `sum`, which wraps.
    """

    name = "qv.dot"
    T: ClassVar = VarConstraint("T", _INTEGERS)
    F: ClassVar = VarConstraint("F", _INTEGERS)
    sum = operand_def(T)
    a = operand_def(F)
    b = operand_def(F)
    result = result_def(T)
    traits = traits_def(Pure())

    def verify_types(self) -> None:
        sums, factors = (_lanes(v.type) * bits_of(_element(v.type)) for v in (self.sum, self.a))
        is_wider = bits_of(self.element) > bits_of(_element(self.a.type))
        require(0 < sums == factors and is_wider, "takes narrower factors that fill as many bytes")

    def expand(self, sum: Value, a: Value, b: Value) -> Value:
        products = a.resize(sum.bits, signed=self.unsigned is None) * b.resize(
            sum.bits, signed=True
        )
        group = a.lanes // sum.lanes
        for member in range(group):
            sum += products.shuffle(range(member, a.lanes, group))
        return sum


@irdl_op_definition
class LoadFirstOp(_AccessOp):
    """Loads `count` lanes from `buffer[index]` on and touches no memory beyond; the rest are 0."""

    name = "qv.load_first"
    buffer = operand_def(MemRefType)
    index = operand_def(INDEX)
    count = operand_def(INDEX)
    result = result_def(VectorType)
    traits = traits_def(MemoryReadEffect())

    def expand(self, buffer: Value, index: Value, count: Value) -> Value:
        emitter, zeros = buffer.emitter, buffer.emitter.constant(0, self.result.type)
        staged = emitter.stack_slot(buffer.element, zeros.lanes)
        staged.store(0, zeros)
        emitter.repeat(0, count, 1, lambda lane: staged.store(lane, buffer.load(index + lane)))
        return staged.load(0, zeros.lanes)


@irdl_op_definition
class StoreFirstOp(_AccessOp):
    """Stores the first `count` lanes of `value` from `buffer[index]` on."""

    name = "qv.store_first"
    assembly_format = _NO_RESULT
    buffer = operand_def(MemRefType)
    index = operand_def(INDEX)
    count = operand_def(INDEX)
    value = operand_def(VectorType)

    def expand(self, buffer: Value, index: Value, count: Value, value: Value) -> None:
        staged = buffer.emitter.stack_slot(buffer.element, value.lanes)
        staged.store(0, value)
        buffer.emitter.repeat(
            0, count, 1, lambda lane: buffer.store(index + lane, staged.load(lane))
        )


@irdl_op_definition
class PrefetchOp(_AccessOp):
    """A hint that `buffer[index]` is needed soon. The index may lie beyond the buffer."""

    name = "qv.prefetch"
    assembly_format = _NO_RESULT
    buffer = operand_def(MemRefType)
    index = operand_def(INDEX)

    def expand(self, buffer: Value, index: Value) -> None:
        pass


@irdl_op_definition
class OpaqueOp(QvOp):
    """The same vector, as one whose origin LLVM cannot see.

    LLVM 22's x86 backend can rewrite for ever a shuffle of which only some lanes are used.
    """

    name = "qv.opaque"
    T: ClassVar = VarConstraint("T", AnyAttr())
    input = operand_def(T)
    result = result_def(T)
    traits = traits_def(Pure())

    def expand(self, x: Value) -> Value:
        return x


def saturating_narrow(x: Value, width: int, *, unsigned: bool) -> Value:
    result: Value = SaturatingNarrowOp.emit(vector(integer(width), x.lanes), x, unsigned=unsigned)
    return result


def round_even(x: Value) -> Value:
    result: Value = RoundEvenOp.emit(x.type, x)
    return result


def round_to_int(x: Value) -> Value:
    result: Value = RoundToIntOp.emit(vector(i32, x.lanes), x)
    return result


def saturating_round(x: Value, zero_point: int, *, unsigned: bool) -> Value:
    type, offset = vector(i8, x.lanes), IntegerAttr(zero_point, i64)
    result: Value = SaturatingRoundOp.emit(type, x, unsigned=unsigned, zero_point=offset)
    return result


def clamp_floats(x: Value, low: float, high: float) -> Value:
    """NaN gives `low`."""
    x = x.compare("ogt", low).select(x, low)
    return x.compare("olt", high).select(x, high)


def fma(a: Value, b: Value, c: Value) -> Value:
    result: Value = FmaOp.emit(a.type, a, b, c)
    return result


def high_product(a: Value, b: Value) -> Value:
    result: Value = HighProductOp.emit(a.type, a, b)
    return result


def rounding_shift(x: Value, count: Value) -> Value:
    result: Value = RoundingShiftOp.emit(x.type, x, count)
    return result


def lookup(table: Array, index: Value) -> Value:
    padded = np.pad(table.view(np.uint8), (0, -len(table) % 16))
    entries = ElementsAttr(Elements(padded))
    result: Value = LookupOp.emit(vector(i8, index.lanes), index, table=entries)
    return result


def dot(sum: Value, a: Value, b: Value, *, unsigned: bool = False) -> Value:
    result: Value = DotOp.emit(sum.type, sum, a, b, unsigned=unsigned)
    return result


def load_first(buffer: Value, index: Index, lanes: int, count: Index) -> Value:
    """Reads `count` elements. The lanes beyond those may hold anything."""
    if isinstance(count, int):
        return _load_in_pieces(buffer, index, lanes, count)
    at = buffer.emitter.index(index)
    result: Value = LoadFirstOp.emit(vector(buffer.element, lanes), buffer, at, count)
    return result


def _pieces(count: int) -> Iterator[tuple[int, int]]:
    """Starts and lengths that cover `count` lanes. LLVM mishandles lengths such as 3."""
    lengths = powers_of_two(count, next_power_of_two(count))
    return zip(accumulate(lengths, initial=0), lengths)


def _load_in_pieces(buffer: Value, index: Index, lanes: int, count: int) -> Value:
    """Lanes beyond `count` repeat earlier ones."""
    (_, first), *others = _pieces(count)
    result = buffer.load(index, first).part(0, lanes)
    for start, length in others:
        piece = buffer.load(index + start, length).part(0, lanes)
        order = [i if i < start else lanes + i - start for i in range(lanes)]
        result = result.shuffle(order, piece)
    return result


def opaque(x: Value) -> Value:
    result: Value = OpaqueOp.emit(x.type, x)
    return result


def store_first(buffer: Value, index: Index, value: Value, count: Index) -> None:
    if isinstance(count, int):
        whole = opaque(value) if count < value.lanes else value
        for start, length in _pieces(count):
            buffer.store(index + start, whole.part(start, length))
    else:
        StoreFirstOp.emit(None, buffer, buffer.emitter.index(index), count, value)


def prefetch(buffer: Value, index: Index) -> None:
    PrefetchOp.emit(None, buffer, buffer.emitter.index(index))


def gather(table: Array, index: Value) -> Value:
    """`table[index]`, a lane at a time."""
    stored, wide = index.emitter.table(table), index.resize(32)
    if not index.lanes:
        return stored.load(wide.convert("index_cast", INDEX))
    positions = (wide.extract(lane).convert("index_cast", INDEX) for lane in range(index.lanes))
    return from_scalars([stored.load(position) for position in positions])


def magnitude(x: Value) -> Value:
    return x.emitter.pure("math.absf", x.type, x)


def copy_sign(size: Value, sign: Value) -> Value:
    """`size`, which must not be negative, with the sign bit of `sign`."""
    bits = integer(size.bits)
    return (size.bitcast(bits) | (sign.bitcast(bits) & (1 << (size.bits - 1)))).bitcast(
        size.element
    )
