"""Copies between views that are contiguous along different axes, a small square at a time."""

from collections.abc import Sequence

from qdialect.ir import dtypes
from qdialect.ir.integer_math import ceil_div
from qdialect.lowering.kernels.kernel import Kernel
from qdialect.lowering.machine import Machine
from qdialect.lowering.qk.views import View, merge_axes, number
from qdialect.lowering.vector.emitter import Index, Value, concatenate, interleave

_VECTOR_BYTES = 16
"""Every CPU interleaves vectors of this size with one instruction."""


def is_transposition(machine: Machine, source: View, destination: View) -> bool:
    """Whether this copy goes by squares, and so not in the order of its destination."""
    source, destination = merge_axes([source.broadcast(destination.shape), destination])
    if 1 not in source.strides[:-1] or destination.strides[-1] != 1 or source.strides[-1] in (0, 1):
        return False
    is_plain = source.dtype == destination.dtype and dtypes.bits(source.dtype) >= 8
    is_static = all(isinstance(source.shape[a], int) for a in (source.strides.index(1), -1))
    return is_plain and is_static and machine.vector_bytes >= _VECTOR_BYTES


def emit_transposition(kernel: Kernel, source: View, destination: View) -> None:
    source, destination = merge_axes([source.broadcast(destination.shape), destination])
    axis = source.strides.index(1)
    order = [*(other for other in range(source.rank - 1) if other != axis), axis, -1]
    _emit(kernel, source.pick(order), destination.pick(order))


def _emit(kernel: Kernel, source: View, destination: View) -> None:
    """The source is contiguous along the last axis but one, and the destination along the last."""
    *outer, height, width = source.shape
    sizes, itemsize = (number(height), number(width)), source.dtype.itemsize
    square = [min(_VECTOR_BYTES // itemsize, 1 << size.bit_length() - 1) for size in sizes]
    # Squares go by blocks that use up each cache line that they touch.
    line = max(kernel.machine.core.cache_line, _VECTOR_BYTES) // itemsize
    blocks = [min(line, size // side * side) for size, side in zip(sizes, square)]
    load, store = (kernel.parameter(view.buffer) for view in (source, destination))

    def one_square(position: list[Index]) -> None:
        rows, columns = square
        read, written = (kernel.offset(view, position) for view in (source, destination))
        vectors = [
            load.load(read + kernel.extent(i * source.strides[-1]), rows) for i in range(columns)
        ]
        moved = _transposed(vectors)
        if destination.strides[-2] == columns:
            store.store(written, moved)
            return
        for i in range(rows):
            at = written + kernel.extent(i * destination.strides[-2])
            store.store(at, moved.part(i * columns, columns))

    def one_block(position: list[Index]) -> None:
        # The last block along each axis overlaps the one before, so that none is partial.
        places = zip(position[-2:], blocks, sizes)
        top, left = (kernel.least(i * block, size - block) for i, block, size in places)
        kernel.over(
            [block // side for block, side in zip(blocks, square)],
            lambda at: one_square(
                [*position[:-2], top + at[0] * square[0], left + at[1] * square[1]]
            ),
            shared=False,
        )

    kernel.over([*outer, *map(ceil_div, sizes, blocks)], one_block)


def _transposed(vectors: Sequence[Value]) -> Value:
    """Lane 0 of each vector, then lane 1 of each, and so on. Their numbers are powers of two.

    Each round interleaves the first half of the vectors with the second, as cards are shuffled.
    """
    half, lanes = len(vectors) // 2, vectors[0].lanes
    for _ in range(len(vectors).bit_length() - 1):
        mixed = map(interleave, vectors[:half], vectors[half:])
        vectors = [both.part(start, lanes) for both in mixed for start in (0, lanes)]
    return concatenate(vectors)
