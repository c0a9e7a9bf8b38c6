"""Post-training quantization: measure a float program, check the plan, and build the new one."""

from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from qdialect.ir import program
from qdialect.ir.errors import Error
from qdialect.passes.boundary import change_boundary
from qdialect.passes.editing import clean
from qdialect.passes.quantize.calibration.histogram import Range
from qdialect.passes.quantize.calibration.moments import measure_moments
from qdialect.passes.quantize.calibration.ranges import Method, Ranges, measure_ranges
from qdialect.passes.quantize.calibration.runner import Runner
from qdialect.passes.quantize.calibration.sets import InputSets, require_data
from qdialect.passes.quantize.checks.noise import NoiseReport, noise_report
from qdialect.passes.quantize.checks.protect import destructive_ops, warn_of_protected_ops
from qdialect.passes.quantize.rewriting.rewrite import Rewriter
from qdialect.passes.quantize.scheme.formats import NumberFormat
from qdialect.passes.quantize.scheme.plan import Plan


class Calibration(NamedTuple):
    """What the calibration inputs have shown of a program's tensors, which go by their names."""

    ranges: Ranges
    keep_float: Mapping[str, str]
    """For each tensor whose op must stay in float, the reason."""


def calibrate(
    plan: Plan, sets: InputSets, method: Method, *, protect: bool, executor: Executor | None = None
) -> Calibration:
    """The range of each float tensor and, with `protect`, the ops that must stay in float."""
    if not plan.needs_ranges:
        return Calibration(_no_range, {})
    require_data(sets)
    runner = Runner(plan.function, sets)
    if not (protect and any(map(plan.works_on_codes, plan.precisions))):
        return Calibration(measure_ranges(runner, method, executor), {})
    runner.keep_sample()
    ranges = measure_ranges(runner, method, executor)
    is_clipping_meant = method.name == "percentile"
    return Calibration(ranges, destructive_ops(plan, ranges, runner, is_clipping_meant))


def _no_range(name: str, format: NumberFormat) -> Range:
    raise Error(f"codes for {name!r} need static activations")


def quantize(
    plan: Plan,
    calibration: Calibration,
    sets: InputSets,
    report: Callable[[NoiseReport], object] | None = None,
) -> ModuleOp:
    """The quantized program. `sets` serve GPTQ, bias correction and the `report`."""
    reasons = calibration.keep_float
    op_named = {plan.names[op.result]: op for op in plan.precisions if op.result in plan.names}
    protected = {
        op: reasons[n] for n, op in op_named.items() if n in reasons and op not in plan.kept
    }
    plan.kept.update(protected)
    products = plan.ops_with_moments
    if products or report is not None:
        require_data(sets)
    moments = measure_moments(Runner(plan.function, sets), products) if products else {}
    rewriter = Rewriter(plan, calibration.ranges, moments)
    module = rewriter.build()
    warn_of_protected_ops(rewriter, protected)
    if report is not None:
        report(noise_report(rewriter, module, sets))
    clean(program.entry_function(module).body.block)
    change_boundary(module, plan.scheme.input_type, plan.scheme.output_type)
    return module
