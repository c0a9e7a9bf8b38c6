"""`q-to-vector`: from qk ops to functions of vector code."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from qdialect.ir.errors import error_at
from qdialect.lowering.caller import Lowered, lower_function
from qdialect.lowering.kernels.from_ops import KernelReader
from qdialect.lowering.kernels.library import Library
from qdialect.lowering.plan.arena import plan_arena
from qdialect.lowering.plan.choose import choose_kernels, kernel_readers
from qdialect.lowering.plan.pack import pack_weights
from qdialect.lowering.target_pass import TargetPass
from qdialect.lowering.targets import Target, find_target
from qdialect.lowering.targets.selection import select_instructions
from qdialect.lowering.vector.constant_pool import ConstantPool

_LEGAL = {"builtin", "func", "arith", "math", "vector", "scf", "memref", "ub", "qv", "llvm"}


@dataclass(frozen=True)
class ToVectorPass(TargetPass):
    """Runs any earlier pass that is still due, then writes a function of loops for each kernel.

    A `qv` op that the CPU has no instructions for is written out in arith and vector ops.
    """

    name = "q-to-vector"

    naive: bool = False
    """Plain loops over single elements, with named values: slow, but made to be read."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = find_target("generic", self.target.triple) if self.naive else self.target
        to_vector(op, target, naive=self.naive)


def planned_kernels(module: ModuleOp, target: Target, *, naive: bool = False) -> list[KernelReader]:
    """Runs the passes before `q-to-vector` that are still due."""
    readers = kernel_readers(module, target, naive=naive)
    for reader in readers:
        if not naive:
            choose_kernels(reader)
            pack_weights(reader)
        plan_arena(reader)
    return readers


def to_vector(module: ModuleOp, target: Target, *, naive: bool = False) -> list[Lowered]:
    """Lowers each function of q or qk ops."""
    readers = planned_kernels(module, target, naive=naive)
    library = Library(module, ConstantPool(module))
    lowered = [lower_function(reader, library) for reader in readers]
    for function in list(module.ops) if lowered else ():
        if isinstance(function, FuncOp):
            select_instructions(function, target, library.pool, only_unsupported=True)
    check_legal(module)
    return lowered


def check_legal(module: ModuleOp, dialects: set[str] = _LEGAL) -> None:
    for op in module.walk():
        if op.dialect_name() not in dialects:
            raise error_at(op, "cannot be lowered here; a program is a function of q ops")
