"""Conversions of f16 and bf16 in integer primitives, so that no CPU needs a library for them."""

from qdialect.builder import Tensor
from qdialect.ir import dtypes
from qdialect.ir.dtypes import BF16, F32, F64, I32, U16, U32, DType
from qdialect.ops import arithmetic
from qdialect.ops.bitwise import bitcast, compare, select

_REBIAS = (127 - 15) << 23
"""The difference between the exponent biases of f32 and f16, in the place of f32's exponent."""
_INFINITY = 0x7F800000
_NAN = 0x7FC00000


def widen(x: Tensor) -> Tensor:
    """f16 or bf16 to f32, exactly."""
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
    """Any plain number to the nearest f16 or bf16, ties to even."""
    stored = bitcast(_round_to_odd(x), U32)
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
