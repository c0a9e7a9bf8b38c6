"""Seeded random inputs for any program."""

import math
from collections.abc import Iterator

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from qdialect.ir import dtypes, types
from qdialect.ir.dtypes import Array
from qdialect.ir.state import input_count
from qdialect.ops.base import QOp

_ELEMENTS = 1 << 16
"""About how many elements an input with open sizes gets."""


def random_inputs(function: FuncOp, count: int) -> Iterator[list[Array]]:
    """`count` sets of inputs, the same on every run."""
    generator = np.random.default_rng(0)
    arguments = function.body.block.args[: input_count(function)]
    shapes = [types.shape_of(argument.type) for argument in arguments]
    # Open sizes that meet in an op must agree, so all get one size.
    open_size = min((_open_size(shape) for shape in shapes if None in shape), default=1)
    sizes = [tuple(open_size if size is None else size for size in shape) for shape in shapes]
    for _ in range(count):
        yield [_random(generator, argument, shape) for argument, shape in zip(arguments, sizes)]


def _open_size(shape: types.Shape) -> int:
    """An odd size, so that a vector loop has a tail to run."""
    known = math.prod(size for size in shape if size)
    return int((_ELEMENTS / known) ** (1 / shape.count(None))) | 1


def _random(generator: np.random.Generator, value: SSAValue, shape: tuple[int, ...]) -> Array:
    dtype = types.dtype_of(value.type)
    if dtype not in dtypes.INTEGERS | {dtypes.BOOL}:
        reals = generator.standard_normal(shape)
        return np.asarray(np.exp2(reals - 4) if _is_scale(value) else reals).astype(dtype)
    grid = types.quantization_of(value.type)
    least, greatest = (grid.minimum, grid.maximum) if grid else dtypes.limits(dtype)
    wide = dtypes.I64 if least < 0 else dtypes.U64
    codes = generator.integers(least, greatest, shape, wide, endpoint=True)
    if dtypes.bits(dtype) > 16 and least <= 0 <= greatest:
        # Uniform accumulators are nearly all huge and would only saturate; use every magnitude.
        codes >>= generator.integers(0, dtypes.bits(dtype), shape, wide)
    return np.asarray(codes).astype(dtype)


def _is_scale(value: SSAValue) -> bool:
    """Whether `value` is the run-time scale of some op, which has to be positive."""
    for use in value.uses:
        if isinstance(op := use.operation, QOp):
            *inputs, result = op.grouped(op.operands)
            if value in result[:1] or any(value in group[1:2] for group in inputs):
                return True
    return False
