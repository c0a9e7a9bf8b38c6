"""The core of attention, which reads only the keys that each query may see."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.dialects.builtin import FloatAttr
from xdsl.irdl import operand_def, opt_operand_def, prop_def

from qdialect.builder import Operand, Tensor, as_tensor, emit
from qdialect.ir.dtypes import F32, I32, I64, Array
from qdialect.ir.errors import require
from qdialect.ir.types import Shape, dtype_of, format_shape, shape_of, static
from qdialect.ops.base import QOp, ResultType
from qdialect.ops.constraints import ANY_TENSOR
from qdialect.ops.elementwise import canonical
from qdialect.ops.indexing import size
from qdialect.ops.interfaces import KnownSizes, Sizes
from qdialect.ops.registration import register_op
from qdialect.ops.summation import sum_in_order

__all__ = ["AttentionOp", "attention"]


LEAST_EXPONENT = -87.0
"""A score that is further below the greatest has the weight 0. So no weight is subnormal."""
_ROUNDER = 1.5 * 2**23 + 127
"""Adding this leaves a biased exponent in the last bits of an f32."""
_SERIES = (1.0, 1.0, 0.4999923, 0.16667116, 0.041890297, 0.0083125215)


def exponential_parts(x: Any) -> tuple[Any, Any]:
    """`e^x` as a factor, and a float whose last 9 bits are the exponent field of the other factor.

    `x` is f32 from `LEAST_EXPONENT` to 0, as an array or as the lanes of vector code.
    """
    carrying = x * math.log2(math.e) + _ROUNDER
    whole = carrying - _ROUNDER
    # The first part of ln(2) is so short that its product is exact.
    rest = x - whole * 0.693359375 + whole * 2.1219444005469057e-4
    series = _SERIES[-1]
    for coefficient in reversed(_SERIES[:-1]):
        series = rest * series + coefficient
    return series, carrying


def _agree(*sizes: int | None) -> bool:
    return len(set(sizes) - {None}) <= 1


@register_op
class AttentionOp(QOp):
    """`softmax(query @ transpose(key) * scale + bias) @ value`, over the first `counts` keys.

    The query, the key and the value are f32 of the shape [batch, heads, sequence, size].
    Neighbouring heads of the query share each head of the other two. `counts` are integers that
    broadcast to [batch, queries], and the bias broadcasts to [batch, heads, queries, keys].
    Keys and values beyond a query's count have no effect on it, whatever they hold. A query that
    sees no key gives NaN.

    Both products round each term to f32, and add the terms in f32 by rising index. The values are
    weighted by `exp(score - max(score))`, and their sum is then divided by the sum of those
    weights, as `q.reduce_sum` gives it. That exponential is a short one of this op's own, which is
    within 4 ulps, and 0 below -87.
    """

    name = "q.attention"

    query = operand_def(ANY_TENSOR)
    key = operand_def(ANY_TENSOR)
    value = operand_def(ANY_TENSOR)
    counts = operand_def(ANY_TENSOR)
    bias = opt_operand_def(ANY_TENSOR)
    scale = prop_def(FloatAttr)

    def __init__(
        self,
        query: Operand,
        key: Operand,
        value: Operand,
        counts: Operand,
        result_type: ResultType = None,
        *,
        bias: Operand | None = None,
        scale: float,
    ) -> None:
        self.initialize([query, key, value, counts, bias], result_type, scale=float(scale))

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        query, key, value, *others = shapes
        require(
            all(len(shape) == 4 and None not in shape[1::2] for shape in (query, key, value)),
            "takes tensors [batch, heads, sequence, size], whose heads and sizes are known",
        )
        batch, many, length, depth = query
        few = static(key[1::2])[0]
        require(
            _agree(batch, key[0], value[0])
            and _agree(key[2], value[2])
            and (few, depth) == (value[1], key[3])
            and few > 0
            and static(query[1::2])[0] % few == 0,
            f"queries {format_shape(query)} do not fit keys {format_shape(key)} and values "
            f"{format_shape(value)}",
        )
        wanted = {"counts": (batch, length), "bias": (batch, many, length, key[2])}
        for (role, whole), shape, operand in zip(wanted.items(), others, self.operands[3:]):
            sizes = zip(shape_of(operand.type)[::-1], shape[::-1], whole[::-1])
            require(
                len(shape) <= len(whole) and all(n == 1 or _agree(a, b) for n, a, b in sizes),
                f"the {role} {format_shape(shape)} must broadcast to {format_shape(whole)}",
            )
        return batch, many, length, value[3]

    def check_types(self) -> None:
        floats = [v.type for v in (self.query, self.key, self.value, self.bias, self.result) if v]
        self.check_same(floats, frozenset({F32}))
        is_count = not self.is_quantized and dtype_of(self.counts.type) in (I32, I64)
        require(is_count, "the counts must be i32 or i64")

    def result_sizes(self, known: KnownSizes) -> Sizes:
        query, key, value = map(known.of, self.operands[:3])
        for pair in ((query[0], key[0]), (query[0], value[0]), (key[2], value[2])):
            known.equate(*pair)
        for operand, whole in zip(self.operands[3:], (query[:3:2], (*query[:3], key[2]))):
            sizes = zip(shape_of(operand.type)[::-1], known.of(operand)[::-1], whole[::-1])
            for declared, own, wanted in sizes:
                if declared != 1:
                    known.equate(own, wanted)
        return (*query[:3], value[3])

    def evaluate(
        self, query: Array, key: Array, value: Array, counts: Array, bias: Array | None = None
    ) -> Array:
        shape, length = (*query.shape[:3], key.shape[2]), key.shape[2]
        key, value = (np.repeat(x, shape[1] // x.shape[1], 1) for x in (key, value))
        scores = np.zeros(shape, F32)
        for factors, others in zip(np.moveaxis(query, 3, 0), np.moveaxis(key, 3, 0)):
            scores += factors[..., None] * np.ascontiguousarray(others[:, :, None])
        scores *= np.float32(self.scale.value.data)
        is_seen = np.arange(length) < np.broadcast_to(counts, shape[:3:2])[:, None, :, None]
        scores = np.where(is_seen, scores if bias is None else scores + bias, -np.inf)
        below = scores - scores.max(3, keepdims=True, initial=-np.inf)
        series, carrying = exponential_parts(below)
        weights = np.where(below < LEAST_EXPONENT, 0, series * (carrying.view(I32) << 23).view(F32))
        mixed = np.zeros((*shape[:3], value.shape[3]), F32)
        for j in range(length):
            terms = weights[..., j, None] * value[:, :, None, j]
            np.add(mixed, terms, out=mixed, where=is_seen[..., j, None])
        return canonical(mixed / sum_in_order(weights, [3]).astype(F32))


def attention(
    query: Operand,
    key: Operand,
    value: Operand,
    counts: Operand | None = None,
    *,
    bias: Operand | None = None,
    scale: float | None = None,
) -> Tensor:
    """Builds `q.attention`. By default all keys count, and the scale is `1 / sqrt(size)`."""
    query = as_tensor(query)
    counts = size(key, -2) if counts is None else as_tensor(counts, I32)
    depth = query.shape[-1] if query.shape else None
    scale = (depth or 1) ** -0.5 if scale is None else scale
    return emit(AttentionOp(query, key, value, counts, bias=bias, scale=scale))
