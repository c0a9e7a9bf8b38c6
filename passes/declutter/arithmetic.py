"""The rule that makes a clamp of a relu, for later rules to merge."""

import numpy as np
from xdsl.pattern_rewriter import PatternRewriter

from qdialect import q
from qdialect.builder import Tensor
from qdialect.evaluator import evaluate_ops
from qdialect.ir import dtypes
from qdialect.ir.types import quantization_of
from qdialect.ops.activations import ReluOp
from qdialect.passes.rules import Rule


class ReluToClamp(Rule[ReluOp]):
    """`relu(x) = clamp(x, 0, inf)` on an unchanged grid under `onnx`, if so for every code."""

    def rewrite(self, op: ReluOp, rewriter: PatternRewriter) -> Tensor | None:
        if op.profile.data != "onnx" or op.has_run_time_scales:
            return None
        x, grid = op.input, quantization_of(op.result.type)
        if not grid or not grid.is_per_tensor or op.dtype.itemsize > 2 or x.type != op.result.type:
            return None
        codes = dtypes.domain(op.dtype)
        [result] = evaluate_ops([op], {x: codes}, [op.result])
        clamped = dtypes.widened(codes).clip(max(grid.zero_points[0], grid.minimum), grid.maximum)
        return q.clamp(Tensor(x), 0) if np.array_equal(dtypes.widened(result), clamped) else None
