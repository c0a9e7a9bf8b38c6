"""Joins codes to their scale and zero point: in a type if those are constant, else as operands."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends import allowance
from qdialect.frontends.graph import naming
from qdialect.frontends.onnx.axes import (
    axis_of,
)
from qdialect.frontends.onnx.nodes import Operator
from qdialect.ir import dtypes, types
from qdialect.ir.dtypes import DType
from qdialect.ir.errors import Error
from qdialect.ir.integer_math import ceil_div
from qdialect.ir.types import QuantizedType, Shape


@dataclass(frozen=True)
class Parameters:
    """The scale, which is input `position` of `op`, and the zero point that follows it."""

    op: Operator
    position: int
    scale: Tensor
    zero_point: Tensor | None
    axis: int | None = None
    """The axis along which the operator lets them vary."""
    block_size: int | None = None
    """How many places along `axis` share a scale, or 0. `None` if the operator has no blocks."""

    @staticmethod
    def laid_out(op: Operator, scale: Tensor, zero_point: Tensor | None) -> "Parameters":
        """Those of a QuantizeLinear or a DequantizeLinear, whose attributes give their layout."""
        if (block_size := op.attribute("block_size", "INT", 0)) < 0:
            raise Error(f"the block size cannot be {block_size}")
        return Parameters(op, 1, scale, zero_point, op.attribute("axis", "INT", 1), block_size)

    @staticmethod
    def at(
        op: Operator, inputs: Sequence[Tensor | None], position: int, axis: int | None = None
    ) -> "Parameters":
        scale, zero_point, *_ = *inputs[position:], None, None
        if scale is None:
            raise Error(f"needs input {position}; only zero points are optional")
        return Parameters(op, position, scale, zero_point, axis)

    def result_like(self, x: Tensor) -> QuantizedType | q.Scaled:
        """The `to` of a result with one scale. Without a zero point, its codes are like `x`'s."""
        return self.target((x if self.zero_point is None else self.zero_point).dtype, ())

    def holding(self, codes: Tensor) -> Tensor | q.Scaled:
        """`codes` as the input of a quantized op."""
        if isinstance(grid := self.target(codes.dtype, codes.shape), q.Scaled):
            return grid._replace(codes=codes)
        return q.storage_cast(codes, grid)

    def target(self, storage: DType, shape: Shape) -> QuantizedType | q.Scaled:
        """The `to` of a quantized op whose result has `shape`."""
        scale, zero_point = self.scale, self.zero_point
        if zero_point is not None and zero_point.dtype != storage:
            raise Error(f"the zero point must be {storage}, like the codes, not {zero_point.dtype}")
        scales = scale.constant
        zero_points = np.array(0) if zero_point is None else zero_point.constant
        if scales is None or zero_points is None or self._is_spread(scale):
            spread = (self.spread(x, shape) for x in (scale, zero_point) if x is not None)
            return q.Scaled(storage, *spread)
        allowance.spend(allowance.NUMBER_BYTES * max(scales.size, zero_points.size))
        layout: dict[str, Any] = {}
        if scales.size == 1 == zero_points.size:
            scales, zero_points = scales.reshape(()), zero_points.reshape(())
        else:
            axis, block = self._layout(len(shape))
            blocks = dict.fromkeys(range(len(shape)), 1) | {axis: block}
            if scales.size == 1 and not block:
                scales = np.full(zero_points.shape, scales.flat[0])
            layout = {"blocks": blocks} if block else {"axis": axis}
        with naming(f"tensor {self.op.inputs[self.position]!r}"):
            offsets = zero_points.astype(dtypes.I64)
            return types.quantized(storage, scales, offsets, expressed=scale.dtype, **layout)

    def _is_spread(self, values: Tensor) -> bool:
        """Whether these are for the rows or columns of a batch of matrices, and so broadcast."""
        return self.axis is not None and self.block_size is None and len(values.shape) > 1

    def _layout(self, rank: int) -> tuple[int, int]:
        """The axis along which scales change, and the size of a block or 0."""
        if self.axis is None:
            raise Error("takes one scale and one zero point for each tensor")
        return axis_of(self.axis, rank), self.block_size or 0

    def spread(self, values: Tensor, shape: Shape) -> Tensor:
        """Run-time scales or zero points, arranged to broadcast against a tensor of `shape`."""
        if set(values.shape) <= {1}:
            return q.reshape(values, ())
        if self._is_spread(values):
            return values
        axis, block = self._layout(len(shape))
        if not block:
            _check_shape(values, shape[axis : axis + 1])
            return q.reshape(values, [*values.shape, *[1] * (len(shape) - 1 - axis)])
        [size] = types.static(shape[axis : axis + 1])
        block = min(block, size) or 1
        count = ceil_div(size, block)
        _check_shape(values, (*shape[:axis], count, *shape[axis + 1 :]))
        before, after = values.shape[:axis], values.shape[axis + 1 :]
        column = q.reshape(values, [*before, count, 1, *after])
        repeated = q.broadcast(column, [*before, count, block, *after])
        whole = q.reshape(repeated, [*before, count * block, *after])
        return q.slice(whole, [*[slice(None)] * axis, slice(size)]) if size % block else whole


def on_grid(
    op: Operator, inputs: Sequence[Tensor], position: int, to: QuantizedType | q.Scaled
) -> Tensor:
    """The codes at `position`, which their scale and zero point follow, moved to another grid."""
    codes = Parameters.at(op, inputs, position + 1).holding(inputs[position])
    if isinstance(codes, Tensor) and codes.element == to:
        return codes
    return q.quantize(codes, to, profile=op.profile)


def _check_shape(values: Tensor, needed: Shape) -> None:
    given = values.shape
    if len(given) != len(needed) or any(len({*pair} - {None}) > 1 for pair in zip(given, needed)):
        wanted, found = map(types.format_shape, (needed, given))
        raise Error(f"the tensor needs {wanted} scales and zero points, not {found}")
