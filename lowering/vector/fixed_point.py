"""A requant in 32-bit lanes, for CPUs on which a 64-bit add and shift take many instructions.

Both `double` rounding and `half_up` by 31 bits keep only the high half of the product, and a
microcontroller has one instruction for that.
"""

from qdialect.ir import dtypes
from qdialect.ir.dtypes import DType
from qdialect.ir.interval import Interval
from qdialect.lowering.vector import qv
from qdialect.lowering.vector.integers import Integers

_WORD = Interval.of_width(32, signed=True)
_HIGH = 31


def in_32_bits(
    x: Integers,
    multiplier: Integers,
    shift: Integers,
    zero_point: Integers,
    rounding: str,
    dtype: DType,
) -> Integers | None:
    """`q.requant`, or `None` if this form does not suit the CPU or the ranges."""
    is_high_half = rounding == "double" or (rounding == "half_up" and shift.range.high <= _HIGH)
    is_wide = (x.range * multiplier.range).signed_bits > 32
    if x.emitter.machine.core.has_wide_products or not is_high_half or not is_wide:
        return None
    if shift.range.low < 0:
        return None
    # A shift by fewer than 31 bits is one by 31 of a larger input.
    lift = Interval(0, max(_HIGH - shift.range.low, 0))
    lifted = x.range << lift
    half = Interval(1 << (_HIGH - 1), 1 << (_HIGH - 1))
    reach = (lifted * multiplier.range + half) >> Interval(_HIGH, _HIGH)
    if not all(r.within(_WORD) for r in (lifted, multiplier.range, reach)):
        return None
    high = _high_product(x << (_HIGH - shift).clip(0, None), multiplier, reach)
    least, greatest = dtypes.limits(dtype)
    count = _count(shift, reach)
    if count is None:
        return None
    # Ties go away from zero. That shows only where a negative result escapes saturation.
    if zero_point.range.high > least and count.range.high > 0:
        high = high + ((high if count.range.low else high & -count) >> _HIGH)
    return _rounding_shift(high, count, zero_point).clip(least, greatest)


def _count(shift: Integers, reach: Interval) -> Integers | None:
    """The bits that are left to shift out. A longer count than 32 would give 0, as 32 does."""
    if shift.range.high > _HIGH + 32 and reach.signed_bits > _HIGH:
        return None
    return (_widened(shift) - _HIGH).clip(0, 32)


def _widened(x: Integers) -> Integers:
    """In 32-bit lanes at once, so that a narrow constant is widened by its load."""
    return Integers.of(x.at(32), x.range) if x.range.within(_WORD) else x


def _high_product(x: Integers, multiplier: Integers, reach: Interval) -> Integers:
    has_instruction = x.emitter.machine.has_rounding_shift and x.lanes > 0
    if has_instruction or x.range.signed_bits > _HIGH:
        return Integers.of(qv.high_product(x.at(32), multiplier.at(32)), reach)
    # With twice the input, the result is the upper word of the rounded product.
    factors = (factor.resize(64, signed=True) for factor in (x.at(32) << 1, multiplier.at(32)))
    product = next(factors) * next(factors)
    return Integers.of(((product + 2**31) >> 32).resize(32), reach)


def _rounding_shift(x: Integers, count: Integers, offset: Integers) -> Integers:
    """`half_up(x, count) + offset`."""
    if count.range.high == 0:
        return x + offset
    if x.emitter.machine.has_rounding_shift and x.lanes > 0 and x.range.within(_WORD):
        halves = (x.range + x.range) >> count.range
        reach = (halves + Interval(1, 1)) >> Interval(1, 1)
        return Integers.of(qv.rounding_shift(x.at(32), count.at(32)), reach) + offset
    # The last bit to go rounds the result, and a saturating instruction can shift that out.
    halved = x >> (count - 1) if count.range.low else (x + x) >> count
    return (halved + (offset + offset + 1)) >> 1
