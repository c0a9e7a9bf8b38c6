"""Convolutions and matrix products."""

import numpy as np

from qdialect import q
from qdialect.builder import Tensor
from qdialect.dtypes import I16, I32
from qdialect.errors import Error
from qdialect.frontends.tflite.activations import activated
from qdialect.frontends.tflite.reader import Operator, check_not_hybrid, converts, folded
from qdialect.frontends.tflite.windows import placement
from qdialect.types import static

_FOR_HYBRIDS = "asymmetric_quantize_inputs"


@converts("CONV_2D", "DEPTHWISE_CONV_2D", inputs=2, optional=1)
def conv(op: Operator, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    check_not_hybrid(op, x, w)
    if len(x.shape) != 4 or len(w.shape) != 4 or not x.shape[-1] or not all(w.shape):
        raise Error("the input and the weights need 4 axes, and a known number of channels")
    if op.name == "DEPTHWISE_CONV_2D":
        op.options.ignore("depth_multiplier")  # LiteRT too works it out from the shapes.
        w = folded(q.transpose(w, [3, 1, 2, 0]))
    _, *window, channels = static(w.shape)
    dilations = [op.options["dilation_h_factor"], op.options["dilation_w_factor"]]
    result = q.conv(
        x,
        w,
        *_bias(op, x, w, bias),
        dilations=dilations,
        groups=x.shape[-1] // channels,
        to=op.to,
        profile=op.profile,
        **placement(op, x, window, dilations),
    )
    return activated(op, result)


@converts("FULLY_CONNECTED", inputs=2, optional=1)
def fully_connected(op: Operator, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    check_not_hybrid(op, x, w)
    if op.options["weights_format"] != "DEFAULT":
        raise Error("shuffled weights are not supported")
    if len(w.shape) != 2:
        raise Error(f"the weights must have 2 axes, not {len(w.shape)}")
    op.options.ignore(_FOR_HYBRIDS)
    keeps_axes = op.options["keep_num_dims"]
    rows = x if keeps_axes and len(x.shape) > 1 else q.reshape(x, [-1, w.shape[1]])
    result = q.fully_connected(rows, w, *_bias(op, x, w, bias), to=op.to, profile=op.profile)
    if keeps_axes and len(x.shape) == 1:
        result = q.reshape(result, w.shape[:1])
    return activated(op, result)


@converts("BATCH_MATMUL", inputs=2)
def batch_matmul(op: Operator, x: Tensor, w: Tensor) -> Tensor:
    check_not_hybrid(op, x, w)
    op.options.ignore(_FOR_HYBRIDS)
    x, w = (_adjoint(m) if op.options[flag] else m for m, flag in ((x, "adj_x"), (w, "adj_y")))
    return q.matmul(x, w, to=op.to, profile=op.profile)


def _adjoint(matrices: Tensor) -> Tensor:
    return folded(q.transpose(matrices, [*range(len(matrices.shape) - 2), -1, -2]))


def _bias(op: Operator, x: Tensor, w: Tensor, bias: Tensor | None) -> list[Tensor]:
    """The bias as plain integers. With 16-bit inputs, its type selects the kernel."""
    stated = op.options.get("quantized_bias_type")
    if bias is not None:
        return [folded(q.reshape(q.storage_cast(bias), [-1]))]
    if x.dtype == I16 and stated == "INT32":
        return [q.constant(np.zeros(static(w.shape[:1]), I32))]
    return []
