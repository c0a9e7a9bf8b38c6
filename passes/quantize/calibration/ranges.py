"""Runs a float program on calibration inputs, here or on an executor, to find its ranges."""

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from numbers import Real
from typing import TypeAlias

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from qdialect import text
from qdialect.evaluator import evaluate_all
from qdialect.ir import program
from qdialect.ir.attributes import check_known
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error
from qdialect.passes.quantize.calibration.histogram import Histogram, Range
from qdialect.passes.quantize.calibration.sets import InputSets, require_data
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


def measure_ranges(
    module: ModuleOp, sets: InputSets, method: Method, executor: Executor | None = None
) -> Ranges:
    require_data(sets)
    names = tensor_names(program.entry_function(module)).values()
    counted = (
        _histograms(module, sets) if executor is None else _on_executor(module, sets, executor)
    )
    seen = dict(zip(names, counted))
    return functools.cache(lambda name, format: method.range_of(seen[name], format))


def _histograms(module: ModuleOp, sets: InputSets) -> list[Histogram]:
    """One for each of `tensor_names`, in order."""
    function = program.entry_function(module)
    names = tensor_names(function)
    totals = dict.fromkeys(names, Histogram.of(np.zeros(0, np.float32)))

    def count(values: Iterable[SSAValue], arrays: Sequence[Array]) -> None:
        for value, array in zip(values, arrays):
            if value in totals:
                if np.isnan(array).any():
                    raise Error(f"tensor {names[value]!r} holds NaN on the calibration inputs")
                totals[value] += Histogram.of(array)

    def observe(op: Operation, operands: Sequence[Array], results: Sequence[Array]) -> None:
        count(op.results, results)

    for inputs in sets:
        count(function.body.block.args, inputs)
        evaluate_all(module, inputs, observe)
    return list(totals.values())


def _task(source: str, sets: InputSets) -> list[Histogram]:
    return _histograms(text.parse(text.language_context(), source, "<calibration>"), sets)


def _on_executor(module: ModuleOp, sets: InputSets, executor: Executor) -> list[Histogram]:
    source, count = text.to_text(module), min(len(sets), _MAX_TASKS)
    tasks = [executor.submit(_task, source, sets[first::count]) for first in range(count)]
    try:
        parts = [task.result() for task in tasks]
    except BaseException:
        for task in tasks:
            task.cancel()
        raise
    return [functools.reduce(operator.add, column) for column in zip(*parts)]
