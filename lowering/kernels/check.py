"""The check of run-time scales."""

import math
from collections.abc import Sequence

import numpy as np
from xdsl.dialects.builtin import i32

from qdialect.lowering.kernels.kernel import Kernel
from qdialect.lowering.qk.views import Buffer, View, volume
from qdialect.lowering.vector.emitter import Index, Value, integer

BAD_SCALE = 1
"""What a program returns for a run-time scale that is not positive and finite."""


def emit_scale_check(kernel: Kernel, scales: View, status: Buffer) -> None:
    """Sets `status` by the contiguous `scales`. Positive floats are ordered like their bits."""
    stored, bits = kernel.parameter(scales.buffer), integer(8 * scales.dtype.itemsize)
    infinity = int(np.array(math.inf, scales.dtype).view(f"i{bits.size}"))

    def check(index: Index, worst: Sequence[Value]) -> Sequence[Value]:
        scale = stored.load(index + scales.offset).bitcast(bits)
        return [(scale - 1).compare("ult", infinity - 1).select(worst[0], BAD_SCALE)]

    count = kernel.extent(volume(scales.shape))
    kernel.parameter(status).store(0, kernel.fold(0, count, 1, [kernel.constant(0, i32)], check)[0])
