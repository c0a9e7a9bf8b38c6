"""What a recipe sees of a quantized tensor, whether its parameters are constants or values."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qdialect.builder import Operand, Tensor, constant
from qdialect.ir import dtypes
from qdialect.ir.dtypes import DType
from qdialect.ir.types import Quantization, Shape, quantization_of
from qdialect.ops.arithmetic import clamp
from qdialect.ops.casts import cast, check_scale, storage_cast
from qdialect.ops.formulas import small_floats
from qdialect.ops.profiled import ProfiledOp
from qdialect.ops.requant import requant
from qdialect.ops.stochastic import neighbour, stochastic_requant

STOCHASTIC = "stochastic"


@dataclass(frozen=True)
class Grid:
    """The real numbers that codes stand for. Scale and zero point broadcast against the codes."""

    dtype: DType
    scale: Tensor
    zero_point: Tensor
    limits: tuple[int, int]

    @staticmethod
    def of_type(quantization: Quantization, shape: Shape) -> "Grid":
        scale, zero_point = (
            constant(quantization.spread(values, shape))
            for values in (quantization.scale, quantization.zero_point)
        )
        limits = quantization.minimum, quantization.maximum
        return Grid(quantization.storage, scale, zero_point, limits)

    @staticmethod
    def of_values(dtype: DType, scale: Tensor, zero_point: Tensor | None = None) -> "Grid":
        zero_point = constant(0, dtype) if zero_point is None else zero_point
        return Grid(dtype, check_scale(scale), zero_point, dtypes.limits(dtype))

    @property
    def bits(self) -> int:
        return dtypes.bits(self.dtype)

    @property
    def varies(self) -> bool:
        """Whether the scale or the zero point may differ from place to place."""
        return any(size != 1 for size in (*self.scale.shape, *self.zero_point.shape))

    def matches(self, other: "Grid") -> bool:
        """Whether a code is known to mean the same on both grids."""
        mine, theirs = ((grid.scale.constant, grid.zero_point.constant) for grid in (self, other))
        return (self.dtype, self.limits) == (other.dtype, other.limits) and all(
            a is not None and b is not None and np.array_equal(a, b) for a, b in zip(mine, theirs)
        )

    def holding(self, codes: Tensor) -> "Codes":
        return Codes(self.dtype, self.scale, self.zero_point, self.limits, codes)

    def round(self, steps: Tensor, rounding: str, *, seed: Operand | None = None) -> Tensor:
        """Codes for a float number of steps: `saturate(round(steps) + zero_point)`.

        With a `seed`, the rounding may be "stochastic".
        """
        if rounding == STOCHASTIC and seed is not None:
            steps, rounding = neighbour(steps, self.dtype, seed), "toward_zero"
        if self.dtype in dtypes.MINIFLOATS:
            return small_floats.saturated(steps, self.dtype)
        return self.limit(cast(steps, self.dtype, rounding=rounding, zero_point=self.zero_point))

    def round_codes(self, codes: Tensor, rounding: str) -> Tensor:
        """Codes for floats that include the zero point, which then has a say in ties."""
        return self.limit(cast(codes, self.dtype, rounding=rounding))

    @property
    def offset(self) -> Tensor:
        """The zero point, in the scale's type."""
        return self.zero_point.to(self.scale.dtype)

    def requant(
        self,
        x: Tensor,
        multiplier: Operand,
        shift: Operand,
        rounding: str,
        *,
        seed: Operand | None = None,
    ) -> Tensor:
        """Codes for `x * multiplier / 2^shift` steps. See `round` for the `seed`."""
        result: dict[str, Any] = {"zero_point": self.zero_point, "to": self.dtype}
        if rounding == STOCHASTIC and seed is not None:
            return self.limit(stochastic_requant(x, multiplier, shift, seed, **result))
        return self.limit(requant(x, multiplier, shift, rounding=rounding, **result))

    def limit(self, codes: Tensor) -> Tensor:
        """`codes`, clamped to the type's range if that is narrower than its storage."""
        return codes if self.limits == dtypes.limits(self.dtype) else clamp(codes, *self.limits)


@dataclass(frozen=True)
class Codes(Grid):
    """A quantized operand: its stored integers and their grid."""

    codes: Tensor

    def centered(self, dtype: DType | None = None) -> Tensor:
        """`codes - zero_point`, by default in the narrowest type that is sure to hold it."""
        dtype = dtype or dtypes.integer(max(16, 2 * self.bits))
        wide = cast(self.codes, dtype)
        known = self.zero_point.constant
        is_absent = known is not None and not known.ndim and not known.any()
        return wide if is_absent else wide - self.zero_point.to(dtype)

    def real(self) -> Tensor:
        """`(codes - zero_point) * scale`, in float32 or wider, rounded to the scale's type."""
        working = dtypes.F64 if self.scale.dtype == dtypes.F64 else dtypes.F32
        # Up to 16 bits a float difference is exact too, and spares a change of lane width.
        steps = self.centered(working if self.bits <= 16 else None).to(working)
        return (steps * self.scale.to(working)).to(self.scale.dtype)


def recipe_arguments(
    op: ProfiledOp, operands: Sequence[Tensor]
) -> tuple[list[Tensor | Codes], Grid | None]:
    """The inputs of `op` as its recipe takes them, and the grid of its result."""
    *groups, parameters = op.grouped(operands)
    inputs = [
        x if (grid := _grid_of(x, *own)) is None else grid.holding(storage_cast(x))
        for x, *own in groups
    ]
    return inputs, _grid_of(Tensor(op.result), *parameters)


def _grid_of(x: Tensor, *parameters: Tensor) -> Grid | None:
    if parameters:
        return Grid.of_values(x.dtype, *parameters)
    quantization = quantization_of(x.element)
    return None if quantization is None else Grid.of_type(quantization, x.shape)


def are_bytes(*grids: Grid) -> bool:
    """Whether all have 8-bit codes and float32 scales, as most runtimes' fast kernels demand."""
    return all(grid.bits == 8 and grid.scale.dtype == dtypes.F32 for grid in grids)
