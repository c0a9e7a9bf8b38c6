"""From a module at any stage to LLVM IR, assembly or an object file."""

import re
from collections.abc import Sequence
from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp

from qdialect.lowering.llvm.printer import print_module, print_units
from qdialect.lowering.llvm.processes import Batch, GenerationError, Unit
from qdialect.lowering.targets import Target
from qdialect.lowering.to_llvm import to_llvm
from qdialect.lowering.to_vector import to_vector

_WHOLE = "the program"
_FRAME_WARNING = re.compile(r"stack frame size \((\d+)\) exceeds limit .* in function '(.*)'")


def to_llvm_ir(module: ModuleOp, target: Target) -> str:
    """Lowers `module` in place, as far as is still due, and prints it as LLVM IR."""
    to_vector(module, target)
    to_llvm(module, target)
    return f'target triple = "{target.triple}"\n' + print_module(module, target)


def to_assembly(module: ModuleOp, target: Target) -> str:
    return _generate(module, target, as_assembly=True)[0].decode()


def to_object(module: ModuleOp, target: Target) -> bytes:
    return _generate(module, target, as_assembly=False)[0]


def to_object_and_frames(module: ModuleOp, target: Target) -> tuple[bytes, dict[str, int]]:
    """Also the bytes of stack of each function that takes any. LLVM tells only in a warning."""
    code, messages = _generate(module, replace(target, reports_frames=True), as_assembly=False)
    return code, {name: int(size) for size, name in _FRAME_WARNING.findall(messages)}


def assemble(sources: Sequence[str], target: Target) -> bytes:
    """One object file from several texts of LLVM IR."""
    with Batch(target) as batch:
        batch.submit([Unit(source, _WHOLE) for source in sources])
        return batch.results()[0]


def _generate(module: ModuleOp, target: Target, *, as_assembly: bool) -> tuple[bytes, str]:
    """The code, and LLVM's warnings."""
    try:
        with Batch(target) as batch:
            batch.submit([Unit(to_llvm_ir(module, target), _WHOLE)], as_assembly=as_assembly)
            return batch.results()[0], batch.take_messages()
    except GenerationError:
        # The kernel at fault fails by itself too, and that error names its layer.
        with Batch(target) as batch:
            for unit in print_units(module, target):
                batch.submit([unit])
            batch.results()
        raise
