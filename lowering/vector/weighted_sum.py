"""A weighted sum of two bytes in 16-bit lanes, where the target multiplies and adds byte pairs.

Weights of 20 bits and more would need 32-bit lanes. Split into 7-bit digits, from the lowest, each
digit's products and the carry fit 16 bits, and nested floor divisions lose nothing.
"""

from collections.abc import Sequence

import numpy as np
from xdsl.dialects.builtin import i16

from qdialect.lowering.vector import qv
from qdialect.lowering.vector.emitter import vector
from qdialect.lowering.vector.integers import Integers
from qdialect.passes.analysis.interval import Interval

_DIGIT = 7
_BYTE = Interval(-128, 127)


def suits(x: Integers, weights: Sequence[int], shift: int, result: Interval) -> bool:
    has_pairs = x.emitter.target.rule_for(qv.DotOp.name, "i16 u8 i8 i16") is not None
    return has_pairs and result.bits == 8 and _DIGIT * (_digit_count(weights) - 1) <= shift


def _digit_count(weights: Sequence[int]) -> int:
    """The top digits may be a whole byte, if together they are no more than two others."""
    count = 1
    while sum(abs(weight) >> _DIGIT * (count - 1) for weight in weights) > 254:
        count += 1
    return count


def block_order(lanes: int, register: int) -> list[int]:
    """Byte lanes in the order in which x86 unpacks them: by halves of 16-byte blocks."""
    if register < 16:
        return list(range(lanes))
    return np.arange(lanes).reshape(-1, register // 16, 2, 8).transpose(0, 2, 1, 3).ravel().tolist()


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
    order = block_order(lanes, min(lanes & -lanes, emitter.target.vector_bytes))
    pairs = signed_bytes[0].shuffle(
        [i + side for i in order for side in (0, lanes)], signed_bytes[1]
    )
    total, left = inputs[0].like(0), [abs(weight) for weight in weights]
    for remaining in reversed(range(_digit_count(weights))):
        bits = _DIGIT if remaining else shift
        digits = [weight % (1 << _DIGIT) for weight in left] if remaining else left
        factors = emitter.lanes_of(np.tile(np.array(digits, np.uint8), lanes))
        products = qv.dot(emitter.constant(0, vector(i16, lanes)), factors, pairs, unsigned=True)
        total += Integers.of(products, _BYTE * Interval(sum(digits), sum(digits)))
        is_whole = not remaining and (total.range + Interval(offset, offset)).signed_bits <= 16
        part = offset if is_whole else offset % (1 << bits)
        total, offset = total + part >> bits, offset - part >> bits
        left, shift = [weight >> bits for weight in left], shift - bits
    clamped = (total + offset).clip(result.low, result.high)
    return Integers.of(clamped.at(8).shuffle(np.argsort(order).tolist()), clamped.range)
