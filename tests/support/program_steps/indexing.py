import numpy as np

from qdialect import q
from qdialect.ops import indexing


def step(generator, x):
    rng = generator.rng
    if not x.shape or 0 in x.shape:
        return x
    axis = rng.randrange(len(x.shape))
    if (size := x.shape[axis]) is None:
        return indexing.size(x, axis)
    indices = np.int32([rng.randrange(size) for _ in range(rng.randint(1, 4))])
    if rng.random() < 0.5:
        seen = q.reduce_max(q.storage_cast(x).to("int32"))
        indices = q.clamp(seen + indices, 0, size - 1)
    picked = indexing.gather(x, indices, axis)
    return picked if rng.random() < 0.5 else indexing.scatter(x, indices[::-1], picked, axis)
