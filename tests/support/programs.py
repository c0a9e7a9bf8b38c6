"""Random programs over all element types and shapes, with inputs that favour the extremes."""

import random
from functools import partial

import numpy as np

import qdialect as qd
from qdialect import q
from qdialect.ir import dtypes, types
from qdialect.ir.rounding import ROUNDINGS
from qdialect.profiles.profile import PROFILES
from support.program_steps import STEPS

INTEGERS = sorted(dtypes.INTEGERS, key=str)
FLOATS = sorted(dtypes.FLOATS, key=str)
STORAGE = [dtypes.I8, dtypes.U8] * 3 + [dtypes.I4, dtypes.U4, dtypes.I16, dtypes.U16, dtypes.I32]
BUILT_IN_ROUNDINGS = list(ROUNDINGS)[:6]
SPECIAL = [0.0, -0.0, 0.5, -0.5, 1.5, 2.5, 0.49999997, 1e-40, 3e9, -1e19, np.inf, -np.inf, np.nan]


def random_array(rng, shape, dtype):
    generator = np.random.default_rng(rng.getrandbits(32))
    if dtype in dtypes.FLOATS:
        values = generator.normal(size=shape) * 10.0 ** generator.integers(-2, 4, shape)
        special = generator.choice(SPECIAL, shape)
    else:
        least, greatest = dtypes.limits(dtype)
        wide = np.int64 if least else np.uint64
        values = generator.integers(least, greatest, shape, wide, endpoint=True)
        values = values >> generator.integers(0, dtypes.bits(dtype), shape, wide) // wide(2) * wide(
            2
        )
        special = generator.choice(np.array([least, greatest, 0, 1, max(least, -1)], wide), shape)
    with np.errstate(all="ignore"):
        return np.where(generator.random(shape) < 0.2, special, values).astype(dtype)


class Generator:
    def __init__(self, rng, bad_scales):
        self.rng, self.values, self.bad_scales = rng, [], bad_scales

    def quantized(self, shape=(), expressed=dtypes.F32):
        rng, storage = self.rng, self.rng.choice(STORAGE)
        least, greatest = dtypes.limits(storage)
        options, counts = {}, ()
        axes = [axis for axis, size in enumerate(shape) if size]
        if axes and rng.random() < 0.25:
            axis = rng.choice(axes)
            options, counts = {"axis": axis}, (shape[axis],)
            if rng.random() < 0.4:
                counts = tuple(-(-n // 2) if i == axis else 1 for i, n in enumerate(shape))
                options = {"blocks": {axis: 2}}
        if rng.random() < 0.15:
            options["limits"] = least + 1, greatest - 2
        size = int(np.prod(counts))
        scales = [rng.choice([0.5, 0.25, 1.0, 0.1, rng.uniform(0.001, 2)]) for _ in range(size)]
        zeros = [rng.randint(max(least, -99), min(greatest, 200)) for _ in range(size)]
        parameters = np.reshape(scales, counts), np.reshape(zeros, counts)
        return qd.quantized(storage, *parameters, expressed=expressed, **options)

    def element(self, shape):
        kind = self.rng.choice([INTEGERS, FLOATS, None])
        return self.rng.choice(kind) if kind else self.quantized(shape)

    def partner(self, x, dtype=None):
        """Another value of `x`'s kind, or a constant that broadcasts against it."""
        rng, grid = self.rng, types.quantization_of(x.element)
        alike = [
            y
            for y in self.values
            if y.element == x.element or (grid and types.quantization_of(y.element))
        ]
        if dtype is None and rng.random() < 0.6:
            return rng.choice(alike)
        shape = [rng.choice([1, 1 if n is None else n]) for n in x.shape][rng.randint(0, 3) :]
        element = (
            self.quantized(shape, grid.expressed) if grid and dtype is None else dtype or x.dtype
        )
        codes = random_array(rng, shape, types.dtype_of(types.as_element(element)))
        return q.constant(codes, element)

    def arithmetic(self, x):
        rng, grid = self.rng, types.quantization_of(x.element)
        options = {}
        if grid:
            options = {
                "to": self.quantized(x.shape, grid.expressed),
                "profile": rng.choice(list(PROFILES)[:6]),
            }
        if rng.random() < 0.15:
            real = grid.expressed if grid else x.dtype
            return q.clamp(x, self.partner(x, real), self.partner(x, real), **options)
        if rng.random() < 0.55:
            op = rng.choice([q.add, q.add, q.sub, q.mul, q.div, q.min, q.max])
            return op(*rng.sample([x, self.partner(x)], 2), **options)
        unary = [q.neg, q.abs, q.relu, q.recip, q.sqrt, q.rsqrt, q.round, q.hard_swish, q.exp]
        unary += [q.sigmoid, q.tanh, lambda x, **options: q.leaky_relu(x, 0.3, **options)]
        return rng.choice(unary)(x, **options)

    def conversion(self, x):
        rng, to = self.rng, self.rng.choice(INTEGERS + FLOATS)
        if grid := types.quantization_of(x.element):
            if rng.random() < 0.6:
                return rng.choice([q.dequantize, q.storage_cast])(x)
            return q.quantize(x, self.quantized(x.shape, grid.expressed))
        if x.dtype in dtypes.FLOATS and rng.random() < 0.4:
            return q.quantize(
                x, self.quantized(x.shape, x.dtype), profile=rng.choice(list(PROFILES)[:6])
            )
        if x.dtype in dtypes.FLOATS and to in dtypes.INTEGERS:
            zero_point = self.partner(x, to) if rng.random() < 0.5 else None
            return q.cast(x, to, rounding=rng.choice(BUILT_IN_ROUNDINGS), zero_point=zero_point)
        is_same_width = dtypes.bits(to) == dtypes.bits(x.dtype)
        return (q.bitcast if is_same_width and rng.random() < 0.5 else q.cast)(x, to)

    def requant(self, x):
        rng = self.rng
        bits = rng.choice([1, 8, 15, 31, 31, 40, 63])
        multiplier, shift = rng.randint(-(2**bits), 2**bits - 1), rng.randint(0, bits + 20)
        if rng.random() < 0.3:
            multiplier, shift = self.partner(x, rng.choice(INTEGERS)), self.partner(x, dtypes.I8)
        options = {"rounding": rng.choice(BUILT_IN_ROUNDINGS), "zero_point": rng.randint(-9, 9)}
        return q.requant(x, multiplier, shift, to=rng.choice(INTEGERS), **options)

    def bitwise(self, x):
        rng, y = self.rng, self.partner(x)
        choices = [
            lambda: q.apply(rng.choice(["q.and", "q.or", "q.xor"]), x, y),
            lambda: rng.choice([x << y, x >> y]),
            lambda: q.leading_zeros(x),
            lambda: q.apply(
                "q.weighted_sum",
                *(value.to(rng.choice(["int8", "uint8"])) for value in (x, y)),
                weights=[rng.randint(-(2**20), 2**20) for _ in range(2)],
                offset=rng.randint(-(2**20), 2**20),
                shift=rng.randint(14, 22),
            ),
            lambda: q.select(q.compare(x, rng.choice(["lt", "ge", "eq", "ne"]), y), x, y),
            lambda: q.fma(x, y, self.partner(x)),
            lambda: q.table(
                x,
                random_array(rng, 2 ** min(dtypes.bits(x.dtype), 8), rng.choice(STORAGE + FLOATS)),
            ),
        ]
        return rng.choice(choices)()

    def movement(self, x):
        rng, axes = self.rng, range(len(x.shape))
        some_axes = rng.sample(axes, rng.randint(0, len(axes)))
        parts = [slice(rng.choice([None, 1, -2]), None, rng.choice([1, 1, 2, -1])) for _ in axes]
        choices = [
            lambda: q.transpose(x, rng.sample(axes, len(axes))),
            lambda: q.reshape(x, rng.choice([[-1], x.shape[::-1], [1, *x.shape]])),
            lambda: q.slice(x, parts),
            lambda: q.broadcast(x, [2, *x.shape]),
            lambda: rng.choice([q.reduce_min, q.reduce_max])(
                x, some_axes, keep_axes=rng.random() < 0.5
            ),
        ]
        return rng.choice(choices)()

    def weights(self, x, shape, axis):
        """Weights that suit `x`, with output channels along `axis`, and the op's options."""
        rng, options = self.rng, self.options(x)
        element = x.dtype if x.dtype in dtypes.FLOATS else rng.choice(STORAGE)
        codes = random_array(rng, shape, element)
        if options:
            scales = [rng.uniform(0.001, 0.1) for _ in range(shape[axis])]
            per_channel = qd.quantized(element, scales, axis=axis)
            element = rng.choice([per_channel, qd.quantized(element, scales[0], 3)])
        return q.constant(codes, element), options

    def options(self, x):
        if not (grid := types.quantization_of(x.element)):
            return {}
        to = self.quantized(expressed=grid.expressed)
        return {"to": to, "profile": self.rng.choice(list(PROFILES)[:6])}

    def layer(self, x):
        """An op of neural networks, if the sizes are static."""
        rng, rank = self.rng, len(x.shape)
        if not 0 < rank < 5 or None in x.shape or 0 in x.shape:
            return x
        if rank < 3 and rng.random() < 0.5:
            x, rank = q.reshape(x, [1, *x.shape, 1][: 3 if rank == 1 else 4]), rank + 2
        axis, channels, outputs = rng.randrange(rank), x.shape[-1], rng.choice([1, 3, 18])
        window = [rng.randint(1, 3) for _ in x.shape[1:-1]]
        sliding = {
            "strides": [rng.randint(1, 2) for _ in window],
            "padding": [rng.randint(k // 2, k - 1) for k in window * 2],
        }

        def product(op, shape, axis, **properties):
            w, options = self.weights(x, shape, axis)
            return op(x, w, **options, **properties)

        choices = [
            lambda: product(q.conv, [outputs, *window, channels], 0, **sliding),
            lambda: product(q.conv, [channels, *window, 1], 0, groups=channels, **sliding),
            lambda: product(q.matmul, [channels, outputs], 1),
            lambda: product(q.fully_connected, [outputs, channels], 0),
            lambda: q.apply("q.windows", x, window=[min(n, 2) for n in x.shape[1:-1]]),
            lambda: q.max_pool(x, window, **sliding, **self.options(x)),
            lambda: q.average_pool(x, window, **sliding, **self.options(x)),
            lambda: q.mean(x, axis, **self.options(x)),
            lambda: q.softmax(x, axis, **self.options(x)),
            lambda: q.reduce_sum(x, axis, keep_axes=True),
            lambda: q.argmax(x, axis),
            lambda: q.pad(x, *([rng.randint(0, 2) for _ in x.shape] for _ in range(2))),
            lambda: q.concatenate([x, self.partner(x), x], axis),
        ]
        return rng.choice(choices)()

    def run_time_scales(self, x):
        """An op whose scales are computed, and so are operands. A few are not positive."""
        rng, codes = self.rng, q.storage_cast(x)
        if codes.dtype not in STORAGE:
            codes = q.cast(codes, dtypes.I8)
        seen = q.reduce_max(abs(codes.to(dtypes.F32)))
        scale = (
            q.clamp(seen, 1, 9) / 16 if rng.random() < 0.95 or not self.bad_scales else seen - seen
        )
        given, to = q.Scaled(codes, scale, 1), q.Scaled(rng.choice(STORAGE), scale * 3, 2)
        options = {"to": to, "profile": rng.choice(list(PROFILES)[:6])}
        square = q.Scaled(q.transpose(codes) if len(x.shape) == 2 else codes, scale)
        choices = [
            lambda: q.dequantize(given),
            lambda: q.quantize(given, **options),
            lambda: rng.choice([q.add, q.mul])(given, given, **options),
            lambda: q.matmul(given, square, **options),
            lambda: x * q.check_scale(scale).to(x.dtype),
        ]
        return rng.choice(choices)()

    def grow(self, *inputs):
        rng, self.values = self.rng, list(inputs)
        steps = [self.arithmetic] * 3 + [self.conversion] * 2 + [self.requant, self.bitwise] * 2
        steps += [self.movement] * rng.choice([0, 3])
        steps += [self.layer] * rng.choice([0, 12]) + [self.run_time_scales] * rng.choice([0, 0, 3])
        steps += [partial(step, self) for step in STEPS] * rng.choice([0, 0, 2])
        for _ in range(rng.randint(1, 16)):
            try:
                self.values.append(rng.choice(steps)(rng.choice(self.values[-3:] + self.values)))
            except qd.Error:
                continue  # The verifier refused this op on these types.
        return [self.values[-1], *rng.sample(self.values, min(len(self.values), 4))]


def random_program(seed, bad_scales=True):
    """A module and arrays for its inputs."""
    rng = random.Random(seed)
    generator = Generator(rng, bad_scales)
    rank = rng.choice([0, 1, 1, 1, 2, 2, 3, 4, 8])
    sizes = [rng.choice([1, 2, 3] if rank < 8 else [1, 2]) for _ in range(rank)]
    sizes[-1:] = [rng.choice([0, 1, 5, 16, 37, 70, 133])] * min(rank, 1)
    opened = [None if rng.random() < 0.3 else size for size in sizes]
    declared, arrays = [], []
    for position in range(rng.randint(1, 3)):
        axes = [
            (n, a) if not position or rng.random() < 0.8 else (1, 1) for n, a in zip(opened, sizes)
        ]
        axes = axes[rng.choice([0, 0, position]) :]
        shape = [n for n, _ in axes]
        declared.append(qd.tensor(shape, generator.element(shape)))
        arrays.append(random_array(rng, [a for _, a in axes], types.dtype_of(declared[-1])))
    return qd.build(generator.grow, *declared), arrays
