"""The matmul of a plain core, which multiplies one pair of factors at a time."""

from collections.abc import Iterable, Sequence
from functools import cache

from qdialect.ir.dtypes import U8
from qdialect.lowering.kernels.contraction import Contraction, Tile
from qdialect.lowering.targets.mcu.matmul import DotKernel, Operands
from qdialect.lowering.vector.emitter import Value


class ScalarKernel(DotKernel):
    unrolled = 64

    def __init__(self, name: str, registers: int) -> None:
        self.name, self.registers = name, registers

    def widths(self, problem: Contraction) -> Sequence[int]:
        return [1]

    def register_tiles(self, problem: Contraction) -> Iterable[Tile]:
        """Beside the sums and the weights: an input, two pointers and a count."""
        shapes = ((rows, channels) for rows in range(1, 9) for channels in (1, 2, 4))
        return [
            Tile(r, c, 1) for r, c in shapes if r * c + (c if r > 1 else 1) + 4 <= self.registers
        ]

    def step_cost(self, problem: Contraction, tile: Tile, rows: int) -> float:
        return rows * tile.vectors + rows + tile.vectors

    def step(self, operands: Operands, sums: Sequence[Value]) -> list[Value]:
        channels, is_signed = len(sums) // operands.rows, operands.source.dtype != U8
        x = cache(lambda row: operands.inputs(row, 0, 0).resize(32, signed=is_signed))
        w = cache(lambda channel: operands.unit(channel, 0).resize(32, signed=True))
        return [total + x(i // channels) * w(i % channels) for i, total in enumerate(sums)]
