"""Convolutions and matrix products: an exact sum, then one of three ways to scale it."""

from qdialect import q
from qdialect.builder import Tensor
from qdialect.ir.dtypes import F64, I32
from qdialect.ops.products import ProductOp
from qdialect.profiles.fixed_point import multiplier_and_shift
from qdialect.profiles.grid import Codes, Grid
from qdialect.profiles.litert.base import LITERT, MICRO, rescale_to, scale64


@LITERT.recipe("q.conv", "q.matmul")
@MICRO.recipe("q.fully_connected")
def fixed_point_product(
    op: ProductOp, x: Codes, w: Codes, bias: Tensor | None = None, *, out: Grid
) -> Tensor:
    total, ratio = op.accumulate(x, w, bias), ratio_of(op, x, w, out)
    if x.bits <= 8 or (bias is not None and bias.dtype == I32):
        return rescale_to(out, total, ratio)
    return rescale_wide(out, total, ratio)


def rescale_wide(out: Grid, total: Tensor, ratio: Tensor) -> Tensor:
    """The kernels that sum in 64 bits make room by cutting the multiplier to 15, and round once."""
    multiplier, shift = multiplier_and_shift(ratio)
    short = q.min((multiplier + 2**15) >> 16, 2**15 - 1)
    return out.requant(total, short << q.max(16 - shift, 0), q.max(shift - 16, 0), "half_up")


@LITERT.recipe("q.fully_connected")
def float64_product(
    op: ProductOp, x: Codes, w: Codes, bias: Tensor | None = None, *, out: Grid
) -> Tensor:
    total, ratio = op.accumulate(x, w, bias), ratio_of(op, x, w, out)
    if x.bits == w.bits == 16:
        return rescale_wide(out, total, ratio)
    return out.round(total.to(F64) * ratio, "half_away")


def ratio_of(op: ProductOp, x: Codes, w: Codes, out: Grid) -> Tensor:
    return scale64(x) * op.channel_scales(w).to(F64) / scale64(out)
