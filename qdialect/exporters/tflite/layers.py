"""Convolutions, matrix products, pools, reductions and softmax."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from xdsl.ir import Attribute

from qdialect import q
from qdialect.builder import Tensor
from qdialect.exporters.tflite.elementwise import CODES, has_usual_grid
from qdialect.exporters.tflite.model import (
    Input,
    ModelWriter,
    has_kernel,
    may_ignore_scales,
    sizes_of,
    writes,
)
from qdialect.exporters.writer import Outcome, as_rows, bias_scales
from qdialect.ir import dtypes, types
from qdialect.ir.constants import constant_of
from qdialect.ir.dtypes import F32, I4, I8, I16, I32, I64, U8
from qdialect.ir.errors import Error
from qdialect.ir.types import QuantizedType, element_of, quantization_of, shape_of, static
from qdialect.ops.base import QOp
from qdialect.ops.normalization import SoftmaxOp
from qdialect.ops.pooling import AveragePoolOp, PoolOp
from qdialect.ops.products import ConvOp, ProductOp
from qdialect.ops.profiled import ProfiledOp
from qdialect.ops.reductions import ReductionOp
from qdialect.ops.resizing import ResizeBilinearOp
from qdialect.ops.sliding import SlidingOp

_WEIGHTS = {I8: (I8, I4), U8: (U8,), I16: (I8, I4)}
"""The codes that the weights may have, by those of the input."""


def _again(op: QOp, x: Tensor, *others: Tensor, **changes: Any) -> Tensor:
    """Builds `op` on another first operand; by default the others and the result's grid stay."""
    rest = others or [Tensor(operand) for operand in op.operands[1:]]
    return op.like(x, *rest, **{"to": element_of(op.result.type), **changes})


def _with_height(op: SlidingOp) -> Tensor:
    """Builds an op that slides along one axis as one on images of one row."""

    def lifted(x: Tensor) -> Tensor:
        return (
            q.reshape(x, [x.shape[0], 1, *x.shape[1:]])
            if x.constant is None
            else q.constant(x.constant[:, None], x.element)
        )

    x, *others = (Tensor(operand) for operand in op.operands)
    before, after = (amounts[1] for amounts in op.paddings)
    changes: dict[str, Any] = {
        "strides": [1, *op.window_strides],
        "dilations": [1, *op.window_dilations],
        "padding": [0, before, 0, after],
    }
    if isinstance(op, PoolOp):
        changes["window"] = [1, *op.props.window]
    if isinstance(op, AveragePoolOp) and op.overhang is not None:
        changes["overhang"] = [0, *op.props.overhang]
    result = _again(op, lifted(x), *map(lifted, others[:1]), *others[1:], **changes)
    return q.reshape(result, shape_of(op.result.type))


def _placement(op: SlidingOp, window: Sequence[int]) -> dict[str, Any] | None:
    """The strides and the kind of padding; `None` if the format has no name for that."""
    if op.spatial_rank != 2:
        raise Error("windows can slide along one or two axes")
    strides = {"stride_h": op.window_strides[0], "stride_w": op.window_strides[1]}
    if not np.any(op.paddings):
        return {"padding": "VALID", **strides}
    sizes, (before, after) = shape_of(op.operands[0].type)[1:3], op.paddings
    for axis, (size, taps, stride, dilation) in enumerate(
        zip(sizes, window, op.window_strides, op.window_dilations), 1
    ):
        if size is None and stride > 1:
            return None
        total = max((taps - 1) * dilation - ((size or 1) - 1) % stride, 0)
        if (before[axis], after[axis]) != (total // 2, total - total // 2):
            return None
    return {"padding": "SAME", **strides}


def _has_product_kernel(op: ProductOp) -> bool:
    if not op.is_quantized:
        return op.dtype == F32
    x, w, y = (quantization_of(value.type) for value in (*op.inputs[:2], op.result))
    if not (x and w and y and x.is_per_tensor and y.is_per_tensor and x.storage == y.storage):
        return False
    biases = {types.dtype_of(bias.type) for bias in op.inputs[2:]}
    has_zero_points = w.is_per_tensor if w.storage == U8 else not any(w.zero_points)
    is_symmetric = x.storage != I16 or x.zero_points == y.zero_points == (0,)
    has_bias = x.storage == I16 or biases <= {I32}
    return (
        w.storage in _WEIGHTS.get(x.storage, ()) and has_zero_points and is_symmetric and has_bias
    )


def _signed(element: Attribute) -> Attribute:
    grid = quantization_of(element)
    assert grid is not None
    zero_points = tuple(zero_point - 128 for zero_point in grid.zero_points)
    low, high = grid.minimum - 128, grid.maximum - 128
    return QuantizedType(
        replace(grid, storage=I8, zero_points=zero_points, minimum=low, maximum=high)
    )


def _on_signed_codes(op: ProductOp) -> Outcome:
    """ONNX models pair uint8 activations with int8 weights. Moving those by 128 is exact."""
    x, w = (Tensor(operand) for operand in op.operands[:2])
    to = element_of(op.result.type)
    if (
        op.has_run_time_scales
        or not op.is_quantized
        or (x.dtype, w.dtype, op.dtype) != (U8, I8, U8)
    ):
        return False
    return q.quantize(_again(op, q.quantize(x, _signed(x.element)), to=_signed(to)), to)


def _bias(writer: ModelWriter, op: ProductOp) -> Input:
    """The kernels want a bias, and check its scale."""
    channels = static(shape_of(op.result.type)[-1:])
    if not op.is_quantized:
        return op.operands[2] if op.operands[2:] else np.zeros(channels, F32)
    bias = (
        constant_of(op.operands[2])
        if op.operands[2:]
        else np.zeros(channels, I64 if op.dtype == I16 else I32)
    )
    dtype = types.dtype_of(op.operands[2].type) if bias is None else bias.dtype
    scales = bias_scales(op)
    type = types.tensor(channels, dtype)
    index = writer.copied(op.operands[2], type) if bias is None else writer.tensor(type, bias)
    writer.tensors[index]["quantization"] = {
        "scale": scales.ravel(),
        "zero_point": [0] * scales.size,
    }
    return index


def _bias_type(op: ProductOp) -> dict[str, str]:
    """With 16-bit inputs, the type of the bias selects the kernel."""
    is_short = op.dtype == I16 and op.operands[2:] and types.dtype_of(op.operands[2].type) == I32
    return {"quantized_bias_type": "INT32"} if is_short else {}


@writes("conv")
def _convolution(writer: ModelWriter, op: ConvOp) -> Outcome:
    if not _has_product_kernel(op):
        return _on_signed_codes(op)
    if op.spatial_rank == 1:
        return _with_height(op)
    x, w = (Tensor(operand) for operand in op.operands[:2])
    outputs, *window, inputs = static(w.shape)
    if (options := _placement(op, window)) is None:
        return _again(op, q.pad(x, *op.paddings), padding=None)
    options |= {
        "dilation_h_factor": op.window_dilations[0],
        "dilation_w_factor": op.window_dilations[1],
    }
    groups, bias, grid = op.props.groups, _bias(writer, op), quantization_of(w.element)
    is_depthwise = groups > 1 and inputs == 1 and w.constant is not None
    if not is_depthwise or w.constant is None or _bias_type(op) or (op.dtype, w.dtype) == (I16, I4):
        return writer.emit(op, "CONV_2D", [x.value, w.value, bias], **options, **_bias_type(op))
    element = QuantizedType(replace(grid, axis=3)) if grid and grid.shape else w.element
    filters = w.constant.transpose(3, 1, 2, 0)
    stored = writer.tensor(types.tensor(filters.shape, element), filters)
    options["depth_multiplier"] = outputs // groups
    return writer.emit(op, "DEPTHWISE_CONV_2D", [x.value, stored, bias], **options)


@writes("fully_connected")
def _fully_connected(writer: ModelWriter, op: ProductOp) -> Outcome:
    if not _has_product_kernel(op):
        return _on_signed_codes(op)
    keeps_axes = len(shape_of(op.input.type)) > 2
    inputs = [*op.operands[:2], _bias(writer, op)]
    return writer.emit(op, "FULLY_CONNECTED", inputs, keep_num_dims=keeps_axes, **_bias_type(op))


@writes("matmul")
def _matmul(writer: ModelWriter, op: ProductOp) -> Outcome:
    if op.has_run_time_scales:
        return False
    x, w, *bias = (Tensor(operand) for operand in op.operands)
    if len(w.shape) == 2 and op.dtype == F32:
        return q.fully_connected(x, q.transpose(w), *bias)
    if not bias and has_kernel(op, I8, I16):
        return writer.emit(op, "BATCH_MATMUL")
    if op.dtype == F32:
        return q.matmul(x, w) + bias[0]
    if not op.is_quantized or len(w.shape) > 2 or w.constant is None:
        return False
    # A convolution scales its sums as a matmul does, unlike FULLY_CONNECTED, and takes a bias.
    grid = quantization_of(w.element)
    element = QuantizedType(replace(grid, axis=0)) if grid and grid.shape else w.element
    filters = q.constant(w.constant.T[:, None, None], element)
    options: dict[str, Any] = {"to": element_of(op.result.type), "profile": op.profile.data}
    return as_rows(
        op,
        lambda rows: q.conv(q.reshape(rows, [-1, 1, 1, rows.shape[1]]), filters, *bias, **options),
    )


@writes("max_pool", "average_pool")
def _pool(writer: ModelWriter, op: PoolOp) -> Outcome:
    if (
        not has_kernel(op, *CODES)
        or not may_ignore_scales(writer, op)
        or max(op.window_dilations) > 1
    ):
        return False
    if op.spatial_rank == 1:
        return _with_height(op)
    x, window = Tensor(op.input), op.props.window
    options = _placement(op, window)
    if isinstance(op, AveragePoolOp):
        if op.counts_padding and np.any(op.paddings) and op.overhang is None:
            grid = quantization_of(x.element)
            writer.differs(
                "its padding is the zero point" if grid and grid.zero_points[0] else None
            )
            return _again(op, q.pad(x, *op.paddings), padding=None)
        if options is None or (op.counts_padding and np.any(op.paddings)):
            raise Error("an average that leaves its padding out needs SAME padding")
    elif options is None:
        least = -np.inf if x.dtype == F32 else dtypes.limits(x.dtype)[0]
        return _again(op, q.pad(x, *op.paddings, least), padding=None)
    name = "AVERAGE_POOL_2D" if isinstance(op, AveragePoolOp) else "MAX_POOL_2D"
    return writer.emit(op, name, filter_height=window[0], filter_width=window[1], **options)


@writes("mean", "reduce_min", "reduce_max", "reduce_sum")
def _reduction(writer: ModelWriter, op: ReductionOp) -> Outcome:
    name = "SUM" if op.name == "q.reduce_sum" else op.name.removeprefix("q.").upper()
    x = Tensor(op.input)
    if name == "SUM" and x.dtype != op.dtype:
        return op.like(x.to(op.dtype))
    allowed = (F32, I32, I64, *(() if name == "SUM" else CODES))
    if not (has_kernel(op, *CODES) if isinstance(op, ProfiledOp) else op.dtype in allowed):
        return False
    return writer.emit(op, name, [x.value, sizes_of(op.reduced)], keep_dims=True)


@writes("argmax")
def _argmax(writer: ModelWriter, op: ReductionOp) -> Outcome:
    [x], [axis], shape = op.operands, op.reduced, shape_of(op.result.type)
    if types.dtype_of(x.type) not in (F32, I8, U8, I32):
        return False
    type = types.tensor([*shape[:axis], *shape[axis + 1 :]], op.dtype)
    found = writer.operator(
        "ARG_MAX", [x, sizes_of([axis])], type, output_type=op.dtype.name.upper()
    )
    return writer.emit(op, "EXPAND_DIMS", [found, sizes_of([axis])])


@writes("softmax")
def _softmax(writer: ModelWriter, op: SoftmaxOp) -> Outcome:
    x, axis = Tensor(op.input), op.props.axis
    # On uint8 the runtimes check nothing, and their profiles follow them.
    is_unchecked = op.dtype == U8 and op.profile.data in writer.RUNTIMES
    if not has_kernel(op, *CODES) or not (is_unchecked or has_usual_grid(op, is_signed=False)):
        return False
    if axis == (last := len(x.shape) - 1):
        return writer.emit(op, "SOFTMAX", beta=op.props.beta)
    order = list(range(last + 1))
    order[axis], order[last] = last, axis
    return q.transpose(_again(op, q.transpose(x, order), axis=last), order)


@writes("resize_bilinear")
def _resize(writer: ModelWriter, op: ResizeBilinearOp) -> Outcome:
    if not has_kernel(op, *CODES) or not may_ignore_scales(writer, op):
        return False
    return writer.emit(
        op,
        "RESIZE_BILINEAR",
        [op.input, sizes_of(op.props.size)],
        align_corners=op.props.alignment == "align_corners",
        half_pixel_centers=op.has_half_pixels,
    )
