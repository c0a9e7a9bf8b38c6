"""`tosa.resize`, one axis after the other."""

import numpy as np

from qdialect import q
from qdialect.builder import Tensor
from qdialect.ir.dtypes import F32, I32, Array
from qdialect.ir.types import static
from qdialect.passes.tosa.importing.source import FLOATS, Source, check_rank, converts, error_if

_LARGEST_SIZE = 16383
_LARGEST_NUMERATOR = 2048


@converts("resize")
def _resize(
    op: Source, x: Tensor, scale: list[int], offsets: list[int], borders: list[int]
) -> Tensor:
    """A bilinear integer result is not divided: its unit is `1 / (scale_y_n * scale_x_n)`."""
    is_bilinear = op.word("mode") == "BILINEAR"
    integers = ("i8 i32", "i16 i48") if is_bilinear else ("i8 i8", "i16 i16")
    op.check_types(*integers, *(f"{name} {name}" for name in FLOATS))
    check_rank(x, 4, "the input")
    error_if(
        (len(scale), len(offsets), len(borders)) != (4, 2, 2),
        "needs 4 values for the scale, 2 for the offset and 2 for the border",
    )
    working = F32 if op.has_floats else op.dtype
    axes = zip((1, 2), static(x.shape[1:3]), scale[::2], scale[1::2], offsets, borders)
    for axis, size, unit, step, offset, border in axes:
        whole, fraction = np.divmod(_positions(size, unit, step, offset, border), unit)
        if not is_bilinear:
            x = _take(x, whole + (2 * fraction >= unit), axis)
            continue
        fraction = fraction.reshape(-1, *[1] * (3 - axis))
        weights = np.array([unit - fraction, fraction])
        near, far = (weights / unit if op.has_floats else weights).astype(working)
        x = _take(x, whole, axis).to(working) * near + _take(x, whole + 1, axis).to(working) * far
    return x.to(op.dtype)


def _positions(size: int, unit: int, step: int, offset: int, border: int) -> Array:
    """Where in the input each output lies, in steps of `1 / unit` of an element."""
    error_if(unit < 1 or step < 1, f"the scale {unit}/{step} must be positive")
    error_if(unit > _LARGEST_NUMERATOR, f"a scale's numerator may be at most {_LARGEST_NUMERATOR}")
    error_if(step >= 16 * unit, f"the scale {unit}/{step} must be greater than 1/16")
    error_if(
        not -unit <= offset < 16 * unit, f"the offset must lie from {-unit} to {16 * unit - 1}"
    )
    error_if(
        not -16 * unit <= border < unit, f"the border must lie from {-16 * unit} to {unit - 1}"
    )
    span = (size - 1) * unit - offset + border
    error_if(span < 0, "the offset and the border leave no output")
    error_if(span % step, f"the outputs span {span}, which the denominator {step} does not divide")
    count = span // step + 1
    error_if(
        max(size, count) > _LARGEST_SIZE, f"an image may be at most {_LARGEST_SIZE} wide or high"
    )
    return np.arange(count) * step + offset


def _take(x: Tensor, indices: Array, axis: int) -> Tensor:
    """Beyond its edges, an image repeats them."""
    [size] = static(x.shape[axis : axis + 1])
    return q.gather(x, q.constant(indices.clip(0, size - 1).astype(I32)), axis=axis)
