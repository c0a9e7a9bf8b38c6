"""Bilinear resizing of images laid out as [batch, height, width, channels]."""

from collections.abc import Sequence

import numpy as np
from xdsl.dialects.builtin import I64, DenseArrayBase, StringAttr
from xdsl.irdl import prop_def

from qdialect.builder import Input, Tensor, emit
from qdialect.ir.attributes import check_known
from qdialect.ir.dtypes import F32, Array
from qdialect.ir.errors import require
from qdialect.ir.limits import check_table
from qdialect.ir.types import Shape, static
from qdialect.ops.base import ResultType
from qdialect.ops.elementwise import RealOp, check_scales_fit
from qdialect.ops.formulas.sampling import interpolate
from qdialect.ops.profiled import OneInputOp
from qdialect.ops.registration import register_op

__all__ = ["ResizeBilinearOp", "resize_bilinear"]

ALIGNMENTS = ("asymmetric", "half_pixel", "align_corners")


@register_op
class ResizeBilinearOp(OneInputOp, RealOp):
    """The image `x[batch, height, width, channels]` with the height and width in `size`.

    Along an axis that grows from `n` to `m`, result `i` lies at the input's coordinate `i * n / m`
    if `alignment` is "asymmetric", at `(i + 1/2) * n / m - 1/2` if it is "half_pixel", and at
    `i * (n - 1) / (m - 1)` if it is "align_corners". That is worked out in f32. Between the
    neighbours `a` and `b` the result is `a + (b - a) * fraction`, first along the width and then
    along the height. A neighbour beyond the edge is the element at the edge.
    """

    name = "q.resize_bilinear"
    size = prop_def(DenseArrayBase[I64])
    alignment = prop_def(StringAttr, default_value=StringAttr("asymmetric"))

    def __init__(
        self,
        input: Input,
        result_type: ResultType = None,
        *,
        size: Sequence[int],
        alignment: str = "asymmetric",
        profile: str | None = None,
    ) -> None:
        self.initialize([input], result_type, size=size, alignment=alignment, profile=profile)

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        check_known("alignment", self.alignment.data, ALIGNMENTS)
        x, size = shapes[0], self.size.get_values()
        require(len(x) == 4 and 0 not in x[1:3], "the input must have 4 axes, and some pixels")
        require(len(size) == 2 and min(size) > 0, "the size must be a positive height and width")
        check_table(max(size))
        return check_scales_fit(self, shapes, (x[0], *size, x[3]))

    @property
    def has_half_pixels(self) -> bool:
        return self.alignment.data == "half_pixel"

    def count(self, axis: int) -> int:
        """The result's size along axis 1 or 2."""
        return int(self.size.get_values()[axis - 1])

    def spans(self, x: Tensor, axis: int) -> tuple[int, int]:
        """Two lengths, of the input and of the result, whose ratio is the step between results."""
        [given], wanted = static(x.shape[axis : axis + 1]), self.count(axis)
        between_corners = self.alignment.data == "align_corners" and wanted > 1
        return (given - 1, wanted - 1) if between_corners else (given, wanted)

    def coordinates(self, x: Tensor, axis: int) -> Array:
        given, wanted = np.array(self.spans(x, axis), F32)
        offset = np.float32(0.5 if self.has_half_pixels else 0)
        return np.asarray(
            (np.arange(self.count(axis), dtype=F32) + offset) * (given / wanted) - offset
        )

    def formula(self, x: Tensor) -> Tensor:
        for axis in (2, 1):
            coordinates = self.coordinates(x, axis)
            lower = np.floor(coordinates)
            fractions = (coordinates - lower).astype(x.dtype)
            x = interpolate(x, axis, lower.astype(int), fractions, lambda a, b, t: a + (b - a) * t)
        return x


def resize_bilinear(
    x: Input,
    size: Sequence[int],
    *,
    alignment: str = "asymmetric",
    to: ResultType = None,
    profile: str | None = None,
) -> Tensor:
    """Builds `q.resize_bilinear` on `x[batch, height, width, channels]`."""
    return emit(ResizeBilinearOp(x, to, size=size, alignment=alignment, profile=profile))
