"""Primitives on plain tensors that recipes need: comparison, selection, bits and tables."""

import operator
from typing import Any, ClassVar

import numpy as np
from xdsl.dialects.builtin import StringAttr, i1
from xdsl.ir import Attribute
from xdsl.irdl import prop_def

from qdialect.ir import dtypes
from qdialect.ir.attributes import ElementsAttr, check_known
from qdialect.ir.dtypes import BOOL, F32, F64, INTEGERS, Array, DType, widened
from qdialect.ir.types import dtype_of, element_of
from qdialect.ops.base import register_op, require
from qdialect.ops.elementwise import ElementwiseOp, canonical

PREDICATES = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


@register_op
class CompareOp(ElementwiseOp):
    """`a` against `b` by eq, ne, lt, le, gt or ge, as i1. With a NaN only `ne` holds."""

    name = "q.compare"
    ARITY: ClassVar = (2,)
    predicate = prop_def(StringAttr)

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
    """`a` where `condition` holds, else `b`."""

    name = "q.select"
    ARITY: ClassVar = (3,)

    def default_element(self) -> Attribute:
        return element_of(self.operands[1].type)

    def check_types(self) -> None:
        require(element_of(self.operands[0].type) == i1, "the condition must be i1")
        self.check_same([*self.operand_types[1:], self.result.type], dtypes.ALL)

    def evaluate(self, condition: Array, a: Array, b: Array) -> Array:
        return np.where(condition, a, b)


class IntegerOp(ElementwiseOp):
    ARITY: ClassVar[tuple[int, ...]] = (2,)
    ACCEPTS: ClassVar[frozenset[DType]] = INTEGERS

    def check_types(self) -> None:
        self.check_same([*self.operand_types, self.result.type], self.ACCEPTS)

    def finish(self, result: Any) -> Array:
        return np.asarray(result).astype(self.dtype, copy=False)

    def shift_amount(self, count: Array) -> Array:
        return widened(count).clip(0, dtypes.bits(self.dtype) - 1)


@register_op
class AndOp(IntegerOp):
    """`a & b`."""

    name = "q.and"
    ACCEPTS: ClassVar = INTEGERS | {BOOL}

    def evaluate(self, a: Array, b: Array) -> Array:
        return self.finish(widened(a) & widened(b))


@register_op
class OrOp(IntegerOp):
    """`a | b`."""

    name = "q.or"
    ACCEPTS: ClassVar = INTEGERS | {BOOL}

    def evaluate(self, a: Array, b: Array) -> Array:
        return self.finish(widened(a) | widened(b))


@register_op
class XorOp(IntegerOp):
    """`a ^ b`."""

    name = "q.xor"
    ACCEPTS: ClassVar = INTEGERS | {BOOL}

    def evaluate(self, a: Array, b: Array) -> Array:
        return self.finish(widened(a) ^ widened(b))


@register_op
class ShiftLeftOp(IntegerOp):
    """`x * 2^count`, wrapping. The count is clamped to lie from 0 to the width less one."""

    name = "q.shift_left"

    def evaluate(self, x: Array, count: Array) -> Array:
        return self.finish(widened(x) << self.shift_amount(count))


@register_op
class ShiftRightOp(IntegerOp):
    """`floor(x / 2^count)`. The count is clamped to lie from 0 to the width less one."""

    name = "q.shift_right"

    def evaluate(self, x: Array, count: Array) -> Array:
        return self.finish(widened(x) >> self.shift_amount(count))


@register_op
class LeadingZerosOp(IntegerOp):
    """The number of zero bits above the highest one: the width for 0, and 0 if `x` is negative."""

    name = "q.leading_zeros"
    ARITY: ClassVar = (1,)
    COST: ClassVar = 12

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
    ARITY: ClassVar = (3,)

    def check_types(self) -> None:
        self.check_same([*self.operand_types, self.result.type], frozenset({F32}))

    def evaluate(self, a: Array, b: Array, c: Array) -> Array:
        # The product is exact in f64. Rounding the sum to odd makes the second rounding harmless.
        product, addend = a.astype(F64) * b.astype(F64), c.astype(F64)
        total = np.asarray(product + addend)
        virtual = total - product
        error = (product - (total - virtual)) + (addend - virtual)
        must_move = (np.abs(error) > 0) & (total.view(dtypes.I64) & 1 == 0)
        odd = np.where(must_move, np.nextafter(total, np.copysign(np.inf, error)), total)
        return canonical(odd.astype(F32))


@register_op
class TableOp(ElementwiseOp):
    """`table[x - least]`, where the table has an entry for every value of `x`'s type, in order."""

    name = "q.table"
    COST: ClassVar = 8
    table = prop_def(ElementsAttr)

    def default_element(self) -> Attribute:
        return dtypes.to_type(self.table.array.dtype)

    def check_types(self) -> None:
        self.check_same(self.operand_types, frozenset(d for d in INTEGERS if d.itemsize <= 2))
        count = 1 << dtypes.bits(dtype_of(self.operands[0].type))
        require(self.table.array.shape == (count,), f"the table must have {count} entries")
        self.check_same([self.result.type, self.default_element()], dtypes.ALL)

    def evaluate(self, x: Array) -> Array:
        return np.asarray(self.table.array[x.astype(np.intp) - dtypes.limits(x.dtype)[0]])
