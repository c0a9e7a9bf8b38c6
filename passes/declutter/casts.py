"""Rules that drop and merge changes of element type."""

from collections.abc import Hashable

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.pattern_rewriter import PatternRewriter

from qdialect.builder import Tensor, placed
from qdialect.evaluator import evaluate_ops
from qdialect.ir import dtypes
from qdialect.ir.attributes import Elements
from qdialect.ir.constants import constants_of, defined_by
from qdialect.ir.types import element_of, quantization_of
from qdialect.ops.arithmetic import ClampOp
from qdialect.ops.base import QOp
from qdialect.ops.casts import DequantizeOp, QuantizeOp
from qdialect.ops.quant import QuantCastOp
from qdialect.passes.editing import building_before, erase, redirect
from qdialect.passes.rules import Rule


def convert_quant_casts(module: ModuleOp) -> None:
    """Replaces the casts of upstream's quant dialect by the q ops that they stand for."""
    for op in list(module.walk()):
        if isinstance(op, QuantCastOp):
            with building_before(op):
                redirect(op.result, placed(op.canonicalize()))
            erase(op)


class DropCodePreservingOps(Rule[QuantizeOp | ClampOp]):
    """`quantize(dequantize(x))`, `quantize(x)` and `clamp(x)` are `x` if they keep every code.

    That depends on the scale and the profile, so all codes are tried: up to 16 bits, per tensor.
    """

    def __init__(self) -> None:
        self._verdicts: dict[Hashable, bool] = {}
        """A network has the same relu after most of its layers."""

    def rewrite(self, op: QuantizeOp | ClampOp, rewriter: PatternRewriter) -> Tensor | None:
        grid = quantization_of(op.result.type)
        if grid is None or not grid.is_per_tensor or op.dtype.itemsize > 2:
            return None
        if op.dtype not in dtypes.INTEGERS:
            return None
        inner = defined_by(op.inputs[0], DequantizeOp)
        chain: list[QOp] = [inner, op] if inner else [op]
        x = chain[0].inputs[0]
        # A clamp's bounds, and any run-time scales, must each be one known number.
        others = constants_of([value for link in chain for value in link.operands[1:]])
        if x.type != op.result.type or others is None or any(array.size != 1 for array in others):
            return None
        steps = [(link.name, *link.properties.items(), link.dtype) for link in chain]
        key = element_of(x.type), *steps, *map(Elements, others)
        if key not in self._verdicts:
            codes = dtypes.domain(op.dtype)
            [result] = evaluate_ops(chain, {x: codes}, [op.result])
            self._verdicts[key] = np.array_equal(result.ravel(), codes)
        return Tensor(x) if self._verdicts[key] else None
