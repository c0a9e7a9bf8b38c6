"""`q-inline`: replaces each call by the body of its function."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from qdialect.ir import program
from qdialect.ir.control_flow import callee_of


def inline_calls(function: FuncOp) -> None:
    """The function must have passed `program.check_function`, which refuses recursion."""
    while calls := [op for op in function.walk() if isinstance(op, CallOp)]:
        for call in calls:
            body = callee_of(call).body.block
            values: dict[SSAValue, SSAValue] = dict(zip(body.args, call.operands))
            *ops, last = body.ops
            copies = [op.clone(values) for op in ops]
            Rewriter.replace_op(call, copies, [values[value] for value in last.operands])


def entry_alone(module: ModuleOp) -> ModuleOp:
    """A new module with only the entry function, which makes no call."""
    copy = module.clone()
    inline_calls(entry := program.entry_function(copy))
    copy.body.block.detach_op(entry)
    return ModuleOp([entry])


@dataclass(frozen=True)
class InlinePass(ModulePass):
    """Replaces each call by the body of its function, and drops the private ones that were called.

    Later passes then optimize, fuse and plan memory across what were calls.
    """

    name = "q-inline"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        callers = [f for f in op.ops if isinstance(f, FuncOp) and program.is_on_tensors(f)]
        calls = [call for f in callers for call in f.walk() if isinstance(call, CallOp)]
        if not calls:
            return
        for function in callers:
            program.check_function(function)
        called = set(map(callee_of, calls))
        for function in callers:
            inline_calls(function)
        for function in called:
            if function.sym_visibility == StringAttr("private"):
                Rewriter.erase_op(function)
