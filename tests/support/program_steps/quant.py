from qdialect import q
from qdialect.ir.types import quantization_of


def step(generator, x):
    if quantization_of(x.element) is None:
        return x
    if generator.rng.random() < 0.5:
        return q.apply("quant.scast", x, to=x.dtype)
    return q.apply("quant.qcast", -q.apply("quant.dcast", x, to=x.element.expressed), to=x.element)
