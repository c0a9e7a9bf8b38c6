"""What convolutions and pools share."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qdialect import q
from qdialect.builder import Tensor
from qdialect.ir.dtypes import I32
from qdialect.passes.tosa.importing.source import Source, error_if

_HARMLESS_PADDING = 32
_MOST_PLACES = 1 << 22


@dataclass
class Sliding:
    """An input and the windows that slide over it. Each list has a value for each spatial axis."""

    x: Tensor
    window: list[int]
    strides: list[int]
    dilations: list[int]
    padding: list[int]

    def skip_padding(self, axis: int, fill: int) -> Tensor | None:
        """Lays the windows along a spatial axis end to end, if that is shorter than padding it.

        TOSA lets a few elements have thousands of padding on each side. Taps that meet only padding
        are dropped, and the result is the indices of the others, or `None` if nothing has changed.
        """
        size, taps, stride = self.x.shape[axis + 1], self.window[axis], self.strides[axis]
        before, after = self.padding[axis :: len(self.window)]
        if size is None or before + after <= max(size, _HARMLESS_PADDING):
            return None
        padded, dilation = before + size + after, self.dilations[axis]
        outputs = (padded - (taps - 1) * dilation - 1) // stride + 1
        if outputs * taps > _MOST_PLACES:
            return None
        places = np.add.outer(np.arange(outputs) * stride, np.arange(taps) * dilation) - before
        places[(places < 0) | (places >= size)] = size
        kept = np.flatnonzero((places < size).any(0)).tolist() or [0]
        if outputs * len(kept) >= padded:
            return None
        at_end = [int(a == axis + 1) for a in range(len(self.x.shape))]
        filled = q.pad(self.x, [0] * len(at_end), at_end, fill)
        self.x = q.gather(filled, q.constant(places[:, kept].ravel(), I32), axis=axis + 1)
        self.window[axis] = self.strides[axis] = len(kept)
        self.dilations[axis], self.padding[axis :: len(self.window)] = 1, [0, 0]
        return q.constant(kept, I32)


def read_padding(op: Source, axes: int) -> list[int]:
    """The amounts before each axis, then those after. TOSA lists them axis by axis."""
    amounts = op.integers("pad", 2 * axes, 0)
    return amounts[::2] + amounts[1::2]


def check_tiling(
    x: Tensor, reaches: Sequence[int], strides: Sequence[int], padding: Sequence[int]
) -> None:
    """The last window must end where the padded input does."""
    for axis, (size, reach, stride) in enumerate(zip(x.shape[1:], reaches, strides)):
        if size is not None:
            room = size + sum(padding[axis :: len(strides)]) - reach
            error_if(room < 0, f"the window is larger than axis {axis + 1}")
            error_if(
                room % stride,
                f"along axis {axis + 1} the window has {room} steps to go, which the stride of "
                f"{stride} does not divide",
            )


def check_accumulator(op: Source, integer_type: str) -> None:
    """Floats sum in f64 here, which is at least as precise as any `acc_type` asks."""
    floats = ["f32", "f16"] if op.result_type == "f16" else ["f32"]
    allowed, stated = floats if op.has_floats else [integer_type], op.op.properties["acc_type"]
    error_if(str(stated) not in allowed, f"`acc_type` must be {' or '.join(allowed)}, not {stated}")
