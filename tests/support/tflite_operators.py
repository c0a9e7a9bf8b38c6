"""Draws the .tflite operators that are neither weighted layers of a classifier nor recurrent."""

import numpy as np
from numpy import float32, int8, int16, int32, int64, uint8

from support.tflite_layers import Layer
from support.tflite_writer import Operator, Tensor, integers, options


class Drawn(Layer):
    """Outputs state their shapes, which tflite-micro does not infer."""

    def __init__(self, seed, dtype, profile="litert"):
        super().__init__(seed, dtype)
        self.profile, self.given = profile, {}

    def _sizes(self, rank, least=1, most=6):
        return [self.randint(least, most) for _ in range(rank)]

    def _pair(self):
        """Two shapes that broadcast, and that of the result."""
        shape = [2, *self._sizes(2, 3, 9), 67]
        return shape, self.choice([shape, [67], [shape[1], 1, 67]]), shape

    def _moving(self, code, shape, result, *constants, table=None):
        x = self._tensor(shape)
        return Operator(code, [x, *constants], [self._like(x, result)], table)

    def _indices(self, shape, bounds):
        """Known when the file is read, or only at run time."""
        values = self.arrays.integers(0, bounds, shape).astype(int32)
        indices = Tensor(shape, int32, data=self.choice([values, None]))
        self.given[indices] = values
        return indices

    def inputs(self, op):
        wanted = [t for t in op.inputs if t and t.data is None and not t.is_variable]
        return [self.given[t] if t in self.given else self.values(t.shape) for t in wanted]

    def _resize(self, code, table):
        shape, alignment = [self.randint(1, 2), *self._sizes(2, 1, 9), 19], self.randint(0, 2)
        factor = self.choice([0, 0, 2, 4])
        ends = alignment == 1
        size = [(n - ends) * factor + ends if factor else self.randint(1, 23) for n in shape[1:3]]
        table = options(table, alignCorners=ends, halfPixelCenters=alignment == 2)
        return self._moving(code, shape, [shape[0], *size, 19], integers(size), table=table)

    def resize_bilinear(self):
        return self._resize("RESIZE_BILINEAR", "ResizeBilinear")

    def resize_nearest(self):
        return self._resize("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor")

    def transpose_conv(self):
        taps, inputs, outputs = self._sizes(2, 1, 4), self.choice([3, 17]), self.choice([1, 5, 16])
        large, small, fields = self._window(taps)
        x, table = self._tensor([*small, inputs]), options("TransposeConv", **fields)
        shape, has_bias = [outputs, *taps, inputs], self.random() < 0.7
        op = self._weighted("TRANSPOSE_CONV", x, shape, 0, [*large, outputs], table, has_bias)
        _, w, bias = op.inputs
        if bias and self.dtype == int16 and self.profile == "tflite-micro":
            bias.dtype = int64  # It has no kernel for another.
        op.inputs = [integers([*large, outputs]), w, x, *[bias] * (bias is not None)]
        return op

    def prelu(self):
        shape, slopes, result = self._pair()
        x, slope = self._tensor(shape), self._tensor(slopes, self.uniform(0.002, 0.01))
        if self.dtype == int16:
            slope.dtype = int8
        slope.data = self.values(slopes).astype(slope.dtype)
        return Operator("PRELU", [x, slope], [self._tensor(result)])

    def squared_difference(self):
        a, b, result = self._pair()
        y = self._tensor(result, self._scale() * (2000 if self.dtype == int16 else 8))
        return Operator("SQUARED_DIFFERENCE", [self._tensor(a), self._tensor(b)], [y])

    def comparison(self):
        a, b, result = self._pair()
        code = self.choice(["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"])
        scale = self.choice([None, 0.002])
        x = self._tensor(a, scale)
        y = self.choice([self._like(x, b), self._tensor(b, scale and 0.003)])
        return Operator(code, [x, y], [Tensor(result, bool)])

    def select(self):
        shape, other, _ = self._pair()
        condition, x = Tensor(self.choice([shape, other]), bool), self._tensor(shape)
        self.given[condition] = self.arrays.random(condition.shape) < 0.5
        return Operator("SELECT_V2", [condition, x, self._like(x, other)], [self._like(x, shape)])

    def select_rows(self):
        condition, x = Tensor([5], bool), self._tensor([5, 3, 5])
        self.given[condition] = self.arrays.random(5) < 0.5
        return Operator("SELECT", [condition, x, self._like(x, x.shape)], [self._like(x, x.shape)])

    def _rows(self, code, scale, zero_point, table=None):
        shape = [self.randint(9, 40), self.choice([1, 2, 10, 77, 300])]
        x, y = (
            self._tensor(shape, self._scale() * self.choice([1, 4, 30])),
            Tensor(shape, self.dtype),
        )
        if self.dtype != float32:
            y.scale, y.zero_point = scale, zero_point + 128 * (self.dtype == uint8)
        return Operator(code, [x], [y], table)

    def log_softmax(self):
        return self._rows("LOG_SOFTMAX", 1 / 16, 127)

    def l2_normalization(self):
        return self._rows("L2_NORMALIZATION", 1 / 128, 0, options("L2Norm"))

    def l2_pool(self):
        return self._pool("L2_POOL_2D")

    def add_n(self):
        x = self._tensor([7, 41])
        others = [self._like(x, x.shape) for _ in range(self.randint(1, 4))]
        return Operator("ADD_N", [x, *others], [self._tensor(x.shape, 3 * self._scale())])

    def cumsum(self):
        x = self._tensor(self._sizes(3, 1, 9))
        table = options("Cumsum", exclusive=self.random() < 0.5, reverse=self.random() < 0.5)
        y = self._tensor(x.shape, 3 * self._scale())
        return Operator("CUMSUM", [x, integers(self.randint(-3, 2))], [y], table)

    def argmin(self):
        shape, axis = [3, 70, 21], self.randint(0, 2)
        inputs, y = [self._tensor(shape), integers([axis])], Tensor(np.delete(shape, axis), int32)
        return Operator("ARG_MIN", inputs, [y], options("ArgMin", outputType=2))

    def top_k(self):
        x, count = self._tensor([3, 70]), self.randint(1, 5)
        outputs = [self._like(x, [3, count]), Tensor([3, count], int32)]
        return Operator("TOPK_V2", [x, integers(count)], outputs)

    def gather(self):
        shape, axis = self._sizes(4, 2), self.randint(0, 3)
        batch = self.randint(0, axis)
        indices = self._indices([*shape[:batch], *self._sizes(self.randint(1, 2))], shape[axis])
        result = [*shape[:axis], *indices.shape[batch:], *shape[axis + 1 :]]
        table = options("Gather", axis=self.choice([axis, axis - 4]), batchDims=batch)
        return self._moving("GATHER", shape, result, indices, table=table)

    def gather_nd(self):
        shape, count, leading = self._sizes(4, 2), self.randint(1, 4), self._sizes(2)
        indices = self._indices([*leading, count], shape[:count])
        return self._moving("GATHER_ND", shape, [*leading, *shape[count:]], indices)

    def embedding_lookup(self):
        table, indices = self._tensor([11, 3, 7]), self._indices([5], 11)
        table.data, table.zero_point, indices.data = self.values(table.shape), 0, None
        y = self.choice([self._like(table, [5, 3, 7]), Tensor([5, 3, 7], float32)])
        y = self._like(table, y.shape) if self.dtype == int16 else y
        if y.dtype != self.dtype and self.random() < 0.5:
            table.scale = [self._scale() for _ in range(11)]
        return Operator("EMBEDDING_LOOKUP", [indices, table], [y])

    def update_slice(self):
        x = self._tensor(self._sizes(3, 2))
        update = self._like(x, [self.choice([n, self.randint(1, n)]) for n in x.shape])
        inputs = [x, update, self._indices([3], 6)]
        return Operator("DYNAMIC_UPDATE_SLICE", inputs, [self._like(x, x.shape)])

    def slice_at(self):
        sizes = self._sizes(3, 1, 3)
        return self._moving("SLICE", [5, 6, 7], sizes, self._indices([3], 3), integers(sizes))

    def unpack(self):
        x, axis = self._tensor(self._sizes(3)), self.randint(-3, 2)
        outputs = [self._like(x, np.delete(x.shape, axis)) for _ in range(x.shape[axis])]
        return Operator("UNPACK", [x], outputs, options("Unpack", num=len(outputs), axis=axis))

    def split_v(self):
        sizes, axis = self._sizes(3), self.randint(-3, 2)
        shapes = [[size if a == axis % 3 else 4 for a in range(3)] for size in (sum(sizes), *sizes)]
        sizes[1] = self.choice([sizes[1], -1])
        x = self._tensor(shapes[0])
        outputs, table = [self._like(x, s) for s in shapes[1:]], options("SplitV", numSplits=3)
        return Operator("SPLIT_V", [x, integers(sizes), integers(axis)], outputs, table)

    def tile(self):
        shape, counts = self._sizes(3), self._sizes(3, 1, 3)
        return self._moving("TILE", shape, np.multiply(shape, counts), integers(counts))

    def mirror_pad(self):
        shape, mode = self._sizes(3, 2), self.randint(0, 1)
        amounts = np.array([self._sizes(2, 0, n - 1 + mode) for n in shape])
        table = options("MirrorPad", mode=mode)
        result = shape + amounts.sum(1)
        return self._moving("MIRROR_PAD", shape, result, integers(amounts), table=table)

    def reverse(self):
        shape, axes = self._sizes(3), self.choice([[0], [2], [1, 2]])
        return self._moving("REVERSE_V2", shape, shape, integers(axes))

    def broadcast_to(self):
        result = self._sizes(4)
        shape = [self.choice([1, n]) for n in result[1:]]
        return self._moving("BROADCAST_TO", shape, result, integers(result))

    def fill(self):
        x, shape = self._tensor([]), self._sizes(3)
        return Operator("FILL", [integers(shape), x], [self._like(x, shape)])

    def zeros_like(self):
        return self._moving("ZEROS_LIKE", [3, 5], [3, 5])

    def space_and_depth(self):
        block, (batch, rows, columns, depth) = self.randint(1, 3), self._sizes(4, 1, 3)
        wide = [batch, rows * block, columns * block, depth]
        deep = [batch, rows, columns, depth * block**2]
        if self.random() < 0.5:
            table = options("SpaceToDepth", blockSize=block)
            return self._moving("SPACE_TO_DEPTH", wide, deep, table=table)
        table = options("DepthToSpace", blockSize=block)
        return self._moving("DEPTH_TO_SPACE", deep, wide, table=table)

    def space_and_batch(self):
        rank, batch = self.randint(1, 2), self.randint(1, 2)
        blocks, counts = self._sizes(rank, 1, 3), self._sizes(rank, 5, 7)
        margins, to_batch = self.arrays.integers(0, 3, (rank, 2)), self.random() < 0.5
        if to_batch and self.profile == "tflite-micro":
            margins *= 0  # It pads with whatever its arena held before.
        wide = [batch, *(np.multiply(blocks, counts) - margins.sum(1)), 3]
        many, constants = [batch * np.prod(blocks), *counts, 3], map(integers, (blocks, margins))
        if to_batch:
            return self._moving("SPACE_TO_BATCH_ND", wide, many, *constants)
        return self._moving("BATCH_TO_SPACE_ND", many, wide, *constants)
