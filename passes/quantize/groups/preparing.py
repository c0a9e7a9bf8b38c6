"""Rewrites that a runtime makes before it looks for groups. Only its profile asks for them."""

from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter

from qdialect import q
from qdialect.builder import Tensor, building
from qdialect.ir.constants import constant_of, defined_by
from qdialect.ir.types import quantization_of, shape_of
from qdialect.ops.activations import ReluOp
from qdialect.ops.arithmetic import AddOp, ClampOp
from qdialect.ops.base import QOp
from qdialect.ops.casts import DequantizeOp, QuantizeOp
from qdialect.ops.products import MatmulOp, ProductOp
from qdialect.passes.quantize.groups.codes import picks_elements
from qdialect.passes.rules import Rule
from qdialect.profiles.fusion import fusion_of, source_of, users_of


def _only_user(op: QOp) -> Operation | None:
    return users[0] if len(users := users_of(op)) == 1 else None


class MergePairs(Rule[DequantizeOp]):
    """Quantizing and dequantizing twice in a row becomes doing so once, on a new grid."""

    def rewrite(self, op: DequantizeOp, rewriter: PatternRewriter) -> Tensor | None:
        chain: list[QOp] = [op]
        for op_class in (QuantizeOp, DequantizeOp, QuantizeOp):
            earlier = chain[0].operands[0].owner
            if not isinstance(earlier, op_class) or _only_user(earlier) is None:
                return None
            chain.insert(0, earlier)
        first, second = (quantization_of(quantize.result.type) for quantize in chain[::2])
        if first is None or second is None or chain[0].operands[1:]:
            return None
        if (merged := fusion_of(op).merged_grid(first, second)) is None:
            return None
        with building(rewriter.insert, chain[2]):
            codes = chain[2].like(Tensor(chain[0].operands[0]), to=merged)
        return op.like(codes)


class JoinBias(Rule[AddOp]):
    """`matmul(x, w) + bias` becomes one product of two matrices, for a dequantized `x`."""

    def rewrite(self, op: AddOp, rewriter: PatternRewriter) -> Tensor | None:
        if op.is_quantized:
            return None
        for first, second in (op.operands, op.operands[::-1]):
            product, bias = defined_by(first, MatmulOp), Tensor(second)
            if product is not None and _takes_bias(product, bias):
                x, w = map(Tensor, product.operands)
                rows = x if len(x.shape) == 2 else q.reshape(x, [-1, x.shape[-1]])
                return q.reshape(product.like(rows, w, bias), shape_of(op.result.type))
        return None


def _takes_bias(product: MatmulOp, bias: Tensor) -> bool:
    if len(product.operands) != 2 or _only_user(product) is None:
        return False
    source = source_of(product.operands[0])
    x, w = (shape_of(type) for type in product.operand_types)
    has_rows = len(x) == 2 or None not in x
    is_wanted = source is not None and fusion_of(source).JOINS_BIAS
    return is_wanted and has_rows and len(w) == 2 and bias.shape == w[1:]


class QuantizeWeights(Rule[ProductOp]):
    """Constant float weights between a dequantize and a quantize are rounded to a grid."""

    def rewrite(self, op: ProductOp, rewriter: PatternRewriter) -> Tensor | None:
        if op.is_quantized:
            return None
        source, weights = source_of(op.operands[0]), constant_of(op.operands[1])
        if source is None or weights is None or not _leads_to_quantize(op):
            return None
        if (grid := fusion_of(source).weight_grid(op, weights)) is None:
            return None
        with building(rewriter.insert, op, primitives_only=True):
            codes = q.quantize(q.constant(weights), grid, profile=source.profile.data)
        rounded = q.dequantize(codes, profile=source.profile.data)
        return op.like(Tensor(op.operands[0]), rounded, *map(Tensor, op.operands[2:]))


def _leads_to_quantize(op: QOp) -> bool:
    user = _only_user(op)
    while isinstance(user, QOp) and (picks_elements(user) or isinstance(user, ClampOp | ReluOp)):
        user = _only_user(user)
    return isinstance(user, QuantizeOp)
