"""An object file and its C header, for programs that run with no Python and no heap."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from xdsl.dialects import llvm
from xdsl.dialects.builtin import MemRefType, ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp

from qdialect.ir import program
from qdialect.ir.errors import Error
from qdialect.lowering import interface
from qdialect.lowering.aot import c_header
from qdialect.lowering.aot.c_names import c_name
from qdialect.lowering.aot.footprint import Footprint
from qdialect.lowering.aot.object_files import for_either_float_abi, runtime_symbols
from qdialect.lowering.interface import Interface
from qdialect.lowering.llvm.codegen import to_object_and_frames
from qdialect.lowering.plan.arena import plan_arena
from qdialect.lowering.plan.choose import choose_kernels, kernel_readers
from qdialect.lowering.plan.pack import pack_weights
from qdialect.lowering.plan.to_kernels import functions_on_tensors
from qdialect.lowering.targets import Target
from qdialect.lowering.to_vector import to_vector


@dataclass(frozen=True)
class AheadOfTime:
    module: ModuleOp
    target: Target
    guard: str
    functions: Sequence[FuncOp | llvm.FuncOp]
    """Those that C may call, as they were before LLVM's dialect."""

    @cached_property
    def _generated(self) -> tuple[bytes, dict[str, int]]:
        return to_object_and_frames(self.module, self.target)

    @cached_property
    def footprint(self) -> Footprint | None:
        """`None` unless the target is a microcontroller."""
        if not self.target.machine.core.is_memory_scarce:
            return None
        code, frames = self._generated
        entries = [f for f in self.functions if interface.ATTRIBUTE in f.attributes]
        return Footprint.of(code, self.module, frames, list(map(Interface.of, entries)))

    @cached_property
    def header(self) -> str:
        lines: list[str] = []
        for function in self.functions:
            name = function.sym_name.data
            if interface.ATTRIBUTE in function.attributes:
                alignment = self.target.machine.core.alignment
                lines += c_header.declarations(name, Interface.of(function), alignment)
            else:
                lines += _bare_declarations(function)
        if self.footprint is not None:
            lines += c_header.footprint_macros(self.guard.removesuffix("_H"), self.footprint)
        return c_header.header(self.guard, lines)

    @cached_property
    def code(self) -> bytes:
        code, _ = self._generated
        if needed := runtime_symbols(code):
            warnings.warn(
                f"on {self.target.cpu} this program needs the C compiler's runtime, so link it "
                f"with that: {', '.join(needed)}",
                stacklevel=1,
            )
        return for_either_float_abi(code) if self.target.triple.endswith("eabi") else code


def exported_functions(module: ModuleOp) -> list[FuncOp | llvm.FuncOp]:
    """The functions that C may call, at any stage."""
    private = (StringAttr("private"), llvm.LinkageAttr("internal"))
    return [
        op
        for op in module.ops
        if isinstance(op, FuncOp | llvm.FuncOp)
        and op.properties.get("sym_visibility") not in private
        and op.properties.get("linkage") not in private
    ]


def build(
    module: ModuleOp, target: Target, name: str | None = None, *, io_in_arena: bool = False
) -> AheadOfTime:
    """Lowers `module` in place. Its entry function takes the `name`, as a C identifier."""
    if name is not None and functions_on_tensors(module):
        program.entry_function(module).sym_name = StringAttr(name)
    elif name is not None and (functions := exported_functions(module)):
        functions[-1].sym_name = StringAttr(name)
    if io_in_arena:
        _place_ports(module, target)
    to_vector(module, target)
    functions = exported_functions(module)
    names = [c_name(function.sym_name.data) for function in functions]
    if len(set(names)) < len(names):
        raise Error(f"two functions would have the same name in C: {', '.join(names)}")
    for function, new in zip(functions, names):
        function.sym_name = StringAttr(new)
    guard = f"{c_name(next(iter(names), name or 'program')).upper()}_H"
    return AheadOfTime(module, target, guard, functions)


def _place_ports(module: ModuleOp, target: Target) -> None:
    if not (readers := kernel_readers(module, target)):
        raise Error("this program's arena is planned already; use qk-plan-arena{ports=true}")
    for reader in readers:
        choose_kernels(reader)
        pack_weights(reader)
        plan_arena(reader, with_ports=True)


def _bare_declarations(function: FuncOp | llvm.FuncOp) -> list[str]:
    pointers = MemRefType, llvm.LLVMPointerType
    types = function.function_type.inputs.data
    parameters = ["void *" if isinstance(type, pointers) else "size_t" for type in types]
    return [
        "\n/* The lowered program does not say what its tensors are. It takes",
        "   each input, each output, the arena, and then each open size. */",
        f"int32_t {function.sym_name.data}({', '.join(parameters)});",
    ]
