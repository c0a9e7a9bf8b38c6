from qdialect import control, q


def step(generator, x):
    rng, outer = generator.rng, generator.values

    def body(y):
        """A few ops on `y` and on values from outside. The result has the type of `x`."""
        generator.values = [*outer, y]
        try:
            for _ in range(rng.randint(1, 3)):
                if (z := generator.arithmetic(y)).value.type == x.value.type:
                    y = z
        finally:
            generator.values = outer
        return y

    seen = q.reduce_max(q.storage_cast(x).to("int32")) & 3
    choices = [
        lambda: control.cond(seen < 2, lambda: body(x), lambda: body(x)),
        lambda: control.for_loop(seen, lambda _, y: body(y), x),
        lambda: control.while_loop(lambda n, y: n > 0, lambda n, y: (n - 1, body(y)), seen, x)[1],
    ]
    return rng.choice(choices)()
