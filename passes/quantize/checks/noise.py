"""How far each tensor of a quantized program is from the float one."""

from collections.abc import Collection, Sequence

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from qdialect.evaluator import evaluate_all
from qdialect.ir.dtypes import F64, Array
from qdialect.ir.errors import printable
from qdialect.ir.types import quantization_of
from qdialect.passes.quantize.calibration.sets import InputSets
from qdialect.passes.quantize.checks.damage import decibels
from qdialect.passes.quantize.rewriting.rewrite import Rewriter


class NoiseReport(dict[str, float]):
    """Signal-to-noise ratios in decibels by tensor name, in order. It prints as a table."""

    def __str__(self) -> str:
        rows = (f"{ratio:8.1f}  {printable(name)}" for name, ratio in self.items())
        return "\n".join(["SNR (dB)  tensor", *rows])


def noise_report(rewriter: Rewriter, built: ModuleOp, sets: InputSets) -> NoiseReport:
    """Each layer's ratio on `sets`, with the noise that it inherits from earlier layers."""
    plan = rewriter.plan
    layers = {v: rewriter.replacements[v].value for v in plan.names if plan.ends_layer(v)}
    signal, noise = dict.fromkeys(layers, 0.0), dict.fromkeys(layers, 0.0)
    for inputs in sets:
        wanted = _tensors(plan.module, inputs, layers)
        got = _tensors(built, inputs, set(layers.values()))
        for value, replacement in layers.items():
            real = got[replacement].astype(F64)
            if grid := quantization_of(replacement.type):
                real = (real - grid.zero_points[0]) * grid.scales[0]
            finite = np.isfinite(wanted[value])
            exact = wanted[value][finite].astype(F64)
            signal[value] += float(np.square(exact).sum())
            noise[value] += float(np.square(real[finite] - exact).sum())
    return NoiseReport({plan.names[v]: decibels(signal[v], noise[v]) for v in layers})


def _tensors(
    module: ModuleOp, inputs: Sequence[Array], wanted: Collection[SSAValue]
) -> dict[SSAValue, Array]:
    found: dict[SSAValue, Array] = {}

    def keep(op: Operation, operands: Sequence[Array], results: Sequence[Array]) -> None:
        found.update({v: array for v, array in zip(op.results, results) if v in wanted})

    evaluate_all(module, inputs, keep)
    return found
