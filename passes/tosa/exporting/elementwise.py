"""Integer arithmetic, bits, comparisons, casts and tables."""

import operator
from dataclasses import replace

import numpy as np
from xdsl.dialects.builtin import i8, i16, i32

from qdialect.ir import dtypes
from qdialect.ir.dtypes import Array, DType
from qdialect.ir.interval import Interval
from qdialect.ir.types import dtype_of
from qdialect.ops.base import QOp
from qdialect.ops.bitwise import PREDICATES, CompareOp, ShiftLeftOp, TableOp
from qdialect.passes.tosa.exporting.emitter import Inexpressible
from qdialect.passes.tosa.exporting.movement import take
from qdialect.passes.tosa.exporting.rules import Values, exports
from qdialect.passes.tosa.exporting.words import IN_FLOATS, Word, elementwise, exactly, range_of

_I32 = range_of(i32)


def wrapped(x: Word, dtype: DType) -> Word:
    """The low bits of each number, as `dtype` reads them."""
    full, width = Interval.of_dtype(dtype), dtypes.bits(dtype)
    if x.range.within(full):
        return x
    if width >= 32:
        raise Inexpressible(f"TOSA has no {dtype}")
    if dtype in (dtypes.I8, dtypes.I16):
        element = dtypes.to_type(dtype)
        return Word(x.out, elementwise("cast", [x.held_as(i32)], element), full)
    low_bits = x & ((1 << width) - 1)
    return (low_bits ^ -full.low) + full.low if full.low else low_bits


def _wraps_in_i32(op: QOp, exact: Interval) -> bool:
    """Whether the op needs only the low 32 bits of a result that may have more."""
    return not exact.within(_I32) and op.dtype != dtypes.U32 and dtypes.bits(op.dtype) <= 32


def add(a: Word, b: Word, op: QOp, *, subtract: bool = False) -> Word:
    """A sum or a difference that wraps in the type of `op`."""
    exact = a.range - b.range if subtract else a.range + b.range
    if not _wraps_in_i32(op, exact):
        return wrapped(a - b if subtract else a + b, op.dtype)
    # TOSA leaves an overflow undefined. One needs terms of one sign, so in that case the sign bit
    # of `a` is flipped, and flipped back in the result.
    signs_differ = (a ^ b) & _I32.low
    flip = signs_differ if subtract else signs_differ ^ _I32.low
    return wrapped((a ^ flip).binary("sub" if subtract else "add", b, _I32) ^ flip, op.dtype)


@exports("add", "sub")
def _sum(op: QOp, values: Values) -> Word:
    a, b = (values[operand] for operand in op.operands)
    return add(a, b, op, subtract=op.name == "q.sub")


@exports("neg")
def _negate(op: QOp, values: Values) -> Word:
    x = values[op.operands[0]]
    return add(x.beside(0), x, op, subtract=True)


@exports("abs")
def _magnitude(op: QOp, values: Values) -> Word:
    x = values[op.operands[0]]
    if x.range.low > _I32.low:
        return wrapped(abs(x), op.dtype)
    return (x < 0).select(_negate(op, values), x)


@exports("mul")
def _product(op: QOp, values: Values) -> Word:
    a, b = (values[operand] for operand in op.operands)
    return wrapped(a.times(b, _I32) if _wraps_in_i32(op, a.range * b.range) else a * b, op.dtype)


@exports("div")
def _quotient(op: QOp, values: Values) -> Word:
    a, b = (values[operand] for operand in op.operands)
    if b.range.low <= 0 <= b.range.high:
        raise Inexpressible("TOSA leaves a division by zero undefined")
    size = a.range.magnitude
    bounds = a.range.union(exactly(0)) if b.range.low > 0 else Interval(-size, size)
    return wrapped(a.binary("intdiv", b, bounds), op.dtype)


@exports("min", "max", "clamp")
def _clamp(op: QOp, values: Values) -> Word:
    x, *bounds = (values[operand] for operand in op.operands)
    return x.clip(
        None if op.name == "q.min" else bounds[0], None if op.name == "q.max" else bounds[-1]
    )


@exports("and", "or", "xor")
def _bitwise(op: QOp, values: Values) -> Word:
    function = {"q.and": operator.and_, "q.or": operator.or_, "q.xor": operator.xor}[op.name]
    result: Word = function(*(values[operand] for operand in op.operands))
    return result


def _shift_operands(op: QOp, values: Values) -> tuple[Word, Word]:
    x, count = (values[operand] for operand in op.operands)
    return x, count.clip(0, dtypes.bits(op.dtype) - 1)


@exports("shift_left")
def _shift_left(op: QOp, values: Values) -> Word:
    x, count = _shift_operands(op, values)
    if _wraps_in_i32(op, x.range << count.range):
        return wrapped(x.binary("logical_left_shift", count, _I32), op.dtype)
    return wrapped(x << count, op.dtype)


@exports("shift_right")
def _shift_right(op: QOp, values: Values) -> Word:
    source, count = op.operands[0].owner, values[op.operands[1]]
    if isinstance(source, ShiftLeftOp) and op.dtype == dtypes.I64 and count.range == exactly(32):
        # The upper half of an i64 that is an i32 shifted left, as a softmax normalizes its sum.
        x, left = _shift_operands(source, values)
        if left.range.low >= 32 and not count.shape:
            return x.binary("logical_left_shift", left - 32, _I32)
    return operator.rshift(*_shift_operands(op, values))  # type: ignore[no-any-return]


@exports("leading_zeros")
def _leading_zeros(op: QOp, values: Values) -> Word:
    x = values[op.operands[0]]
    lengths = (max(end, 0).bit_length() for end in (x.range.high, x.range.low))
    bounds = Interval(*(32 - length for length in lengths))
    zeros = Word(x.out, elementwise("clz", [x.held_as(i32)], i32), bounds)
    counted = zeros + (dtypes.bits(op.dtype) - 32)
    return counted if x.range.low >= 0 else (x < 0).select(0, counted)


@exports("compare")
def _compare(op: CompareOp, values: Values) -> Word:
    result: Word = PREDICATES[op.props.predicate](*(values[operand] for operand in op.operands))
    return result


@exports("select")
def _select(op: QOp, values: Values) -> Word:
    condition, a, b = (values[operand] for operand in op.operands)
    return condition.select(a, b)


@exports("storage_cast")
def _storage_cast(op: QOp, values: Values) -> Word:
    return values[op.operands[0]]


@exports("cast", "bitcast")
def _cast(op: QOp, values: Values) -> Word:
    x = values[op.operands[0]]
    if not {op.dtype, dtype_of(op.operands[0].type)} <= dtypes.INTEGERS | {dtypes.BOOL}:
        raise Inexpressible(IN_FLOATS)
    return x != 0 if op.dtype == dtypes.BOOL else wrapped(x, op.dtype)


@exports("table")
def _table(op: TableOp, values: Values) -> Word:
    return look_up(values[op.input], dtype_of(op.input.type), op.table.array)


def look_up(x: Word, dtype: DType, entries: Array) -> Word:
    """`entries` has one for each value of `dtype`. `tosa.table` goes only from bytes to bytes."""
    table, least = x.beside(entries), dtypes.limits(dtype)[0]
    if not (x.fits(i8) and table.bounds and table.fits(i8)):
        is_short = table.bounds and table.fits(i16)
        return take(table.narrowed(i16) if is_short else table, x - least, 0)
    x = x.narrowed(i8)
    positions = np.arange(-128, 128) - x.offset - least
    table = x.beside(entries.take(positions, mode="clip")).narrowed(i8)
    result = x.through("table", x.shape, table.value)
    return replace(result, bounds=table.range, offset=table.offset)
