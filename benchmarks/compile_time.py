"""Compile times beside those of release 0.1, each in a new process that may use two cores."""

import hashlib
import os
import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import release
from elementwise import chain
from harness import CASES, Case, Row, duration
from models import MOBILENET, SMALL_RESNET, path_of, samples

import qdialect as qd
from qdialect.ir.attributes import ProfileAttr
from qdialect.ops import ConvOp

PROCESSES = 4
TODAY = Path(qd.__file__).resolve().parents[1]

# The clock starts once the compiler is imported. Its helper processes have yet to start.
_TIME_A_COMPILE = """
import hashlib, os, sys, time
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
import numpy as np, qdialect as qd, qdialect.api, qdialect.lowering.jit.compiler
path, inputs, start_at = sys.argv[1:]
start = time.perf_counter()
module = qd.load(path)
start = time.perf_counter() if start_at == "compile" else start
run = qd.compile(module)
seconds = time.perf_counter() - start
print(seconds, hashlib.sha256(run(*np.load(inputs).values())).hexdigest())
"""


def seconds(code: Path, path: Path, inputs, expected, *, start_at="load", cache="off") -> float:
    """Of one process that imports qdialect from `code`, if its result is right."""
    with tempfile.TemporaryDirectory() as folder:
        np.savez(stored := Path(folder, "inputs.npz"), *inputs)
        command = [sys.executable, "-c", _TIME_A_COMPILE, path, stored, start_at]
        env = os.environ | {"PYTHONPATH": str(code), "QDIALECT_CACHE": str(cache)}
        taken, digest = subprocess.check_output(command, cwd=folder, env=env, text=True).split()
    if digest != hashlib.sha256(np.ascontiguousarray(expected)).hexdigest():
        raise AssertionError("the compiled results differ from the expected ones")
    return float(taken)


def against_release(name, measure, rounds, target) -> Row:
    codes = TODAY, release.folder()
    times = [list(map(measure, codes)) for _ in range(rounds)]
    ours, theirs = map(min, zip(*times))
    return Row(name, duration(ours), f"0.1 {duration(theirs)}", theirs / ours, target, seconds=ours)


@cache
def one_sample(name):
    inputs, results = samples(name, 1)
    return [inputs], results


def cold(name, label, target, rounds, _) -> Row:
    inputs, expected = one_sample(name)
    measure = partial(seconds, path=path_of(name), inputs=inputs, expected=expected)
    return against_release(label, measure, min(rounds, PROCESSES), target)


def small(rounds, _) -> Row:
    work = chain()
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "chain.mlir")).write_text(qd.to_text(work.module))
        expected = qd.evaluate(work.module, *work.inputs)
        measure = partial(
            seconds, path=path, inputs=work.inputs, expected=expected, start_at="compile"
        )
        return against_release(SMALL, measure, min(rounds, 3 * PROCESSES), 1)


def with_other_rounding(layer: int):
    """MobileNet, in which one convolution rounds as ONNX does instead of twice."""
    module = qd.load(path_of(MOBILENET))
    convolutions = [op for op in module.walk() if isinstance(op, ConvOp)]
    convolutions[layer].profile = ProfileAttr("onnx")
    return module


def again(rounds, rows) -> Row | None:
    if (first := rows.get(cold_label(MOBILENET))) is None:
        return None
    inputs, expected = one_sample(MOBILENET)
    times = []
    with tempfile.TemporaryDirectory() as folder:
        measure = partial(seconds, TODAY, inputs=inputs, start_at="compile", cache=Path(folder))
        measure(path_of(MOBILENET), expected=expected)
        # Each round changes another layer, so none finds its kernel in the cache.
        for layer in range(min(rounds, PROCESSES)):
            module = with_other_rounding(20 + layer)
            qd.save(module, path := Path(folder, "changed.mlir"))
            times.append(measure(path, expected=qd.evaluate(module, *inputs)))
    limit = first.seconds / 3
    return Row(
        AGAIN, duration(min(times)), limit=duration(limit), is_within_limit=min(times) < limit
    )


def cold_label(name):
    return f"{name}, load and compile"


SMALL = "compiling add, recip, sigmoid"
AGAIN = f"{MOBILENET}, compile again with one layer's rounding changed"

CASES.clear()  # Of the suites that lend their programs.
for name, target in {SMALL_RESNET: 2.5, MOBILENET: 3}.items():
    CASES.append(Case(cold_label(name), partial(cold, name, cold_label(name), target)))
CASES.append(Case(AGAIN, again))
CASES.append(Case(SMALL, small))
