"""What the recurrent operators share: their states, and the steps of their integer kernels."""

import math

import numpy as np
from numpy.typing import ArrayLike
from xdsl.ir import Attribute

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends.tflite.nodes import Operator
from qdialect.ir.dtypes import F64, I16, I32, DType
from qdialect.ir.errors import Error
from qdialect.ir.types import Quantization, format_shape, quantization_of, static
from qdialect.profiles.fixed_point import multiplier_and_shift


class State:
    """The variable tensor among an operator's inputs, as [batch, size]. It follows the batch."""

    def __init__(self, op: Operator, position: int, batch: int | None, size: int) -> None:
        stored = op.operands[position] if position < len(op.operands) else None
        if stored is None or not stored.is_variable:
            raise Error(f"input {position} must be a variable tensor")
        self._variables, self._key = op.model.variables, op.inputs[position]
        whole = self._variables.read(self._key, stored, (batch, size))
        self._shape = whole.shape
        if batch is None or math.prod(static(whole.shape)) != batch * size:
            wanted = format_shape((batch, size))
            raise Error(f"needs a state of {wanted}, not {format_shape(whole.shape)}")
        self.value = q.reshape(whole, (batch, size))

    def update(self, value: Tensor) -> None:
        self._variables.write(self._key, q.reshape(value, self._shape))


def grid_of(element: Attribute) -> Quantization:
    if (grid := quantization_of(element)) is None or not grid.is_per_tensor:
        raise Error(f"its integer kernel takes tensors with one scale each, not {element}")
    return grid


def centered(x: Tensor) -> Tensor:
    wide = I16 if x.dtype.itemsize == 1 else I32
    return q.storage_cast(x).to(wide) - grid_of(x.element).zero_points[0]


def rescaled(x: Tensor, ratio: ArrayLike, to: DType, zero_point: int = 0) -> Tensor:
    """`x * ratio` with double rounding. A vector of ratios goes along the last axis."""
    multiplier, shift = multiplier_and_shift(q.constant(np.asarray(ratio, F64)))
    return q.requant(x, multiplier, shift, rounding="double", zero_point=zero_point, to=to)
