"""Very long programs and very long runs, each measured in a new process. Times are CPU time."""

import time

import numpy as np
from harness import CASES, Case, Row, bound, duration, multiple, size
from processes import in_new_process, memory, resident_bytes

import qdialect as qd
from qdialect import q

OP_COUNTS = (200, 2_000, 20_000)
SHAPE = (16, 16)


def mix(x, y, step):
    """Four plain integer ops, of which none folds away."""
    return (x ^ y) + (step % 100 + 1), y * x - x


def one_kernel(ops):
    def chain(x, y):
        for step in range(ops // 4):
            x, y = mix(x, y, step)
        return x

    return qd.build(chain, *[qd.tensor(SHAPE, "int32")] * 2)


def many_kernels(ops):
    """Each 20 ops have a transpose, a quantized add and a reduction."""
    grids = [qd.quantized("int8", 0.5 + index / 8, index) for index in range(4)]

    def chain(x):
        for step in range(ops // 20):
            x = q.storage_cast(q.add(q.transpose(x), x, to=grids[step % 4]))
            y = q.reduce_max(x, 0)
            for _ in range(3):
                x, y = mix(x, y, step)
            x = q.storage_cast(x - y * x, grids[0])
        return x

    return qd.build(chain, qd.tensor(SHAPE, grids[0]))


def random_inputs(run):
    rng = np.random.default_rng(0)
    return [rng.integers(-128, 128, info.shape).astype(info.dtype) for info in run.inputs]


def compile_cost(chain, ops):
    """The seconds of one compile, and the peak of memory above that of a warm compiler."""
    qd.compile(chain(20), cache=False)
    before = resident_bytes()
    module, start = chain(ops), time.process_time()
    run = qd.compile(module, cache=False)
    seconds, peak = time.process_time() - start, memory("VmHWM")
    inputs = random_inputs(run)
    if not np.array_equal(run(*inputs), qd.evaluate(module, *inputs)):
        raise AssertionError("the compiled results differ from the evaluator's")
    return seconds, peak - before


def growth(work, warm_up, count):
    """The resident bytes that `count` turns of `work` add, once the allocators have settled."""
    for turn in range(warm_up):
        work(turn)
    before = resident_bytes()
    for turn in range(warm_up, warm_up + count):
        work(turn)
    return max(resident_bytes() - before, 0)


def growth_of_compiles(count):
    def cycle(turn):
        # A new program every time, so that no cache of types or constants can hide a leak.
        module = qd.build(lambda x: x + np.int32(turn + 1), qd.tensor([turn + 1], "int32"))
        run = qd.compile(module, cache=False)
        run(*random_inputs(run))

    return growth(cycle, 50, count)


def growth_of_calls(count):
    run = qd.compile(many_kernels(20), cache=False)
    [x] = random_inputs(run)
    out = run(x)
    # Mostly the two native paths; now and then the one that converts its arguments.
    return growth(
        lambda turn: run(x if turn % 101 else x.T, out=out if turn % 2 else None), 1000, count
    )


def scaling(label, chain):
    def cost(ops):
        return in_new_process(compile_cost, chain, ops)

    def report(ops):
        name = f"{label}, compile {ops:,} ops"
        CASES.append(
            Case(name, lambda *_: Row(name, f"{duration(cost(ops)[0])}, {size(cost(ops)[1])}"))
        )

    for ops in OP_COUNTS:
        report(ops)
    fewer, more = OP_COUNTS[-2:]
    for index, what in enumerate(["time", "memory"]):
        bound(
            f"{label}, {what} at {more:,} ops over {fewer:,}",
            lambda _, index=index: cost(more)[index] / cost(fewer)[index],
            under=1.5 * more / fewer,
            show=multiple,
        )


scaling("one kernel", one_kernel)
scaling("many kernels", many_kernels)
bound(
    "memory kept by 1,000 compiles",
    lambda _: in_new_process(growth_of_compiles, 1000),
    under=10e6,
    show=size,
)
bound(
    "memory kept by 1,000,000 calls",
    lambda _: in_new_process(growth_of_calls, 10**6),
    under=1e6,
    show=size,
)
