"""`q-attention`: one op for attention that is spelled as two matmuls around a softmax."""

from dataclasses import dataclass
from typing import TypeVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter

from qdialect import q
from qdialect.builder import Tensor
from qdialect.ir.constants import constant_of, defined_by
from qdialect.ir.dtypes import F32, INTEGERS
from qdialect.ops.arithmetic import AddOp, DivOp, MulOp
from qdialect.ops.base import QOp
from qdialect.ops.blocks import BlockMatmulOp
from qdialect.ops.normalization import SoftmaxOp
from qdialect.ops.products import MatmulOp
from qdialect.passes.rules import Rule, apply_rules

_OpT = TypeVar("_OpT", bound=QOp)


def _step(value: SSAValue, op_class: type[_OpT]) -> _OpT | None:
    """The op that gives `value`, if it is on f32 of four axes and nothing else needs its result."""
    op, x = defined_by(value, op_class), Tensor(value)
    fits = x.dtype == F32 and len(x.shape) == 4 and value.has_one_use()
    return op if op and fits and not op.is_quantized else None


def _scaled_product(scores: SSAValue) -> tuple[MatmulOp, float] | None:
    """If `scores` is a product, perhaps times or over a constant: that product and its factor."""
    scale = 1.0
    if scaling := _step(scores, MulOp) or _step(scores, DivOp):
        scores, other = scaling.operands
        if isinstance(scaling, MulOp) and constant_of(other) is None:
            scores, other = other, scores
        if (number := constant_of(other)) is None or number.size != 1 or not number.item():
            return None
        scale = number.item() if isinstance(scaling, MulOp) else 1 / number.item()
    product = _step(scores, MatmulOp)
    return (product, scale) if product and product.bias is None else None


class FuseAttention(Rule[MatmulOp]):
    """`softmax(query @ key * scale + bias) @ value`, where the scale and the bias may be absent."""

    def rewrite(self, op: MatmulOp, rewriter: PatternRewriter) -> Tensor | None:
        softmax = _step(op.input, SoftmaxOp)
        if not softmax or op.bias is not None or (softmax.props.axis, softmax.props.beta) != (3, 1):
            return None
        readings: list[tuple[SSAValue, Tensor | None]] = [(softmax.input, None)]
        if add := _step(softmax.input, AddOp):
            readings = [(add.lhs, Tensor(add.rhs)), (add.rhs, Tensor(add.lhs))]
        for scores, bias in readings:
            if Tensor(scores).shape != Tensor(softmax.input).shape:
                continue
            if (found := _scaled_product(scores)) is None:
                continue
            product, scale = found
            query, key, value = map(Tensor, (product.input, product.weights, op.weights))
            if _are_heads(query, key, value):
                return q.attention(
                    query, q.transpose(key, [0, 1, 3, 2]), value, bias=bias, scale=scale
                )
        return None


def _are_heads(query: Tensor, key: Tensor, value: Tensor) -> bool:
    """Whether they have the same batches and heads, of known sizes. The key is transposed."""
    parts = query, key, value
    if any(len(x.shape) != 4 or x.shape[:2] != query.shape[:2] for x in parts):
        return False
    return all([query.shape[1], query.shape[3], key.shape[2], value.shape[3]])


def has_products_of_codes(module: ModuleOp) -> bool:
    """Whether it has matmuls of plain integers, as dynamic quantization does, or of blocks."""
    return any(
        isinstance(op, BlockMatmulOp)
        or (isinstance(op, MatmulOp) and not op.is_quantized and op.dtype in INTEGERS)
        for op in module.walk()
    )


@dataclass(frozen=True)
class AttentionPass(ModulePass):
    """Turns `softmax(query @ key * scale + bias) @ value` on f32 into a `q.attention`.

    That is about twice as quick, but sums in f32 where a matmul sums in f64, so the last bits
    change. `qd.load` runs it on an .onnx file that has MatMulInteger or MatMulNBits, unless `raw`.
    """

    name = "q-attention"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if any(isinstance(inner, SoftmaxOp) for inner in op.walk()):
            apply_rules(op, [FuseAttention()])
