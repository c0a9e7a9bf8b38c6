from qdialect import q


def step(generator, x):
    return q.random_bits(x, generator.rng.getrandbits(64))
