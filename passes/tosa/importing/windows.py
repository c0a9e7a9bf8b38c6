"""What convolutions and pools share."""

from collections.abc import Sequence

from qdialect.builder import Tensor
from qdialect.passes.tosa.importing.source import Source, error_if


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
