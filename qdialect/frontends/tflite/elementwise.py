"""Element-wise arithmetic."""

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends.tflite import delegation
from qdialect.frontends.tflite.activations import activated
from qdialect.frontends.tflite.kernels import (
    check_activations,
    check_one_scale,
    check_result_type,
    refuse_for_micro,
)
from qdialect.frontends.tflite.reader import Operator, converts
from qdialect.ir.dtypes import FLOATS, I8, I16, I32, INTEGERS, U8
from qdialect.ir.types import dtype_of, quantization_of

_UNARY = ("NEG", "ABS", "ROUND", "SQRT", "RSQRT", "EXP", "LOGISTIC", "TANH", "RELU", "HARD_SWISH")
_READ_NO_SCALE = ("NEG", "MINIMUM", "MAXIMUM")
_RENAMED = {"LOGISTIC": "sigmoid", "MINIMUM": "min", "MAXIMUM": "max"}


@converts("ADD", "SUB", "MUL", "DIV", inputs=2)
def arithmetic(op: Operator, a: Tensor, b: Tensor) -> Tensor:
    name = f"q.{op.name.lower()}"
    may_only_shift = op.options.get("pot_scale_int16")
    if a.dtype == b.dtype == dtype_of(op.to) == I32:
        # The int32 kernels work on the stored integers, whatever scales the tensors have.
        result = q.apply(name, q.storage_cast(a), q.storage_cast(b), profile=op.profile)
        return q.storage_cast(activated(op, result), op.to)
    if op.name == "MUL" and a.dtype == b.dtype == I16 and dtype_of(op.to) in (I8, U8):
        return activated(op, _narrowing_product(op, a, b))
    check_activations(op, a, b)
    if op.name != "DIV":
        delegation.check_modelled(op)
    only_shifts = may_only_shift and a.dtype == I16 and quantization_of(op.to)
    result = q.apply(
        name, a, b, to=op.to, profile=op.profile, pot_scale_int16=1 if only_shifts else None
    )
    return activated(op, result)


def _narrowing_product(op: Operator, a: Tensor, b: Tensor) -> Tensor:
    """A kernel for the gates of an LSTM: fractions of 2^15 give one of 2^7, whatever the scales."""
    refuse_for_micro(op, "a product of int16 in 8 bits")
    grid = quantization_of(op.to)
    wide = q.storage_cast(a).to(I32) * q.storage_cast(b).to(I32)
    fraction = q.requant(wide, 1, 15, rounding="half_up", to=I16)
    zero_point = grid.zero_points[0] if grid else 0
    codes = q.requant(
        fraction, 1, 8, rounding="half_away", zero_point=zero_point, to=dtype_of(op.to)
    )
    return q.storage_cast(codes, op.to)


@converts(*_UNARY, inputs=1)
@converts("MINIMUM", "MAXIMUM", inputs=2)
def without_options(op: Operator, *inputs: Tensor) -> Tensor:
    name = _RENAMED.get(op.name, op.name.lower())
    check_result_type(op, *inputs)
    if op.name == "ABS" and inputs[0].dtype == I32:
        return q.storage_cast(abs(q.storage_cast(inputs[0])), op.to)
    if op.name not in _READ_NO_SCALE:
        check_one_scale(op, *inputs)
    if op.name in ("LOGISTIC", "TANH"):
        delegation.check_modelled(op)
    return q.apply(f"q.{name}", *inputs, to=op.to, profile=op.profile)


@converts("CAST", inputs=1)
def cast(op: Operator, x: Tensor) -> Tensor:
    """C's conversion of the stored values; no scale is read."""
    op.options.ignore("in_data_type", "out_data_type")  # The kernels go by the tensors' types.
    dtype = dtype_of(op.to)
    rounding = "toward_zero" if x.dtype in FLOATS and dtype in INTEGERS else None
    return q.storage_cast(q.cast(q.storage_cast(x), dtype, rounding=rounding), op.to)
