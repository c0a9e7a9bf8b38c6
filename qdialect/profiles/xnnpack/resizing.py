"""Bilinear resizing."""

import numpy as np

from qdialect.builder import Tensor
from qdialect.ir.dtypes import F32, I64
from qdialect.ir.types import static
from qdialect.ops.resizing import ResizeBilinearOp
from qdialect.profiles.grid import Codes, Grid, are_bytes
from qdialect.profiles.litert.resizing import AXES, Places, blended, resize_bilinear
from qdialect.profiles.xnnpack.base import XNNPACK

_BITS = 11


@XNNPACK.recipe("q.resize_bilinear")
def with_rounded_weights(op: ResizeBilinearOp, x: Codes, *, out: Grid) -> Tensor | None:
    """The coordinates are floats, and their fractions are rounded to 11 bits."""
    if not are_bytes(x, out) or not x.matches(out) or x.varies:
        return resize_bilinear(op, x, out=out)
    return blended(x, [_places(op, x.codes, axis) for axis in AXES], out, "half_up")


def _places(op: ResizeBilinearOp, x: Tensor, axis: int) -> Places:
    given, wanted = np.array(op.spans(x, axis), F32)
    step, [size] = given / wanted, static(x.shape[axis : axis + 1])
    first = 0.5 * step - 0.5 if op.has_half_pixels else 0
    coordinates = (np.arange(op.count(axis), dtype=F32) * step + first).clip(-0.5, size)
    return Places(np.rint(coordinates.astype(float) * 2**_BITS).astype(I64), _BITS)
