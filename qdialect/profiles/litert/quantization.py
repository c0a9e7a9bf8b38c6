"""From floats to codes, and from one grid to another."""

from qdialect.builder import Tensor
from qdialect.ops.profiled import ProfiledOp
from qdialect.profiles.grid import Codes, Grid
from qdialect.profiles.litert.base import LITERT, rescale_to, scale64


@LITERT.recipe("q.quantize")
def quantize(op: ProfiledOp, x: Tensor | Codes, *, out: Grid) -> Tensor:
    if isinstance(x, Codes):
        return rescale_to(out, x.centered(), scale64(x) / scale64(out))
    return out.round(x / out.scale, "half_away")
