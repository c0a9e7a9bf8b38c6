"""Attention and rotary embeddings, as products, softmaxes and element-wise ops."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np
from onnx import TensorProto

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends import layers
from qdialect.frontends.onnx import dynamic, heads, open_sizes, size_tensors
from qdialect.frontends.onnx.axes import (
    axis_moved,
    axis_of,
    check_rank,
    filled_up,
    in_float32,
    with_ones,
)
from qdialect.frontends.onnx.folding import worked_out
from qdialect.frontends.onnx.indexing import taken
from qdialect.frontends.onnx.nodes import Operator, converts
from qdialect.frontends.onnx.normalization import normalized_rows
from qdialect.frontends.onnx.open_sizes import built_once, size_of, static_size, value_of
from qdialect.ir.dtypes import BOOL, F32, F64, I32, I64
from qdialect.ir.errors import Error
from qdialect.ir.extents import Extent
from qdialect.ops import indexing


def _refuse(inputs: Sequence[Tensor | None], what: str) -> None:
    if any(x is not None for x in inputs):
        raise Error(f"{what} is not supported")


def _laid_out_like(given: Tensor, result: Tensor) -> Tensor:
    return heads.joined_heads(result) if len(given.shape) == 3 else result


def _with_past(
    past_key: Tensor | None, past_value: Tensor | None, key: Tensor, value: Tensor
) -> tuple[Tensor, Tensor]:
    return heads.appended(past_key, key), heads.appended(past_value, heads.paired_with(key, value))


@converts("Attention", inputs=3, optional=4)
@in_float32
def attention(op: Operator, x: Tensor, key: Tensor, value: Tensor, *rest: Tensor) -> list[Tensor]:
    mask, past_key, past_value, lengths = filled_up(rest, 4)
    query = heads.split_heads(x, op.attribute("q_num_heads", "INT", 0))
    shared = op.attribute("kv_num_heads", "INT", 0)
    key, value = (heads.split_heads(part, shared) for part in (key, value))
    key, value = _with_past(past_key, past_value, key, value)

    conditions, first = [], None if past_key is None else value_of(size_of(past_key, 2))
    left, right = (op.attribute(f"{side}_window_size", "INT", -1) for side in ("left", "right"))
    right = 0 if op.attribute("is_causal", "INT") else right
    may_hide_all = mask is not None or lengths is not None or left >= 0
    scale, cap = op.attribute("scale", "FLOAT"), op.attribute("softcap", "FLOAT", 0.0)
    is_double = op.attribute("softmax_precision", "INT") == TensorProto.DOUBLE
    stage = op.attribute("qk_matmul_output_mode", "INT", 0)
    if query.dtype == F32 and not (may_hide_all or cap > 0 or is_double or op.wants(3)):
        counts = heads.positions(query, first) + (right + 1) if right >= 0 else None
        return [_laid_out_like(x, heads.attended(query, key, value, counts, scale, [])), key, value]

    if lengths is not None:
        conditions, first = [heads.is_among_first(lengths, key)], lengths - indexing.size(query, 2)
    behind = heads.distances(heads.positions(query, first), key)
    conditions += [behind <= left] * (left >= 0) + [behind >= -right] * (right >= 0)
    if mask is not None:
        mask = _as_long_as(key, mask)
    if mask is not None and mask.dtype == BOOL:
        conditions, mask = [*conditions, mask], None

    scores = heads.scores(query, key, scale=scale, cap=cap, biases=[mask], conditions=conditions)
    shares = q.softmax(scores.masked.to(F64) if is_double else scores.masked).to(query.dtype)
    if may_hide_all:
        shares = q.select(q.reduce_max(scores.masked, 3, keep_axes=True) == -np.inf, 0, shares)
    stages = [*scores, shares]
    shown = stages[axis_of(stage, len(stages))]
    return [_laid_out_like(x, heads.grouped_product(shares, value)), key, value, shown]


def _as_long_as(key: Tensor, mask: Tensor) -> Tensor:
    """A mask that is too short hides the keys beyond it."""
    given, needed = mask.shape[axis_of(-1, len(mask.shape))], key.shape[2]
    if given is None or needed is None:
        return mask
    none = [0] * len(mask.shape)
    return q.pad(mask, none, [*none[1:], needed - given], False if mask.dtype == BOOL else -np.inf)


@converts("RotaryEmbedding", inputs=3, optional=1)
@in_float32
def rotary_embedding(
    op: Operator, x: Tensor, cos: Tensor, sin: Tensor, positions: Tensor | None = None
) -> Tensor:
    if positions is not None:
        cos, sin = (indexing.gather(table, positions) for table in (cos, sin))
    return _rotary(op, x, op.attribute("num_heads", "INT", 0), cos, sin)


@converts("com.microsoft.RotaryEmbedding", inputs=4)
@in_float32
def rotary_from_tables(op: Operator, x: Tensor, positions: Tensor, *tables: Tensor) -> Tensor:
    """One position is that of the first token."""
    check_rank(tables[0], "tables", 2)
    if op.attribute("scale", "FLOAT", 1.0) != 1 or op.attribute("is_packed_batching", "INT"):
        raise Error("a scale and packed batches are not supported")
    whole = static_size(x, axis_of(-1, len(x.shape))) // max(2 * static_size(tables[0], 1), 1)
    count = op.attribute("num_heads", "INT") or whole
    if len(positions.shape) < 2:
        positions = heads.positions(heads.split_heads(x, count), open_sizes.reshaped(positions, []))
    return _rotary(op, x, count, *(indexing.gather(table, positions) for table in tables))


def _rotary(op: Operator, x: Tensor, count: int, *angles: Tensor) -> Tensor:
    is_split = len(x.shape) == 4
    split = x if is_split else heads.by_token(x, count)
    pairs = (op.attribute("rotary_embedding_dim", "INT") or static_size(split, 3)) // 2
    cos, sin = (layers.part_along(a, axis_of(-1, len(a.shape)), pairs) for a in angles)
    turned = heads.rotated(
        split, cos, sin, op.attribute("interleaved", "INT"), 1 if is_split else 2
    )
    return turned if is_split else open_sizes.merged(turned, 2, 4)


@converts("com.microsoft.GroupQueryAttention", inputs=1, optional=16)
@in_float32
def group_query_attention(op: Operator, x: Tensor, *rest: Tensor) -> list[Tensor]:
    key, value, past_key, past_value, last, total, cos, sin, places, bias, sinks = filled_up(
        rest, 11
    )
    _refuse(rest[11:], "a quantized cache, a norm within the operator, or a ragged batch")
    if last is None or total is None:
        raise Error("needs seqlens_k and total_sequence_length")
    check_rank(x, "queries", 3)
    many, few = (op.attribute(name, "INT", 0) for name in ("num_heads", "kv_num_heads"))
    if key is None or value is None:
        packed = heads.by_token(x, many + 2 * few)
        # The query and the key are turned as one.
        *turned, value = (layers.part_along(packed, 2, *p) for p in pairwise([0, many + few, None]))
    else:
        *turned, value = map(heads.by_token, (x, key, value), (many, few, few))

    lengths, positions, ends = built_once(_places, last, size_of(x, 0), size_of(x, 1))
    is_interleaved = op.attribute("rotary_interleaved", "INT")
    if op.attribute("do_rotary", "INT"):
        if cos is None or sin is None:
            raise Error("needs the tables of cosines and sines")
        places = positions if places is None else places
        cos, sin = (built_once(indexing.gather, table, places) for table in (cos, sin))
        turned = [heads.rotated(each, cos, sin, is_interleaved, 2) for each in turned]
    if len(turned) == 1:
        turned = [layers.part_along(turned[0], 2, *pair) for pair in pairwise([0, many, None])]
    query, key, value = (axis_moved(each, 2, 1) for each in (*turned, value))
    key, value = (
        _cached(op, *pair, positions, total) for pair in ((past_key, key), (past_value, value))
    )

    window = op.attribute("local_window_size", "INT", -1)
    is_causal = op.attribute("causal", "INT", 1)
    scale, cap = op.attribute("scale", "FLOAT") or None, op.attribute("softcap", "FLOAT", 0.0)
    if op.attribute("smooth_softmax", "INT") == 1 and sinks is None:
        sinks = q.constant([0], query.dtype)
    if window <= 0 and cap <= 0 and sinks is None:
        counts = ends if is_causal else with_ones(lengths, 1)
        result = heads.attended(query, key, value, counts, scale, [bias])
        return [heads.joined_heads(result), key, value]

    behind = heads.distances(positions, key)
    conditions = [behind >= 0 if is_causal else heads.is_among_first(lengths, key)]
    conditions += [behind < window] * (window > 0)
    scores = heads.scores(query, key, scale=scale, cap=cap, biases=[bias], conditions=conditions)
    shares = q.softmax(scores.masked) if sinks is None else _softmax_beside(scores.masked, sinks)
    return [heads.joined_heads(heads.grouped_product(shares, value)), key, value]


def _places(last: Tensor, batch: Extent, count: Extent) -> tuple[Tensor, Tensor, Tensor]:
    """Each sequence's length; the positions of its `count` new tokens; and those plus 1.

    Sequences that are shorter than the batch's longest have padding on their right.
    """
    lengths = open_sizes.reshaped(last, [batch]).to(I64) + 1
    positions = with_ones(q.max(lengths - value_of(count), 0), -1) + open_sizes.counting(count)
    return lengths, positions, positions + 1


def _cached(
    op: Operator, past: Tensor | None, x: Tensor, positions: Tensor, total: Tensor
) -> Tensor:
    """The cache with `x` at its positions. It grows, unless it is known to have room for all."""
    if past is None:
        return x
    check_rank(past, "cache", 4)
    if past.shape[2] is None:
        # All layers have one length. Saying so lets them share their kernels.
        batch, _, length, _ = open_sizes.sizes_of(past)
        batch, length = open_sizes.first_of(total.value, (batch, length))
        past = open_sizes.broadcast(past, [batch, static_size(x, 1), length, static_size(x, 3)])
    needed = size_tensors.known(total)
    has_room = op.shares_cache or (
        needed is not None
        and all(open_sizes.is_at_least(size_of(past, 2), size) for size in needed.flat)
    )
    whole = past if has_room else heads.appended(past, x)
    return indexing.scatter(whole, positions, x, 2, 1)


def _softmax_beside(scores: Tensor, sinks: Tensor) -> Tensor:
    """The softmax of rows that each have one more score, their head's, whose share is dropped."""
    sinks = with_ones(sinks, 1, 2)
    top = q.max(q.reduce_max(scores, 3, keep_axes=True), sinks)
    grown = q.exp(scores - top)
    return grown / (q.reduce_sum(grown, 3, keep_axes=True) + q.exp(sinks - top))


def _is_unmasked(mask: Tensor, key: Tensor) -> Tensor:
    """From zeros and ones; or from each batch's length; or from its end, and then its start."""
    check_rank(mask, "mask", 1, 2, 3)
    if len(mask.shape) > 1:
        return with_ones(mask > 0, *range(1, 5 - len(mask.shape)))
    batch = size_of(key, 0)
    if size_of(mask, 0) != 2 * batch:
        return heads.is_among_first(mask, key)
    ends, starts = (open_sizes.part(mask, 0, first, batch) for first in (0, batch))
    return heads.is_among_first(ends, key) & (heads.is_among_first(starts, key) ^ True)


def _with_padding_mask(
    op: Operator,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    bias: Tensor | None,
) -> Tensor:
    """The attention of com.microsoft's older operators, whose masks only lower the scores."""
    penalty, counts = op.attribute("mask_filter_value", "FLOAT", -10000.0), None
    if mask is not None:
        mask = q.select(_is_unmasked(mask, key), q.constant(0, query.dtype), penalty)
    if op.attribute("unidirectional", "INT"):
        counts = heads.positions(query, value_of(size_of(key, 2) - size_of(query, 2) + 1))
    scale = op.attribute("scale", "FLOAT") or None
    return heads.joined_heads(heads.attended(query, key, value, counts, scale, [mask, bias]))


def _thirds(x: Tensor, widths: Sequence[int]) -> list[Tensor]:
    last = axis_of(-1, len(x.shape))
    if len(widths) != 3 or min(widths) < 0 or sum(widths) != x.shape[last]:
        raise Error(f"{x.shape[last]} columns are not those of queries, keys and values")
    ends = pairwise(accumulate(widths, initial=0))
    return [worked_out(layers.part_along(x, last, *pair)) for pair in ends]


@converts("com.microsoft.MultiHeadAttention", inputs=1, optional=9)
@in_float32
def multi_head_attention(op: Operator, x: Tensor, *rest: Tensor) -> list[Tensor]:
    key, value, bias, mask, score_bias, past_key, past_value = filled_up(rest, 7)
    _refuse(rest[7:], "a cache that is shared between calls")
    if key is None or value is None:
        raise Error("packed keys and values are not supported")
    count, parts = op.attribute("num_heads", "INT", 0), [x, key, value]
    if bias is not None:
        split = [heads.split_heads(part, count) for part in parts]
        biases = _thirds(bias, [static_size(part, 1) * static_size(part, 3) for part in split])
        # Keys and values that have heads already come from a cache, with their bias in them.
        parts = [part + b if len(part.shape) == 3 else part for part, b in zip(parts, biases)]
    query, key, value = (heads.split_heads(part, count) for part in parts)
    key, value = _with_past(past_key, past_value, key, value)
    return [_with_padding_mask(op, query, key, value, mask, score_bias), key, value]


@converts("com.microsoft.Attention", inputs=2, optional=4)
@in_float32
def self_attention(op: Operator, x: Tensor, weights: Tensor, *rest: Tensor) -> list[Tensor]:
    bias, mask, past, score_bias = filled_up(rest, 4)
    return _attend_to_itself(op, q.matmul(x, weights, bias), mask, past, score_bias)


@converts("com.microsoft.QAttention", inputs=5, optional=4)
def quantized_self_attention(op: Operator, *inputs: Tensor) -> list[Tensor]:
    x, weights, bias, x_scale, weight_scale = inputs[:5]
    mask, x_zero, weight_zero, past = filled_up(inputs[5:], 4)
    factors = dynamic.Factor(x, x_scale, x_zero), dynamic.Factor(weights, weight_scale, weight_zero)
    return _attend_to_itself(op, dynamic.product(op, *factors, bias), mask, past, None)


def _attend_to_itself(
    op: Operator, projected: Tensor, mask: Tensor | None, past: Tensor | None, bias: Tensor | None
) -> list[Tensor]:
    check_rank(projected, "input", 3)
    check_rank(past, "cache", 5)
    if any(op.attribute(name, "INT") for name in ("do_rotary", "past_present_share_buffer")):
        raise Error("do_rotary and a cache that is shared between calls are not supported")
    widths = op.attribute("qkv_hidden_sizes", "INTS") or [static_size(projected, 2) // 3] * 3
    count = op.attribute("num_heads", "INT", 0)
    query, *pair = (heads.split_heads(part, count) for part in _thirds(projected, widths))
    if past is not None:
        pair = [heads.appended(taken(past, q.constant(i, I64), 0), x) for i, x in enumerate(pair)]
    result = _with_padding_mask(op, query, pair[0], pair[1], mask, bias)
    return [result, q.concatenate([with_ones(x, 0) for x in pair])] if op.wants(1) else [result]


@converts("com.microsoft.EmbedLayerNormalization", inputs=1, optional=8)
def embed_and_normalize(op: Operator, tokens: Tensor, *rest: Tensor) -> list[Tensor]:
    segments, words, places, segment_table, scale, bias, mask, positions = filled_up(rest, 8)
    if words is None or places is None or scale is None:
        raise Error("needs the embeddings of words and positions, and a scale")
    check_rank(tokens, "tokens", 2)
    op.allow("mask_index_type")  # It only tells whether the second output is used.
    if positions is None:
        positions = open_sizes.counting(size_of(tokens, 1))
    summed = indexing.gather(words, tokens) + indexing.gather(places, positions)
    if segments is not None and segment_table is not None:
        summed += indexing.gather(segment_table, segments)
    result = normalized_rows(summed, scale, bias, op.attribute("epsilon", "FLOAT", 1e-12))
    counted = tokens * 0 if mask is None else mask == 1
    return [result, q.reduce_sum(counted.to(I32), 1), summed]
