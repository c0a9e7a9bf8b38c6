"""The default profile: the steps of the ONNX specification, in floats, with ties to even."""

from qdialect import q
from qdialect.builder import Tensor
from qdialect.ir.dtypes import F32
from qdialect.ops.products import ProductOp
from qdialect.ops.profiled import ProfiledOp
from qdialect.profiles.grid import Codes, Grid
from qdialect.profiles.parameters import ACCUMULATOR_PARAMETERS
from qdialect.profiles.profile import ANY_OP, register_profile

ONNX = register_profile("onnx", parameters=ACCUMULATOR_PARAMETERS)


def real(x: Tensor | Codes) -> Tensor:
    return x.real() if isinstance(x, Codes) else x


@ONNX.recipe("q.quantize")
def quantize(op: ProfiledOp, x: Tensor | Codes, *, out: Grid) -> Tensor:
    return out.round(real(x) / out.scale, "half_even")


@ONNX.recipe("q.dequantize")
def dequantize(op: ProfiledOp, x: Codes, *, out: None) -> Tensor:
    return x.real()


@ONNX.recipe(ANY_OP)
def through_reals(op: ProfiledOp, *inputs: Tensor | Codes, out: Grid | None) -> Tensor:
    """Dequantize, compute, quantize."""
    result = op.on_reals(*map(real, inputs))
    return result if out is None else quantize(op, result, out=out)


@ONNX.recipe("q.clamp")
def clamp(op: ProfiledOp, x: Codes, low: Tensor, high: Tensor, *, out: Grid) -> Tensor | None:
    """Quantizing is monotone, so on an unchanged grid the bounds alone need it."""
    if op.has_float_codes:
        return None
    codes = x.codes if x.matches(out) else quantize(op, x, out=out)
    return q.clamp(codes, quantize(op, low, out=out), quantize(op, high, out=out))


@ONNX.recipe("q.conv", "q.matmul", "q.fully_connected")
def product(op: ProductOp, x: Codes, w: Codes, bias: Tensor | None = None, *, out: Grid) -> Tensor:
    """An exact sum, then one float32 product with the ratio of the scales."""
    return scaled_sum(op, op.accumulate(x, w, bias), x, w, out)


def scaled_sum(op: ProductOp, total: Tensor, x: Grid, w: Codes, out: Grid) -> Tensor:
    ratio = x.scale.to(F32) * op.channel_scales(w).to(F32) / out.scale.to(F32)
    return out.round(total.to(F32) * ratio, "half_even")


@ONNX.recipe("q.max_pool")
def max_pool(op: ProfiledOp, x: Codes, *, out: Grid) -> Tensor | None:
    """Quantizing is monotone, so on an unchanged grid the codes can be compared."""
    is_same = not op.has_float_codes and x.matches(out) and not x.varies
    return out.limit(op.on_reals(x.codes)) if is_same else None
