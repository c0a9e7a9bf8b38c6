"""The logarithm and powers in primitives. With no library and no fma, every CPU agrees on them."""

import math
from functools import reduce

import numpy as np

from qdialect.builder import Tensor, constant
from qdialect.ir import dtypes
from qdialect.ir.dtypes import F32, F64
from qdialect.ops import arithmetic
from qdialect.ops.activations import exp
from qdialect.ops.bitwise import bitcast, select
from qdialect.ops.formulas.polynomial import polynomial

_TERMS = {F32: 4, F64: 10}
"""How many terms of the series of the inverse hyperbolic tangent follow its first."""
_LN2_HEAD, _LN2_TAIL = 0.693359375, -2.1219444005469057e-4
"""The head is so short that its product with any exponent is exact."""


def log(x: Tensor) -> Tensor:
    """With `x = 2^n * (1 + f)` and `s = f / (2 + f)`, it is `n * ln(2) + 2 * atanh(s)`."""
    exponent, mantissa = _split(x)
    f = mantissa - 1
    s, half_square = f / (2 + f), 0.5 * f * f
    series = s * s * polynomial(s * s, [2 / (2 * k + 3) for k in range(_TERMS[x.dtype])])
    # `f` is exact, so adding it late leaves only the small terms to carry rounding errors.
    small = s * (half_square + series) + exponent * _LN2_TAIL - half_square
    finite = exponent * _LN2_HEAD + (f + small)
    special = select(x == 0, constant(-np.inf, x.dtype), select(x > 0, x, np.nan))
    return select((x > 0) & (x < np.inf), finite, special)


def _split(x: Tensor) -> tuple[Tensor, Tensor]:
    """A whole `n`, and `m` from sqrt(1/2) to sqrt(2), such that a positive `x` is `2^n * m`."""
    info, integer = np.finfo(x.dtype), dtypes.integer(dtypes.bits(x.dtype))
    is_subnormal = x < float(info.tiny)
    stored = bitcast(select(is_subnormal, x * 2.0**info.nmant, x), integer)
    least = int(np.array(math.sqrt(1 / 2), x.dtype).view(integer))
    exponent = (stored - least) >> info.nmant
    mantissa = bitcast(stored - (exponent << info.nmant), x.dtype)
    whole = exponent.to(dtypes.I32).to(x.dtype)
    return select(is_subnormal, whole - info.nmant, whole), mantissa


def float_power(base: Tensor, exponent: Tensor) -> Tensor:
    """`e^(exponent * log|base|)` in f64, with the special cases of C's `pow`."""
    x, y = base.to(F64), exponent.to(F64)
    size = select((y == 0) | (abs(x) == 1), 1, exp(y * log(abs(x))))
    is_whole = arithmetic.round(y) == y
    is_odd = is_whole & (arithmetic.round(y / 2) != y / 2)
    signed = select(is_odd & (bitcast(x, dtypes.I64) < 0), -size, size)
    is_complex = (x < 0) & (x > -np.inf) & (arithmetic.round(y) != y)
    return select(is_complex, np.nan, signed).to(base.dtype)


def integer_power(base: Tensor, exponent: Tensor) -> Tensor:
    """The product of the repeated squares of `base` that the bits of `exponent` choose."""
    known, is_signed = exponent.constant, base.dtype in dtypes.SIGNED
    count = dtypes.bits(base.dtype)
    if known is not None and known.min(initial=0) >= 0:
        count = max(int(known.max(initial=0)).bit_length(), 1)
    squares = [base]
    for _ in range(count - 1):
        squares.append(squares[-1] * squares[-1])
    factors = (select((exponent >> bit) & 1 != 0, x, 1) for bit, x in enumerate(squares))
    product = reduce(arithmetic.mul, factors)
    return select((exponent < 0) & (abs(base) != 1), 0, product) if is_signed else product
