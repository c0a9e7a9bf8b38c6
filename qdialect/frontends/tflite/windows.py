"""Where a window goes on an image, and the pooling operators."""

from collections.abc import Sequence
from typing import Any

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends.tflite.activations import activated
from qdialect.frontends.tflite.kernels import check_activations, check_not_hybrid, check_plain
from qdialect.frontends.tflite.nodes import Operator, converts
from qdialect.ir.errors import Error
from qdialect.ir.types import static


def placement(
    op: Operator, x: Tensor, window: Sequence[int], dilations: Sequence[int] = (1, 1)
) -> dict[str, Any]:
    """The operator's strides and padding, as `q.conv` and the pools take them."""
    if len(x.shape) != 4:
        raise Error(f"the input must have 4 axes, not {len(x.shape)}")
    reach = [(taps - 1) * dilation + 1 for taps, dilation in zip(window, dilations)]
    strides, padding = strides_and_padding(op, x.shape[1:3], reach)
    return {"strides": strides, "padding": padding}


def strides_and_padding(
    op: Operator, sizes: Sequence[int | None], reach: Sequence[int]
) -> tuple[list[int], list[int]]:
    """For a window that spans `reach`. The padding lists the amounts before, then those after."""
    strides = [op.options["stride_h"], op.options["stride_w"]]
    if min(strides) < 1:
        raise Error(f"the strides {strides} must be positive")
    if (padding := op.options["padding"]) == "VALID":
        return strides, [0] * 4
    if padding != "SAME":
        raise Error(f"the padding cannot be of the kind {padding}")
    if None in sizes:
        raise Error("SAME padding needs a known height and width")
    totals = [
        max(0, (size - 1) // stride * stride + span - size)
        for size, stride, span in zip(static(tuple(sizes)), strides, reach)
    ]
    before = [total // 2 for total in totals]
    return strides, [*before, *(total - first for total, first in zip(totals, before))]


@converts("AVERAGE_POOL_2D", "MAX_POOL_2D", inputs=1)
def pool(op: Operator, x: Tensor) -> Tensor:
    """Quantized or float32."""
    check_not_hybrid(op, x)
    check_activations(op, x)
    build: Any = q.max_pool if op.name == "MAX_POOL_2D" else q.average_pool
    window = [op.options["filter_height"], op.options["filter_width"]]
    return activated(op, build(x, window, to=op.to, profile=op.profile, **placement(op, x, window)))


@converts("L2_POOL_2D", inputs=1)
def l2_pool(op: Operator, x: Tensor) -> Tensor:
    """Float32."""
    check_plain(op, x)
    window = [op.options["filter_height"], op.options["filter_width"]]
    return activated(op, q.sqrt(q.average_pool(x * x, window, **placement(op, x, window))))
