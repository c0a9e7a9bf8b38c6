"""`qrun --bench`: how long a call takes, and where the time goes."""

import timeit
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from qdialect import api, q
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import printable
from qdialect.lowering.jit import CompiledFunction, time_steps
from qdialect.lowering.jit.binary import StepInfo
from qdialect.lowering.qk.views import typical

_ROWS, _DEPTH, _COLUMNS = 96, 512, 64
"""Deep enough to hide the stores, and small enough to stay in the caches."""


def lines(
    module: ModuleOp, run: CompiledFunction, inputs: Sequence[Array], cpu: str, compiling: float
) -> Iterator[str]:
    out = run(*inputs)
    seconds = _best_time(lambda: run(*inputs, out=out))
    elements = sum(result.size for result in (out if isinstance(out, tuple) else [out]))
    yield from layer_table(module, inputs, cpu)
    yield f"arena: {run.arena_bytes} bytes"
    yield f"compile: {compiling * 1e3:.0f} ms"
    yield f"call: {seconds * 1e6:.2f} us, {elements / seconds / 1e6:.1f} M results/s"


def _best_time(call: Callable[[], object]) -> float:
    """The seconds of one call, in the quickest of several rounds: noise only ever adds time."""
    calls = max(1, int(0.005 / min(timeit.repeat(call, number=1, repeat=3))))
    return min(timeit.repeat(call, number=calls, repeat=20)) / calls


def peak_rate(cpu: str) -> float:
    """Multiply-adds a second, of the quicker of a u8 and an i8 matmul that we compile."""
    weights = np.random.default_rng(0).integers(-127, 128, (_DEPTH, _COLUMNS), np.int8)
    seconds = []
    for dtype in ("uint8", "int8"):
        x = np.ones((_ROWS, _DEPTH), dtype)
        module = api.build(lambda x: q.matmul(x, q.constant(weights)), api.tensor(x.shape, dtype))
        seconds.append(sum(time for _, time in time_steps(module, [x], cpu=cpu, seconds=0.05)))
    return _ROWS * _DEPTH * _COLUMNS / min(seconds)


def layer_table(module: ModuleOp, inputs: Sequence[Array], cpu: str) -> Iterator[str]:
    """A line for each operator of the model file, or each step if there was no such file."""
    timed = time_steps(module, inputs, cpu=cpu)
    if not timed:
        return
    layers: dict[str, list[tuple[StepInfo, float]]] = {}
    for number, (step, seconds) in enumerate(timed):
        name = (
            f"{step.node.position} {step.node.operator}" if step.node else f"#{number} {step.kind}"
        )
        layers.setdefault(printable(name), []).append((step, seconds))
    total = sum(seconds for _, seconds in timed)
    peak = peak_rate(cpu) if any(step.multiply_adds for step, _ in timed) else None
    width = max(map(len, ["layer", *layers]))

    def row(name: str, steps: Sequence[tuple[StepInfo, float]], kernels: str) -> str:
        seconds = sum(time for _, time in steps)
        rate = sum(typical(step.multiply_adds) for step, _ in steps) / seconds
        speed = f"{rate / 1e9:7.1f} {rate / peak:7.0%}" if rate and peak else ""
        return f"{name:{width}} {seconds * 1e6:10.1f} {seconds / total:6.1%} {speed:15}  {kernels}"

    yield f"{'layer':{width}}         us  share  GMAC/s of peak  kernels"
    for name, steps in layers.items():
        yield row(name, steps, ", ".join(dict.fromkeys(step.kind for step, _ in steps)))
    yield row("total", timed, "on one thread")
    if peak:
        yield f"peak: {peak / 1e9:.1f} GMAC/s, measured on our own 8-bit matmul held in cache"
