"""Where the stored values of a sparse tensor go.

Some axes may be cut into blocks, which adds an axis for each. The values are the leaves of a tree
with one level for each axis. A level has all of a node's children, or lists those that it has.
"""

from typing import NamedTuple

import numpy as np

from qdialect.frontends import allowance
from qdialect.frontends.tflite.flatbuffer import Table
from qdialect.ir.dtypes import I64, Array
from qdialect.ir.errors import Error

_MALFORMED = "its sparsity does not fit its shape"


class _Level(NamedTuple):
    dense_size: int
    segments: Array | None
    """For each node of the level above, where its children start in `indices`; then the end."""
    indices: Array | None

    @staticmethod
    def decode(level: Table) -> "_Level":
        if level["format"] == "DENSE":
            return _Level(level["dense_size"], None, None)
        tables = level["array_segments"], level["array_indices"]
        segments, indices = (np.asarray(table["values"]) for table in tables)
        return _Level(level["dense_size"], segments, indices)

    def children(self, count: int, size: int) -> tuple[Array, Array]:
        """Below `count` nodes, on an axis of `size`: the parent and the index of each child."""
        if self.segments is None or self.indices is None:
            if self.dense_size != size:
                raise Error(_MALFORMED)
            allowance.spend_on_array((count, size), I64)
            return np.arange(count).repeat(size), np.tile(np.arange(size), count)
        allowance.spend_on_array((self.segments.size + self.indices.size,), I64)
        segments, indices = self.segments.astype(I64), self.indices.astype(I64)
        lengths = np.diff(segments)
        if (
            segments.size != count + 1
            or (segments[0], segments[-1]) != (0, indices.size)
            or (lengths < 0).any()
            or ((indices < 0) | (indices >= size)).any()
        ):
            raise Error(_MALFORMED)
        return np.arange(count).repeat(lengths), indices


class Sparsity(NamedTuple):
    order: tuple[int, ...]
    """The axis of each level. Those within a block are numbered after the tensor's own."""
    blocked: tuple[int, ...]
    """The tensor's axis for each axis of a block."""
    levels: list[_Level]

    @staticmethod
    def decode(table: Table) -> "Sparsity":
        levels = [_Level.decode(level) for level in table["dim_metadata"]]
        return Sparsity(table.values("traversal_order"), table.values("block_map"), levels)

    def places(self, shape: tuple[int, ...]) -> Array:
        """The flat index of each stored value in the dense tensor."""
        rank, axes = len(shape), len(shape) + len(self.blocked)
        if (
            sorted(self.order) != list(range(axes))
            or len(self.levels) != axes
            or len(set(self.blocked) & set(range(rank))) != len(self.blocked)
        ):
            raise Error(_MALFORMED)
        sizes, strides = list(shape), [int(np.prod(shape[axis + 1 :])) for axis in range(rank)]
        for within, axis in enumerate(self.blocked, rank):
            block = self.levels[self.order.index(within)].dense_size
            if block < 1 or shape[axis] % block:
                raise Error(_MALFORMED)
            sizes.append(block)
            strides.append(strides[axis])
            sizes[axis] //= block
            strides[axis] *= block
        places = np.zeros(1, I64)
        for axis, level in zip(self.order, self.levels):
            parents, indices = level.children(places.size, sizes[axis])
            places = places[parents] + indices * strides[axis]
        return places
