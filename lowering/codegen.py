"""From a module at any stage to LLVM IR, assembly or an object file."""

import functools
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, TypeVar

import llvmlite.binding as llvm
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from qdialect.errors import Error
from qdialect.lowering.llvm_text import print_module
from qdialect.lowering.targets import Target
from qdialect.lowering.to_llvm import to_llvm
from qdialect.lowering.to_vector import to_vector
from qdialect.lowering.workarounds import dispose_pass_manager

_T = TypeVar("_T")


def to_llvm_ir(module: ModuleOp, target: Target) -> str:
    """Lowers `module` in place, as far as is still due, and prints it as LLVM IR."""
    to_vector(Context(), module, target)
    to_llvm(module, target)
    header = f'target triple = "{_machine(target).triple}"\n'
    return header + print_module(module, target)


def to_assembly(module: ModuleOp, target: Target) -> str:
    return str(_generate([to_llvm_ir(module, target)], target, _machine(target).emit_assembly))


def to_object(module: ModuleOp, target: Target) -> bytes:
    return assemble([to_llvm_ir(module, target)], target)


def assemble(sources: Sequence[str], target: Target) -> bytes:
    """One object file from several texts of LLVM IR."""
    return bytes(_generate(sources, target, _machine(target).emit_object))


@functools.cache
def _machine(target: Target) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    architecture = target.architecture
    switches = [
        *(f"-{name}" for name in sorted(target.absent)),
        *(f"+{name}" for name in sorted({*target.features, *architecture.assumed.split()})),
    ]
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu,
        features=",".join(switches),
        reloc="pic",
        codemodel="small",
        abiname=architecture.abi,
    )


def _generate(sources: Sequence[str], target: Target, emit: Callable[[Any], _T]) -> _T:
    machine = _machine(target)
    # The global context would keep every constant that it has ever seen.
    with llvm.create_context() as context, ExitStack() as modules:
        try:
            # Each is closed before its context; a traceback would keep it alive for longer.
            parts = [modules.enter_context(llvm.parse_assembly(text, context)) for text in sources]
            for part in parts:
                part.triple, part.data_layout = machine.triple, str(machine.target_data)
            module, *others = parts
            for other in others:
                module.link_in(other)
            module.verify()
        except RuntimeError as error:
            reason = " ".join(str(error).splitlines()[:2])
            raise Error(f"LLVM refuses this code: {reason[:300]}") from None
        _optimize(module, machine)
        return emit(module)


def _optimize(module: Any, machine: Any) -> None:
    """The code is already vectorized and unrolled, so LLVM only tidies it.

    The default pipelines would hoist sign extensions out of loops, where instruction selection no
    longer sees them and so misses the widening multiplies. It hoists machine code itself, later.
    """
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1))
    manager = llvm.create_new_module_pass_manager()
    manager.add_simplify_cfg_pass()
    manager.add_instruction_combine_pass()
    manager.run(module, builder)
    dispose_pass_manager(manager)
