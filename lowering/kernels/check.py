"""The check of run-time scales."""

import math
from collections.abc import Sequence

import numpy as np
from xdsl.dialects.builtin import i1

from qdialect.lowering.kernels.kernel import Kernel
from qdialect.lowering.qk.views import View, volume
from qdialect.lowering.status import SCALE_IS_BAD
from qdialect.lowering.vector.emitter import Index, Value, integer


def emit_scale_check(kernel: Kernel, scales: View) -> None:
    """The `scales` are contiguous. Positive floats are ordered like their bits."""
    stored, bits = kernel.parameter(scales.buffer), integer(8 * scales.dtype.itemsize)
    infinity = int(np.array(math.inf, scales.dtype).view(f"i{bits.size}"))

    def check(index: Index, any_bad: Sequence[Value]) -> Sequence[Value]:
        scale = stored.load(index + kernel.extent(scales.offset)).bitcast(bits)
        return [any_bad[0] | (scale - 1).compare("uge", infinity - 1)]

    count = kernel.extent(volume(scales.shape))
    [is_bad] = kernel.fold(0, count, 1, [kernel.constant(0, i1)], check)
    kernel.fail(is_bad, SCALE_IS_BAD)
