"""Convolutions and matrix products."""

import numpy as np
from xdsl.dialects.builtin import StringAttr

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends.tflite import delegation
from qdialect.frontends.tflite.activations import activated
from qdialect.frontends.tflite.kernels import check_product, refuse_for_micro
from qdialect.frontends.tflite.reader import Operator, converts, folded
from qdialect.frontends.tflite.windows import placement
from qdialect.ir.dtypes import I8, I16, I32
from qdialect.ir.errors import Error
from qdialect.ir.types import dtype_of, static
from qdialect.ops.products import ConvOp, ProductOp

_FOR_HYBRIDS = "asymmetric_quantize_inputs"


@converts("CONV_2D", "DEPTHWISE_CONV_2D", inputs=2, optional=1)
def conv(op: Operator, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    check_product(op, x, w, bias)
    if len(x.shape) != 4 or len(w.shape) != 4 or not x.shape[-1] or not all(w.shape):
        raise Error("the input and the weights need 4 axes, and a known number of channels")
    if op.name == "DEPTHWISE_CONV_2D":
        # LiteRT goes by the shapes.
        if x.shape[-1] * op.options["depth_multiplier"] != w.shape[-1]:
            refuse_for_micro(op, "a depth_multiplier that does not fit the shapes")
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
    return activated(op, _with_kernel(op, result))


@converts("FULLY_CONNECTED", inputs=2, optional=1)
def fully_connected(op: Operator, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    check_product(op, x, w, bias)
    if op.options["weights_format"] != "DEFAULT":
        raise Error("shuffled weights are not supported")
    if len(w.shape) != 2:
        raise Error(f"the weights must have 2 axes, not {len(w.shape)}")
    op.options.ignore(_FOR_HYBRIDS)
    keeps_axes = op.options["keep_num_dims"]
    rows = x if keeps_axes and len(x.shape) > 1 else q.reshape(x, [-1, w.shape[1]])
    product = q.fully_connected(rows, w, *_bias(op, x, w, bias), to=op.to, profile=op.profile)
    result = _with_kernel(op, product)
    if keeps_axes and len(x.shape) == 1:
        result = q.reshape(result, w.shape[:1])
    return activated(op, result)


@converts("BATCH_MATMUL", inputs=2)
def batch_matmul(op: Operator, x: Tensor, w: Tensor) -> Tensor:
    op.options.ignore(_FOR_HYBRIDS)
    x, w = (_adjoint(m) if op.options[flag] else m for m, flag in ((x, "adj_x"), (w, "adj_y")))
    if x.dtype == w.dtype == I8 and dtype_of(op.to) == I32:
        # This kernel multiplies the stored integers, whatever scales and zero points they have.
        return q.storage_cast(q.matmul(q.storage_cast(x), q.storage_cast(w)), op.to)
    check_product(op, x, w)
    return _with_kernel(op, q.matmul(x, w, to=op.to, profile=op.profile))


def _with_kernel(op: Operator, result: Tensor) -> Tensor:
    """Notes on the product if XNNPACK declines it, so that the program serves every profile."""
    product = result.value.owner
    assert isinstance(product, ProductOp)
    is_grouped = isinstance(product, ConvOp) and product.groups.value.data > 1
    if kernel := delegation.litert_kernel(op, is_grouped):
        product.litert_kernel = StringAttr(kernel)
    return result


def _adjoint(matrices: Tensor) -> Tensor:
    return folded(q.transpose(matrices, [*range(len(matrices.shape) - 2), -1, -2]))


def _bias(op: Operator, x: Tensor, w: Tensor, bias: Tensor | None) -> list[Tensor]:
    """The bias as plain integers. With 16-bit inputs, its type selects the kernel."""
    stated = op.options.get("quantized_bias_type")
    if bias is not None:
        return [folded(q.reshape(q.storage_cast(bias), [-1]))]
    if x.dtype == I16 and stated in ("INT32", "INT64"):
        return [q.constant(np.zeros(static(w.shape[:1]), stated.lower()))]
    return []
