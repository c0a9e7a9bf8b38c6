"""Dynamic quantization: activations get their scale from their own range, at each call."""

from typing import NamedTuple

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends.onnx.axes import filled_up
from qdialect.frontends.onnx.nodes import Operator, converts
from qdialect.frontends.onnx.products import matmul_integer
from qdialect.ir.dtypes import F32, U8
from qdialect.ir.errors import Error


class Factor(NamedTuple):
    """Bytes with one scale and zero point; those of a right factor may have one for each column."""

    codes: Tensor
    scale: Tensor
    zero_point: Tensor | None


def quantized(op: Operator, x: Tensor) -> Factor:
    if x.dtype != F32:
        raise Error(f"the input must be float32, not {x.dtype}")
    low, high = q.min(q.reduce_min(x), 0), q.max(q.reduce_max(x), 0)
    step = (high - low) / 255
    scale = q.select(q.compare(step, "eq", 0), 1, step)
    zero_point = q.cast(-low / scale, U8, rounding="half_even")
    codes = q.quantize(x, q.Scaled(U8, scale, zero_point), profile=op.profile)
    return Factor(codes, scale, zero_point)


def product(op: Operator, a: Factor, b: Factor, bias: Tensor | None) -> Tensor:
    """The exact sum, times the product of the scales, plus the bias."""
    sums = matmul_integer(op, a.codes, b.codes, a.zero_point, b.zero_point)
    result = sums.to(a.scale.dtype) * (a.scale * b.scale)
    return result if bias is None else result + bias


@converts("DynamicQuantizeLinear", inputs=1)
def dynamic_quantize(op: Operator, x: Tensor) -> list[Tensor]:
    return [y for y in quantized(op, x) if y is not None]


@converts("com.microsoft.DynamicQuantizeMatMul", inputs=3, optional=2)
def dynamic_matmul(op: Operator, a: Tensor, b: Tensor, scale: Tensor, *rest: Tensor) -> Tensor:
    zero_point, bias = filled_up(rest, 2)
    return product(op, quantized(op, a), Factor(b, scale, zero_point), bias)


@converts("com.microsoft.MatMulIntegerToFloat", inputs=4, optional=3)
def matmul_to_float(
    op: Operator, a: Tensor, b: Tensor, a_scale: Tensor, b_scale: Tensor, *rest: Tensor
) -> Tensor:
    a_zero, b_zero, bias = filled_up(rest, 3)
    return product(op, Factor(a, a_scale, a_zero), Factor(b, b_scale, b_zero), bias)
