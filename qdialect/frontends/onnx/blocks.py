"""Weights of a few bits with a scale for each block, as ONNX Runtime's quantizer packs them."""

import numpy as np

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends import allowance, layers
from qdialect.frontends.onnx import open_sizes
from qdialect.frontends.onnx.axes import axis_moved, axis_of, filled_up, in_float32, with_ones
from qdialect.frontends.onnx.folding import folded, worked_out
from qdialect.frontends.onnx.indexing import from_front
from qdialect.frontends.onnx.nodes import Operator, converts
from qdialect.ir.dtypes import F32, FLOATS, I4, I8, I16, U4, U8
from qdialect.ir.errors import Error
from qdialect.ir.integer_math import ceil_div
from qdialect.ops import indexing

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
    shifts, last = np.arange(0, 8, bits, dtype=U8), len(packed.shape) - 1
    if packed.constant is None:
        codes = (with_ones(packed, -1) >> shifts) & (2**bits - 1)
        return open_sizes.merged(codes, last, last + 2)
    allowance.spend(packed.constant.size * shifts.size)
    spread = (packed.constant[..., np.newaxis] >> shifts) & (2**bits - 1)
    shape = *spread.shape[:last], spread.shape[last] * shifts.size
    return q.constant(spread.reshape(shape).view(U4))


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
    codes = folded(q.reshape(_unpacked(packed, bits), [columns, count, block]))
    scales = folded(q.reshape(scales, [columns, count, 1]))
    if zero_points is None:
        zero_points = q.constant(1 << (bits - 1), I16)
    else:
        rows = folded(q.reshape(zero_points, [columns, -1]))
        rows = rows if rows.dtype in FLOATS else _unpacked(rows, bits)
        zero_points = worked_out(q.reshape(layers.part_along(rows, 1, count), scales.shape))

    last = len(x.shape) - 1
    rows = open_sizes.reshaped(x, [open_sizes.product(open_sizes.sizes_of(x)[:last]), depth])
    rows = q.pad(rows, [0, 0], [0, count * block - depth])
    if op.attribute("accuracy_level", "INT") == _INTEGER_LEVEL and zero_points.dtype not in FLOATS:
        result = _sum_of_blocks(rows, codes.to(I16) - zero_points.to(I16), scales)
    else:
        weights = (codes.to(F32) - zero_points.to(F32)) * scales
        result = q.fully_connected(rows, q.reshape(weights, [columns, count * block]))
    result = result if bias is None else result + bias
    return open_sizes.reshaped(result, [*open_sizes.sizes_of(x)[:last], columns])


def _sum_of_blocks(rows: Tensor, weights: Tensor, scales: Tensor) -> Tensor:
    """Each block of a row gets int8 codes and a scale of its own, so rows don't affect each other.

    `weights` are integers of the shape [columns, blocks, block].
    """
    blocks = q.reshape(rows, [rows.shape[0], *weights.shape[1:]])
    largest = q.reduce_max(abs(blocks), 2, keep_axes=True)
    codes = q.cast(blocks * q.select(largest == 0, 0, 127 / largest), I8, rounding="half_even")
    sums = axis_moved(codes, 1, 0).to(I16) @ q.transpose(weights, [1, 2, 0])
    factors = axis_moved(largest / 127, 1, 0) * folded(q.transpose(scales, [1, 2, 0]))
    return q.reduce_sum(sums.to(F32) * factors, 0)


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
