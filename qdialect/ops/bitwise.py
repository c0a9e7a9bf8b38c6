"""Primitives on plain tensors that recipes need: comparison, selection, bits and tables."""

import operator
from functools import reduce
from typing import Any, ClassVar

import numpy as np
from xdsl.dialects.builtin import StringAttr, i1
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import operand_def, prop_def, traits_def
from xdsl.traits import Commutative

from qdialect.builder import Operand, Tensor, as_tensor, emit
from qdialect.ir import dtypes
from qdialect.ir.attributes import ElementsAttr, check_known
from qdialect.ir.constants import defined_by
from qdialect.ir.dtypes import BOOL, F32, F64, INTEGERS, Array, DType, widened
from qdialect.ir.errors import Error, require
from qdialect.ir.interval import Interval
from qdialect.ir.types import Element, dtype_of, element_of
from qdialect.ops.base import ResultType
from qdialect.ops.constraints import ANY_TENSOR, BOOL_TENSOR, FLOAT_TENSOR, INTEGER_TENSOR
from qdialect.ops.elementwise import ElementwiseOp, ReinterpretingOp, canonical
from qdialect.ops.registration import function_of, register_op
from qdialect.ops.summation import sum_to_odd

__all__ = [
    "AndOp",
    "BitcastOp",
    "CompareOp",
    "FmaOp",
    "LeadingZerosOp",
    "OrOp",
    "SelectOp",
    "ShiftLeftOp",
    "ShiftRightOp",
    "TableOp",
    "XorOp",
    "bitcast",
    "compare",
    "fma",
    "leading_zeros",
    "select",
    "table",
]

PREDICATES = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


@register_op
class CompareOp(ElementwiseOp):
    """`a` against `b` by eq, ne, lt, le, gt or ge, as i1. With a NaN only `ne` holds."""

    name = "q.compare"

    lhs = operand_def(ANY_TENSOR)
    rhs = operand_def(ANY_TENSOR)
    predicate = prop_def(StringAttr)

    def __init__(
        self, lhs: Operand, rhs: Operand, result_type: ResultType = None, *, predicate: str
    ) -> None:
        self.initialize([lhs, rhs], result_type, predicate=predicate)

    def default_element(self) -> Attribute:
        return i1

    def check_types(self) -> None:
        check_known("predicate", self.predicate.data, PREDICATES)
        self.check_same(self.operand_types, INTEGERS | {F32, F64})
        self.check_same([self.result.type], frozenset({BOOL}))

    def evaluate(self, a: Array, b: Array) -> Array:
        return np.asarray(PREDICATES[self.predicate.data](widened(a), widened(b)))


@register_op
class SelectOp(ElementwiseOp):
    """`true_value` where `condition` holds, else `false_value`."""

    name = "q.select"

    condition = operand_def(BOOL_TENSOR)
    true_value = operand_def(ANY_TENSOR)
    false_value = operand_def(ANY_TENSOR)

    def __init__(
        self,
        condition: Operand,
        true_value: Operand,
        false_value: Operand,
        result_type: ResultType = None,
    ) -> None:
        self.initialize([condition, true_value, false_value], result_type)

    def default_element(self) -> Attribute:
        return element_of(self.true_value.type)

    def check_types(self) -> None:
        require(element_of(self.condition.type) == i1, "the condition must be i1")
        self.check_same([*self.operand_types[1:], self.result.type], dtypes.ALL)

    def evaluate(self, condition: Array, a: Array, b: Array) -> Array:
        return np.where(condition, a, b)

    def result_range(self, *operands: Interval) -> Interval:
        return reduce(Interval.union, operands[1:])


class IntegerOp(ElementwiseOp):
    ACCEPTS: ClassVar[frozenset[DType]] = INTEGERS

    def check_types(self) -> None:
        self.check_same([*self.operand_types, self.result.type], self.ACCEPTS)

    def finish(self, result: Any) -> Array:
        return np.asarray(result).astype(self.dtype, copy=False)


class BinaryIntegerOp(IntegerOp):
    lhs = operand_def(INTEGER_TENSOR)
    rhs = operand_def(INTEGER_TENSOR)

    def __init__(self, lhs: Operand, rhs: Operand, result_type: ResultType = None) -> None:
        self.initialize([lhs, rhs], result_type)

    def shift_amount(self, count: Array) -> Array:
        return widened(count).clip(0, dtypes.bits(self.dtype) - 1)


@register_op
class AndOp(BinaryIntegerOp):
    """`a & b`."""

    name = "q.and"
    traits = traits_def(Commutative())
    ACCEPTS: ClassVar = INTEGERS | {BOOL}

    def evaluate(self, a: Array, b: Array) -> Array:
        return self.finish(widened(a) & widened(b))


@register_op
class OrOp(BinaryIntegerOp):
    """`a | b`."""

    name = "q.or"
    traits = traits_def(Commutative())
    ACCEPTS: ClassVar = INTEGERS | {BOOL}

    def evaluate(self, a: Array, b: Array) -> Array:
        return self.finish(widened(a) | widened(b))

    def identity(self) -> SSAValue | None:
        return self.beside_neutral(0, commutes=True)


@register_op
class XorOp(BinaryIntegerOp):
    """`a ^ b`."""

    name = "q.xor"
    traits = traits_def(Commutative())
    ACCEPTS: ClassVar = INTEGERS | {BOOL}

    def evaluate(self, a: Array, b: Array) -> Array:
        return self.finish(widened(a) ^ widened(b))

    def identity(self) -> SSAValue | None:
        return self.beside_neutral(0, commutes=True)


@register_op
class ShiftLeftOp(BinaryIntegerOp):
    """`x * 2^count`, wrapping. The count is clamped to lie from 0 to the width less one."""

    name = "q.shift_left"

    def evaluate(self, x: Array, count: Array) -> Array:
        return self.finish(widened(x) << self.shift_amount(count))

    def identity(self) -> SSAValue | None:
        return self.beside_neutral(0)


@register_op
class ShiftRightOp(BinaryIntegerOp):
    """`floor(x / 2^count)`. The count is clamped to lie from 0 to the width less one."""

    name = "q.shift_right"

    def evaluate(self, x: Array, count: Array) -> Array:
        return self.finish(widened(x) >> self.shift_amount(count))

    def identity(self) -> SSAValue | None:
        return self.beside_neutral(0)


@register_op
class LeadingZerosOp(IntegerOp):
    """The number of zero bits above the highest one: the width for 0, and 0 if `x` is negative."""

    name = "q.leading_zeros"
    COST: ClassVar = 12

    input = operand_def(INTEGER_TENSOR)

    def __init__(self, input: Operand, result_type: ResultType = None) -> None:
        self.initialize([input], result_type)

    def evaluate(self, x: Array) -> Array:
        x, width = widened(x), dtypes.bits(self.dtype)
        smeared = x.astype(dtypes.U64)
        for step in (1, 2, 4, 8, 16, 32):
            smeared = smeared | smeared >> step
        return self.finish(np.where(x < 0, 0, width - np.bitwise_count(smeared).astype(int)))


@register_op
class FmaOp(ElementwiseOp):
    """`a * b + c` on f32, rounded once."""

    name = "q.fma"

    lhs = operand_def(FLOAT_TENSOR)
    rhs = operand_def(FLOAT_TENSOR)
    addend = operand_def(FLOAT_TENSOR)

    def __init__(
        self, lhs: Operand, rhs: Operand, addend: Operand, result_type: ResultType = None
    ) -> None:
        self.initialize([lhs, rhs, addend], result_type)

    def check_types(self) -> None:
        self.check_same([*self.operand_types, self.result.type], frozenset({F32}))

    def evaluate(self, a: Array, b: Array, c: Array) -> Array:
        product = a.astype(F64) * b.astype(F64)  # This is exact.
        return canonical(sum_to_odd(product, c.astype(F64)).astype(F32))


@register_op
class TableOp(ElementwiseOp):
    """`table[x - least]`, where the table has an entry for every value of `x`'s type, in order."""

    name = "q.table"
    COST: ClassVar = 8

    input = operand_def(INTEGER_TENSOR)
    table = prop_def(ElementsAttr)

    def __init__(self, input: Operand, result_type: ResultType = None, *, table: Array) -> None:
        self.initialize([input], result_type, table=np.asarray(table))

    def default_element(self) -> Attribute:
        return dtypes.to_type(self.table.array.dtype)

    def check_types(self) -> None:
        self.check_same(self.operand_types, frozenset(d for d in INTEGERS if d.itemsize <= 2))
        count = 1 << dtypes.bits(dtype_of(self.input.type))
        require(self.table.array.shape == (count,), f"the table must have {count} entries")
        self.check_same([self.result.type, self.default_element()], dtypes.ALL)

    def evaluate(self, x: Array) -> Array:
        return np.asarray(self.table.array[x.astype(np.intp) - dtypes.limits(x.dtype)[0]])

    def result_range(self, *operands: Interval) -> Interval:
        return Interval.of_array(self.table.array)


@register_op
class BitcastOp(ReinterpretingOp):
    """The same bits as another plain type of the same width.

    A float of under 8 bits may also become the low bits of a ui8, or be made from them.
    """

    name = "q.bitcast"

    def __init__(self, input: Operand, result_type: Element) -> None:
        self.initialize([input], result_type)

    def check_types(self) -> None:
        for type in (self.input.type, self.result.type):
            self.check_same([type], dtypes.NUMBERS | dtypes.MINIFLOATS)
        both = {dtype_of(self.input.type), self.dtype}
        is_byte_of_float = dtypes.U8 in both and both & dtypes.MINIFLOATS
        require(
            is_byte_of_float or len(set(map(dtypes.bits, both))) == 1, "the widths must be equal"
        )

    def evaluate(self, x: Array) -> Array:
        if dtypes.is_sub_byte(self.dtype):
            return dtypes.low_bits(x, self.dtype)
        return x.view(self.dtype)

    def canonicalize(self) -> Tensor | None:
        if (inner := defined_by(self.input, BitcastOp)) is None:
            return None
        # A detour through a narrower type clears the high bits.
        widths = {dtypes.bits(dtype_of(x.type)) for x in (inner.input, self.input, self.result)}
        return super().canonicalize() if len(widths) == 1 else None


fma = function_of(FmaOp)
leading_zeros = function_of(LeadingZerosOp)


def compare(a: Operand, predicate: str, b: Operand) -> Tensor:
    """Builds `q.compare`. Tensors also have `==`, `!=`, `<`, `<=`, `>` and `>=`."""
    return emit(CompareOp(a, b, predicate=predicate))


def select(condition: Operand, a: Operand, b: Operand) -> Tensor:
    """Builds `q.select`: `a` where `condition` holds, else `b`."""
    typed = [
        x for x in (a, b) if isinstance(x, Tensor | Operation | SSAValue | np.ndarray | np.generic)
    ]
    if not typed:
        raise Error("q.select needs a tensor or an array as one of its choices, for their type")
    dtype = as_tensor(typed[0]).dtype
    return emit(SelectOp(condition, as_tensor(a, dtype), as_tensor(b, dtype)))


def table(x: Operand, entries: Array) -> Tensor:
    """Builds `q.table`: one entry for each value of `x`'s type, from the least."""
    return emit(TableOp(x, table=entries))


def bitcast(x: Operand, to: Element) -> Tensor:
    """Builds `q.bitcast`."""
    return emit(BitcastOp(x, to))
