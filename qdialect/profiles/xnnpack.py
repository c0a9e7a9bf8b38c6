"""XNNPACK's 8-bit kernels, as LiteRT 2.4.1 runs them by default on x86-64."""

from qdialect import q
from qdialect.builder import Tensor
from qdialect.dtypes import F32, F64, I32, I64, U8
from qdialect.ops.base import ProfiledOp
from qdialect.ops.products import ConvOp, ProductOp
from qdialect.profiles import onnx
from qdialect.profiles.fixed_point import multiplier_and_shift
from qdialect.profiles.grid import Codes, Grid, are_bytes
from qdialect.profiles.profile import register_profile

XNNPACK = register_profile("xnnpack", inherits="litert")
XNNPACK.share("litert", "q.conv")


@XNNPACK.recipe("q.add", "q.sub")
def add(op: ProfiledOp, a: Codes, b: Codes, *, out: Grid) -> Tensor | None:
    """One weighted sum, whose greater weight has 21 bits, and one rounding."""
    if not are_bytes(a, b, out):
        return None
    # The bound keeps the shift from going negative; such a ratio saturates as it is.
    ratios = [q.min(x.scale / out.scale, 2.0**20).to(F64) for x in (a, b)]
    exponent = (q.bitcast(q.max(*ratios), I64) >> 52) - 1023
    shift = q.min(20 - exponent, 62)
    power = q.bitcast(shift + 1023 << 52, F64)
    weights = (q.cast(ratio * power, I32, rounding="half_even") for ratio in ratios)
    terms = (x.centered(I32) * weight for x, weight in zip((a, b), weights))
    return out.requant(op.on_reals(*terms), 1, shift, "half_up")


@XNNPACK.recipe("q.mul")
def mul(op: ProfiledOp, a: Codes, b: Codes, *, out: Grid) -> Tensor | None:
    if not are_bytes(a, b, out):
        return None
    product = a.centered().to(F32) * b.centered().to(F32)
    return out.round(product * (a.scale * b.scale / out.scale), "half_even")


@XNNPACK.recipe("q.conv", "q.fully_connected")
def product(
    op: ProductOp, x: Codes, w: Codes, bias: Tensor | None = None, *, out: Grid
) -> Tensor | None:
    """ONNX's float32 product. A uint8 depthwise convolution rounds as the reference does."""
    is_depthwise = isinstance(op, ConvOp) and op.groups.value.data > 1 == w.codes.shape[-1]
    if not are_bytes(x, out) or (is_depthwise and x.dtype == U8):
        return None
    return onnx.product(op, x, w, bias, out=out)


@XNNPACK.recipe("q.quantize")
def quantize(op: ProfiledOp, x: Tensor | Codes, *, out: Grid) -> Tensor | None:
    if not isinstance(x, Codes):
        return out.round(x * (1 / out.scale), "half_even") if are_bytes(out) else None
    if not are_bytes(x, out):
        return None
    if x.dtype == out.dtype:
        multiplier = q.cast(256 * (x.scale / out.scale), I32, rounding="half_even")
        return out.requant(x.centered(), multiplier, 8, "half_up")
    # A change of signedness is left to LiteRT's optimized kernel, which rounds up twice.
    multiplier, shift = multiplier_and_shift(x.scale.to(F64) / out.scale.to(F64))
    first = q.min(shift, 31)
    high = q.requant(x.centered(), multiplier, first, rounding="half_up", to=I32)
    return out.requant(high, 1, shift - first, "half_up")


@XNNPACK.recipe("q.clamp")
def clamp(op: ProfiledOp, x: Codes, low: Tensor, high: Tensor, *, out: Grid) -> Tensor | None:
    """A fused activation. The zero point is inside the rounding of its bounds."""
    codes = x.codes if x.matches(out) else quantize(op, x, out=out)
    if codes is None or not are_bytes(out):
        return None
    bounds = (out.round_codes(bound / out.scale + out.offset, "half_even") for bound in (low, high))
    return q.clamp(codes, *bounds)


@XNNPACK.recipe("q.sigmoid", "q.tanh")
def through_reals(op: ProfiledOp, x: Codes, *, out: Grid) -> Tensor | None:
    if not are_bytes(x, out):
        return None
    return out.round_codes(op.on_reals(x.real()) * (1 / out.scale) + out.offset, "half_even")
