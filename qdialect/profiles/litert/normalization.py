"""L2 normalization."""

from qdialect import q
from qdialect.builder import Tensor
from qdialect.ir.dtypes import I8, I32, I64
from qdialect.ops.normalization import L2NormalizeOp
from qdialect.profiles.fixed_point import ONE, reciprocal_root
from qdialect.profiles.grid import Codes, Grid
from qdialect.profiles.litert.base import LITERT


@LITERT.recipe("q.l2_normalize")
def l2_normalize(op: L2NormalizeOp, x: Codes, *, out: Grid) -> Tensor | None:
    """The runtimes refuse a result that is not in 128ths, around the middle of its type."""
    scale = out.scale.constant
    if x.bits != 8 or x.dtype != out.dtype or x.varies or scale is None or (scale != 2**-7).any():
        return None
    steps = x.centered(I32)
    total = q.reduce_sum(steps * steps, op.axis.value.data, keep_axes=True, to=I64)
    multiplier, shift = reciprocal_root(q.clamp(total, 1, ONE).to(I32))
    if x.dtype == I8:
        return out.requant(steps, multiplier, shift - 7, "double")
    return out.requant(steps << 7, multiplier, shift, "double")
