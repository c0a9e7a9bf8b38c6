"""Convolutions and matrix products."""

import numpy as np

from qdialect import q
from qdialect.builder import Tensor
from qdialect.ir.dtypes import I16, I32, U8
from qdialect.ir.types import static
from qdialect.ops.products import ConvOp, MatmulOp, ProductOp
from qdialect.profiles import onnx
from qdialect.profiles.grid import Codes, Grid, are_bytes
from qdialect.profiles.litert.base import rescale_to
from qdialect.profiles.litert.products import fixed_point_product, ratio_of
from qdialect.profiles.xnnpack.base import XNNPACK, rescale_up_twice, where_delegated

_DEPTHWISE_LANES = 8


@XNNPACK.recipe("q.conv", "q.fully_connected")
def layer(
    op: ProductOp, x: Codes, w: Codes, bias: Tensor | None = None, *, out: Grid
) -> Tensor | None:
    """ONNX's float32 product, unless the node is left to one of LiteRT's kernels."""
    if op.litert_kernel is None and are_bytes(x, out):
        return onnx.product(op, x, w, bias, out=out)
    stated = op.litert_kernel
    kernel = _wide_kernel(op, x, w, bias, out) if stated is None else stated.data
    if kernel == "reference" or (kernel == "depthwise" and x.dtype == U8):
        return None
    total, ratio = op.accumulate(x, w, bias), ratio_of(op, x, w, out)
    codes = rescale_up_twice(out, total, ratio)
    [channels] = static(w.codes.shape[:1])
    if kernel == "gemm" or not channels % _DEPTHWISE_LANES:
        return codes
    # The channels that do not fill a vector are rounded as the reference does.
    is_in_vector = q.constant(np.arange(channels) < channels - channels % _DEPTHWISE_LANES)
    return q.select(is_in_vector, codes, rescale_to(out, total, ratio))


def _wide_kernel(op: ProductOp, x: Codes, w: Codes, bias: Tensor | None, out: Grid) -> str:
    """With 16-bit activations, LiteRT's matrix library serves the layers that sum in 32 bits."""
    zero_points = [grid.zero_point.constant for grid in (x, w, out)]
    is_symmetric = all(known is not None and not known.any() for known in zero_points)
    if isinstance(op, ConvOp):
        # A depthwise convolution has an int64 bias or none.
        sums_in_32_bits = bias is not None and bias.dtype == I32 and op.groups.value.data == 1
    else:
        sums_in_32_bits = bias is None or bias.dtype == I32
    is_gemm = x.dtype == I16 and w.bits <= 8 and is_symmetric and sums_in_32_bits
    return "gemm" if is_gemm else "reference"


@XNNPACK.recipe("q.matmul")
def matmul(
    op: MatmulOp, x: Codes, w: Codes, bias: Tensor | None = None, *, out: Grid
) -> Tensor | None:
    """ONNX's float32 product, if the second factor has no zero point."""
    if op.litert_kernel is not None or not are_bytes(x, w, out):
        return None
    return where_delegated(
        q.compare(w.zero_point, "eq", 0),
        lambda: onnx.product(op, x, w, bias, out=out),
        lambda: fixed_point_product(op, x, w, bias, out=out),
    )
