"""The order of the passes that preserve bits."""

from collections.abc import Callable

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from qdialect.passes.declutter import DeclutterPass
from qdialect.passes.fuse import FusePass
from qdialect.passes.legalize import LegalizePass
from qdialect.passes.strength_reduce import StrengthReducePass
from qdialect.passes.tabulate import TabulatePass


def optimize(
    ctx: Context,
    module: ModuleOp,
    *,
    fma: bool = True,
    prepare: Callable[[ModuleOp], None] | None = None,
) -> None:
    """Takes any q ops to fused primitives on storage types, in place. Changes no bit.

    `prepare` may rewrite the primitives for a target before they are made cheaper and fused.
    """
    # Recipes leave chains of casts and clamps, which would also overstate a cone's cost.
    for stage in (DeclutterPass(), LegalizePass(), DeclutterPass()):
        stage.apply(ctx, module)
    if prepare is not None:
        prepare(module)
    # A table cannot add axes as a constant operand can, but inside a loop there are none.
    for later in (StrengthReducePass(fma=fma), TabulatePass(), FusePass(), TabulatePass()):
        later.apply(ctx, module)
