"""The steps that all attention operators share, on tensors [batch, heads, sequence, size]."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends import layers
from qdialect.frontends.onnx import open_sizes
from qdialect.frontends.onnx.axes import axis_moved, check_rank, with_ones
from qdialect.frontends.onnx.open_sizes import size_of, static_size, with_axes
from qdialect.ir.errors import Error


def split_heads(x: Tensor, count: int) -> Tensor:
    """From [batch, sequence, heads * size]. A tensor of four axes has its heads already."""
    check_rank(x, "queries, keys and values", 3, 4)
    return x if len(x.shape) == 4 else axis_moved(by_token(x, count), 2, 1)


def by_token(x: Tensor, count: int) -> Tensor:
    """From [batch, sequence, heads * size] to [batch, sequence, heads, size]."""
    check_rank(x, "queries, keys and values", 3)
    if count < 1 or (width := static_size(x, 2)) % count:
        raise Error(f"cannot split {x.shape[2]} columns among {count} heads")
    return q.reshape(x, [*x.shape[:2], count, width // count])


def joined_heads(x: Tensor) -> Tensor:
    width = static_size(x, 1) * static_size(x, 3)
    return q.reshape(axis_moved(x, 1, 2), [x.shape[0], x.shape[2], width])


def appended(past: Tensor | None, x: Tensor) -> Tensor:
    return x if past is None else q.concatenate([past, x], 2)


def paired_with(key: Tensor, value: Tensor) -> Tensor:
    """`value`, which has to be as long as `key`. Saying so lets one compile serve all lengths."""
    batch, count, length, size = open_sizes.sizes_of(value)
    if length == size_of(key, 2) or value.shape[2] is not None:
        return value
    return open_sizes.broadcast(value, [batch, count, size_of(key, 2), size])


def positions(x: Tensor, first: Tensor | None = None) -> Tensor:
    """Of the sequence of `x`, from 0 or from each batch's `first`: [batch, sequence] or less."""
    places = open_sizes.counting(size_of(x, 2))
    return places if first is None else with_ones(first, -1) + places


def distances(queries: Tensor, keys: Tensor) -> Tensor:
    """How far each key lies behind each query, from the queries' positions."""
    rows = with_ones(queries, -1) if len(queries.shape) == 1 else with_ones(queries, 1, -1)
    return rows - positions(keys)


def is_among_first(counts: Tensor, keys: Tensor) -> Tensor:
    """Which keys are valid, from a count for each batch."""
    check_rank(counts, "lengths", 1)
    return positions(keys) < with_ones(counts.to("int64"), 1, 2, 3)


def rotated(x: Tensor, cos: Tensor, sin: Tensor, is_interleaved: bool, heads_axis: int) -> Tensor:
    """Turns pairs of the first elements of each head by the angles [batch, sequence, pairs]."""
    check_rank(cos, "angles", 2, 3)
    check_rank(sin, "angles", len(cos.shape))
    count, size = static_size(cos, -1), static_size(x, 3)
    if not 0 < 2 * count <= size:
        raise Error(f"cannot turn {count} pairs in heads of size {size}")
    pair_axis, sizes = (4, [count, 2]) if is_interleaved else (3, [2, count])
    cos, sin = open_sizes.built_once(_factors, cos, sin, heads_axis - 5, pair_axis - 5)
    is_whole = x.shape[3] == 2 * count
    pairs = q.reshape(
        x if is_whole else layers.part_along(x, 3, 0, 2 * count), [*x.shape[:3], *sizes]
    )
    swapped = layers.part_along(pairs, pair_axis, None, None, -1)
    turned = q.reshape(pairs * cos + swapped * sin, [*x.shape[:3], 2 * count])
    return (
        turned if is_whole else q.concatenate([turned, layers.part_along(x, 3, 2 * count, None)], 3)
    )


def _factors(cos: Tensor, sin: Tensor, heads_axis: int, pair_axis: int) -> tuple[Tensor, Tensor]:
    """A pair `a, b` becomes `a * cos - b * sin, b * cos + a * sin`, so sines get those signs."""
    cos, sin = (with_ones(each, heads_axis, pair_axis) for each in (cos, sin))
    return cos, q.concatenate([-sin, sin], pair_axis)


def grouped_product(a: Tensor, b: Tensor) -> Tensor:
    """`a @ b`, where neighbouring heads of `a` share each head of `b`."""
    many, few = static_size(a, 1), static_size(b, 1)
    if not few or many % few:
        raise Error(f"{many} heads cannot share {few} heads of keys and values")
    if many == few:
        return a @ b
    return with_axes(with_axes(a, 1, 1, few, many // few) @ with_ones(b, 2), 1, 2, many)


def attended(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    counts: Tensor | None,
    scale: float | None,
    biases: Sequence[Tensor | None],
) -> Tensor:
    """Attention in which each query sees the first `counts` keys, or all."""
    parts = [
        with_axes(x, 1, 3, static_size(x, 1), size_of(x, 2), static_size(x, 3))
        if None in x.shape[1::2]
        else x
        for x in (query, key, value)
    ]
    given = [bias for bias in biases if bias is not None]
    query, key, value = parts
    return q.attention(
        query, key, value, counts, bias=reduce(q.add, given) if given else None, scale=scale
    )


class Scores(NamedTuple):
    """Of each query for each key, after each step."""

    scaled: Tensor
    capped: Tensor
    masked: Tensor


def scores(
    query: Tensor,
    key: Tensor,
    *,
    scale: float | None,
    cap: float = 0,
    biases: Sequence[Tensor | None] = (),
    conditions: Sequence[Tensor] = (),
) -> Scores:
    """Where one of the `conditions` is false, the score is minus infinity."""
    products = grouped_product(query, axis_moved(key, 2, 3))
    scaled = products * (max(static_size(query, 3), 1) ** -0.5 if scale is None else scale)
    capped = q.tanh(scaled / cap) * cap if cap > 0 else scaled
    masked = reduce(q.add, [capped, *(bias for bias in biases if bias is not None)])
    if conditions:
        masked = q.select(reduce(lambda a, b: a & b, conditions), masked, -np.inf)
    check_rank(masked, "masks", 4)
    return Scores(scaled, capped, masked)
