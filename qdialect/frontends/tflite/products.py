"""Convolutions and matrix products."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from xdsl.dialects.builtin import StringAttr

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends import layers
from qdialect.frontends.tflite import delegation, hybrid, tails
from qdialect.frontends.tflite.activations import activated
from qdialect.frontends.tflite.constants import folded, sizes_of
from qdialect.frontends.tflite.kernels import check_product, refuse_for_micro
from qdialect.frontends.tflite.nodes import Operator, converts
from qdialect.frontends.tflite.windows import placement, strides_and_padding
from qdialect.ir.dtypes import I8, I16, I32
from qdialect.ir.errors import Error
from qdialect.ir.types import dtype_of, static
from qdialect.ops.products import ConvOp, ProductOp

_FOR_HYBRIDS = "asymmetric_quantize_inputs"
_VECTOR_BYTES = 16


@converts("CONV_2D", "DEPTHWISE_CONV_2D", inputs=2, optional=1)
def conv(op: Operator, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    """Quantized, float32 or hybrid; any stride, dilation, groups and multiplier."""
    _check_convolution(op, x, w, bias)
    if op.name == "DEPTHWISE_CONV_2D":
        # LiteRT goes by the shapes.
        if x.shape[-1] * op.options["depth_multiplier"] != w.shape[-1]:
            refuse_for_micro(op, "a depth_multiplier that does not fit the shapes")
        w = folded(q.transpose(w, [3, 1, 2, 0]))
    _, *window, channels = static(w.shape)
    dilations = [op.options["dilation_h_factor"], op.options["dilation_w_factor"]]
    layout = placement(op, x, window, dilations)
    layout |= {"dilations": dilations, "groups": layers.known_size(x, 3) // channels}
    addend = _bias(op, x, w, bias)
    if hybrid.is_hybrid(op, x, w):
        return activated(op, hybrid.conv(op, x, w, *addend, **layout))
    result = q.conv(x, w, *addend, to=op.to, profile=op.profile, **layout)
    return activated(op, _with_kernel(op, result))


@converts("TRANSPOSE_CONV", inputs=3, optional=1)
def transpose_conv(
    op: Operator, shape: Tensor, w: Tensor, x: Tensor, bias: Tensor | None = None
) -> Tensor:
    """Quantized, float32 or hybrid; any stride; constant output shape."""
    _check_convolution(op, x, w, bias)
    if len(sizes := sizes_of(shape)) != 4 or sizes[3] != w.shape[0]:
        raise Error(f"the weights do not give an output of the shape {sizes}")
    # The padding is that of the convolution which leads from the output back to the input.
    strides, padding = strides_and_padding(op, sizes[1:3], static(w.shape[1:3]))
    addend = _bias(op, x, w, bias)

    def spread(x: Tensor, w: Tensor, conv: Callable[[Tensor, Tensor, list[int]], Tensor]) -> Tensor:
        return layers.transposed_conv(x, w, strides, padding[:2], sizes[1:3], conv)

    if hybrid.is_hybrid(op, x, w):
        return activated(op, hybrid.transposed_conv(op, x, w, spread, *addend))
    if x.dtype == I16 and bias is not None and bias.dtype == I32:
        refuse_for_micro(op, "int16 inputs with a bias of int32")
    # The delegate's conditions are those of a convolution, whose operands come in this order.
    as_conv = replace(op, operands=[op.operands[2], op.operands[1], *op.operands[3:]])

    def phase(x: Tensor, taps: Tensor, padding: list[int]) -> Tensor:
        result = q.conv(x, taps, *addend, padding=padding, to=op.to, profile=op.profile)
        return _with_kernel(as_conv, result)

    def as_reference(x: Tensor, taps: Tensor, padding: list[int]) -> Tensor:
        return q.conv(x, taps, *addend, padding=padding, to=op.to, profile="litert")

    result = spread(x, w, phase)
    is_optimized = op.runtime == "xnnpack" and delegation.litert_kernel(as_conv, False) == "gemm"
    if is_optimized and tails.has_tail(result.shape, _VECTOR_BYTES):
        result = tails.joined(
            result.shape,
            _VECTOR_BYTES,
            in_vectors=lambda part: q.reshape(result, [-1])[part],
            tail=lambda part: q.reshape(spread(x, w, as_reference), [-1])[part],
        )
    return activated(as_conv, result)


def _check_convolution(op: Operator, x: Tensor, w: Tensor, bias: Tensor | None) -> None:
    if not hybrid.is_hybrid(op, x, w):
        check_product(op, x, w, bias)
    if len(x.shape) != 4 or len(w.shape) != 4 or not x.shape[-1] or not all(w.shape):
        raise Error("the input and the weights need 4 axes, and a known number of channels")


@converts("FULLY_CONNECTED", inputs=2, optional=1)
def fully_connected(op: Operator, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    """Quantized, float32 or hybrid; with or without `keep_num_dims`."""
    if op.options["weights_format"] != "DEFAULT":
        raise Error("shuffled weights are not supported")
    if len(w.shape) != 2:
        raise Error(f"the weights must have 2 axes, not {len(w.shape)}")
    op.options.ignore(_FOR_HYBRIDS)
    keeps_axes = op.options["keep_num_dims"]
    rows = x if keeps_axes and len(x.shape) > 1 else q.reshape(x, [-1, w.shape[1]])
    if hybrid.is_hybrid(op, x, w):
        result = hybrid.fully_connected(op, rows, w, *_bias(op, x, w, bias))
    else:
        check_product(op, x, w, bias)
        product = q.fully_connected(rows, w, *_bias(op, x, w, bias), to=op.to, profile=op.profile)
        result = _with_kernel(op, product)
    if keeps_axes and len(x.shape) == 1:
        result = q.reshape(result, w.shape[:1])
    return activated(op, result)


@converts("BATCH_MATMUL", inputs=2)
def batch_matmul(op: Operator, x: Tensor, w: Tensor) -> Tensor:
    """Quantized, float32 or hybrid. The leading axes broadcast."""
    op.options.ignore(_FOR_HYBRIDS)
    x, w = (_adjoint(m) if op.options[flag] else m for m, flag in ((x, "adj_x"), (w, "adj_y")))
    if x.dtype == w.dtype == I8 and dtype_of(op.to) == I32:
        # This kernel multiplies the stored integers, whatever scales and zero points they have.
        return q.storage_cast(q.matmul(q.storage_cast(x), q.storage_cast(w)), op.to)
    if hybrid.is_hybrid(op, x, w):
        return hybrid.matmul(op, x, w)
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
