"""Products in blocks, and attention."""

import numpy as np

from qdialect import q
from qdialect.builder import Tensor
from qdialect.exporters.onnx.model import MICROSOFT, ModelWriter, writes
from qdialect.exporters.writer import Outcome
from qdialect.ir.constants import constant_of, defined_by
from qdialect.ir.dtypes import F32, I64, U8, Array
from qdialect.ir.errors import Error
from qdialect.ir.types import static
from qdialect.ops.attention import AttentionOp
from qdialect.ops.blocks import BlockMatmulOp, packed_codes, unpacked_codes
from qdialect.ops.indexing import SizeOp

_BLOCK_SIZES = (16, 32, 64, 128, 256)
"""Those that ONNX Runtime's MatMulNBits takes."""


@writes("block_matmul")
def _block_matmul(writer: ModelWriter, op: BlockMatmulOp) -> Outcome:
    """Weights that MatMulNBits cannot hold are written as floats."""
    given = [array for value in op.operands[1:] if (array := constant_of(value)) is not None]
    if len(given) < len(op.operands) - 1:
        raise Error("the weights, their scales and their zero points must be constants")
    (weights, scales, *zero_points), bits = given, op.props.bits
    columns, count, block = (*scales.shape, 8 * weights.shape[2] // bits)
    writer.differs("it adds floats in an order of its own, and may leave the input in floats")
    fits = block in _BLOCK_SIZES and all(z.dtype == U8 and (z < 2**bits).all() for z in zero_points)
    if fits and op.props.input_bits in (None, 8):
        packed = [
            packed_codes(np.pad(z, [(0, 0), (0, -count % (8 // bits))]), bits) for z in zero_points
        ]
        inputs: list[str | Array] = [writer.name(op.input), weights, scales, *packed]
        sizes = {"K": count * block, "N": columns, "bits": bits, "block_size": block}
        level = 0 if op.input_bits is None else 4
        return writer.emit(
            op, "MatMulNBits", inputs, domain=MICROSOFT, accuracy_level=level, **sizes
        )
    if op.input_bits is not None:
        raise Error("MatMulNBits quantizes its input only to 8 bits, in blocks of 16 to 256")
    middle = zero_points[0][..., None] if zero_points else 1 << (bits - 1)
    reals = (unpacked_codes(weights, bits).astype(F32) - middle) * scales[..., None]
    return q.matmul(op.input, reals.reshape(columns, count * block).T)


@writes("attention")
def _attention(writer: ModelWriter, op: AttentionOp) -> Outcome:
    query, key, value, counts, *bias = map(Tensor, op.operands)
    many, few = static((query.shape[1], key.shape[1]))
    writer.differs("it adds floats in an order of its own")
    if many != few:
        key, value = (
            q.concatenate(
                [x[:, head : head + 1] for head in range(few) for _ in range(many // few)], 1
            )
            for x in (key, value)
        )
    scores = (query @ q.transpose(key, [0, 1, 3, 2])) * op.props.scale
    scores = scores + bias[0] if bias else scores
    size = defined_by(counts.value, SizeOp)
    if not (size and (size.input, size.props.axis) == (op.key, 2)):
        if (length := key.shape[2]) is None:
            raise Error("counts of keys can be saved only if the number of keys is known")
        batch, queries = (1, 1, *counts.shape)[-2:]
        limits = q.reshape(counts.to(I64), [batch, 1, queries, 1])
        scores = q.select(limits > np.arange(length, dtype=I64), scores, -np.inf)
    return q.softmax(scores) @ value


@writes("size")
def _size(writer: ModelWriter, op: SizeOp) -> Outcome:
    shape = writer.node("Shape", [writer.name(op.input)])
    return writer.emit(op, "Gather", [shape, np.array(op.props.axis, I64)])
