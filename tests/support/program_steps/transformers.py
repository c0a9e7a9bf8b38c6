import numpy as np

from qdialect import q


def step(generator, x):
    rng = generator.rng
    if not x.shape or not x.shape[-1]:
        return x
    x, numbers = q.storage_cast(x).to("float32"), np.random.default_rng(rng.getrandbits(32))
    if rng.random() < 0.5:
        heads = q.reshape(
            x, [1, 1, None, x.shape[-1]] if None in x.shape else [1, 1, -1, x.shape[-1]]
        )
        return q.attention(heads, heads, heads, rng.choice([None, 2]), scale=1e-3)
    bits, shape = rng.choice([2, 4, 8]), (rng.choice([1, 3, 18]), -(-x.shape[-1] // 16))
    weights = numbers.integers(0, 256, (*shape, 2 * bits), np.uint8)
    zero_points = rng.choice([None, numbers.integers(0, 256, shape, np.uint8)])
    scales, input_bits = numbers.normal(size=shape).astype("float32"), rng.choice([None, 5, 8])
    return q.block_matmul(x, weights, scales, zero_points, bits=bits, input_bits=input_bits)
