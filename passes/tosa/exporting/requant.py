"""`q.requant`: as a `tosa.rescale` where that is defined, and otherwise step by step."""

from dataclasses import replace

import numpy as np
from xdsl.dialects.builtin import i8, i16, i32

from qdialect.ir import dtypes
from qdialect.ir.dtypes import Array
from qdialect.ir.interval import Interval
from qdialect.ir.rounding import ROUNDINGS, requantize
from qdialect.ir.types import shape_of, static
from qdialect.ops.requant import RequantOp
from qdialect.passes.tosa.exporting.emitter import Inexpressible
from qdialect.passes.tosa.exporting.rules import Values, exports
from qdialect.passes.tosa.exporting.words import Word, exactly, range_of
from qdialect.tosa.dense import I48

_I32 = range_of(i32)
_LONGEST_SHIFT = 62


@exports("requant")
def _requant(op: RequantOp, values: Values) -> Word:
    x = values[op.input]
    stated = [values[operand] for operand in op.operands[1:]]
    multiplier, shift, zero_point = stated or map(x.beside, op.stated_parameters())
    if (rescaled := _rescale_by_constants(op, x, multiplier, shift, zero_point)) is not None:
        return rescaled
    return _saturated(_rounded(op, x, multiplier, shift.clip(0, None), zero_point), zero_point, op)


def _saturated(steps: Word, zero_point: Word, op: RequantOp) -> Word:
    codes = Interval.of_dtype(op.dtype)
    # Clamping first keeps the sum from overflowing.
    kept = steps.range.clamp(codes - zero_point.range)
    total = steps.clip(kept.low, kept.high) + zero_point
    kept = total.range.clamp(codes)
    return total.clip(kept.low, kept.high)


def _rescale_by_constants(
    op: RequantOp, x: Word, multiplier: Word, shift: Word, zero_point: Word
) -> Word | None:
    """TOSA's parameters vary along the last axis only, so the axes from theirs on are merged."""
    if (
        multiplier.array is None
        or shift.array is None
        or zero_point.shape
        or not zero_point.range.is_constant
    ):
        return None
    shape = shape_of(op.result.type)
    merged = shape[len(shape) - max(len(multiplier.shape), len(shift.shape)) :]
    if x.shape != shape or None in merged:
        return None
    multipliers, shifts = (
        np.broadcast_to(array, static(merged)).astype(dtypes.I64).ravel()
        for array in (multiplier.array, shift.array)
    )
    rows = x.reshape([*shape[: -len(merged)], multipliers.size]) if len(merged) > 1 else x
    rescaled = _rescale(op, rows, multipliers, shifts.clip(0), zero_point.range.low)
    return None if rescaled is None else rescaled.reshape(shape)


def _rescale(
    op: RequantOp, x: Word, multipliers: Array, shifts: Array, zero_point: int
) -> Word | None:
    """`None` unless `tosa.rescale` takes the parameters, and every input that matters."""
    # Up to a shift of 31, double rounding is `half_up`.
    is_double = op.props.rounding == "double" and shifts.max() > 31
    is_known = op.props.rounding in ("half_up", "double") or (
        op.props.rounding == "floor" and not shifts.any()
    )
    if not is_known or not Interval.of_array(multipliers).within(Interval(0, _I32.high)):
        return None
    if x.element == I48 and (is_double or multipliers.max() >= 1 << 15):
        x = x.held_as(i32)
    # Doubling both the multiplier and the divisor changes no result, and widens the domain.
    room = (15 if x.element == I48 else 31) - np.frexp(multipliers)[1]
    doublings = np.minimum(room, (31 if is_double else _LONGEST_SHIFT) - shifts).clip(0)
    multipliers, shifts = multipliers << doublings, shifts + doublings
    if shifts.min() < 2 or shifts.max() > _LONGEST_SHIFT:
        return None

    def steps_at(inputs: Array) -> Array:
        rounding = ROUNDINGS["double" if is_double else "half_up"]
        return requantize(inputs, multipliers, shifts, np.array(0), rounding)

    ends = np.array([[x.range.low], [x.range.high]])
    # The result must fit an i32. With a 32-bit multiplier the input must be below 2^(shift - 1).
    reach = 1 << (shifts - 1) if x.element != I48 else np.full_like(shifts, 1 << 47)
    allowed = ends.clip(-reach, reach - 1)
    kept = Interval.of_dtype(op.dtype) - exactly(zero_point)
    steps = Interval.of_array(steps_at(allowed))
    saturated = [
        steps_at(inputs).astype(object).clip(kept.low, kept.high) for inputs in (ends, allowed)
    ]
    if not np.array_equal(saturated[0], saturated[1]) or not (steps + Interval(-128, 127)).within(
        _I32
    ):
        return None
    if (allowed != ends).any():
        x = x.held_as(i32).clip(*allowed.squeeze(1) if len(shifts) == 1 else allowed)
    if x.element != I48 and not (x.element == i8 and -128 <= x.offset <= 127):
        x = x.held_as(i16 if x.element == i16 and not x.offset else i32)

    # Only an i8 has a zero point. It holds a u8 less 128.
    element, shifted = {dtypes.I8: (i8, 0), dtypes.U8: (i8, -128)}.get(op.dtype, (i16, 0))
    has_room = -128 <= zero_point + shifted <= 127 if element == i8 else not zero_point
    if has_room and op.dtype in (dtypes.I8, dtypes.U8, dtypes.I16):
        bounds = steps.clamp(kept) + exactly(zero_point)
        codes = x.rescaled(
            multipliers, shifts, element, bounds, zero_point=zero_point + shifted, double=is_double
        )
        return replace(codes, offset=shifted)
    wide = x.rescaled(multipliers, shifts, i32, steps, double=is_double)
    return _saturated(wide, x.beside(zero_point), op)


def _rounded(op: RequantOp, x: Word, multiplier: Word, shift: Word, zero_point: Word) -> Word:
    """`round(x * multiplier / 2^shift)`. Where that exceeds an i32, it may be saturated."""
    rounding, product = op.props.rounding, x.range * multiplier.range
    if rounding == "double" and shift.range.high <= 31:
        rounding = "half_up"
    if rounding == "half_away" and product.low >= 0:
        rounding = "half_up"
    is_to_nearest = rounding in ("half_up", "half_away")
    if product.within(_I32) and is_to_nearest:
        return _shifted_to_nearest(x * multiplier, shift, away=rounding == "half_away")
    if product.within(_I32):
        rounded: Word = op.rounding.function(x * multiplier, shift)
        return rounded
    count = shift.range.low if shift.range.is_constant and not shift.shape else None
    # Saturating this early is right only if the zero point is 0, and the type no wider.
    may_saturate = zero_point.range == exactly(0) and Interval.of_dtype(op.dtype).within(_I32)
    if count == 0 and rounding == "floor" and may_saturate and multiplier.range.is_constant:
        return _saturating_product(x, multiplier)
    if not is_to_nearest or count is None or count > _LONGEST_SHIFT:
        raise Inexpressible(f"it rounds a product of {product.signed_bits} bits by {rounding}")
    if rounding == "half_away":
        size = _product_to_nearest(abs(x), abs(multiplier), count, may_saturate=False)
        return ((x < 0) ^ (multiplier < 0)).select(-size, size)
    return _product_to_nearest(x, multiplier, count, may_saturate=may_saturate)


def _product_to_nearest(a: Word, b: Word, shift: int, *, may_saturate: bool) -> Word:
    bounds = (a.range * b.range + exactly((1 << shift) >> 1)) >> exactly(shift)
    if shift == 31 and may_saturate and bounds.high > _I32.high:
        # Only the square of the least i32 overflows. The next factor gives the greatest i32.
        a = ((a == _I32.low) & (b == _I32.low)).select(_I32.low + 1, a)
        bounds = bounds.clamp(_I32)
    return a.times(b, bounds, shift)


def _saturating_product(x: Word, factor: Word) -> Word:
    size, is_negative = abs(factor.range.low), factor.range.low < 0
    below, above = (_I32.high, _I32.low) if is_negative else (_I32.low, _I32.high)
    least, greatest = -(abs(below) // size), min(abs(above) // size, _I32.high)
    product = x.times(factor, _I32)
    saturated = (x > greatest).select(above, (x < least).select(below, product))
    return saturated.within((x.range * factor.range).clamp(_I32))


def _shifted_to_nearest(x: Word, shift: Word, *, away: bool) -> Word:
    """`x / 2^shift`, with ties up or away from zero. TOSA shifts by at most 31 bits."""
    bounds = ((x.range >> shift.range.clamp(Interval(0, 32))) + Interval(0, 1)).clamp(_I32)
    nudged, vanished = x, x.beside(0)
    if away:
        # One less turns a negative tie down, and changes no other result.
        nudged = x.clip(_I32.low + 1, None) - 1
        nudged = ((x < 0) & (shift > 0)).select(nudged, x)
        vanished = -((x == _I32.low) & (shift == 32))
    rounded = nudged.binary("arithmetic_right_shift", shift.clip(0, 31), bounds, round=True)
    return rounded if shift.range.high <= 31 else (shift > 31).select(vanished, rounded)
