"""A weighted sum of two bytes in 16-bit lanes, where the target multiplies and adds byte pairs.

Weights of 20 bits and more would need 32-bit lanes. Split into 7-bit digits, from the lowest, each
digit's products and the carry fit 16 bits, and nested floor divisions lose nothing.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import i16

from qdialect.ir.interval import Interval
from qdialect.ir.rounding import ROUNDINGS, Rounding
from qdialect.lowering.vector import qv
from qdialect.lowering.vector.emitter import Value, vector
from qdialect.lowering.vector.integers import Integers

_DIGIT = 7
_BYTE = Interval(-128, 127)


class Form(NamedTuple):
    """`rounding(weights . inputs + offset, shift) + zero_point`."""

    weights: Sequence[int]
    offset: int
    shift: int
    zero_point: int
    rounding: Rounding

    def finish(self, total: Integers, result: Interval) -> Integers:
        """The result, clamped, for the sum of the products."""
        shifted: Integers = self.rounding(total + self.offset, total.like(self.shift))
        return (shifted + self.zero_point).clip(result.low, result.high)


def suits(x: Integers, form: Form, result: Interval) -> bool:
    has_pairs = "i16 u8 i8 i16" in x.emitter.machine.dots and x.lanes > 0
    # Only the floor can be taken digit by digit.
    may_drop = form.shift if form.rounding is ROUNDINGS["floor"] else 0
    dropped = _DIGIT * (_digit_count(form.weights[:2]) - 1)
    return has_pairs and result.bits == 8 and dropped <= may_drop


def _digit_count(weights: Sequence[int]) -> int:
    """The top digits may be a whole byte, if together they are no more than two others."""
    count = 1
    while sum(abs(weight) >> (_DIGIT * (count - 1)) for weight in weights) > 254:
        count += 1
    return count


def block_order(lanes: int, register: int) -> list[int]:
    """Byte lanes in the order in which x86 unpacks them: by halves of 16-byte blocks."""
    if register < 16:
        return list(range(lanes))
    return np.arange(lanes).reshape(-1, register // 16, 2, 8).transpose(0, 2, 1, 3).ravel().tolist()


def _products(pairs: Value, digits: Sequence[int]) -> Integers:
    """Each pair of signed bytes times the two `digits`, summed in 16 bits."""
    emitter, lanes = pairs.emitter, pairs.lanes // 2
    factors = emitter.lanes_of(np.tile(np.array(digits, np.uint8), lanes))
    products = qv.dot(emitter.constant(0, vector(i16, lanes)), factors, pairs, unsigned=True)
    return Integers.of(products, _BYTE * Interval(sum(digits), sum(digits)))


def _widened(x: Integers, order: Sequence[int]) -> Integers:
    """Bytes as 16-bit lanes in this order. Unpacking them with zeros does both at once."""
    raised = (x - x.range.low).at(8)
    halves = raised.shuffle([i + side for i in order for side in (0, x.lanes)], raised.like(0))
    return Integers.of(halves.bitcast(i16), Interval(0, x.range.high - x.range.low)) + x.range.low


def weighted_sum(inputs: Sequence[Integers], form: Form, result: Interval) -> Integers:
    """The `form` of two bytes, and perhaps a correction, clamped to the 8-bit range `result`."""
    emitter, lanes = inputs[0].emitter, inputs[0].lanes
    weights, offset, shift, zero_point, _ = form
    signed_bytes = []
    for x, weight in zip(inputs[:2], weights):
        # The instruction takes unsigned digits and signed bytes. Flipping bits gives x - 128, and
        # -1 - x for a negative weight; the offset makes up for both.
        is_unsigned = not x.range.within(_BYTE)
        offset += weight * (128 * is_unsigned - (weight < 0))
        signed_bytes.append(x.at(8) ^ (0x80 * is_unsigned ^ 0xFF * (weight < 0)))
    order = block_order(lanes, min(lanes & -lanes, emitter.machine.vector_bytes))
    pairs = signed_bytes[0].shuffle(
        [i + side for i in order for side in (0, lanes)], signed_bytes[1]
    )
    # Long multiplication: `total` is the carry, and the digits that are done leave the weights,
    # the offset and the shift.
    total, magnitudes = inputs[0].like(0), [abs(weight) for weight in weights[:2]]
    for correction, weight in zip(inputs[2:], weights[2:]):
        total = _widened(correction, order) * weight
    is_floor = form.rounding is ROUNDINGS["floor"]
    if is_floor:
        offset, zero_point = offset + (zero_point << shift), 0
    for _ in range(_digit_count(magnitudes) - 1):
        total += _products(pairs, [magnitude % (1 << _DIGIT) for magnitude in magnitudes])
        early = _low_part(offset, _DIGIT, total.range)
        total, offset = (total + early) >> _DIGIT, (offset - early) >> _DIGIT
        magnitudes = [magnitude >> _DIGIT for magnitude in magnitudes]
        shift -= _DIGIT
    total += _products(pairs, magnitudes)
    if is_floor:
        early = _low_part(offset, shift, total.range)
        offset, zero_point = early, (offset - early) >> shift
    clamped = form._replace(offset=offset, shift=shift, zero_point=zero_point).finish(total, result)
    return Integers.of(clamped.at(8).shuffle(np.argsort(order).tolist()), clamped.range)


def _low_part(offset: int, shift: int, total: Interval) -> int:
    """What to add of `offset` before this shift: its low bits, and more if 16 bits hold the sum.

    The more low bits it takes along, the more of the later digits need no addition of their own.
    """
    parts = [offset]
    for bits in range(16, shift - 1, -1):
        parts += [offset % (1 << bits), offset % (1 << bits) - (1 << bits)]
    fitting = (part for part in parts if (total + Interval(part, part)).signed_bits <= 16)
    needed = offset % (1 << shift)
    return next(fitting, needed) if needed or not shift else 0
