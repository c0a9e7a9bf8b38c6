"""`q-strength-reduce`: cheaper arithmetic, used only where it is proved to give the same bits."""

import sys
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from qdialect.ir.errors import error_at
from qdialect.ops.base import QOp
from qdialect.ops.requant import RequantOp
from qdialect.passes.analysis.ranges import integer_ranges
from qdialect.passes.editing import blocks_of, clean
from qdialect.passes.strength_reduce.byte_pairs import reduce_pair
from qdialect.passes.strength_reduce.scaling import reduce_scaling


@dataclass(frozen=True)
class StrengthReducePass(ModulePass):
    """Searches for a cheaper form of legalized ops, and keeps them unless one is proved equal.

    With `report`, says on standard error what was proved and what was kept. Without `fma`, uses
    no form that needs a fused multiply-add. Without `wide`, keeps a requant with `double`
    rounding, for which a 32-bit CPU has cheaper instructions than for a 64-bit product.
    """

    name = "q-strength-reduce"
    report: bool = False
    fma: bool = True
    wide: bool = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for block in blocks_of(op, fused=True):
            ranges = integer_ranges(block)
            for inner in [inner for inner in block.ops if isinstance(inner, QOp)]:
                self._report(inner, reduce_pair(inner))
                is_still_used = inner.result.first_use is not None
                if is_still_used and (self.wide or not _rounds_twice(inner)):
                    self._report(inner, reduce_scaling(inner, ranges, fma=self.fma))
            clean(block)

    def _report(self, op: QOp, outcome: str | None) -> None:
        if outcome and self.report:
            print(error_at(op, outcome), file=sys.stderr)


def _rounds_twice(op: QOp) -> bool:
    return isinstance(op, RequantOp) and op.rounding.data == "double"
