"""The order of the passes that preserve bits."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from qdialect.passes.declutter import DeclutterPass
from qdialect.passes.fuse import FusePass
from qdialect.passes.legalize import LegalizePass
from qdialect.passes.strength_reduce import StrengthReducePass
from qdialect.passes.tabulate import TabulatePass


def optimize(ctx: Context, module: ModuleOp, *, fma: bool = True) -> None:
    """Takes any q ops to fused primitives on storage types, in place. Changes no bit."""
    # Recipes leave chains of casts and clamps, which would also overstate a cone's cost.
    cheapening = StrengthReducePass(fma=fma), TabulatePass()
    for stage in (DeclutterPass(), LegalizePass(), DeclutterPass(), *cheapening, FusePass()):
        stage.apply(ctx, module)
    # A table cannot add axes as a constant operand can, but inside a loop there are none.
    TabulatePass().apply(ctx, module)
