"""Lays weights out in the order in which a kernel reads them."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
from xdsl.ir import Operation

from qdialect.ir.dtypes import DType
from qdialect.lowering.kernels.elementwise import emit_copy, emit_map
from qdialect.lowering.qk.views import Buffer, View, numbers
from qdialect.lowering.scheduling.schedule import Schedule, constant_view
from qdialect.lowering.vector.lanes import splat


@dataclass(frozen=True)
class Packing:
    """Pad with zeros at the end of each axis, split some axes, then permute them."""

    padded: Sequence[int]
    split: Sequence[int]
    permutation: Sequence[int]
    shape: Sequence[int]
    dtype: DType
    """For constant weights. Others keep their type."""

    def apply(self, schedule: Schedule, weights: View, origin: Operation) -> View:
        """Packs constants now, and other weights by two steps at each call."""
        sizes = numbers(weights.shape)
        if (array := weights.constant) is not None:
            padded = np.pad(array, [(0, full - size) for full, size in zip(self.padded, sizes)])
            moved = padded.reshape(self.split).transpose(self.permutation)
            return constant_view(moved.reshape(self.shape).astype(self.dtype))
        staged, packed = (Buffer(weights.dtype, prod(self.padded)) for _ in range(2))
        whole, zero = View.whole(staged, self.padded), np.zeros((), weights.dtype)
        if prod(self.padded):
            with schedule.kernel("pack", origin, prod(self.padded), is_shared=False) as kernel:
                emit_map(kernel, [], [whole], 8, lambda _, __, n: [splat(kernel, zero, n)])
                emit_copy(kernel, weights, whole.slice([slice(size) for size in sizes]))
        source = View.whole(staged, self.split).pick(self.permutation)
        schedule.copy(source, View.whole(packed, source.shape), origin)
        return View.whole(packed, self.shape)
