"""Draws .tflite operators with seeded odd shapes and parameters."""

import random

import numpy as np
from ml_dtypes import int4
from numpy import float32, int8, int16, int32, int64, uint8

from support.data import random_codes, zero_point
from support.tflite_writer import Operator, Tensor, integers, options


class Layer(random.Random):
    """Each public method draws an operator on activations of one type."""

    def __init__(self, seed, dtype, weights=None):
        super().__init__(seed)
        self.dtype, self.weights = dtype, weights or (int8 if dtype == int16 else dtype)
        self.arrays = np.random.default_rng(seed)

    def _scale(self):
        """Half are powers of two, which make ties."""
        return self.choice([2.0 ** -self.randint(4, 6), self.uniform(0.01, 0.06)])

    def _tensor(self, shape, scale=None):
        if self.dtype == float32:
            return Tensor(shape, float32)
        offset = 0 if self.dtype == int16 else zero_point(self.dtype, self.randint(-70, 70))
        return Tensor(shape, self.dtype, scale or self._scale(), offset)

    def _like(self, x, shape=()):
        return Tensor(shape, x.dtype, x.scale, x.zero_point)

    def _activation(self):
        return self.choice(["NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1"])

    def _window(self, reach):
        """The input's leading sizes, the output's, and the options that lead there."""
        strides, is_valid = [self.randint(1, 3) for _ in reach], self.randint(0, 1)
        sizes = [self.randint(r if is_valid else 1, r + 8) for r in reach]
        places = [(n - (r if is_valid else 1)) // s + 1 for n, r, s in zip(sizes, reach, strides)]
        batch = self.randint(1, 2)
        fields = {"padding": is_valid, "strideH": strides[0], "strideW": strides[1]}
        return [batch, *sizes], [batch, *places], {**fields, "activation": self._activation()}

    def _weighted(self, code, x, shape, axis, result, table, needs_bias=True):
        channels, depth = shape[axis], np.prod(shape) // shape[axis]
        if self.dtype == float32:
            w, bias = (Tensor(s, float32, data=self.values(s)) for s in (shape, [channels]))
            return Operator(code, [x, w, bias], [self._tensor(result)], table)
        count = 1 if self.dtype == uint8 else self.choice([1, channels])
        scales = np.array([self._scale() / 8 for _ in range(count)], float32)
        offset = self.randint(100, 150) if self.dtype == uint8 else 0
        most = 7 if self.weights == int4 else 127
        codes = self.arrays.integers(-most, most + 1, shape) + 128 * (self.dtype == uint8)
        w = Tensor(shape, self.weights, scales, offset, codes, axis=axis if count > 1 else 0)
        wide = int64 if self.dtype == int16 else int32
        wide = wide if code == "DEPTHWISE_CONV_2D" else self.choice([wide, wide, int32])
        addends = self.arrays.integers(-3000, 3000, channels)
        bias = Tensor([channels], wide, scales * float32(x.scale), data=addends)
        gain = 2.0 ** round(np.log2(most * depth**0.5))
        y = self._tensor(result, x.scale * float(scales[0]) * gain * self.choice([1, 1, 0.77]))
        return Operator(code, [x, w, bias if needs_bias else None], [y], table)

    def values(self, shape):
        if self.dtype == float32:
            return self.arrays.uniform(-1, 1, shape).astype(float32)
        return random_codes(self.getrandbits(32), self.dtype, shape)

    def _convolution(self, code, table, inputs, shape_of, axis, **more):
        taps, dilations = ([self.randint(1, most) for _ in "HW"] for most in (4, 2))
        before, after, fields = self._window([(t - 1) * d + 1 for t, d in zip(taps, dilations)])
        fields |= {"dilationHFactor": dilations[0], "dilationWFactor": dilations[1], **more}
        x, shape = self._tensor([*before, inputs]), shape_of(taps)
        return self._weighted(code, x, shape, axis, [*after, shape[axis]], options(table, **fields))

    def conv(self):
        groups = self.choice([1, 1, 2, 3])
        inputs, outputs = self.choice([2, 3, 8, 17]), groups * self.choice([1, 5, 16, 35])
        return self._convolution(
            "CONV_2D", "Conv2D", groups * inputs, lambda taps: [outputs, *taps, inputs], 0
        )

    def depthwise(self):
        inputs, multiplier = self.choice([2, 3, 16, 37]), self.choice([1, 1, 2, 3])
        return self._convolution(
            "DEPTHWISE_CONV_2D",
            "DepthwiseConv2D",
            inputs,
            lambda taps: [1, *taps, inputs * multiplier],
            3,
            depthMultiplier=multiplier,
        )

    def fully_connected(self):
        rows, keeps = [self.randint(1, 3), self.randint(3, 9)], self.random() < 0.5
        depth, outputs = self.choice([1, 7, 32, 67]), self.choice([3, 16, 41])
        table = options("FullyConnected", self._activation(), keepNumDims=keeps)
        x, result = self._tensor([*rows, depth]), [*(rows if keeps else [np.prod(rows)]), outputs]
        has_bias = self.random() < 0.7
        return self._weighted("FULLY_CONNECTED", x, [outputs, depth], 0, result, table, has_bias)

    def batch_matmul(self):
        m, k, n = (self.choice([3, 8, 19]) for _ in range(3))
        flip_x, flip_y = (self.random() < 0.5 for _ in range(2))
        x = self._tensor([2, 1, *([k, m] if flip_x else [m, k])])
        y = self._tensor([self.choice([1, 3]), *([n, k] if flip_y else [k, n])])
        scale = x.scale and x.scale * y.scale * np.iinfo(self.dtype).max * 4
        table = options("BatchMatMul", adjX=flip_x, adjY=flip_y)
        return Operator("BATCH_MATMUL", [x, y], [self._tensor([2, y.shape[0], m, n], scale)], table)

    def _pool(self, code):
        taps, channels = [self.randint(1, 5) for _ in "HW"], self.choice([1, 5, 33])
        before, after, fields = self._window(taps)
        x = self._tensor([*before, channels])
        table = options("Pool2D", filterHeight=taps[0], filterWidth=taps[1], **fields)
        return Operator(code, [x], [self._like(x, [*after, channels])], table)

    def average_pool(self):
        return self._pool("AVERAGE_POOL_2D")

    def max_pool(self):
        return self._pool("MAX_POOL_2D")

    def _reduction(self, code, gain):
        shape, keeps = [self.randint(2, 9) for _ in range(4)], self.random() < 0.5
        axes = self.choice([[1, 2], [1, 2], [3], [0, 2]])
        result = [1 if a in axes else n for a, n in enumerate(shape) if keeps or a not in axes]
        x = self._tensor(shape)
        y = self.choice([self._like(x, result), self._tensor(result, self._scale() * gain)])
        return Operator(code, [x, integers(axes)], [y], options("Reducer", keepDims=keeps))

    def mean(self):
        return self._reduction("MEAN", 0.5)

    def sum(self):
        return self._reduction("SUM", 8)

    def softmax(self):
        shape, fine = [self.randint(1, 40), self.choice([2, 10, 77, 300])], self.dtype == int16
        x = self._tensor(shape, self._scale() * self.choice([1, 4, 30]) / (256 if fine else 1))
        y = Tensor(shape, self.dtype)
        if self.dtype != float32:
            y.scale, y.zero_point = (2**-15, 0) if fine else (2**-8, np.iinfo(self.dtype).min)
        return Operator("SOFTMAX", [x], [y], options("Softmax", beta=self.choice([1.0, 0.7])))

    def pad(self):
        x = self._tensor([self.randint(1, 5) for _ in range(self.randint(1, 4))])
        inputs = [x, integers(self.arrays.integers(0, 3, (len(x.shape), 2)))]
        if self.random() < 0.5:
            return Operator("PAD", inputs, [self._like(x)])
        fill = Tensor([1], x.dtype, x.scale, x.zero_point, self.values([1]))
        return Operator("PADV2", [*inputs, fill], [self._like(x)])

    def concatenation(self):
        axis, y = self.randint(-3, 2), self._tensor([])
        shapes = [[3, 4, 19] for _ in range(self.randint(2, 3))]
        for shape in shapes:
            shape[axis] = self.randint(1, 9)
        inputs = [self._tensor(s) if self.dtype == uint8 else self._like(y, s) for s in shapes]
        return Operator("CONCATENATION", inputs, [y], options("Concatenation", axis=axis))

    def slice(self):
        x = self._tensor([4, 5, 9])
        begin, size = ([self.choice(among) for _ in range(3)] for among in ([0, 1, 2], [-1, 1, 2]))
        return Operator("SLICE", [x, integers(begin), integers(size)], [self._like(x)])

    def strided_slice(self):
        x, shrunk = self._tensor([5, 6, 7, 8]), self.choice([0, 1, 4])
        rows = [self.choice([(1, 4, 1), (-4, 99, 2), (-1, 0, -2)]) for _ in range(3)]
        rows = [(-2, -1, 1) if shrunk >> i & 1 else row for i, row in enumerate(rows)]
        masks = {name: self.getrandbits(3) & ~shrunk for name in ("beginMask", "endMask")}
        masks |= self.choice([{}, {"ellipsisMask": 2}, {"newAxisMask": 2}])
        table = options("StridedSlice", shrinkAxisMask=shrunk, **masks)
        return Operator("STRIDED_SLICE", [x, *map(integers, zip(*rows))], [self._like(x)], table)

    def split(self):
        x, count = self._tensor([6, 12, 18]), self.choice([2, 3])
        outputs, table = [self._like(x) for _ in range(count)], options("Split", numSplits=count)
        return Operator("SPLIT", [integers(self.randint(-3, 2)), x], outputs, table)

    def argmax(self):
        inputs = [self._tensor([3, 70, 21]), integers([self.randint(-3, 2)])]
        dtype, code = self.choice([(int32, 2), (int64, 4)])
        return Operator("ARG_MAX", inputs, [Tensor([], dtype)], options("ArgMax", outputType=code))
