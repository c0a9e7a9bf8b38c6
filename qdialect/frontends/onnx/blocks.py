"""Weights of a few bits with a scale for each block, as ONNX Runtime's quantizer packs them."""

import numpy as np

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends import allowance, layers
from qdialect.frontends.onnx import open_sizes
from qdialect.frontends.onnx.axes import axis_of, filled_up, in_float32, with_ones
from qdialect.frontends.onnx.folding import folded, worked_out
from qdialect.frontends.onnx.indexing import from_front
from qdialect.frontends.onnx.nodes import Operator, converts
from qdialect.ir.dtypes import F32, FLOATS, I4, U4, U8
from qdialect.ir.errors import Error
from qdialect.ir.integer_math import ceil_div
from qdialect.ops import indexing
from qdialect.ops.blocks import unpacked_codes

_INTEGER_LEVEL = 4
"""The `accuracy_level` at which the activations are quantized too."""


def _bits(op: Operator) -> int:
    bits: int = op.attribute("bits", "INT", 4)
    if bits not in (2, 4, 8):
        raise Error(f"bits must be 2, 4 or 8, not {bits}")
    return bits


def _unpacked(packed: Tensor, bits: int) -> Tensor:
    """The codes in the bytes of the last axis, each byte's lowest bits first."""
    if packed.dtype != U8 or not packed.shape:
        raise Error("packed codes must be uint8")
    if bits == 8:
        return packed
    if packed.constant is not None:
        allowance.spend(packed.constant.size * 8 // bits)
        return q.constant(unpacked_codes(packed.constant, bits))
    shifts, last = np.arange(0, 8, bits, dtype=U8), len(packed.shape) - 1
    codes = (with_ones(packed, -1) >> shifts) & (2**bits - 1)
    return open_sizes.merged(codes, last, last + 2)


@converts("com.microsoft.MatMulNBits", inputs=3, optional=3)
@in_float32
def matmul_bits(op: Operator, x: Tensor, packed: Tensor, scales: Tensor, *rest: Tensor) -> Tensor:
    zero_points, order, bias = filled_up(rest, 3)
    depth, columns, block = (op.attribute(name, "INT", 0) for name in ("K", "N", "block_size"))
    if order is not None or op.attribute("weight_prepacked", "INT"):
        raise Error("reordered and prepacked weights are not supported")
    if min(depth, columns, block) < 1 or x.shape[-1:] not in ((depth,), (None,)):
        raise Error(f"needs a positive K, N and block_size, and an input of {depth} columns")
    bits, count = _bits(op), ceil_div(depth, block)
    weights = folded(q.reshape(packed, [columns, count, ceil_div(block * bits, 8)]))
    if zero_points is not None:
        rows = folded(q.reshape(zero_points, [columns, -1]))
        rows = rows.to(F32) if rows.dtype in FLOATS else _unpacked(rows, bits)
        zero_points = worked_out(layers.part_along(rows, 1, count))
    is_integer = op.attribute("accuracy_level", "INT") == _INTEGER_LEVEL
    input_bits = 8 if is_integer and (zero_points is None or zero_points.dtype == U8) else None
    x = open_sizes.with_axes(x, len(x.shape) - 1, 1, depth) if x.shape[-1] is None else x
    scales = worked_out(folded(q.reshape(scales, [columns, count])), any_size=True)
    result = q.block_matmul(x, weights, scales, zero_points, bits=bits, input_bits=input_bits)
    return result if bias is None else result + bias


@converts("com.microsoft.GatherBlockQuantized", inputs=3, optional=1)
def gather_blocks(
    op: Operator, data: Tensor, indices: Tensor, scales: Tensor, zero_points: Tensor | None = None
) -> Tensor:
    """Only the slices that are picked are unpacked and dequantized."""
    rank, bits, block = len(data.shape), _bits(op), op.attribute("block_size", "INT", 128)
    axis = axis_of(op.attribute("gather_axis", "INT", 0), rank)
    blocked = axis_of(op.attribute("quantize_axis", "INT", 1), rank)
    is_packed = data.dtype == U8
    if data.dtype not in (U8, I4, U4) or block < 1 or len(scales.shape) != rank:
        raise Error("needs codes of uint8 or of 4 bits, scales of their rank, and a block_size")
    if is_packed and bits < 8 and not axis < blocked == rank - 1:
        raise Error("packed codes must have their blocks along the last axis")
    places = from_front(indices, open_sizes.size_of(data, axis))

    def codes_of(stored: Tensor) -> Tensor:
        return (_unpacked(stored, bits) if is_packed else stored).to(F32)

    codes = codes_of(indexing.gather(data, places, axis))

    def spread(values: Tensor, decode: bool) -> Tensor:
        picked = indexing.gather(values, places / block if axis == blocked else places, axis)
        picked = codes_of(picked) if decode else picked.to(F32)
        if axis == blocked:
            return picked
        place = blocked if blocked < axis else blocked + len(indices.shape) - 1
        size = open_sizes.static_size(codes, place)
        sizes = open_sizes.sizes_of(column := with_ones(picked, place + 1))
        repeated = open_sizes.broadcast(column, [*sizes[: place + 1], block, *sizes[place + 2 :]])
        return layers.part_along(open_sizes.merged(repeated, place, place + 2), place, size)

    if zero_points is not None:
        codes -= spread(zero_points, decode=True)
    elif is_packed:
        codes -= 1 << (bits - 1)
    return (codes * spread(scales, decode=False)).to(scales.dtype)
