"""Element-wise arithmetic."""

from qdialect import q
from qdialect.builder import Tensor
from qdialect.dtypes import FLOATS, I16, I32, INTEGERS
from qdialect.frontends.tflite.activations import activated
from qdialect.frontends.tflite.reader import Operator, converts
from qdialect.types import dtype_of, quantization_of

_UNARY = ("NEG", "ABS", "ROUND", "SQRT", "RSQRT", "EXP", "LOGISTIC", "TANH", "RELU", "HARD_SWISH")
_RENAMED = {"LOGISTIC": "sigmoid", "MINIMUM": "min", "MAXIMUM": "max"}


@converts("ADD", "SUB", "MUL", "DIV", inputs=2)
def arithmetic(op: Operator, a: Tensor, b: Tensor) -> Tensor:
    name = f"q.{op.name.lower()}"
    may_only_shift = op.options.get("pot_scale_int16")
    if a.dtype == b.dtype == dtype_of(op.to) == I32:
        # The int32 kernels work on the stored integers, whatever scales the tensors have.
        result = q.apply(name, q.storage_cast(a), q.storage_cast(b), profile=op.profile)
        return q.storage_cast(activated(op, result), op.to)
    only_shifts = may_only_shift and a.dtype == I16 and quantization_of(op.to)
    result = q.apply(
        name, a, b, to=op.to, profile=op.profile, pot_scale_int16=1 if only_shifts else None
    )
    return activated(op, result)


@converts(*_UNARY, inputs=1)
@converts("MINIMUM", "MAXIMUM", inputs=2)
def without_options(op: Operator, *inputs: Tensor) -> Tensor:
    name = _RENAMED.get(op.name, op.name.lower())
    return q.apply(f"q.{name}", *inputs, to=op.to, profile=op.profile)


@converts("CAST", inputs=1)
def cast(op: Operator, x: Tensor) -> Tensor:
    """C's conversion of the stored values; no scale is read."""
    op.options.ignore("in_data_type", "out_data_type")  # The kernels go by the tensors' types.
    dtype = dtype_of(op.to)
    rounding = "toward_zero" if x.dtype in FLOATS and dtype in INTEGERS else None
    return q.storage_cast(q.cast(q.storage_cast(x), dtype, rounding=rounding), op.to)
