"""`q-to-llvm`: selects instructions, then translates vector code to the llvm dialect."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func, memref
from xdsl.dialects.builtin import ModuleOp

from qdialect.lowering.llvm.translate import translate_function, translate_global
from qdialect.lowering.target_pass import TargetPass
from qdialect.lowering.targets import Target
from qdialect.lowering.targets.selection import select_instructions
from qdialect.lowering.to_vector import check_legal, to_vector
from qdialect.lowering.vector.constant_pool import ConstantPool


@dataclass(frozen=True)
class ToLLVMPass(TargetPass):
    """Runs any earlier pass that is still due, then selects instructions."""

    name = "q-to-llvm"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        to_vector(op, self.target)
        to_llvm(op, self.target)


def select_in_module(module: ModuleOp, target: Target) -> None:
    pool = ConstantPool(module)
    for function in [op for op in module.ops if isinstance(op, func.FuncOp)]:
        select_instructions(function, target, pool)


def to_llvm(module: ModuleOp, target: Target) -> None:
    """Lowers a module of vector code."""
    select_in_module(module, target)
    for op in list(module.ops):
        if isinstance(op, func.FuncOp | memref.GlobalOp):
            lowered = (
                translate_function(op, target)
                if isinstance(op, func.FuncOp)
                else translate_global(op)
            )
            module.body.block.insert_op_before(lowered, op)
            module.body.block.detach_op(op)
    check_legal(module, {"builtin", "llvm"})
