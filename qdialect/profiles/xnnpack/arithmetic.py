"""Sums and products of two tensors."""

from qdialect import q
from qdialect.builder import Tensor
from qdialect.ir.dtypes import F32, F64, I32, I64
from qdialect.ops.profiled import ProfiledOp
from qdialect.profiles.grid import Codes, Grid, are_bytes
from qdialect.profiles.litert import arithmetic as reference
from qdialect.profiles.xnnpack import ranges
from qdialect.profiles.xnnpack.base import XNNPACK, where_delegated


@XNNPACK.recipe("q.add", "q.sub")
def add(op: ProfiledOp, a: Codes, b: Codes, *, out: Grid) -> Tensor | None:
    if not are_bytes(a, b, out):
        return None
    return where_delegated(
        ranges.fits_sum(a.scale / out.scale) & ranges.fits_sum(b.scale / out.scale),
        lambda: _weighted_sum(op, a, b, out),
        lambda: reference.add(op, a, b, out=out),
    )


def _weighted_sum(op: ProfiledOp, a: Codes, b: Codes, out: Grid) -> Tensor:
    """The greater weight has 21 bits, and there is one rounding."""
    ratios = [(x.scale / out.scale).to(F64) for x in (a, b)]
    exponent = (q.bitcast(q.max(*ratios), I64) >> 52) - 1023
    shift = 20 - exponent
    power = q.bitcast((shift + 1023) << 52, F64)
    weights = (q.cast(ratio * power, I32, rounding="half_even") for ratio in ratios)
    terms = (x.centered(I32) * weight for x, weight in zip((a, b), weights))
    return out.requant(op.on_reals(*terms), 1, shift, "half_up")


@XNNPACK.recipe("q.mul")
def mul(op: ProfiledOp, a: Codes, b: Codes, *, out: Grid) -> Tensor | None:
    if not are_bytes(a, b, out):
        return None
    ratio = a.scale * b.scale / out.scale
    return where_delegated(
        ranges.fits_product(ratio),
        lambda: out.round(a.centered().to(F32) * b.centered().to(F32) * ratio, "half_even"),
        lambda: reference.mul(op, a, b, out=out),
    )
