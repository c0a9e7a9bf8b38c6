"""Element-wise arithmetic."""

from collections.abc import Callable, Sequence
from functools import reduce

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends import layers
from qdialect.frontends.tflite import delegation
from qdialect.frontends.tflite.activations import activated
from qdialect.frontends.tflite.kernels import (
    check_activations,
    check_one_scale,
    check_plain,
    check_result_type,
    refuse_for_micro,
)
from qdialect.frontends.tflite.nodes import Operator, all_present, converts
from qdialect.ir.dtypes import F64, FLOATS, I8, I16, I32, I64, INTEGERS, U8
from qdialect.ir.errors import Error
from qdialect.ir.types import dtype_of, quantization_of
from qdialect.profiles.grid import Grid
from qdialect.profiles.litert.base import rescale_to

_UNARY = (
    *("NEG", "ABS", "ROUND", "FLOOR", "CEIL", "SQRT", "RSQRT", "EXP", "LOG", "SIN", "COS"),
    *("LOGISTIC", "TANH", "RELU", "HARD_SWISH", "ELU"),
)
_SUM_HEADROOM = 19
_READ_NO_SCALE = ("NEG", "MINIMUM", "MAXIMUM")
_RENAMED = {"LOGISTIC": "sigmoid", "MINIMUM": "min", "MAXIMUM": "max"}


@converts("ADD", "SUB", "MUL", "DIV", inputs=2)
def arithmetic(op: Operator, a: Tensor, b: Tensor) -> Tensor:
    """Quantized int8, uint8 or int16, or plain. They broadcast."""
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
@converts("MINIMUM", "MAXIMUM", "POW", "PRELU", "SQUARED_DIFFERENCE", inputs=2)
def without_options(op: Operator, *inputs: Tensor) -> Tensor:
    """Quantized or plain. Two inputs broadcast."""
    name = _RENAMED.get(op.name, op.name.lower())
    check_result_type(op, *inputs)
    if op.name == "ABS" and inputs[0].dtype == I32:
        return q.storage_cast(abs(q.storage_cast(inputs[0])), op.to)
    if op.name not in _READ_NO_SCALE:
        check_one_scale(op, *inputs)
    if op.name in ("LOGISTIC", "TANH", "ELU"):
        delegation.check_modelled(op)
    return q.apply(f"q.{name}", *inputs, to=op.to, profile=op.profile)


@converts("GELU", inputs=1)
def gelu(op: Operator, x: Tensor) -> Tensor:
    """Quantized or float, exact or approximate."""
    check_activations(op, x)
    return q.gelu(x, approximate=op.options["approximate"], to=op.to, profile=op.profile)


@converts("SQUARE", inputs=1)
def square(op: Operator, x: Tensor) -> Tensor:
    """Quantized or plain."""
    check_activations(op, x)
    return q.mul(x, x, to=op.to, profile=op.profile)


@converts("SIGN", inputs=1)
def sign(op: Operator, x: Tensor) -> Tensor:
    """Plain numbers."""
    check_plain(op, x)
    return (x > 0).to(x.dtype) - (x < 0).to(x.dtype)


@converts("FLOOR_DIV", "FLOOR_MOD", inputs=2)
def flooring_division(op: Operator, a: Tensor, b: Tensor) -> Tensor:
    """Floats or integers, whatever their scales. They broadcast."""
    a, b = q.storage_cast(a), q.storage_cast(b)
    if op.name == "FLOOR_MOD":
        return op.copied(layers.floor_mod(a, b))
    # The kernel divides floats in f64.
    wide = [x.to(F64) if x.dtype in FLOATS else x for x in (a, b)]
    return op.copied(layers.floor_div(*wide).to(a.dtype))


@converts("ADD_N", inputs=1, optional=None)
def add_n(op: Operator, *inputs: Tensor | None) -> Tensor:
    """Plain numbers, or int8 as in tflite-micro."""
    return summed_as_micro(op, all_present(inputs), lambda *terms: reduce(q.add, terms))


def summed_as_micro(op: Operator, inputs: Sequence[Tensor], add: Callable[..., Tensor]) -> Tensor:
    """`add(*inputs)`. Only tflite-micro has kernels for quantized sums of many terms."""
    check_activations(op, *inputs)
    source, target = quantization_of(inputs[0].element), quantization_of(op.to)
    if source is None or target is None or source.storage == I32:
        return op.copied(add(*map(q.storage_cast, inputs)))
    if source.storage != I8 or any(x.element != inputs[0].element for x in inputs):
        raise Error("quantized inputs must be int8, with one scale and one zero point")
    zero_point = source.zero_points[0]
    total = add(*(q.storage_cast(x).to(I32) - zero_point for x in inputs))
    if op.runtime == "tflite-micro":
        total = total - zero_point  # Its sums start from the code 0, not from the number 0.
    ratio = q.constant(float(source.scale) / (2**_SUM_HEADROOM * float(target.scale)), F64)
    return op.copied(rescale_to(Grid.of_type(target, ()), total.to(I64) << _SUM_HEADROOM, ratio))


@converts("CAST", inputs=1)
def cast(op: Operator, x: Tensor) -> Tensor:
    """Any type but complex64. It converts the stored values as C does, and reads no scale."""
    op.options.ignore("in_data_type", "out_data_type")  # The kernels go by the tensors' types.
    dtype = dtype_of(op.to)
    rounding = "toward_zero" if x.dtype in FLOATS and dtype in INTEGERS else None
    return q.storage_cast(q.cast(q.storage_cast(x), dtype, rounding=rounding), op.to)
