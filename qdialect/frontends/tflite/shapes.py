"""Operators that tell a tensor's shape, or make a tensor from one."""

import math
from itertools import zip_longest

import numpy as np

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends import layers
from qdialect.frontends.tflite.constants import computed, integer_of, sizes_of
from qdialect.frontends.tflite.nodes import Operator, axes_of, check_stated_type, converts
from qdialect.ir.dtypes import FLOATS, INTEGERS
from qdialect.ir.errors import Error


@converts("SHAPE", inputs=1)
def shape(op: Operator, x: Tensor) -> Tensor:
    """Any type whose sizes are all known."""
    check_stated_type(op, "out_type")
    if None in x.shape:
        raise Error("needs an input whose sizes are all known")
    return q.constant(x.shape, op.to)


@converts("RANK", inputs=1)
def rank(op: Operator, x: Tensor) -> Tensor:
    """Any type."""
    return q.constant(len(x.shape), op.to)


@converts("BROADCAST_ARGS", inputs=2)
def broadcast_args(op: Operator, a: Tensor, b: Tensor) -> Tensor:
    """Int32 or int64."""
    if len(a.shape) != 1 or len(b.shape) != 1:
        raise Error("takes two vectors of sizes")
    a, b = computed(a), computed(b)
    if a.constant is not None and b.constant is not None:
        pairs = zip_longest(sizes_of(a)[::-1], sizes_of(b)[::-1], fillvalue=1)
        if any(first != second and 1 not in (first, second) for first, second in pairs):
            raise Error(f"the shapes {sizes_of(a)} and {sizes_of(b)} do not broadcast")
    longest = max(layers.known_size(x, 0) for x in (a, b))
    a, b = (q.pad(x, [longest - layers.known_size(x, 0)], [0], 1) for x in (a, b))
    return computed(q.select(q.compare(a, "eq", 1), b, a))


@converts("FILL", inputs=2)
def fill(op: Operator, shape: Tensor, value: Tensor) -> Tensor:
    """Any type; constant shape."""
    return op.copied(q.broadcast(q.reshape(value, []), sizes_of(shape)))


@converts("ZEROS_LIKE", inputs=1)
def zeros_like(op: Operator, x: Tensor) -> Tensor:
    """Any type. The stored values are 0, whatever the zero point."""
    codes = q.storage_cast(x)
    if None in x.shape:
        return op.copied(q.select(q.constant(False), codes, 0))
    return op.copied(q.broadcast(q.constant(0, x.dtype), x.shape))


@converts("RANGE", inputs=3)
def arange(op: Operator, *inputs: Tensor) -> Tensor:
    """Constant integers or floats."""
    arrays, dtype = [computed(x).constant for x in inputs], inputs[0].dtype
    if any(a is None or a.size != 1 or a.dtype not in INTEGERS | FLOATS for a in arrays):
        raise Error("the start, the limit and the step must be one constant number each")
    start, limit, step = (a.item() for a in arrays if a is not None)
    if not step or not 0 <= (steps := (limit - start) / step) < math.inf:
        raise Error(f"steps of {step} do not lead from {start} to {limit}")
    count = math.ceil(np.float32(steps) if dtype in FLOATS and steps < 2**63 else steps)
    # The kernel adds the step again and again, and so rounds floats each time.
    terms = np.where(layers.counting(count) == 0, start, step).astype(dtype)
    return q.constant(terms.cumsum(dtype=dtype), op.to)


@converts("ONE_HOT", inputs=4)
def one_hot(op: Operator, indices: Tensor, depth: Tensor, on: Tensor, off: Tensor) -> Tensor:
    """Any type; constant depth."""
    [axis] = axes_of([op.options["axis"]], len(indices.shape) + 1)
    if (count := integer_of(depth, "depth")) < 0:
        raise Error(f"the depth {count} is negative")
    classes = layers.counting(count).reshape(count, *[1] * (len(indices.shape) - axis))
    is_hot = q.compare(layers.with_axes(indices, axis, 0, 1), "eq", classes.astype(indices.dtype))
    return op.copied(q.select(is_hot, *(q.reshape(q.storage_cast(x), []) for x in (on, off))))
