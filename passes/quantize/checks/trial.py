"""Simulates one op on codes: the float op, with its operands and its result rounded to grids."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.ir import Block, SSAValue

from qdialect import q
from qdialect.builder import Tensor, building
from qdialect.ir.constants import constant_of
from qdialect.ir.dtypes import F32, Array, widened
from qdialect.ir.types import Quantization, quantization_of
from qdialect.ops.base import QOp
from qdialect.ops.casts import QuantizeOp
from qdialect.ops.reductions import ArgmaxOp
from qdialect.passes.quantize.calibration.ranges import Ranges
from qdialect.passes.quantize.calibration.runner import Runner
from qdialect.passes.quantize.rewriting.rewrite import Rewriter
from qdialect.passes.quantize.scheme.plan import Plan, selects_elements


@dataclass(frozen=True)
class Trial:
    op: QOp
    runner: Runner
    operands: Sequence[SSAValue]
    """Those of the op's quantized form."""
    result_grid: Quantization

    @staticmethod
    def of(op: QOp, plan: Plan, ranges: Ranges, runner: Runner) -> Trial | None:
        """`None` if the op has no quantized form, or if that brings no new grid."""
        if not plan.works_on_codes(op) or isinstance(op, ArgmaxOp):
            return None
        rewriter, block = Rewriter(plan, ranges), Block(arg_types=op.operand_types)
        with building(block.add_op, op):
            for value, argument in zip(op.operands, block.args):
                known = runner.constants.get(value)
                rewriter.replacements[value] = (
                    Tensor(argument) if known is None else q.constant(known)
                )
            if selects_elements(op) and rewriter.keeps_grid(op):
                return None
            if (codes := rewriter.on_codes(op)) is None:
                return None
        form, grid = codes.value.owner, quantization_of(codes.element)
        if isinstance(form, QuantizeOp):
            form = form.input.owner
        assert isinstance(form, QOp) and grid is not None
        return Trial(op, runner, form.operands, grid)

    @property
    def coarsest_step(self) -> float:
        grids = [self.result_grid, *(quantization_of(value.type) for value in self.operands)]
        return max(grid.scales[0] for grid in grids if grid and grid.is_per_tensor)

    def result(self, operands: Sequence[Array]) -> Array:
        rounded = list(map(_as_operand, operands, self.operands))
        return _rounded(self.runner.evaluate(self.op, rounded), self.result_grid)


def _as_operand(array: Array, operand: SSAValue) -> Array:
    """The real numbers that the quantized op gets for `array`."""
    if (grid := quantization_of(operand.type)) is None:
        return array  # A bias, whose steps are far finer than those of the result, or a bound.
    if (codes := constant_of(operand)) is None:
        return _rounded(array, grid)
    scale, zero_point = (grid.spread(each, codes.shape) for each in (grid.scale, grid.zero_point))
    return np.asarray((widened(codes).astype(F32) - zero_point.astype(F32)) * scale)


def _rounded(array: Array, grid: Quantization) -> Array:
    scale, zero_point = grid.scales[0], grid.zero_points[0]
    steps = np.rint(array / scale).clip(grid.minimum - zero_point, grid.maximum - zero_point)
    return np.asarray(steps * scale)
