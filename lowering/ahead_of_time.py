"""An object file and its C header, for programs that run with no Python and no heap."""

import re
import warnings
from dataclasses import dataclass
from functools import cached_property

import llvmlite.binding as llvm
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp

from qdialect import program, signature
from qdialect.errors import Error
from qdialect.lowering import c_header
from qdialect.lowering.codegen import to_object
from qdialect.lowering.targets import Target
from qdialect.lowering.to_vector import functions_on_tensors, to_vector

_TAKEN = re.compile(
    "main|mem(cpy|set|move)|auto|bool|break|case|char|class|const|continue|default|delete|do|double"
    "|else|enum|extern|float|for|goto|if|inline|int|long|new|register|return|short|signed|sizeof"
    "|static|struct|switch|typedef|union|unsigned|void|volatile|while"
)
_RUNTIME_SYMBOL = re.compile(rb"(?<=\0)(?:__(?!aeabi_mem)\w+|sqrtf?)(?=\0)")


@dataclass(frozen=True)
class AheadOfTime:
    module: ModuleOp
    target: Target
    header: str

    @cached_property
    def code(self) -> bytes:
        code = to_object(self.module, self.target)
        if needed := _runtime_symbols(code):
            warnings.warn(
                f"{self.target.cpu} lacks instructions that this program needs, so the object "
                f"calls the C compiler's runtime: {', '.join(needed)}",
                stacklevel=1,
            )
        return code


def _runtime_symbols(code: bytes) -> list[str]:
    sections = llvm.ObjectFileRef.from_data(code).sections()
    tables = b"".join(section.data() for section in sections if section.name() == b".strtab")
    return sorted(name.decode() for name in _RUNTIME_SYMBOL.findall(tables))


def c_name(text: str) -> str:
    """A C identifier that is like `text` and clashes with nothing in the language."""
    name = re.sub(r"\W", "_", text, flags=re.ASCII)
    return name if name[:1].isalpha() and not _TAKEN.fullmatch(name) else f"model_{name}"


def build(module: ModuleOp, target: Target, name: str | None = None) -> AheadOfTime:
    """Lowers `module` in place. Its entry function takes the `name`, as a C identifier."""
    functions = functions_on_tensors(module)
    if name is not None and functions:
        program.entry_function(module).sym_name = StringAttr(name)
    names = [c_name(function.sym_name.data) for function in functions]
    if len(set(names)) < len(names):
        raise Error(f"two functions would have the same name in C: {', '.join(names)}")
    signatures = [_renamed(function, new) for function, new in zip(functions, names)]
    lines = [
        line
        for new, edges, lowered in zip(names, signatures, to_vector(Context(), module, target))
        for line in c_header.declarations(new, *edges, lowered.arena_bytes)
    ]
    unknown = ["", "/* The program was already lowered, so its tensors are no longer known. */"]
    guard = f"{c_name(next(iter(names), name or 'program')).upper()}_H"
    return AheadOfTime(module, target, c_header.header(guard, lines or unknown))


def _renamed(
    function: FuncOp, name: str
) -> tuple[tuple[signature.TensorInfo, ...], tuple[signature.TensorInfo, ...]]:
    program.check_function(function)
    function.sym_name = StringAttr(name)
    return signature.inputs_of(function), signature.outputs_of(function)
