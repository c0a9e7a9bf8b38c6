"""From floats to codes, and from one grid to another."""

from qdialect.builder import Tensor
from qdialect.ir.dtypes import F32, I16
from qdialect.ops.profiled import ProfiledOp
from qdialect.profiles.grid import Codes, Grid, are_bytes
from qdialect.profiles.litert.base import scale64
from qdialect.profiles.xnnpack import ranges
from qdialect.profiles.xnnpack.base import XNNPACK, in_256ths, rescale_up_twice, where_delegated


@XNNPACK.recipe("q.quantize")
def quantize(op: ProfiledOp, x: Tensor | Codes, *, out: Grid) -> Tensor | None:
    if out.varies:
        return None
    if not isinstance(x, Codes):
        is_vectorized = are_bytes(out) or (out.dtype == I16 and x.dtype == F32)
        return out.round(x * (1 / out.scale), "half_even") if is_vectorized else None
    if not are_bytes(x, out):
        return None

    def optimized() -> Tensor:
        return rescale_up_twice(out, x.centered(), scale64(x) / scale64(out))

    def delegated() -> Tensor:
        return out.requant(x.centered(), in_256ths(x.scale / out.scale), 8, "half_up")

    # XNNPACK does not change the signedness.
    fits = ranges.fits_conversion(x.scale / out.scale) & (x.dtype == out.dtype)
    codes = where_delegated(fits, delegated, optimized)
    return optimized() if codes is None else codes
