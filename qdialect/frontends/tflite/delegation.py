"""Which quantized nodes LiteRT hands to XNNPACK, and which it leaves to its own kernels.

The `xnnpack` profile works out what follows from an op's types and scales. This module adds what
only the file tells, such as whether the weights are stored in it.
"""

import math
from collections.abc import Sequence

import numpy as np

from qdialect.frontends.tflite.nodes import Operator
from qdialect.frontends.tflite.tensors import StoredTensor
from qdialect.ir.errors import Error
from qdialect.profiles.xnnpack import ranges

_MAX_RANK = 6
_PRODUCTS = ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "BATCH_MATMUL")


def litert_kernel(op: Operator, is_grouped: bool) -> str | None:
    """The kernel that runs a product which XNNPACK declines, where the types do not tell it.

    A TRANSPOSE_CONV has kernels of its own, and gets the name of one that rounds alike.
    """
    x, _, bias = (*op.operands, None)[:3]
    if x and op.name == "TRANSPOSE_CONV" and x.type_name == "INT16":
        return "depthwise" if bias and bias.type_name == "INT32" else None
    if not (x and _is_bytes(x)) or _takes_product(op):
        return None
    if op.name == "DEPTHWISE_CONV_2D" or (op.name, x.type_name) == ("TRANSPOSE_CONV", "INT8"):
        return "depthwise"
    return "reference" if is_grouped or op.name == "BATCH_MATMUL" else "gemm"


def takes_window(op: Operator, w: Sequence[int | None]) -> bool:
    """Under SAME padding, XNNPACK declines a TRANSPOSE_CONV whose strides leave gaps."""
    if op.name != "TRANSPOSE_CONV" or op.options["padding"] != "SAME":
        return True
    strides = op.options["stride_h"], op.options["stride_w"]
    return all(stride <= (size or 0) for stride, size in zip(strides, w[1:3]))


def takes_activation(op: Operator) -> bool:
    """Whether XNNPACK applies the node's fused activation."""
    inputs, [y, *_] = [x for x in op.operands if x], op.results
    if op.name in _PRODUCTS:
        return _takes_product(op)
    if not all(map(_takes_tensor, (*inputs, y))):
        return False
    scales, result_scale = [np.float32(x.scales[0]) for x in inputs], np.float32(y.scales[0])
    with np.errstate(all="ignore"):
        if op.name in ("ADD", "SUB"):
            return all(ranges.fits_sum(scale / result_scale) for scale in scales)
        if op.name == "MUL":
            return bool(ranges.fits_product(math.prod(scales) / result_scale))
    if op.name == "MAX_POOL_2D":
        is_point = op.options["filter_height"] == op.options["filter_width"] == 1
        return not is_point or op.options["stride_h"] == op.options["stride_w"] == 1
    return False


def check_modelled(op: Operator) -> None:
    """For the other operators that XNNPACK has arithmetic of its own for."""
    if op.runtime != "xnnpack":
        return
    for tensor in (*op.operands, *op.results):
        if tensor and _is_bytes(tensor) and len(tensor.scales) == 1 and not _takes_tensor(tensor):
            raise Error(
                f"XNNPACK declines tensor {tensor.name!r} for its rank or its quantized dimension, "
                "and the xnnpack profile does not model what LiteRT runs instead"
            )


def _is_bytes(tensor: StoredTensor) -> bool:
    return tensor.type_name in ("INT8", "UINT8") and bool(tensor.scales)


def _takes_tensor(tensor: StoredTensor) -> bool:
    has_one_scale = len(tensor.scales) == 1 and tensor.axis == 0
    return _is_bytes(tensor) and has_one_scale and len(tensor.shape) <= _MAX_RANK


def _is_static(tensor: StoredTensor) -> bool:
    """Whether the file holds the elements, with scales that XNNPACK accepts."""
    return bool(tensor.data.size) and min(tensor.scales, default=0) >= 2.0**-126


def _takes_product(op: Operator) -> bool:
    x, w, bias = (*op.operands, None)[:3]
    assert x and w
    [y, *_], is_dense = op.results, op.name == "FULLY_CONNECTED"
    if not (_takes_tensor(x) and _takes_tensor(y) and x.type_name == y.type_name):
        return False
    if w.type_name == "UINT8" and not _takes_tensor(w):
        return False
    if op.name == "BATCH_MATMUL":
        return True
    if not _is_static(w) or (w.type_name == "INT8" and any(w.zero_points)):
        return False
    if w.type_name == "INT4" and (not is_dense or w.shape[-1] % 2):
        return False
    if not is_dense and not len(x.shape) == len(y.shape) == 4:
        return False
    if not takes_window(op, w.shape):
        return False
    if op.name == "DEPTHWISE_CONV_2D" and x.shape[3] * op.options["depth_multiplier"] != w.shape[3]:
        return False
    if bias is None:
        return True
    return _is_static(bias) and not any(bias.zero_points) and (is_dense or len(bias.shape) == 1)
