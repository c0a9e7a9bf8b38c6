"""What a `qk.block_contract` computes, its tile, and the layout of its operands."""

from collections.abc import Sequence
from dataclasses import dataclass

from qdialect.ir.errors import Error
from qdialect.ir.extents import Extent
from qdialect.ir.integer_math import ceil_div, next_power_of_two
from qdialect.lowering.kernels.contraction import MAX_TILE_VECTORS, Packing, Tile, Wish
from qdialect.lowering.kernels.elementwise import Body
from qdialect.lowering.machine import Machine
from qdialect.lowering.qk.views import View, number, volume
from qdialect.ops.blocks import WORD_BYTES

_FLOAT_ROWS, _INTEGER_ROWS = 6, 4
"""With two vectors for each row, these fit 16 registers. Integer sums need more beside them."""


@dataclass(frozen=True)
class BlockProduct:
    """`x`, the extras and the outputs have the same leading axes, which count as rows."""

    x: View
    weights: View
    """[columns, blocks, bytes], or once packed [panels, blocks, words, columns, 4]."""
    scales: View
    zero_points: View | None
    """Both are [columns, blocks], or once packed [panels, blocks, columns]."""
    extras: Sequence[View]
    outputs: Sequence[View]
    epilogue: Body
    bits: int
    input_bits: int | None

    @property
    def columns(self) -> int:
        return number(self.outputs[0].shape[-1])

    @property
    def depth(self) -> int:
        return number(self.x.shape[-1])

    @property
    def blocks(self) -> int:
        return number(self.scales.shape[1])

    @property
    def words(self) -> int:
        """In one block."""
        return number(volume(self.weights.shape[2::2])) // WORD_BYTES

    @property
    def multiply_adds(self) -> Extent:
        return volume(self.x.shape) * self.columns


def choose_tile(problem: BlockProduct, machine: Machine, wish: Wish) -> Tile:
    """Two vectors of columns by a few rows."""
    native = max(machine.vector_bytes // 4, 1)
    lanes = wish.lanes or min(native, next_power_of_two(problem.columns))
    vectors = wish.vectors or (2 if problem.columns > lanes else 1)
    rows = _FLOAT_ROWS if problem.input_bits is None else _INTEGER_ROWS
    tile = Tile(wish.rows or rows, vectors, lanes)
    if vectors.bit_count() != 1 or tile.rows * vectors > MAX_TILE_VECTORS:
        raise Error(
            f"a tile has rows by a power of two vectors, and up to {MAX_TILE_VECTORS} vectors in "
            f"all, unlike [{tile.rows}, {vectors}]"
        )
    return tile


def panels(shape: Sequence[Extent], width: int) -> Packing:
    """The layout of weights, of scales or of zero points, in panels of `width` columns."""
    columns, blocks, *size = shape
    count = ceil_div(columns, width)
    words = [n for s in size for n in (s // WORD_BYTES, WORD_BYTES)]
    order = [0, 2, 3, 1, 4] if size else [0, 2, 1]
    return Packing(shape, [count * width, blocks, *size], [count, width, blocks, *words], order)
