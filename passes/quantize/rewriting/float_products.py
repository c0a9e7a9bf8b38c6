"""Products with quantized weights, whose inputs and results are floats."""

from collections.abc import Callable

import numpy as np

from qdialect import q
from qdialect.builder import Tensor, emit
from qdialect.ir import dtypes
from qdialect.ir.dtypes import F32, I16, I32, I64, U8, Array, DType
from qdialect.ir.integer_math import ceil_div
from qdialect.ops import blocks
from qdialect.ops.casts import StorageCastOp
from qdialect.ops.indexing import GatherOp
from qdialect.ops.products import ConvOp, ProductOp
from qdialect.passes.quantize.rewriting.weights import Weights
from qdialect.passes.quantize.scheme.formats import LEAST_SCALE, NumberFormat

_FRACTION_BITS = (1 << 23) - 1
"""Of a float32."""
_EXPONENT = dtypes.as_dtype("float8_e8m0fnu")


def weight_only(op: ProductOp, x: Tensor, weights: Weights) -> Tensor:
    """`op` without its bias, on an input that is taken as it is."""
    if _suits_block_matmul(op, weights):
        return _block_matmul(x, weights)
    tensor = q.reshape(_dequantized_rows(weights), weights.channels_first)
    order = list(range(1, len(weights.shape)))
    order.insert(weights.channel_axis, 0)
    return op.on_reals(x, q.transpose(tensor, order))


def dynamic(op: ProductOp, x: Tensor, weights: Weights) -> Tensor:
    """`op` without its bias, on an input that gets its scales from its own values, at each call.

    Each row of a matrix, and each image, has its own, so the rest of a batch has no say.
    """
    precision = weights.precision
    format = precision.activation_format
    is_plain = format.is_integer and format.width <= 8 and not format.has_power_of_two_scale
    is_blocked = precision.block_size is not None and precision.symmetric_activations is not False
    if is_blocked and is_plain and _suits_block_matmul(op, weights):
        return _block_matmul(x, weights, input_bits=format.width)
    rank = len(x.shape)
    steps, scale = _steps_and_scale(
        x, range(1 if isinstance(op, ConvOp) else rank - 1, rank), format
    )
    if not (format.is_integer and weights.suits_integer_product):
        return weight_only(op, steps.to(F32) * scale, weights)
    # Unlike `q.storage_cast`, the op leaves the type with the codes' true width in the program.
    codes = emit(StorageCastOp(weights.constant()))
    if weights.zero_points.any():
        later_axes = len(weights.shape) - 1 - weights.channel_axis
        codes = codes.to(I16) - weights.zero_points.astype(I16).reshape(-1, *[1] * later_axes)
    is_short = weights.codes.shape[1] << (format.width + weights.format.width) < 2**31
    sums = op.on_reals(steps, codes, to=I32 if is_short else I64)
    return sums.to(F32) * (scale * weights.scales[:, 0])


def rows_of_table(op: GatherOp, indices: Tensor, table: Weights) -> Tensor:
    """`op` on a quantized matrix. Only the rows that it picks are dequantized."""
    return _dequantized_rows(table, lambda rows: op.like(rows, indices))


def _steps_and_scale(x: Tensor, axes: range, format: NumberFormat) -> tuple[Tensor, Tensor]:
    """`code - zero_point` for each element, and the scale. It is `NumberFormat.fit` in q ops."""
    if format.is_symmetric:
        span = 2 * q.reduce_max(abs(x), axes, keep_axes=True)
    else:
        low = q.min(q.reduce_min(x, axes, keep_axes=True), 0)
        span = q.max(q.reduce_max(x, axes, keep_axes=True), 0) - low
    scale = q.max(span / format.steps, LEAST_SCALE)
    if format.has_power_of_two_scale:
        # Any fraction carries into the exponent, which rounds the scale up.
        scale = q.bitcast((q.bitcast(scale, I32) + _FRACTION_BITS) & ~_FRACTION_BITS, F32)
    if not format.is_integer:
        return (x / scale).to(format.storage), scale
    if format.is_symmetric:
        return q.cast(x / scale, format.storage, rounding="half_even"), scale
    zero_point = q.cast(-low / scale, I32, rounding="half_even") + int(format.low)
    zero_point = zero_point.to(format.storage)
    codes = q.cast(x / scale, format.storage, rounding="half_even", zero_point=zero_point)
    if format.width < dtypes.bits(format.storage):
        codes = q.clamp(codes, int(format.low), int(format.high))
    wide = I16 if format.width < 16 else I32
    return codes.to(wide) - zero_point.to(wide), scale


def _dequantized_rows(weights: Weights, pick: Callable[[Tensor], Tensor] = lambda x: x) -> Tensor:
    """The matrix in float32, or the rows that `pick` takes from it."""
    format, codes = weights.format, weights.blocks(weights.block_size)

    def for_each_block(parameters: Array, storage: DType) -> Tensor:
        every_row = np.broadcast_to(parameters, codes.shape[:2]).astype(storage)
        return pick(q.constant(every_row[..., None])).to(F32)

    # The scales are data, as there may be millions. The type only states the range of the codes.
    steps = q.dequantize(pick(q.constant(codes, format.grid(1))))
    if weights.zero_points.any():
        steps -= for_each_block(weights.zero_points, format.storage)
    real = steps * for_each_block(
        weights.scales, _EXPONENT if format.has_power_of_two_scale else F32
    )
    leading, depth = real.shape[:-2], weights.codes.shape[1]
    rows = q.reshape(real, [*leading, codes[0].size])
    return rows if rows.shape[-1] == depth else rows[*[slice(None)] * len(leading), :depth]


def _suits_block_matmul(op: ProductOp, weights: Weights) -> bool:
    if isinstance(op, ConvOp) or len(weights.shape) != 2 or not weights.format.is_integer:
        return False
    is_packable = weights.scales.shape[1] == 1 or _whole_words(weights) == weights.block_size
    return is_packable and weights.block_size <= blocks.MAX_BLOCK


def _whole_words(weights: Weights) -> int:
    """The block size, rounded up to the number of codes that fill whole words."""
    per_word = 8 * blocks.WORD_BYTES // dtypes.bits(weights.format.storage)
    return ceil_div(weights.block_size, per_word) * per_word


def _block_matmul(x: Tensor, weights: Weights, input_bits: int | None = None) -> Tensor:
    bits = dtypes.bits(weights.format.storage)
    offset = 1 << (bits - 1)  # The op takes unsigned codes.
    unsigned = weights.blocks(_whole_words(weights)).astype(I16) + offset
    scales, zero_points = (
        np.broadcast_to(array, unsigned.shape[:2])
        for array in (weights.scales, weights.zero_points)
    )
    return q.block_matmul(
        x,
        blocks.packed_codes(unsigned, bits),
        scales,
        (zero_points + offset).astype(U8) if zero_points.any() else None,
        bits=bits,
        input_bits=input_bits,
    )
