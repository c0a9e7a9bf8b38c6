"""The inputs on which `--check-passes` compares two programs."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import ml_dtypes
import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute

from qdialect.ir import dtypes, types
from qdialect.ir.dtypes import Array
from qdialect.tools.common.random_inputs import random_inputs

_RANDOM_SETS = 4
_MOST_COMBINATIONS = 1 << 18


def every_combination(input_types: Sequence[Attribute]) -> list[Array] | None:
    """Flat inputs that between them hold every tuple of values, if those are few enough."""
    domains = [domain for type in input_types if (domain := _domain(type)) is not None]
    if len(domains) < len(input_types) or math.prod(map(len, domains)) > _MOST_COMBINATIONS:
        return None
    return [grid.ravel() for grid in np.meshgrid(*domains, indexing="ij")]


def samples(function: FuncOp) -> Iterator[list[Array]]:
    """Random inputs, then ones with extremes and with as many of a narrow type's values as fit."""
    for inputs in random_inputs(function, _RANDOM_SETS):
        yield inputs
    generator = np.random.default_rng(1)
    choices = [_special(generator, a.type, x) for a, x in zip(function.body.block.args, inputs)]
    yield from map(list, zip(*choices))
    if len(inputs) > 1:
        # One at a time too: an extreme of one input may hide the others, or be a bad scale.
        for index, arrays in enumerate(choices):
            yield from ([*inputs[:index], array, *inputs[index + 1 :]] for array in arrays[2:])


def _limits(type: Attribute) -> tuple[int, int]:
    grid = types.quantization_of(type)
    return (grid.minimum, grid.maximum) if grid else dtypes.limits(types.dtype_of(type))


def _domain(type: Attribute) -> Array | None:
    if (dtype := types.dtype_of(type)).itemsize > 2:
        return None
    if dtype in dtypes.FLOATS:
        return np.arange(1 << 16, dtype=np.uint16).view(dtype)
    least, greatest = _limits(type)
    return np.arange(least, greatest + 1).astype(dtype)


def _extremes(type: Attribute) -> Array:
    """The least and the greatest finite value, then others at which arithmetic tends to break."""
    if (dtype := types.dtype_of(type)) in dtypes.FLOATS:
        info: Any = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
        sizes = [info.max, 0, info.smallest_subnormal, info.tiny, 0.5, 1, 1.5, 2.5, math.inf]
        return np.array([*(sign * float(x) for x in sizes for sign in (-1, 1)), math.nan], dtype)
    least, greatest = _limits(type)
    near = {s * (1 << bit) + step for bit in range(64) for s in (-1, 1) for step in (-1, 0, 1)}
    values = [least, greatest, *sorted(x for x in near if least < x < greatest)]
    return np.array(values, dtypes.I64 if least < 0 else dtypes.U64).astype(dtype)


def _special(generator: np.random.Generator, type: Attribute, like: Array) -> list[Array]:
    extremes, domain = _extremes(type), _domain(type)
    pools = extremes[:1], extremes[1:2], extremes, extremes if domain is None else domain
    return [
        generator.permutation(np.resize(generator.permutation(pool), like.size)).reshape(like.shape)
        for pool in pools
    ]
