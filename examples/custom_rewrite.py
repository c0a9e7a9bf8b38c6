"""Two rewrites of an integer division by a power of two. `--check-passes` finds the wrong one.

python examples/custom_rewrite.py [PROGRAM]
qopt examples/divide.mlir --load examples/custom_rewrite.py -p divide-by-shift --check-passes
"""

import os
import sys
from pathlib import Path

from xdsl.passes import ModulePass

import qdialect as qd
from qdialect.passes.rules import Rule, apply_rules
from qdialect.tools import qopt

PROGRAM = Path(__file__).with_name("divide.mlir")


class Divide(Rule):
    """Replaces `x / 2^n` on integers by `replacement(x, n)`."""

    def __init__(self, replacement):
        self.replacement = replacement

    def rewrite(self, op, rewriter):
        if op.name != "q.div" or op.is_quantized or op.dtype.kind != "i":
            return None
        x, divisor = map(qd.Tensor, op.operands)
        value = divisor.constant
        if value is None or value.ndim or value < 1 or int(value).bit_count() != 1:
            return None
        return self.replacement(x, int(value).bit_length() - 1)


@qd.register_pass
class DivideByRequant(ModulePass):
    name = "divide-by-requant"

    def apply(self, ctx, op):
        rule = Divide(lambda x, n: qd.q.requant(x, 1, n, rounding="toward_zero", to=x.dtype))
        apply_rules(op, [rule])


@qd.register_pass
class DivideByShift(ModulePass):
    """Wrong: a division rounds toward zero, and a shift rounds down."""

    name = "divide-by-shift"

    def apply(self, ctx, op):
        apply_rules(op, [Divide(lambda x, n: x >> n)])


def main(program=PROGRAM):
    for name in ("divide-by-requant", "divide-by-shift"):
        status = qopt.main([str(program), "-p", name, "--check-passes", "-o", os.devnull])
        print(f"{name}: exit status {status}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
