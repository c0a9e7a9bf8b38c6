"""Clamps, the absolute value, and the activations that are built from them."""

from qdialect import q
from qdialect.builder import Tensor
from qdialect.ir.dtypes import I16, I32, I64
from qdialect.ops.activations import LeakyReluOp
from qdialect.ops.profiled import ProfiledOp
from qdialect.profiles.fixed_point import divide_by_power, multiplier_and_shift
from qdialect.profiles.grid import Codes, Grid
from qdialect.profiles.litert.base import LITERT, MICRO, rescale_to, scale64
from qdialect.profiles.litert.quantization import quantize


@LITERT.recipe("q.clamp")
def clamp(op: ProfiledOp, x: Codes, low: Tensor, high: Tensor, *, out: Grid) -> Tensor:
    codes = x.codes if x.matches(out) else quantize(op, x, out=out)
    return q.clamp(codes, quantize(op, low, out=out), quantize(op, high, out=out))


@MICRO.recipe("q.clamp")
def relu6(op: ProfiledOp, x: Codes, low: Tensor, high: Tensor, *, out: Grid) -> Tensor | None:
    """This one kernel clamps on the input's grid, whatever the result's is."""
    if x.dtype != out.dtype or x.matches(out):
        return None
    is_relu6 = q.compare(low, "eq", 0) & q.compare(high, "eq", 6)
    unscaled = out.limit(clamp(op, x, low, high, out=x))
    return q.select(is_relu6, unscaled, clamp(op, x, low, high, out=out))


@LITERT.recipe("q.relu", "q.abs")
def rectify(op: ProfiledOp, x: Codes, *, out: Grid) -> Tensor:
    return rescale_to(out, op.on_reals(x.centered()), scale64(x) / scale64(out))


@LITERT.recipe("q.leaky_relu")
def leaky_relu(op: LeakyReluOp, x: Codes, *, out: Grid) -> Tensor:
    alpha, steps = op.alpha.value.data, x.centered()
    slope = scale64(x) * abs(alpha) / scale64(out)
    leaked = rescale_to(out, -steps if alpha < 0 else steps, slope)
    return q.select(steps < 0, leaked, rescale_to(out, steps, scale64(x) / scale64(out)))


@LITERT.recipe("q.prelu")
def prelu(op: ProfiledOp, x: Codes, slope: Codes, *, out: Grid) -> Tensor | None:
    if x.bits + slope.bits > 32:
        return None
    steps, wide = x.centered(I32), I32 if x.bits + slope.bits < 32 else I64
    products = x.centered(wide) * slope.centered(wide)
    leaked = rescale_to(out, products, scale64(x) * scale64(slope) / scale64(out))
    return q.select(steps < 0, leaked, rescale_to(out, steps, scale64(x) / scale64(out)))


@LITERT.recipe("q.hard_swish")
def hard_swish(op: ProfiledOp, x: Codes, *, out: Grid) -> Tensor | None:
    """`x` times a gate that rises from 0 at -3 to 1 at 3, all in 16 bits."""
    if x.bits > 8:
        return None
    fine, fine_scale = x.centered(I16) << 7, x.scale / 128
    multiplier, shift = _short_multiplier_and_shift(fine_scale / (3 / 2**15))
    # The last doubling comes after the product, where saturating it loses nothing.
    doublings = q.max(31 - shift, 0)
    last = q.min(doublings, 1)
    ramp = _multiply_short(q.requant(fine, 1 << (doublings - last), 0), multiplier)
    ramp = divide_by_power(q.requant(ramp, 1 << last, 0), q.max(shift - 31, 0))
    gate = (ramp + 2**15) >> 1
    multiplier, shift = _short_multiplier_and_shift(fine_scale / out.scale)
    gated = q.requant(gate, _multiply_short(fine, multiplier), 15, rounding="toward_zero", to=I32)
    return out.requant(gated, 2**31, shift, "half_away")


def _short_multiplier_and_shift(ratio: Tensor) -> tuple[Tensor, Tensor]:
    """`ratio` as `multiplier / 2^(shift - 16)`, with a multiplier of 15 bits."""
    multiplier, shift = multiplier_and_shift(ratio)
    return q.requant(multiplier, 1, 16, rounding="half_up", to=I16).to(I64), shift


def _multiply_short(a: Tensor, b: Tensor) -> Tensor:
    return q.requant(a, b, 15, rounding="half_up", to=I16)
