"""Element-wise arithmetic and casts."""

from functools import reduce

import numpy as np

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends import layers
from qdialect.frontends.onnx import minifloats, schema, size_tensors
from qdialect.frontends.onnx.axes import in_float32, widened
from qdialect.frontends.onnx.nodes import Operator, converts
from qdialect.ir import dtypes
from qdialect.ir.dtypes import BOOL, F64, FLOATS, I32, I64, INTEGERS, U8
from qdialect.ir.errors import Error

_UNARY = {
    "Abs": q.abs,
    "Ceil": q.ceil,
    "Cos": q.cos,
    "Erf": q.erf,
    "Exp": q.exp,
    "Floor": q.floor,
    "Log": q.log,
    "Neg": q.neg,
    "Reciprocal": q.recip,
    "Round": q.round,
    "Sin": q.sin,
    "Sqrt": q.sqrt,
}
_BINARY = {"Add": q.add, "Sub": q.sub, "Mul": q.mul, "Div": q.div}
_VARIADIC = {"Min": q.min, "Max": q.max, "Sum": q.add, "Mean": q.add}


@converts(*_UNARY, inputs=1)
def unary(op: Operator, x: Tensor) -> Tensor:
    return size_tensors.computed(op.name, _UNARY[op.name](x, profile=op.profile), x)


@converts(*_BINARY, inputs=2)
def binary(op: Operator, a: Tensor, b: Tensor) -> Tensor:
    return size_tensors.computed(op.name, _BINARY[op.name](a, b, profile=op.profile), a, b)


@converts(*_VARIADIC, inputs=1, optional=None)
def variadic(op: Operator, result: Tensor, *others: Tensor | None) -> Tensor:
    for x in others:
        if x is None:
            raise Error("has no optional inputs")
        combined = _VARIADIC[op.name](result, x, profile=op.profile)
        result = size_tensors.computed(op.name, combined, result, x)
    return result / (1 + len(others)) if op.name == "Mean" else result


@converts("Pow", inputs=2)
def power(op: Operator, base: Tensor, exponent: Tensor) -> Tensor:
    """The result has the type of the base. As in ONNX Runtime, squares and cubes are products."""
    known = exponent.constant
    if known is not None and known.size == 1 and known.ndim <= len(base.shape):
        for count in (1, 2, 3):
            if known.item() == count:
                return reduce(q.mul, [widened(base)] * count).to(base.dtype)
    if base.dtype == exponent.dtype:
        return q.pow(base, exponent, profile=op.profile)
    common = I64 if {base.dtype, exponent.dtype} <= INTEGERS else F64
    result = q.pow(base.to(common), exponent.to(common))
    if common == F64 and base.dtype in INTEGERS:
        # A whole power may come out a little short, and would then be cut to the integer below.
        result = result * (1 + 2.0**-44)
    return result.to(base.dtype)


@converts("Mod", inputs=2)
@in_float32
def mod(op: Operator, a: Tensor, b: Tensor) -> Tensor:
    is_truncated = op.attribute("fmod", "INT")
    if a.dtype not in FLOATS:
        result = a - a / b * b if is_truncated else layers.floor_mod(a, b)
        return size_tensors.computed(op.name, result, a, b)
    if is_truncated:
        return _with_sign_of(a, layers.floor_mod(abs(a), abs(b)))
    return _with_sign_of(b, abs(layers.floor_mod(a, b)))


def _with_sign_of(x: Tensor, magnitude: Tensor) -> Tensor:
    is_negative = q.bitcast(x, dtypes.integer(dtypes.bits(x.dtype))) < 0
    return q.select(is_negative, -magnitude, magnitude)


@converts("Sign", inputs=1)
@in_float32
def sign(op: Operator, x: Tensor) -> Tensor:
    positive = q.select(x > 0, 1, x)
    return positive if x.dtype in dtypes.UNSIGNED else q.select(x < 0, -1, positive)


@converts("Tan", inputs=1)
def tan(op: Operator, x: Tensor) -> Tensor:
    return (q.sin(wide := x.to(F64)) / q.cos(wide)).to(x.dtype)


def log_one_plus(x: Tensor) -> Tensor:
    """`log(1 + x)`. The quotient makes up for the rounding of the sum."""
    total = 1 + x
    corrected = q.log(total) * (x / (total - 1))
    return q.select((total == 1) | (total == np.inf), x, corrected)


@converts("Log1p", inputs=1)
@in_float32
def log1p(op: Operator, x: Tensor) -> Tensor:
    return log_one_plus(x)


@converts("Cast", inputs=1)
def cast(op: Operator, x: Tensor) -> Tensor:
    return _cast(op, x, schema.dtype_of(op.attribute("to", "INT", 0)))


@converts("CastLike", inputs=2)
def cast_like(op: Operator, x: Tensor, like: Tensor) -> Tensor:
    return _cast(op, x, like.dtype)


def _cast(op: Operator, x: Tensor, to: dtypes.DType) -> Tensor:
    op.allow("saturate", "round_mode")
    if to in dtypes.MINIFLOATS:
        return minifloats.narrowed(op, x, to)
    if isinstance(x, size_tensors.SizeTensor) and to in (I32, I64):
        return size_tensors.holding(x.sizes, to)
    # ONNX leaves a float beyond the range open, but its own tests keep the low bits.
    return (x.to(I32) if x.dtype in FLOATS and dtypes.is_sub_byte(to) else x).to(to)


@converts("BitCast", inputs=1)
def bit_cast(op: Operator, x: Tensor) -> Tensor:
    to = schema.dtype_of(op.attribute("to", "INT", 0))
    return q.bitcast(x.to(U8) if x.dtype == BOOL else x, U8 if to == BOOL else to).to(to)
