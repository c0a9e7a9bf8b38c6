from qdialect import q
from qdialect.ops.resizing import ALIGNMENTS


def step(generator, x):
    rng, options = generator.rng, generator.options(x)
    unary = [q.floor, q.ceil, q.log, q.sin, q.cos, q.erf, q.elu, q.gelu]
    binary = [q.pow, q.prelu, q.squared_difference]
    along_rows = [q.log_softmax, q.l2_normalize, q.layer_norm]
    if (op := rng.choice([*unary, *binary, *[*along_rows, q.resize_bilinear] * 2])) in unary:
        return op(x, **options)
    if op in binary:
        return op(x, generator.partner(x), **options)
    if not x.shape or None in x.shape or 0 in x.shape:
        return x
    if op in along_rows:
        return op(x, rng.randrange(len(x.shape)), **options)
    image, size = q.reshape(x, [1, -1, x.shape[-1], 1]), [rng.randint(1, 9) for _ in range(2)]
    return op(image, size, alignment=rng.choice(ALIGNMENTS), **options)
