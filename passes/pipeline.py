"""The order of the passes that preserve bits."""

from xdsl.passes import ModulePass

from qdialect.passes.declutter import DeclutterPass
from qdialect.passes.fuse import FusePass
from qdialect.passes.inline import InlinePass
from qdialect.passes.legalize import LegalizePass
from qdialect.passes.strength_reduce import StrengthReducePass
from qdialect.passes.tabulate import TabulatePass

# Recipes leave chains of casts and clamps, which would also overstate the cost of a table's inputs.
TO_PRIMITIVES: list[ModulePass] = [InlinePass(), DeclutterPass(), LegalizePass(), DeclutterPass()]


def to_loops(*, fma: bool, wide: bool = True) -> list[ModulePass]:
    """Makes primitives cheaper, and fuses them.

    A table has the shape of its index. So ops that broadcast it against a constant can become a
    table only inside a loop, where everything is a scalar: hence the second `q-tabulate`.
    """
    return [StrengthReducePass(fma=fma, wide=wide), TabulatePass(), FusePass(), TabulatePass()]
