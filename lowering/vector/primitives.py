"""Each element-wise primitive as vector code."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.dialects.builtin import UnknownLoc
from xdsl.ir import Block, SSAValue

from qdialect.ir import dtypes
from qdialect.ir.dtypes import F32, F64
from qdialect.ir.interval import Interval
from qdialect.ir.rounding import longest_shift
from qdialect.ir.types import dtype_of
from qdialect.lowering.dispatch import Table
from qdialect.lowering.vector import qv
from qdialect.lowering.vector import weighted_sum as digits
from qdialect.lowering.vector.emitter import Emitter
from qdialect.lowering.vector.fixed_point import in_32_bits
from qdialect.lowering.vector.floats import Floats, Magnitude
from qdialect.lowering.vector.integers import Integers, lane_width
from qdialect.lowering.vector.lanes import (
    Lanes,
    from_memory,
    known_of,
    splat,
    to_memory,
    type_range,
)
from qdialect.lowering.vector.memory import machine_type
from qdialect.ops.base import QOp
from qdialect.ops.bitwise import CompareOp, TableOp
from qdialect.ops.casts import CastOp, ConstantOp
from qdialect.ops.requant import RequantOp, WeightedSumOp

lowers = Table[Lanes]("vector code")


def emit_body(body: Block, emitter: Emitter, arguments: Sequence[Lanes], lanes: int) -> list[Lanes]:
    """The values that the body of a `q.fused` yields for `arguments`."""
    values: dict[SSAValue, Lanes] = dict(zip(body.args, arguments))
    *ops, last = body.ops
    outer = emitter.sink.location
    for op in ops:
        emitter.sink.location = outer if isinstance(op.location, UnknownLoc) else op.location
        if isinstance(op, ConstantOp):
            values[op.result] = splat(emitter, op.value.array, lanes)
        else:
            values[op.results[0]] = lowers.find(op)(op, *(values[v] for v in op.operands))
        if not lanes:
            _name(values[op.results[0]], op.results[0].name_hint or op.name.removeprefix("q."))
    emitter.sink.location = outer
    return [values[value] for value in last.operands]


def _name(scalar: Lanes, name: str) -> None:
    """Scalar code is for people to read."""
    if (value := scalar.vector if isinstance(scalar, Floats) else scalar.held) is not None:
        value.named(name)


_RING = {
    "q.add": operator.add,
    "q.sub": operator.sub,
    "q.mul": operator.mul,
    "q.and": operator.and_,
    "q.or": operator.or_,
    "q.xor": operator.xor,
}


@lowers(*_RING)
def _ring(op: QOp, a: Any, b: Any) -> Lanes:
    function = _RING[op.name]
    if isinstance(a, Integers):
        return a.combine(function, b, wrap=type_range(op.dtype))
    most = a.size.most * b.size.most if op.name == "q.mul" else a.size.most + b.size.most
    return Floats.computed(function(a.vector, b.vector), most)


@lowers("q.div")
def _divide(op: QOp, a: Any, b: Any) -> Lanes:
    if isinstance(a, Floats):
        most = a.size.most / b.size.least if b.size.least else math.inf
        return Floats.computed(a.vector / b.vector, most)
    type = type_range(op.dtype)
    x, y = a.at(lane_width(type.bits)), b.at(lane_width(type.bits))
    # A CPU traps on 0, and on -1 under the least integer.
    is_zero, is_minus_one = y.compare("eq", 0), y.compare("eq", -1)
    if type.low:
        quotient = is_minus_one.select(0 - x, x / (is_zero | is_minus_one).select(y.like(1), y))
    else:
        quotient = x // is_zero.select(y.like(1), y)
    saturated = (a > 0).select(a.like(type.high), (a < 0).select(a.like(type.low), a.like(0)))
    return b.compare("eq", b.like(0)).select(saturated, Integers.wrapping(quotient, type))  # type: ignore[no-any-return]


@lowers("q.min", "q.max")
def _extreme(op: QOp, a: Any, b: Any) -> Lanes:
    result: Lanes = a.extreme(b, greatest=op.name == "q.max")
    return result


@lowers("q.clamp")
def _clamp(op: QOp, x: Any, low: Any, high: Any) -> Lanes:
    result: Lanes = x.extreme(low, greatest=True).extreme(high, greatest=False)
    return result


@lowers("q.neg")
def _negate(op: QOp, x: Lanes) -> Lanes:
    if isinstance(x, Integers):
        return x.like(0).combine(operator.sub, x, wrap=type_range(op.dtype))
    return Floats.computed(
        x.vector.emitter.pure("arith.negf", x.vector.type, x.vector), x.size.most
    )


@lowers("q.abs")
def _absolute(op: QOp, x: Lanes) -> Lanes:
    if isinstance(x, Floats):
        return Floats.computed(qv.magnitude(x.vector), x.size.most)
    if x.range.low >= 0:
        return x
    width = lane_width(x.range.bits)
    size = Integers.of(x.at(width).max_signed(0 - x.at(width)), Interval(0, x.range.magnitude))
    return size.wrapped(type_range(op.dtype))


@lowers("q.sqrt")
def _square_root(op: QOp, x: Floats) -> Lanes:
    return Floats.computed(x.vector.emitter.pure("math.sqrt", x.vector.type, x.vector))


@lowers("q.round")
def _round(op: QOp, x: Floats) -> Lanes:
    return Floats.computed(qv.round_even(x.vector), x.size.most + 1)


@lowers("q.fma")
def _fma(op: QOp, a: Floats, b: Floats, c: Floats) -> Lanes:
    most = a.size.most * b.size.most + c.size.most
    return Floats.computed(qv.fma(a.vector, b.vector, c.vector), most)


@lowers("q.compare")
def _compare(op: CompareOp, a: Any, b: Any) -> Lanes:
    predicate = op.predicate.data
    if isinstance(a, Integers):
        return a.compare(predicate, b)
    holds = a.vector.compare("une" if predicate == "ne" else f"o{predicate}", b.vector)
    return Integers.of(holds, Interval(0, 1))


@lowers("q.select")
def _select(op: QOp, condition: Integers, a: Any, b: Any) -> Lanes:
    if isinstance(a, Integers):
        return condition.select(a, b)
    size = Magnitude(min(a.size.least, b.size.least), max(a.size.most, b.size.most))
    return Floats(condition.at(1).select(a.canonical(), b.canonical()), size)


@lowers("q.shift_left")
def _shift_left(op: QOp, x: Integers, count: Integers) -> Lanes:
    type = type_range(op.dtype)
    return x.combine(operator.lshift, count.clip(0, type.bits - 1), wrap=type)


@lowers("q.shift_right")
def _shift_right(op: QOp, x: Integers, count: Integers) -> Lanes:
    return x >> count.clip(0, dtypes.bits(op.dtype) - 1)


@lowers("q.leading_zeros")
def _leading_zeros(op: QOp, x: Integers) -> Lanes:
    width = dtypes.bits(op.dtype)
    stored = x.wrapped(Interval.of_width(width, signed=False)).at(lane_width(width))
    count = x.emitter.pure("math.ctlz", stored.type, stored) - (stored.bits - width)
    return Integers.of(count, Interval(0, width))


@lowers("q.table")
def _table(op: TableOp, x: Integers) -> Lanes:
    # Wrapping keeps even the unused lanes of a tail inside the table.
    source, entries = dtype_of(op.operands[0].type), op.table.array
    index = x.at(8 * source.itemsize)
    index = index & (len(entries) - 1) if dtypes.is_sub_byte(source) else index
    by_bits = np.roll(entries, dtypes.limits(source)[0])
    is_bytes = source.itemsize == entries.itemsize == 1
    found = qv.lookup(by_bits, index) if is_bytes else qv.gather(by_bits, index)
    return from_memory(found, op.dtype, known_of(entries))


@lowers("q.requant")
def _requant(op: RequantOp, x: Integers, *parameters: Integers) -> Lanes:
    multiplier, shift, zero_point = parameters or [x.like(int(p)) for p in op.stated_parameters()]
    if (
        scaled := in_32_bits(x, multiplier, shift, zero_point, op.rounding.data, op.dtype)
    ) is not None:
        return scaled
    product = x * multiplier
    shift = shift.clip(0, longest_shift(product.range.magnitude, op.rounding.function))
    result: Integers = op.rounding.function(product, shift) + zero_point
    return result.clip(*dtypes.limits(op.dtype))


@lowers("q.weighted_sum")
def _weighted_sum(op: WeightedSumOp, *inputs: Integers) -> Lanes:
    numbers = (number.value.data for number in (op.offset, op.shift, op.zero_point))
    offset, shift, zero_point = numbers
    form = digits.Form(op.weights.get_values(), offset, shift, zero_point, op.rounding.function)
    if digits.suits(inputs[0], form, type_range(op.dtype)):
        return digits.weighted_sum(inputs, form, type_range(op.dtype))
    terms = (x * weight for x, weight in zip(inputs, form.weights))
    return form.finish(sum(terms, inputs[0].like(0)), type_range(op.dtype))


@lowers("q.storage_cast")
def _same(op: QOp, x: Lanes) -> Lanes:
    return x


@lowers("q.bitcast")
def _bitcast(op: QOp, x: Lanes) -> Lanes:
    if isinstance(x, Integers) and op.dtype not in (F32, F64):
        return x.wrapped(type_range(op.dtype))
    raw = to_memory(x, dtype_of(op.operands[0].type)).bitcast(machine_type(op.dtype))
    size = Magnitude.of_bits(x.range) if isinstance(x, Integers) and op.dtype == F32 else None
    return from_memory(raw, op.dtype, size)


@lowers("q.cast")
def _cast(op: CastOp, x: Lanes, zero_point: Integers | None = None) -> Lanes:
    if isinstance(x, Integers):
        if op.dtype in (F32, F64):
            return Floats.of_integers(x, machine_type(op.dtype))
        is_truth = op.dtype == dtypes.BOOL
        return x.compare("ne", x.like(0)) if is_truth else x.wrapped(type_range(op.dtype))
    if op.dtype in (F32, F64):
        converted = x.vector.convert(
            "extf" if op.dtype == F64 else "truncf", machine_type(op.dtype)
        )
        return Floats.computed(converted, x.size.most)
    if op.dtype == dtypes.BOOL:
        return Integers.of(x.vector.compare("une", 0), Interval(0, 1))
    type = type_range(op.dtype)
    offset = zero_point.range if zero_point else Interval(0, 0)
    is_usual = op.source == F32 and type.bits == 8 and op.rounding.data == "half_even"
    if is_usual and offset.is_constant and x.size.most > 2**28:
        return Integers.of(qv.saturating_round(x.vector, offset.low, unsigned=not type.low), type)
    whole = x.rounded(op.rounding.data, type - offset)
    return (whole + (zero_point or 0)).clip(type.low, type.high)
