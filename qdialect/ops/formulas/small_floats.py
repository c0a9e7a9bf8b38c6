"""Conversions of floats below f32 in integer primitives, so that no CPU needs a library."""

import math

import numpy as np

from qdialect.builder import Tensor
from qdialect.ir import dtypes
from qdialect.ir.dtypes import BF16, F32, F64, I32, U8, U16, U32, DType
from qdialect.ops import arithmetic
from qdialect.ops.bitwise import bitcast, compare, select

_REBIAS = (127 - 15) << 23
"""The difference between the exponent biases of f32 and f16, in the place of f32's exponent."""
_INFINITY = 0x7F800000
_NAN = 0x7FC00000


def widen(x: Tensor) -> Tensor:
    """A smaller float to f32, exactly."""
    if x.dtype in dtypes.MINIFLOATS:
        return _widen_minifloat(bitcast(x, U8).to(U32), x.dtype)
    stored = bitcast(x, U16).to(U32)
    magnitude = stored & 0x7FFF
    if x.dtype == BF16:
        wide, infinity = magnitude << 16, 0x7F80
    else:
        subnormal = bitcast(magnitude.to(F32) * 2.0**-24, U32)
        finite = select(magnitude < 0x400, subnormal, (magnitude << 13) + _REBIAS)
        wide, infinity = select(magnitude < 0x7C00, finite, _INFINITY), 0x7C00
    return bitcast(select(magnitude > infinity, _NAN, wide | ((stored & 0x8000) << 16)), F32)


def narrow(x: Tensor, dtype: DType) -> Tensor:
    """Any plain number to the nearest value of a float below f32, ties to even."""
    stored = bitcast(_round_to_odd(x), U32)
    if dtype in dtypes.MINIFLOATS:
        return bitcast(_narrow_to_minifloat(stored, dtype).to(U8), dtype)
    magnitude = stored & 0x7FFFFFFF
    if dtype == BF16:
        short, nan = _drop_bits(magnitude, 16), 0x7FC0
    else:
        # Adding a half leaves the sum's last bit worth 2^-24, which is the step of a subnormal.
        subnormal = bitcast(bitcast(magnitude, F32) + 0.5, U32) - 0x3F000000
        normal = arithmetic.min(_drop_bits(magnitude - _REBIAS, 13), 0x7C00)
        short, nan = select(magnitude < _REBIAS + (1 << 23), subnormal, normal), 0x7E00
    signed = select(magnitude > _INFINITY, nan, short | ((stored >> 16) & 0x8000))
    return bitcast(signed.to(U16), dtype)


def saturated(x: Tensor, dtype: DType) -> Tensor:
    """A float as a minifloat, where all that lies beyond its range becomes the largest value."""
    largest = float(dtypes.float_info(dtype).max)
    wide = x if x.dtype == F64 else x.to(F32)
    return select(wide > largest, largest, select(wide < -largest, -largest, wide)).to(dtype)


def _code_of(value: float, dtype: DType) -> int:
    """The types differ in what they make of infinity, NaN and -0.0, so we ask ml_dtypes."""
    with np.errstate(all="ignore"):
        return int(np.array(value, F32).astype(dtype).view(U8))


def _f32_bits(value: float) -> int:
    return int(np.array(value, F32).view(U32))


def _widen_minifloat(code: Tensor, dtype: DType) -> Tensor:
    info = dtypes.float_info(dtype)
    if not info.nmant:
        # An exponent alone. Its least value is a subnormal of f32.
        power = arithmetic.max(code << 23, _f32_bits(info.tiny))
        return bitcast(select(code == _code_of(math.nan, dtype), _NAN, power), F32)
    sign_bit, first_normal = 1 << (info.bits - 1), 1 << info.nmant
    magnitude = code & (sign_bit - 1)
    subnormal = bitcast(magnitude.to(F32) * float(info.smallest_subnormal), U32)
    normal = ((magnitude - first_normal) << (23 - info.nmant)) + _f32_bits(info.tiny)
    wide = select(magnitude < first_normal, subnormal, normal)
    values = np.arange(2 * sign_bit, dtype=U8).view(dtype).astype(F32)
    if np.isinf(values).any():
        wide = select(magnitude == _code_of(math.inf, dtype), _INFINITY, wide)
    wide |= (code & sign_bit) << (32 - info.bits)
    if nans := np.flatnonzero(np.isnan(values)).tolist():
        # The NaNs are either the greatest magnitudes, or the one code that -0.0 would have.
        is_nan = code == sign_bit if nans == [sign_bit] else magnitude >= nans[0]
        wide = select(is_nan, _NAN, wide)
    return bitcast(wide, F32)


def _narrow_to_minifloat(stored: Tensor, dtype: DType) -> Tensor:
    """From the bits of an f32 to a code."""
    info, nan = dtypes.float_info(dtype), _code_of(math.nan, dtype)
    if not info.nmant:
        # As in ml_dtypes, ties go up, and so does all above the least value.
        power = select(stored > _f32_bits(info.tiny), (stored + (1 << 22)) >> 23, 0)
        return select((stored > 0) & (stored < _INFINITY), power, nan)
    magnitude, least_normal = stored & 0x7FFFFFFF, _f32_bits(info.tiny)
    # The last bit of a sum with `offset` is worth one step of the subnormals.
    offset = float(info.smallest_subnormal) * 2**23
    subnormal = bitcast(bitcast(magnitude, F32) + offset, U32) - _f32_bits(offset)
    normal = _drop_bits(magnitude - (least_normal - (1 << 23)), 23 - info.nmant)
    short = select(magnitude < least_normal, subnormal, normal)
    short = arithmetic.min(short, _code_of(math.inf, dtype))
    signed = short | ((stored >> 31) << (info.bits - 1))
    if not _code_of(-0.0, dtype):
        signed = select(short == 0, 0, signed)
    return select(magnitude > _INFINITY, nan, signed)


def _drop_bits(x: Tensor, count: int) -> Tensor:
    return (x + ((1 << (count - 1)) - 1) + ((x >> count) & 1)) >> count


def _round_to_odd(x: Tensor) -> Tensor:
    """`x` as f32, with the last bit set if any were lost, so that it can be rounded again."""
    if x.dtype == F32 or dtypes.bits(x.dtype) <= 16:
        return x.to(F32)
    if x.dtype in dtypes.INTEGERS and dtypes.bits(x.dtype) == 64:
        # The same trick first: f64 holds a large integer once its low 11 bits are one sticky bit.
        low_bits = x & 0x7FF
        sticky_bit = (low_bits + 0x7FF) & 0x800  # The sum carries into bit 11 unless they are 0.
        sticky = ((x | sticky_bit) >> 11) << 11
        x = select(abs(x.to(F64)) < 2.0**53, x, sticky)
    exact = x.to(F64)
    nearest = exact.to(F32)
    truncated = bitcast(nearest, I32) - (abs(nearest.to(F64)) > abs(exact)).to(I32)
    return bitcast(truncated | compare(nearest.to(F64), "ne", exact).to(I32), F32)
