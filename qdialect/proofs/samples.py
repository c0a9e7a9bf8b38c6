"""Inputs on which to compare two programs: random ones, and those at which arithmetic breaks."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import ml_dtypes
import numpy as np
from xdsl.dialects.func import FuncOp

from qdialect.ir import dtypes
from qdialect.ir.dtypes import U64, Array, DType
from qdialect.ir.state import input_count
from qdialect.proofs.claims import Claim, Clock, Witness, rank_bounds
from qdialect.proofs.graph import Node, input_nodes
from qdialect.proofs.ranks import from_ranks, to_ranks
from qdialect.random_inputs import random_inputs

_POINTS = 4096
"""About how many random elements a comparison should see."""
_MIN_SETS, _MAX_SETS = 4, 256


def every_input_set(function: FuncOp) -> list[list[Array]] | None:
    """All sets of inputs that the function has, if they are very few."""
    inputs = input_nodes(function)
    if any(None in node.shape or node.dtype.kind == "c" for node in inputs):
        return None
    sizes = [math.prod(size or 0 for size in node.shape) for node in inputs]
    if sum(size * dtypes.bits(node.dtype) for size, node in zip(sizes, inputs)) > 8:
        return None
    choices = [
        [
            np.array(values, node.dtype).reshape([size or 0 for size in node.shape])
            for values in itertools.product(_every_value(node), repeat=size)
        ]
        for size, node in zip(sizes, inputs)
    ]
    return list(map(list, itertools.product(*choices)))


def input_sets(function: FuncOp) -> Iterator[list[Array]]:
    """Random inputs, then ones with extremes and with as many of a narrow type's values as fit."""
    inputs = next(random_inputs(function, 1))
    count = _POINTS // max([1, *(array.size for array in inputs)])
    yield from random_inputs(function, min(max(count, _MIN_SETS), _MAX_SETS))
    generator = np.random.default_rng(1)
    nodes = input_nodes(function)[: input_count(function)]
    choices = [_special(generator, node, like) for node, like in zip(nodes, inputs)]
    yield from map(list, zip(*choices))
    if len(inputs) > 1:
        # One at a time too: an extreme of one input may hide the others, or be a bad scale.
        for index, arrays in enumerate(choices):
            yield from ([*inputs[:index], array, *inputs[index + 1 :]] for array in arrays[2:])


def sample_claim(claim: Claim, clock: Clock) -> Witness | None:
    """A quick search for a difference, which also tries the neighbours of the constants."""
    generator = np.random.default_rng(0)
    ranks = []
    for node, (first, last) in zip(claim.variables, claim.bounds):
        constants = [array for array in claim.constants.values() if array.dtype == node.dtype]
        marked = to_ranks(np.concatenate([_extremes(node), *constants]))
        uniform = generator.integers(first, last, _POINTS, U64, endpoint=True)
        pools = uniform, _of_any_magnitude(generator, node.dtype), marked, marked - 1, marked + 1
        drawn = np.concatenate([generator.choice(pool, _POINTS // len(pools)) for pool in pools])
        ranks.append(generator.permutation(np.resize(drawn, _POINTS)).clip(first, last))
    return claim.witness(ranks, generator.integers(claim.channels, size=_POINTS))


def _of_any_magnitude(generator: np.random.Generator, dtype: DType) -> Array:
    if dtype in dtypes.ANY_FLOATS:
        return to_ranks((4 * generator.standard_normal(_POINTS)).astype(dtype))
    words = generator.integers(-(2**63), 2**63, _POINTS)
    shifts = generator.integers(64 - dtypes.bits(dtype), 64, _POINTS)
    return to_ranks((words >> shifts).astype(dtype))


def _every_value(node: Node) -> Array:
    first, last = rank_bounds(node)
    return from_ranks(np.arange(first, last + 1, dtype=U64), node.dtype)


def _extremes(node: Node) -> Array:
    """The least and the greatest finite value, then others at which arithmetic tends to break."""
    if node.dtype in dtypes.ANY_FLOATS or node.dtype.kind == "c":
        info: Any = ml_dtypes.finfo(node.dtype)  # type: ignore[no-untyped-call]
        sizes = [info.max, 0, info.smallest_subnormal, info.tiny, 0.5, 1, 1.5, 2.5, math.inf]
        values = [sign * float(size) for size in sizes for sign in (-1, 1)]
        return np.array([*values, math.nan], node.dtype)
    least, greatest = (rank + dtypes.limits(node.dtype)[0] for rank in rank_bounds(node))
    near = {s * (1 << bit) + step for bit in range(64) for s in (-1, 1) for step in (-1, 0, 1)}
    integers = [least, greatest, *sorted(x for x in near if least < x < greatest)]
    return np.array(integers, dtypes.I64 if least < 0 else U64).astype(node.dtype)


def _special(generator: np.random.Generator, node: Node, like: Array) -> list[Array]:
    extremes = _extremes(node)
    most = _every_value(node) if node.dtype.itemsize <= 2 else extremes
    return [
        generator.permutation(np.resize(generator.permutation(pool), like.size)).reshape(like.shape)
        for pool in (extremes[:1], extremes[1:2], extremes, most)
    ]
