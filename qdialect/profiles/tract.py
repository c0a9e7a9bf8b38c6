"""tract 0.23.9: ONNX's steps, but it multiplies by the reciprocal of a scale."""

from qdialect import q
from qdialect.builder import Tensor
from qdialect.dtypes import F32, F64
from qdialect.ops.base import ProfiledOp
from qdialect.ops.products import ProductOp
from qdialect.profiles.grid import Codes, Grid
from qdialect.profiles.onnx import real
from qdialect.profiles.profile import ANY_OP, register_profile

TRACT = register_profile("tract", inherits="onnx")


@TRACT.recipe("q.quantize")
def quantize(op: ProfiledOp, x: Tensor | Codes, *, out: Grid) -> Tensor:
    return out.round(real(x) * (1 / out.scale), "half_even")


@TRACT.recipe(ANY_OP)
def through_reals(op: ProfiledOp, *inputs: Tensor | Codes, out: Grid | None) -> Tensor | None:
    return None if out is None else quantize(op, op.on_reals(*map(real, inputs)), out=out)


@TRACT.recipe("q.recip")
def recip(op: ProfiledOp, x: Codes, *, out: Grid) -> Tensor:
    """Recip on tract's own quantized types, which truncates after it adds the zero point."""
    return out.round_codes(q.recip(x.real()) / out.scale + out.offset, "toward_zero")


@TRACT.recipe("q.div")
def div(op: ProfiledOp, a: Codes, b: Codes, *, out: Grid) -> Tensor:
    return quantize(op, a.real() * q.recip(b.real()), out=out)


@TRACT.recipe("q.conv", "q.matmul", "q.fully_connected")
def product(op: ProductOp, x: Codes, w: Codes, bias: Tensor | None = None, *, out: Grid) -> Tensor:
    """One ratio scales the sum in float64; a ratio for each channel does so in float32."""
    total, units = op.accumulate(x, w, bias), x.scale.to(F32) * op.channel_scales(w).to(F32)
    if set(units.shape) <= {1}:
        return out.round(total.to(F64) * (units / out.scale.to(F32)).to(F64), "half_even")
    return out.round(total.to(F32) * (units * (1 / out.scale.to(F32))), "half_even")
