from qdialect import q
from qdialect.ir.extents import symbol
from qdialect.ops.sized import build_sized


def step(generator, x):
    if not x.shape or 0 in x.shape:
        return x
    axes = {f"n{axis}": (x, axis) for axis in range(len(x.shape))}
    first, *others = map(symbol, axes)
    choice = generator.rng.randrange(3)
    if choice == 0:
        return build_sized("q.iota", None, [2 * first + 1], axes)
    twice = build_sized("q.broadcast_to", q.storage_cast(x), [2, first, *others], axes)
    return twice if choice == 1 else build_sized("q.reshape_to", twice, [2 * first, *others], axes)
