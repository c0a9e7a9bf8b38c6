"""What a recipe sees of a quantized tensor, whether its parameters are constants or values."""

from dataclasses import dataclass

import numpy as np

from qdialect import q
from qdialect.builder import Operand, Tensor
from qdialect.ir import dtypes
from qdialect.ir.dtypes import DType
from qdialect.ir.types import Quantization, Shape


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
            q.constant(quantization.spread(values, shape))
            for values in (quantization.scale, quantization.zero_point)
        )
        limits = quantization.minimum, quantization.maximum
        return Grid(quantization.storage, scale, zero_point, limits)

    @staticmethod
    def of_values(dtype: DType, scale: Tensor, zero_point: Tensor | None = None) -> "Grid":
        zero_point = q.constant(0, dtype) if zero_point is None else zero_point
        return Grid(dtype, q.check_scale(scale), zero_point, dtypes.limits(dtype))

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

    def round(self, steps: Tensor, rounding: str) -> Tensor:
        """Codes for a float number of steps: `saturate(round(steps) + zero_point)`."""
        return self.limit(q.cast(steps, self.dtype, rounding=rounding, zero_point=self.zero_point))

    def round_codes(self, codes: Tensor, rounding: str) -> Tensor:
        """Codes for floats that include the zero point, which then has a say in ties."""
        return self.limit(q.cast(codes, self.dtype, rounding=rounding))

    @property
    def offset(self) -> Tensor:
        """The zero point, in the scale's type."""
        return self.zero_point.to(self.scale.dtype)

    def requant(self, x: Tensor, multiplier: Operand, shift: Operand, rounding: str) -> Tensor:
        """Codes for `x * multiplier / 2^shift` steps."""
        return self.limit(
            q.requant(
                x, multiplier, shift, rounding=rounding, zero_point=self.zero_point, to=self.dtype
            )
        )

    def limit(self, codes: Tensor) -> Tensor:
        """`codes`, clamped to the type's range if that is narrower than its storage."""
        return codes if self.limits == dtypes.limits(self.dtype) else q.clamp(codes, *self.limits)


@dataclass(frozen=True)
class Codes(Grid):
    """A quantized operand: its stored integers and their grid."""

    codes: Tensor

    def centered(self, dtype: DType | None = None) -> Tensor:
        """`codes - zero_point`, by default in the narrowest type that is sure to hold it."""
        dtype = dtype or dtypes.integer(max(16, 2 * self.bits))
        wide = q.cast(self.codes, dtype)
        known = self.zero_point.constant
        is_absent = known is not None and not known.ndim and not known.any()
        return wide if is_absent else wide - self.zero_point.to(dtype)

    def real(self) -> Tensor:
        """`(codes - zero_point) * scale`, in float32 or wider, rounded to the scale's type."""
        working = dtypes.F64 if self.scale.dtype == dtypes.F64 else dtypes.F32
        # Up to 16 bits a float difference is exact too, and spares a change of lane width.
        steps = self.centered(working if self.bits <= 16 else None).to(working)
        return (steps * self.scale.to(working)).to(self.scale.dtype)


def are_bytes(*grids: Grid) -> bool:
    """Whether all have 8-bit codes and float32 scales, as most runtimes' fast kernels demand."""
    return all(grid.bits == 8 and grid.scale.dtype == dtypes.F32 for grid in grids)
