"""`q-blocks`: products with dequantized weights in blocks, on the packed codes instead."""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter

from qdialect import q
from qdialect.builder import Tensor
from qdialect.ir import dtypes
from qdialect.ir.constants import constant_of, defined_by
from qdialect.ir.dtypes import F32, I16, U8, Array
from qdialect.ir.types import quantization_of
from qdialect.ops.blocks import MAX_BLOCK, WORD_BYTES, packed_codes
from qdialect.ops.casts import DequantizeOp
from qdialect.ops.products import ConvOp, ProductOp
from qdialect.passes.rules import Rule, apply_rules


class PackBlocks(Rule[ProductOp]):
    """`x @ dequantize(codes)`, where the scales of the constant codes change along the sum."""

    def rewrite(self, op: ProductOp, rewriter: PatternRewriter) -> Tensor | None:
        source = defined_by(op.weights, DequantizeOp)
        if not source or isinstance(op, ConvOp) or op.is_quantized or op.dtype != F32:
            return None
        codes, grid = constant_of(source.input), quantization_of(source.input.type)
        if codes is None or grid is None or codes.ndim != 2 or not codes.size:
            return None
        [summed], sizes, bits = op.summed_axes(2), dict(grid.blocks), dtypes.bits(grid.storage)
        block, depth = sizes.get(summed, 0), codes.shape[summed]
        is_packable = grid.storage in dtypes.INTEGERS and bits <= 8 and 0 < block <= MAX_BLOCK
        fills_words = block * bits % (8 * WORD_BYTES) == 0
        is_stated = Tensor(op.input).shape[-1] == depth and sizes.get(1 - summed) == 1
        if not (is_packable and fills_words and is_stated and grid.expressed == F32):
            return None

        def unsigned(array: Array) -> Array:
            """With a row for each column of the result."""
            moved = np.moveaxis(dtypes.widened(array), summed, 1).astype(I16)
            return np.asarray(moved - dtypes.limits(grid.storage)[0]).astype(U8)

        rows = np.pad(unsigned(codes), [(0, 0), (0, -depth % block)])
        zero_points = unsigned(grid.zero_point)
        result = q.block_matmul(
            op.input,
            packed_codes(rows.reshape(len(rows), -1, block), bits),
            np.moveaxis(grid.scale, summed, 1),
            None if (zero_points == 1 << (bits - 1)).all() else zero_points,
            bits=bits,
        )
        return result if op.bias is None else result + Tensor(op.bias)


@dataclass(frozen=True)
class BlocksPass(ModulePass):
    """Turns a product of f32 and dequantized weights in blocks into a `q.block_matmul`.

    The weights then stay packed. The sum is in f32 where a matmul's is in f64, so the last bits
    change. `qd.load` runs this on an .onnx file, unless `raw`.
    """

    name = "q-blocks"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        casts = (inner for inner in op.walk() if isinstance(inner, DequantizeOp))
        if any(grid.blocks for cast in casts if (grid := quantization_of(cast.input.type))):
            apply_rules(op, [PackBlocks()])
