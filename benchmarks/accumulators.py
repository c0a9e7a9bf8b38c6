"""What a modelled accumulator costs, in multiples of the times with exact sums.

python benchmarks/accumulators.py MODEL

Exits 1 if one takes over twice as long to compile.
"""

import argparse
import sys
import timeit
from functools import partial

import numpy as np
from harness import ROUNDS, best_times

import qdialect as qd

PROFILES = {
    "Exact": "litert",
    "16 bits, saturating at each product": "litert(accumulator_bits=16)",
    "18 bits, saturating at each product": "litert(accumulator_bits=18)",
    "16 bits, wrapping": "litert(accumulator_bits=16, overflow=wrap)",
}
COMPILE_ROUNDS = 7
COMPILE_TARGET = 2


def checked_call(module):
    run = qd.compile(module, cache=False)
    [info] = run.inputs
    x = np.random.default_rng(0).integers(-128, 128, info.shape).astype(info.dtype)
    np.testing.assert_array_equal(run(x), qd.evaluate(module, x))
    return partial(run, x)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a quantized model with one input and one output")
    path = parser.parse_args().model
    modules = [qd.load(path, profile=profile) for profile in PROFILES.values()]
    running = np.array(best_times(list(map(checked_call, modules)), ROUNDS))
    compiles = [partial(qd.compile, module, cache=False) for module in modules]
    rounds = [[timeit.timeit(call, number=1) for call in compiles] for _ in range(COMPILE_ROUNDS)]
    compiling = np.min(rounds, axis=0)
    print("| Accumulator | To compile | To run |\n|---|---|---|")
    for name, *ratios in zip(PROFILES, compiling / compiling[0], running / running[0]):
        print("| {} | {:.1f} | {:.1f} |".format(name, *ratios))
    return int(compiling.max() > COMPILE_TARGET * compiling[0])


if __name__ == "__main__":
    sys.exit(main())
