import qdialect as qd
from qdialect import q


def step(generator, x):
    rng, options = generator.rng, generator.options(x)
    name, count = rng.choice([("q.lstm_gate", 2), ("q.lstm_cell", 4), ("q.lstm_output", 2)])
    if options and rng.random() < 0.7:
        # The runtimes have recipes only for this grid.
        options["to"] = qd.quantized("int16", 2.0**-12)
        x = q.quantize(x, options["to"])
    return q.apply(name, x, *(generator.partner(x) for _ in range(count - 1)), **options)
