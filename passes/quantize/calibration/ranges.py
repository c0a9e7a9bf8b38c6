"""Runs a float program on calibration inputs, here or on an executor, to find its ranges."""

import functools
import operator
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from numbers import Real
from typing import TypeAlias

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from qdialect import text
from qdialect.ir import program
from qdialect.ir.attributes import check_known
from qdialect.ir.errors import Error
from qdialect.passes.quantize.calibration.histogram import Histogram, Range
from qdialect.passes.quantize.calibration.runner import Runner
from qdialect.passes.quantize.calibration.sets import InputSets
from qdialect.passes.quantize.scheme.formats import NumberFormat
from qdialect.passes.quantize.scheme.names import tensor_names

METHODS = ("minmax", "percentile", "least-error")

Ranges: TypeAlias = Callable[[str, NumberFormat], Range]
"""Gives the range of the tensor of this name, for codes of this format."""

_MAX_TASKS = 32
"""Each task carries the whole program, weights and all."""


@dataclass(frozen=True)
class Method:
    """How a range is picked from the values that a tensor has had."""

    name: str = "least-error"
    percentile: float = 99.999

    def __post_init__(self) -> None:
        check_known("method", self.name, METHODS)
        if not isinstance(self.percentile, Real) or not 50 < self.percentile <= 100:
            raise Error(f"the percentile must be above 50 and at most 100, not {self.percentile!r}")

    def range_of(self, seen: Histogram, format: NumberFormat) -> Range:
        if self.name == "percentile":
            return seen.percentile(self.percentile)
        # The error of a float code is relative, so clipping would not lower it.
        if self.name == "least-error" and format.is_integer:
            return seen.least_error(int(format.steps), symmetric=format.is_symmetric)
        return seen.low, seen.high


def measure_ranges(runner: Runner, method: Method, executor: Executor | None = None) -> Ranges:
    counted = _histograms(runner) if executor is None else _on_executor(runner, executor)
    seen = dict(zip(tensor_names(runner.function).values(), counted))
    return functools.cache(lambda name, format: method.range_of(seen[name], format))


def _histograms(runner: Runner) -> list[Histogram]:
    """One for each of `tensor_names`, in order."""
    names = tensor_names(runner.function)
    totals = dict.fromkeys(names, Histogram.of(np.zeros(0, np.float32)))
    for value, array in runner.tensors():
        if value in totals:
            if np.isnan(array).any():
                raise Error(f"tensor {names[value]!r} holds NaN on the calibration inputs")
            totals[value] += Histogram.of(array)
    return list(totals.values())


def _task(source: str, sets: InputSets) -> list[Histogram]:
    module = text.parse(text.language_context(), source, "<calibration>")
    return _histograms(Runner(program.entry_function(module), sets))


def _on_executor(runner: Runner, executor: Executor) -> list[Histogram]:
    module, sets = runner.function.parent_op(), runner.sets
    assert isinstance(module, ModuleOp)
    source, count = text.to_text(module), min(len(sets), _MAX_TASKS)
    tasks = [executor.submit(_task, source, sets[first::count]) for first in range(count)]
    try:
        parts = [task.result() for task in tasks]
    except BaseException:
        for task in tasks:
            task.cancel()
        raise
    return [functools.reduce(operator.add, column) for column in zip(*parts)]
