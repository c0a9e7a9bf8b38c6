"""q-to-vector: from q ops to kernels of vector code."""

from dataclasses import dataclass
from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, TensorType
from xdsl.dialects.func import FuncOp
from xdsl.passes import ModulePass

from qdialect.ir import program
from qdialect.ir.errors import error_at
from qdialect.lowering import progress
from qdialect.lowering.caller import Lowered, lower_function
from qdialect.lowering.plan.prepare_products import prepare_operands
from qdialect.lowering.targets import Target, find_target
from qdialect.lowering.vector.constant_pool import ConstantPool
from qdialect.passes.pipeline import optimize

_LEGAL = {"builtin", "func", "arith", "math", "vector", "scf", "memref", "qv"}


@dataclass(frozen=True)
class ToVectorPass(ModulePass):
    """Runs the bit-preserving passes that are still due, then plans buffers and vectorizes."""

    name = "q-to-vector"
    cpu: str = "host"
    triple: str = ""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        to_vector(ctx, op, find_target(self.cpu, self.triple))


def to_vector(ctx: Context, module: ModuleOp, target: Target, *, threads: int = 1) -> list[Lowered]:
    """Lowers each function on tensors.

    For several `threads` it also takes `step, part, parts, seat`, and runs that part of that step
    with the scratch memory of that seat.
    """
    functions = functions_on_tensors(module)
    for function in functions:
        program.check_function(function)
    if functions:
        progress.report("optimizing")
        optimize(ctx, module, fma=target.has_fma, prepare=partial(prepare_operands, target=target))
    pool = ConstantPool(module)
    lowered = [lower_function(module, function, target, pool, threads) for function in functions]
    check_legal(module, _LEGAL | {"llvm"})
    return lowered


def functions_on_tensors(module: ModuleOp) -> list[FuncOp]:
    """Those that are not lowered yet."""
    return [op for op in module.ops if isinstance(op, FuncOp) and _is_on_tensors(op)]


def _is_on_tensors(function: FuncOp) -> bool:
    types = (*function.function_type.inputs, *function.function_type.outputs)
    return not types or any(isinstance(type, TensorType) for type in types)


def check_legal(module: ModuleOp, dialects: set[str]) -> None:
    for op in module.walk():
        if op.name.partition(".")[0] not in dialects:
            raise error_at(op, "cannot be lowered here; a program is a function of q ops")
