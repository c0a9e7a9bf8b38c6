"""Float32 sums that round after each term, as a runtime's plain loop does.

`q.reduce_sum` rounds only once, so such a sum is spelled out with an op for each term.
"""

from functools import reduce

import numpy as np

from qdialect import q
from qdialect.builder import Tensor
from qdialect.ir.types import static
from qdialect.ops.pooling import PoolOp

MAX_TERMS = 4096
"""The longest sum that is worth spelling out. Each term takes some milliseconds to compile."""


def parts_along(x: Tensor, axis: int) -> list[Tensor]:
    """The slices of `x` that have size 1 along `axis`."""
    [count] = static(x.shape[axis : axis + 1])
    return [x[(*[slice(None)] * axis, slice(i, i + 1))] for i in range(count)]


def sum_in_order(x: Tensor, axis: int) -> Tensor:
    """The sum along `axis`, which stays with size 1."""
    return reduce(q.add, parts_along(x, axis))


def taps_of(windows: Tensor, window: tuple[int, ...]) -> list[Tensor]:
    """What each tap of `q.windows` reads, as [batch, places..., channels], row by row."""
    leading = len(window) + 1
    shape = [*windows.shape[:leading], windows.shape[-1]]
    places = [slice(None)] * leading
    taps = (windows[(*places, *(slice(i, i + 1) for i in tap))] for tap in np.ndindex(*window))
    return [q.reshape(tap, shape) for tap in taps]


def window_sums_in_order(op: PoolOp, x: Tensor) -> Tensor:
    window = op.window.get_values()
    return reduce(q.add, taps_of(op.build_windows(x, window, 0), window))
