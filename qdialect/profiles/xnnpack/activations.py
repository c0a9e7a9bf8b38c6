"""Clamps and the activation functions."""

from qdialect import q
from qdialect.builder import Tensor
from qdialect.ir.dtypes import F32, F64, I16
from qdialect.ops.activations import LeakyReluOp
from qdialect.ops.profiled import ProfiledOp
from qdialect.profiles.grid import Codes, Grid, are_bytes
from qdialect.profiles.litert import rectifiers, short_functions, transcendental
from qdialect.profiles.xnnpack import ranges
from qdialect.profiles.xnnpack.base import XNNPACK, in_256ths, where_delegated


@XNNPACK.recipe("q.clamp")
def clamp(op: ProfiledOp, x: Codes, low: Tensor, high: Tensor, *, out: Grid) -> Tensor | None:
    """A fused activation, which keeps the grid. The zero point is inside each bound's rounding."""
    if not are_bytes(x, out) or x.dtype != out.dtype:
        return None
    bounds = (out.round_codes(bound / out.scale + out.offset, "half_even") for bound in (low, high))
    return where_delegated(
        q.compare(x.scale, "eq", out.scale) & q.compare(x.zero_point, "eq", out.zero_point),
        lambda: q.clamp(x.codes, *bounds),
        lambda: rectifiers.clamp(op, x, low, high, out=out),
    )


@XNNPACK.recipe("q.leaky_relu")
def leaky_relu(op: LeakyReluOp, x: Codes, *, out: Grid) -> Tensor | None:
    """Each of the two slopes is a whole number of 256ths."""
    if not are_bytes(x, out):
        return None
    slope = x.scale / out.scale
    leak = slope * op.alpha.value.data

    def delegated() -> Tensor:
        steps = x.centered()
        leaked, passed = (out.requant(steps, in_256ths(s), 8, "half_up") for s in (leak, slope))
        return q.select(steps < 0, leaked, passed)

    return where_delegated(
        ranges.fits_conversion(slope) & ranges.fits_conversion(abs(leak)) & (leak >= 2.0**-8 - 128),
        delegated,
        lambda: rectifiers.leaky_relu(op, x, out=out),
    )


@XNNPACK.recipe("q.sigmoid", "q.tanh", "q.elu")
def float_table(op: ProfiledOp, x: Codes, *, out: Grid) -> Tensor | None:
    if x.dtype == I16:
        return _of_shorts(op, x, out)
    if not are_bytes(x, out):
        return None
    reals = op.on_reals(x.real().to(F64)).to(F32)
    return out.round_codes(reals * (1 / out.scale) + out.offset, "half_even")


def _of_shorts(op: ProfiledOp, x: Codes, out: Grid) -> Tensor | None:
    """LiteRT's optimized kernels use gemmlowp for the scales that its steps take."""
    if op.name == "q.elu":
        return None
    is_tanh = op.name == "q.tanh"
    scale = transcendental.scale_for_table(x, out, is_tanh=is_tanh)
    if scale is None or scale not in transcendental.whole_scales(is_tanh=is_tanh):
        return (transcendental.tanh if is_tanh else transcendental.sigmoid)(op, x, out=out)
    codes = q.requant(x.codes, int(scale * 2**12), 0)
    table = short_functions.tanh(3) if is_tanh else short_functions.sigmoid()
    return out.limit(q.table(codes, table))
