"""The mean and softmax."""

from qdialect import q
from qdialect.builder import Tensor
from qdialect.ir.dtypes import F32, F64, I16, I32, U8
from qdialect.ir.types import static
from qdialect.ops.normalization import LogSoftmaxOp, SoftmaxOp
from qdialect.ops.reductions import MeanOp
from qdialect.profiles.grid import Codes, Grid, are_bytes
from qdialect.profiles.litert import softmax as reference
from qdialect.profiles.ordered import sum_in_order
from qdialect.profiles.xnnpack.base import XNNPACK

MAX_SOFTMAX_ROW = 4096
"""A sum in order takes two ops for each term, so a longer row takes too long to compile."""


@XNNPACK.recipe("q.mean")
def mean(op: MeanOp, x: Codes, *, out: Grid) -> Tensor | None:
    """The sum of the stored codes times one float, plus another that holds both zero points."""
    count = op.count(x.codes)
    is_sum = x.dtype == I32 and count == 1
    if x.varies or not count or x.scale.dtype != F32:
        return None
    if not (op.reduced and are_bytes(out) and (is_sum or are_bytes(x))):
        # LiteRT's optimized kernels take over. Its MEAN is the reference's, but its SUM is not.
        if not is_sum:
            return None
        ratio = x.scale / out.scale
        return out.round(x.codes.to(F32) * ratio - x.offset * ratio, "half_away")
    total = q.reduce_sum(x.codes, op.reduced, keep_axes=True, to=I32)
    ratio = x.scale / out.scale * (1 / q.constant(count, F32))
    offset = out.offset - x.offset * count * ratio
    return out.round_codes(total.to(F32) * ratio + offset, "half_even")


@XNNPACK.recipe("q.softmax")
def softmax(op: SoftmaxOp, x: Codes, *, out: Grid) -> Tensor | None:
    """LiteRT's optimized kernel: float32 exponentials from a table, summed in order."""
    if x.dtype == I16:
        return reference.softmax(op, x, out=out)
    axis = op.axis.value.data
    [length] = static(x.codes.shape[axis : axis + 1])
    if not are_bytes(x) or x.varies or out.bits > 16 or not 0 < length <= MAX_SOFTMAX_ROW:
        return None
    grown, total = _exponentials(x, axis, op.beta.value.data)
    steps = grown * (1 / (total * out.scale))
    if out.dtype == U8:
        return out.round_codes(steps + 0.5, "toward_zero")
    return out.round(steps, "half_away")


@XNNPACK.recipe("q.log_softmax")
def log_softmax(op: LogSoftmaxOp, x: Codes, *, out: Grid) -> Tensor | None:
    """The same sum. Its logarithm and the greatest code make one offset for the stored codes."""
    axis = op.axis.value.data
    [length] = static(x.codes.shape[axis : axis + 1])
    if not are_bytes(x, out) or x.varies or not 0 < length <= MAX_SOFTMAX_ROW:
        return None
    logarithm = q.log(_exponentials(x, axis, 1.0)[1].to(F64)).to(F32)
    greatest = q.reduce_max(x.codes, axis, keep_axes=True).to(F32)
    offset = (x.scale * greatest + logarithm) / out.scale
    return out.round(x.scale / out.scale * x.codes.to(F32) - offset, "half_even")


def _exponentials(x: Codes, axis: int, beta: float) -> tuple[Tensor, Tensor]:
    """Those of the gaps below the greatest code, and their sum."""
    gaps, factor = reference.below_greatest(x, axis), -x.scale * beta
    # Going through float64 rounds correctly, as the C library nearly always does.
    grown = reference.of_gaps(
        lambda gap: q.exp((gap.to(F32) * factor).to(F64)).to(F32), gaps, factor
    )
    return grown, sum_in_order(grown, axis)
