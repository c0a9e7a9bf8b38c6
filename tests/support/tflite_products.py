"""Nodes of .tflite files that sum products, with so few bits that many results are ties."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy import int8, int16, int32, uint8

from support.data import zero_point
from support.tflite_writer import Operator, Tensor, options, write

CONV, DEPTHWISE, DENSE, MATMUL = "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "BATCH_MATMUL"


def _layout(code, inputs, outputs, groups):
    """The shapes of the input, the weights and the result, the channel axis, and the options."""
    image, strides = [2, 5, 6], {"strideH": 1, "strideW": 1}
    if code == CONV:
        shapes = [*image, inputs * groups], [outputs, 3, 3, inputs], [*image, outputs]
        return *shapes, 0, options("Conv2D", **strides)
    if code == DEPTHWISE:
        table = options("DepthwiseConv2D", depthMultiplier=outputs // inputs, **strides)
        return [*image, inputs], [1, 3, 3, outputs], [*image, outputs], 3, table
    if code == DENSE:
        return [40, inputs], [outputs, inputs], [40, outputs], 0, options("FullyConnected")
    return [2, 20, inputs], [2, inputs, outputs], [2, 20, outputs], 2, options("BatchMatMul")


def product(
    code,
    x=int8,
    w=None,
    bias=int32,
    y=None,
    *,
    channels=(7, 21),
    groups=1,
    per_channel=False,
    weight_offset=0,
    bias_type=None,
):
    """An operator with these types. By default the weights and the result have the input's."""
    w, y, rng = w or x, y or x, np.random.default_rng(0)
    x_shape, w_shape, y_shape, axis, table = _layout(code, *channels, groups)
    if bias_type:
        table.quantizedBiasType = getattr(schema.TensorType, bias_type)
    scales = np.resize([1 / 8, 1 / 16, 0.15], channels[1] if per_channel else 1)
    middle = weight_offset + 128 * (w == uint8)
    codes = middle + rng.integers(-3, 4, w_shape)
    inputs = [
        Tensor(x_shape, x, 0.5, zero_point(x, -5) * (x != int16)),
        Tensor(w_shape, w, scales, middle, codes, axis=axis if per_channel else 0),
    ]
    if code != MATMUL:
        addends = rng.integers(-50, 50, channels[1])
        inputs.append(bias and Tensor([channels[1]], bias, scales / 2, data=addends))
    result = Tensor(y_shape, y, 0.5, zero_point(y, 3) * (y in (int8, uint8)))
    return Operator(code, inputs, [result], table)


def with_inputs(op):
    """The bytes of a model of this operator, and inputs near their zero points."""
    rng, inputs = np.random.default_rng(1), []
    for tensor in op.inputs:
        if tensor and tensor.data is None:
            reach = 300 if tensor.dtype == int16 else 9
            codes = tensor.zero_point + rng.integers(-reach, reach, tensor.shape)
            inputs.append(codes.astype(tensor.dtype))
    return write([op]), inputs


def changed(op, position, **fields):
    """`op`, after setting fields of one of its inputs."""
    vars(op.inputs[position]).update(fields)
    return op
