"""An object file and its C header, for programs that run with no Python and no heap."""

import warnings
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
from qdialect.lowering.aot.object_files import for_either_float_abi, runtime_symbols
from qdialect.lowering.interface import Interface
from qdialect.lowering.llvm.codegen import to_object
from qdialect.lowering.plan.to_kernels import functions_on_tensors
from qdialect.lowering.targets import Target
from qdialect.lowering.to_vector import to_vector


@dataclass(frozen=True)
class AheadOfTime:
    module: ModuleOp
    target: Target
    header: str

    @cached_property
    def code(self) -> bytes:
        code = to_object(self.module, self.target)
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


def build(module: ModuleOp, target: Target, name: str | None = None) -> AheadOfTime:
    """Lowers `module` in place. Its entry function takes the `name`, as a C identifier."""
    if name is not None and functions_on_tensors(module):
        program.entry_function(module).sym_name = StringAttr(name)
    elif name is not None and (functions := exported_functions(module)):
        functions[-1].sym_name = StringAttr(name)
    to_vector(module, target)
    functions = exported_functions(module)
    names = [c_name(function.sym_name.data) for function in functions]
    if len(set(names)) < len(names):
        raise Error(f"two functions would have the same name in C: {', '.join(names)}")
    lines: list[str] = []
    for function, new in zip(functions, names):
        function.sym_name = StringAttr(new)
        if interface.ATTRIBUTE in function.attributes:
            lines += c_header.declarations(new, Interface.of(function))
        else:
            lines += _bare_declarations(function)
    guard = f"{c_name(next(iter(names), name or 'program')).upper()}_H"
    return AheadOfTime(module, target, c_header.header(guard, lines))


def _bare_declarations(function: FuncOp | llvm.FuncOp) -> list[str]:
    pointers = MemRefType, llvm.LLVMPointerType
    types = function.function_type.inputs.data
    parameters = ["void *" if isinstance(type, pointers) else "size_t" for type in types]
    return [
        "\n/* The lowered program does not say what its tensors are. It takes",
        "   each input, each output, the arena, and then each open size. */",
        f"int32_t {function.sym_name.data}({', '.join(parameters)});",
    ]
