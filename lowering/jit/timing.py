"""Times the steps of a program, within whole calls."""

import time
from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from qdialect.ir.signature import checked_inputs
from qdialect.lowering.jit.binary import StepInfo
from qdialect.lowering.jit.function import CompiledFunction


def time_steps(
    module: ModuleOp, inputs: Sequence[Any], *, cpu: str = "host", seconds: float = 0.2
) -> list[tuple[StepInfo, float]]:
    """Each step with its seconds on one thread, in the quickest of the calls that fit in
    `seconds`.
    """
    run = CompiledFunction(module, 1, cpu, since=None, is_timed=True)
    arrays = checked_inputs(run.inputs, inputs)
    results, executable = run(*arrays), run.executable_for(arrays)
    times, end = executable.step_nanoseconds, time.perf_counter() + seconds
    best = times.copy()
    while time.perf_counter() < end:
        times[:] = 0
        run(*arrays, out=results)
        best = times.copy() if times.sum() < best.sum() else best
    return [
        (
            step._replace(multiply_adds=executable.signature.size_for(step.multiply_adds, arrays)),
            n / 1e9,
        )
        for step, n in zip(executable.steps, best.tolist())
    ]
