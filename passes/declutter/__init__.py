"""`q-declutter`: simplifications that change no bit, unless `relaxed` allows it.

Float arithmetic makes every NaN canonical, so not even `x * 1.0` is an identity. No exact rule
merges two roundings.
"""

from dataclasses import dataclass
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from qdialect.passes.declutter import arithmetic, canonical, casts, inexact, scales, sinking
from qdialect.passes.rules import Rule, apply_rules

RELAXED_RULES = (inexact.DivideByReciprocal(), inexact.CancelReciprocal(), inexact.MergeRequants())


@dataclass(frozen=True)
class DeclutterPass(ModulePass):
    """Folds constants, drops identities, merges clamps, and cancels reshapes and transposes."""

    name = "q-declutter"

    relaxed: bool = False
    """Adds the rewrites that may change bits."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        exact: list[Rule[Any]] = [
            canonical.FoldConstants(),
            scales.ScalesToTypes(),
            casts.DropCodePreservingOps(),
            arithmetic.ReluToClamp(),
            canonical.Canonicalize(),
            sinking.SinkTranspose(),
            sinking.SinkReshape(),
        ]
        apply_rules(op, [*exact, *(RELAXED_RULES if self.relaxed else ())])
