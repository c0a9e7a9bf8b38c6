"""A weighted sum of two bytes in 16-bit lanes, where the target multiplies and adds byte pairs.

Weights of 20 bits and more would need 32-bit lanes. Split into 7-bit digits, from the lowest, each
digit's products and the carry fit 16 bits, and nested floor divisions lose nothing.
"""

from collections.abc import Sequence

import numpy as np
from xdsl.dialects.builtin import i16

from qdialect.ir.interval import Interval
from qdialect.lowering.vector import qv
from qdialect.lowering.vector.emitter import Value, vector
from qdialect.lowering.vector.integers import Integers

_DIGIT = 7
_BYTE = Interval(-128, 127)


def suits(x: Integers, weights: Sequence[int], shift: int, result: Interval) -> bool:
    has_pairs = "i16 u8 i8 i16" in x.emitter.machine.dots and x.lanes > 0
    return has_pairs and result.bits == 8 and _DIGIT * (_digit_count(weights) - 1) <= shift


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


def weighted_sum(
    inputs: Sequence[Integers], weights: Sequence[int], offset: int, shift: int, result: Interval
) -> Integers:
    """`(weights . inputs + offset) >> shift`, clamped to the 8-bit range `result`."""
    emitter, lanes = inputs[0].emitter, inputs[0].lanes
    signed_bytes = []
    for x, weight in zip(inputs, weights):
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
    total, magnitudes = inputs[0].like(0), [abs(weight) for weight in weights]
    for _ in range(_digit_count(weights) - 1):
        digits = [magnitude % (1 << _DIGIT) for magnitude in magnitudes]
        offset, offset_digit = divmod(offset, 1 << _DIGIT)
        total = (total + _products(pairs, digits) + offset_digit) >> _DIGIT
        magnitudes = [magnitude >> _DIGIT for magnitude in magnitudes]
        shift -= _DIGIT
    total += _products(pairs, magnitudes)
    # As much of the offset as 16 bits allow goes in before the last shift, and the rest after it.
    offset_fits = (total.range + Interval(offset, offset)).signed_bits <= 16
    early = offset if offset_fits else offset % (1 << shift)
    total, offset = (total + early) >> shift, (offset - early) >> shift
    clamped = (total + offset).clip(result.low, result.high)
    return Integers.of(clamped.at(8).shuffle(np.argsort(order).tolist()), clamped.range)
