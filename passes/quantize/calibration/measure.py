"""Runs a float program on calibration inputs, here or on an executor, to find its ranges."""

import functools
import operator
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from numbers import Real
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from qdialect import text
from qdialect.evaluator import evaluate_all
from qdialect.ir import program, signature
from qdialect.ir.attributes import check_known
from qdialect.ir.dtypes import FLOATS, Array
from qdialect.ir.errors import Error
from qdialect.passes.quantize.calibration.histogram import Histogram, Range
from qdialect.passes.quantize.calibration.names import tensor_names
from qdialect.passes.quantize.calibration.protect import destructive_ops
from qdialect.passes.quantize.calibration.ranges_file import Calibration
from qdialect.passes.quantize.calibration.rewrite import Quantizer

METHODS = ("minmax", "percentile", "least-error")
DEFAULT_METHOD = "least-error"
DEFAULT_PERCENTILE = 99.999

_MOST_TASKS = 32
"""Each task carries the whole program, weights and all."""


def checked_sets(module: ModuleOp, calibration: Iterable[Any]) -> list[list[Array]]:
    """Each set of inputs, given in order or by name, as arrays that fit the program.

    A lone array is a set of one.
    """
    infos = signature.inputs_of(program.entry_function(module))
    if not isinstance(calibration, Iterable) or isinstance(calibration, Mapping):
        raise Error("calibration must be a list, with a tuple or a dict for each set of inputs")
    sets = []
    for index, given in enumerate(calibration):
        try:
            sets.append(signature.checked_inputs(infos, _in_order(given, infos)))
            for info, array in zip(infos, sets[-1]):
                if info.dtype in FLOATS and not np.isfinite(array).all():
                    raise Error(f"input {info.name!r} holds NaN or infinity")
        except Error as error:
            raise Error(f"calibration set {index}: {error}") from None
    if not any(array.size for arrays in sets for array in arrays):
        raise Error("calibration is empty; give at least one set of inputs")
    return sets


def _in_order(given: Any, infos: Sequence[signature.TensorInfo]) -> Sequence[Any]:
    if not isinstance(given, Mapping):
        return given if isinstance(given, tuple | list) else [given]
    # Other entries, such as a data loader's labels, are ignored.
    if missing := [repr(info.name) for info in infos if info.name not in given]:
        raise Error(f"no array named {', '.join(missing)}; it has {', '.join(map(repr, given))}")
    return [given[info.name] for info in infos]


def _histograms(module: ModuleOp, sets: Sequence[Sequence[Array]]) -> list[Histogram]:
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


def _task(source: str, sets: Sequence[Sequence[Array]]) -> list[Histogram]:
    return _histograms(text.parse(text.language_context(), source, "<calibration>"), sets)


def histograms(
    module: ModuleOp, sets: Sequence[Sequence[Array]], executor: Executor | None = None
) -> list[Histogram]:
    """One for each of `tensor_names`, in order."""
    if executor is None:
        return _histograms(module, sets)
    source, count = text.to_text(module), min(len(sets), _MOST_TASKS)
    tasks = [executor.submit(_task, source, sets[first::count]) for first in range(count)]
    try:
        parts = [task.result() for task in tasks]
    except BaseException:
        for task in tasks:
            task.cancel()
        raise
    return [functools.reduce(operator.add, column) for column in zip(*parts)]


def calibrate(
    quantizer: Quantizer,
    sets: Sequence[Sequence[Array]],
    *,
    method: str = DEFAULT_METHOD,
    percentile: float = DEFAULT_PERCENTILE,
    protect: bool = True,
    executor: Executor | None = None,
) -> Calibration:
    """The range of each float tensor and, with `protect`, the ops that must stay in float."""
    module, bits = quantizer.module, quantizer.bits
    check_known("method", method, METHODS)
    if not isinstance(percentile, Real) or not 50 < percentile <= 100:
        raise Error(f"the percentile must be above 50 and at most 100, not {percentile!r}")

    def choose(seen: Histogram) -> Range:
        if method == "least-error":
            return seen.least_error(2**bits - 1, symmetric=bits > 8)
        return seen.percentile(percentile) if method == "percentile" else (seen.low, seen.high)

    ranges = dict(zip(quantizer.names.values(), map(choose, histograms(module, sets, executor))))
    if not protect:
        return Calibration(ranges, {})
    clips = method == "percentile"
    return Calibration(ranges, destructive_ops(quantizer, ranges, sets, is_clipping_meant=clips))
