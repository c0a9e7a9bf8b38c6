"""Vectors of floats, with what is known of their size, and their conversion to integers."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import f32, f64, i32, i64
from xdsl.ir import Attribute

from qdialect.ir.dtypes import Array
from qdialect.ir.interval import Interval
from qdialect.ir.rounding import ROUNDINGS
from qdialect.lowering.vector import qv
from qdialect.lowering.vector.emitter import Value, integer
from qdialect.lowering.vector.integers import Integers


@dataclass(frozen=True)
class Magnitude:
    """Bounds on the magnitude of floats. `most` is infinite if one may be infinite or NaN."""

    least: float = 0.0
    most: float = math.inf

    @staticmethod
    def of_array(array: Array) -> Magnitude:
        sizes = np.abs(array)
        is_known = sizes.size and np.isfinite(sizes).all()
        return Magnitude(float(sizes.min()), float(sizes.max())) if is_known else Magnitude()

    def coarse(self) -> Magnitude:
        """Looser bounds, which the constants of similar layers share, and so their kernels."""
        if not 0 < self.most < 1e38:
            return Magnitude()
        least = 2.0**-32 if self.least >= 2.0**-32 else 0.0
        return Magnitude(least, 256.0 ** max(math.ceil(math.log(self.most * 2, 256)), 0))

    @staticmethod
    def of_bits(bits: Interval) -> Magnitude:
        """Of f32 whose bits, read as an integer, lie in this range."""
        if bits.low < 0 or bits.high >= 0x7F800000:
            return Magnitude()
        return Magnitude.of_array(np.array([bits.low, bits.high], np.int32).view(np.float32))


@dataclass(frozen=True)
class Floats:
    """Lanes of f32 or f64."""

    vector: Value
    size: Magnitude
    has_raw_nans: bool = False
    """Whether a NaN may still have the bits that this CPU happened to give it."""

    @staticmethod
    def computed(vector: Value, most: float = math.inf) -> Floats:
        """The result of arithmetic whose exact value is at most `most` in magnitude."""
        if not most < 1e38:
            return Floats(vector, Magnitude(), has_raw_nans=True)
        # The margin covers the rounding of this step, subnormals included.
        return Floats(vector, Magnitude(0.0, most * (1 + 2**-20) + 2**-149))

    @staticmethod
    def of_integers(x: Integers, element: Attribute) -> Floats:
        if 32 < x.range.signed_bits <= 52:
            # Few CPUs convert 64-bit lanes, so the integer goes into the last bits of an f64.
            carrying = (x.at(64) + (0x4338 << 48)).bitcast(f64)
            converted = (carrying - 1.5 * 2**52).convert("truncf", element)
        elif x.range.signed_bits <= 64:
            converted = x.at(32 if x.range.signed_bits <= 32 else 64).convert("sitofp", element)
        else:
            converted = x.at(64).convert("uitofp", element)
        return Floats.computed(converted, x.range.magnitude)

    def canonical(self) -> Value:
        """The lanes, with every computed NaN as the positive quiet one."""
        x = self.vector
        if not self.has_raw_nans:
            return x
        # As integers, since LLVM may take one float NaN for another.
        stored, nan = x.bitcast(integer(x.bits)), 0x7FC00000 if x.bits == 32 else 0x7FF8 << 48
        return x.compare("ord", x).select(stored, nan).bitcast(x.element)

    def extreme(self, other: Floats, *, greatest: bool) -> Floats:
        """The greater or the lesser. A NaN wins, and -0.0 is less than 0.0."""
        a, b = self.vector, other.vector
        chosen = a.compare("ogt" if greatest else "olt", b).select(a, b)
        if self.size.most == math.inf:
            chosen = a.compare("ord", a).select(chosen, a)
        if not self.size.least and not other.size.least:
            left, right = (x.bitcast(integer(a.bits)) for x in (a, b))
            merged = left & right if greatest else left | right
            chosen = a.compare("oeq", b).select(merged.bitcast(a.element), chosen)
        return Floats.computed(chosen, max(self.size.most, other.size.most))

    def rounded(self, rounding: str, needed: Interval) -> Integers:
        """Integers that are right within `needed` and beyond its ends outside it. NaN is low."""
        x, most = self.vector, self.size.most
        # A power of two is exact as a float, and a rounding moves a value by less than 1.
        reach = 1 << (needed.magnitude + 1).bit_length()
        if most > max(reach, 2**28):
            x, most = qv.clamp_floats(x, -reach, reach), reach
        bound = math.ceil(most) + 1
        if bound < 2**31 and rounding == "half_even":
            return Integers.of(qv.round_to_int(x), Interval(-bound, bound))
        if rounding == "half_away":
            # The float just below a half: adding a half itself would round 0.49999997 up.
            almost_half = 0.5 - 2.0 ** (-25 if x.element == f32 else -54)
            return _truncate(x + qv.copy_sign(x.like(almost_half), x), bound)
        if rounding in ("half_even", "toward_zero"):
            return _truncate(qv.round_even(x) if rounding == "half_even" else x, bound)
        # A half bit and a sticky bit are all that a rounding needs of the fraction.
        quarters = x * 4
        nearest = qv.round_even(quarters)
        above, inexact = (
            Integers.of(nearest.compare(p, quarters), Interval(0, 1)) for p in ("ogt", "one")
        )
        product = (_truncate(nearest, 4 * bound) - above) | inexact
        result: Integers = ROUNDINGS[rounding](product, product.like(2))
        return result


def _truncate(x: Value, bound: int) -> Integers:
    if bound < 2**63:
        return Integers.of(
            x.convert("fptosi", i32 if bound < 2**31 else i64), Interval(-bound, bound)
        )
    # No CPU converts to 128 bits, so the two parts go on their own; the remainder is exact.
    wide = x.convert("extf", f64)
    high = _truncate(wide * 2.0**-32, bound >> 32)
    low = _truncate(wide - high.at(64).convert("sitofp", f64) * 2.0**32, 2**32)
    return (high << 32) + low
