"""Products with packed weights of a few bits, which have a scale for each block of a sum."""

import math
from collections.abc import Sequence

import numpy as np
from xdsl.dialects.builtin import I64, IntegerAttr
from xdsl.irdl import operand_def, opt_operand_def, opt_prop_def, prop_def

from qdialect.builder import Operand, Tensor, as_tensor, emit
from qdialect.ir.dtypes import F32, F64, U8, Array
from qdialect.ir.errors import require
from qdialect.ir.types import Shape, dtype_of, format_shape, static
from qdialect.ops.base import QOp, ResultType
from qdialect.ops.constraints import ANY_TENSOR
from qdialect.ops.elementwise import canonical
from qdialect.ops.interfaces import KnownSizes, Sizes
from qdialect.ops.movement import pad
from qdialect.ops.registration import register_op
from qdialect.ops.summation import matmul_by_fma

__all__ = ["BlockMatmulOp", "block_matmul"]

WORD_BYTES = 4
"""A block is a whole number of words."""
MAX_BLOCK = 1 << 16
"""The integer sum of such a block still fits 32 bits."""
_WEIGHTS_AT_ONCE = 1 << 18


def packed_codes(codes: Array, bits: int) -> Array:
    """Unsigned codes as bytes along the last axis, with the first code in the lowest bits."""
    by_byte = codes.astype(U8).reshape(*codes.shape[:-1], codes.shape[-1] * bits // 8, 8 // bits)
    packed: Array = np.bitwise_or.reduce(by_byte << np.arange(0, 8, bits, dtype=U8), -1)
    return packed


def unpacked_codes(packed: Array, bits: int) -> Array:
    """The inverse of `packed_codes`."""
    codes = np.stack([(packed >> shift) & (2**bits - 1) for shift in range(0, 8, bits)], -1)
    return codes.reshape(*packed.shape[:-1], packed.shape[-1] * 8 // bits)


def check_widths(bits: int, input_bits: int | None) -> None:
    require(bits in (2, 4, 8), f"bits must be 2, 4 or 8, not {bits}")
    require(input_bits in (None, *range(2, 9)), f"input_bits must be 2 to 8, not {input_bits}")


def _quantized_blocks(blocks: Array, bits: int) -> tuple[Array, Array]:
    """The codes, as floats, and the scale of each block along the last axis."""
    limit, largest = np.float32(2 ** (bits - 1) - 1), np.abs(blocks).max(-1, keepdims=True)
    factor = limit / largest
    return np.where((factor > 0) & (factor < np.inf), np.rint(blocks * factor), 0), largest / limit


@register_op
class BlockMatmulOp(QOp):
    """`sum(x[..., k] * (code[n, k] - zero_point[n, b]) * scale[n, b])`, where `k` is in block `b`.

    `weights` are bytes of the shape [columns, blocks, bytes], which hold unsigned codes of 2, 4 or
    8 `bits`, the first in the lowest bits. A block takes a multiple of 4 bytes. The scales are f32
    of any sign. The zero points are ui8, and by default `2^(bits - 1)`.

    With `input_bits`, each block of `x` gets codes too. Let `m` be its greatest magnitude, and
    `top` be `2^(input_bits - 1) - 1`. Its codes are `x * (top / m)`, rounded half to even, or 0
    unless that factor is positive and finite. The codes of a block sum exactly, and by rising block
    `total += f32(sum) * (m / top * scale)`.

    Without, each weight is dequantized to f32, and `total = fma(x, weight, total)` by rising `k`.
    The zero points may then be f32 too.
    """

    name = "q.block_matmul"

    input = operand_def(ANY_TENSOR)
    weights = operand_def(ANY_TENSOR)
    scales = operand_def(ANY_TENSOR)
    zero_points = opt_operand_def(ANY_TENSOR)
    bits = prop_def(IntegerAttr[I64])
    input_bits = opt_prop_def(IntegerAttr[I64])

    def __init__(
        self,
        input: Operand,
        weights: Operand,
        scales: Operand,
        result_type: ResultType = None,
        *,
        zero_points: Operand | None = None,
        bits: int = 4,
        input_bits: int | None = None,
    ) -> None:
        operands = [input, weights, scales, zero_points]
        self.initialize(operands, result_type, bits=bits, input_bits=input_bits)

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        x, weights, *parameters = shapes
        check_widths(bits := self.bits.value.data, self.props.input_bits)
        is_stated = len(weights) == 3 and None not in weights
        require(is_stated, "the weights need three known sizes: columns, blocks and bytes")
        columns, count, size = static(weights)
        require(
            size % WORD_BYTES == 0 < (block := 8 * size // bits) <= MAX_BLOCK,
            f"a block takes a multiple of {WORD_BYTES} bytes, for 1 to {MAX_BLOCK} codes",
        )
        require(
            x[-1:] in ((count * block,), (None,)),
            f"{count} blocks of {block} weights do not fit an input {format_shape(x)}",
        )
        require(
            all(shape == (columns, count) for shape in parameters),
            f"the scales and zero points must have shape {format_shape((columns, count))}",
        )
        return (*x[:-1], columns)

    def check_types(self) -> None:
        x, weights, scales, *zero_points = map(dtype_of, self.operand_types)
        allowed = {U8, F32} if self.input_bits is None else {U8}
        require(
            not self.is_quantized and weights == U8 and x == scales == self.dtype == F32,
            "takes an input and scales of f32 and weights of ui8, and gives f32",
        )
        require(set(zero_points) <= allowed, "zero points are ui8, or without input_bits also f32")

    def result_sizes(self, known: KnownSizes) -> Sizes:
        (*rows, depth), (columns, count, size) = known.of(self.input), known.of(self.weights)
        known.equate(depth, count * size * (8 // self.bits.value.data))
        return (*rows, columns)

    def evaluate(
        self, x: Array, weights: Array, scales: Array, zero_points: Array | None = None
    ) -> Array:
        bits, rows = self.bits.value.data, x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
        if zero_points is None:
            zero_points = np.broadcast_to(np.uint8(1 << (bits - 1)), scales.shape)
        result = np.empty((len(rows), len(weights)), F32)
        # A few columns at a time, so that the weights are never all unpacked.
        step = max(_WEIGHTS_AT_ONCE // max(rows.shape[1], len(rows), 1), 1)
        for first in range(0, len(weights), step):
            some = slice(first, first + step)
            codes = unpacked_codes(weights[some], bits).astype(F32)
            result[:, some] = self._sums(rows, codes - zero_points[some, :, None], scales[some])
        return canonical(result.reshape(*x.shape[:-1], len(weights)))

    def _sums(self, rows: Array, centered: Array, scales: Array) -> Array:
        columns, count, block = centered.shape
        if self.input_bits is None:
            weights = centered * scales[..., None]
            return matmul_by_fma(rows, weights.reshape(columns, count * block).T)
        blocks = rows.reshape(len(rows), count, block)
        codes, steps = _quantized_blocks(blocks, self.input_bits.value.data)
        # BLAS is far quicker than numpy's integers, and exact while every sum is small enough.
        exact = F32 if block * 127 * 255 < 2**24 else F64
        total = np.zeros((len(rows), columns), F32)
        for b in range(count):
            sums = codes[:, b].astype(exact) @ centered[:, b].astype(exact).T
            total += sums.astype(F32) * (steps[:, b] * scales[:, b])
        return total


def block_matmul(
    x: Operand,
    weights: Operand,
    scales: Operand,
    zero_points: Operand | None = None,
    *,
    bits: int = 4,
    input_bits: int | None = None,
) -> Tensor:
    """Builds `q.block_matmul`. If `x` ends within the last block, it is padded with zeros."""
    x, weights = as_tensor(x), as_tensor(weights)
    check_widths(bits, input_bits)
    if x.shape and (depth := x.shape[-1]) and len(weights.shape) == 3:
        count, size = static(weights.shape[1:])
        block, none = 8 * size // bits, [0] * len(x.shape)
        if 0 < (missing := count * block - depth) < block:
            x = pad(x, none, [*none[1:], missing])
    return emit(
        BlockMatmulOp(x, weights, scales, zero_points=zero_points, bits=bits, input_bits=input_bits)
    )
