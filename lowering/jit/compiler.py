"""Compiles a program to the object code and data that the JIT loads."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp

from qdialect.ir import program
from qdialect.ir.locations import node_of
from qdialect.ir.types import dtype_of, shape_of
from qdialect.lowering import progress
from qdialect.lowering.jit.binary import Binary, StepInfo
from qdialect.lowering.jit.entry import PROGRAM, Argument, Interface, entry_source
from qdialect.lowering.jit.forking import without_collection
from qdialect.lowering.jit.threads.native import scheduler_source
from qdialect.lowering.llvm.printer import constants_of, print_units
from qdialect.lowering.llvm.processes import Batch, Unit
from qdialect.lowering.scheduling import Step
from qdialect.lowering.targets import Target
from qdialect.lowering.to_llvm import to_llvm
from qdialect.lowering.to_vector import to_vector
from qdialect.passes.analysis.sizes import Symbol, size_symbols


def _describe(step: Step) -> StepInfo:
    return StepInfo(step.kind, step.origin.name, step.work, step.macs, node_of(step.origin))


def compile_binary(function: FuncOp, target: Target, threads: int = 1) -> Binary:
    """Compiles a detached function, which this consumes."""
    # Sizes are read before any pass runs: an op that turns out dead still makes its sizes agree.
    sizes = size_symbols(function)
    assert sizes is not None
    inputs, outputs = (
        tuple(Argument(dtype_of(value.type), sizes[value]) for value in values)
        for values in (function.body.block.args, program.returned(function))
    )
    open_sizes = tuple(
        Symbol(argument.index, axis)
        for argument in function.body.block.args
        for axis, size in enumerate(shape_of(argument.type))
        if size is None
    )
    function.sym_name = StringAttr(PROGRAM)
    module = ModuleOp([function])
    with without_collection(), progress.shown(), Batch(target) as batch:
        (lowered,) = to_vector(Context(), module, target, threads=threads)
        to_llvm(module, target)
        interface = Interface(
            inputs, outputs, open_sizes, lowered.arena_bytes, lowered.allows_in_place, threads
        )
        steps = tuple(map(_describe, lowered.steps))
        # A step that can't be shared is to the scheduler as one too small to split.
        works = [info.work if s.kernel.is_shared else 0 for info, s in zip(steps, lowered.steps)]
        batch.submit([Unit(entry_source(interface, works), "the entry")])
        for unit in print_units(module, target):
            batch.submit([unit])
        if threads > 1:
            batch.submit([Unit(scheduler_source(target.triple), "the scheduler")])
        progress.report("assembling")
        return Binary(tuple(batch.results()), constants_of(module), interface, steps)
