"""Writes llvm ops as the text of LLVM IR."""

import functools
import struct
from collections.abc import Iterator, Sequence
from typing import Any

from xdsl.dialects import llvm
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, IntegerType, VectorType, f32, f64
from xdsl.ir import Attribute

from qdialect.ir.errors import Error
from qdialect.ir.xdsl_shortcuts import remembered
from qdialect.lowering.llvm.code import Code
from qdialect.lowering.targets import Target
from qdialect.lowering.vector.sink import Properties
from qdialect.lowering.xdsl_fixes.vector_forms import FLOAT_PREDICATES, INTEGER_PREDICATES

_BINARY = {"add", "sub", "mul", "sdiv", "udiv", "srem", "urem", "and", "or", "xor"}
_BINARY |= {"shl", "ashr", "lshr", "fadd", "fsub", "fmul", "fdiv"}
_CASTS = {"sext", "zext", "trunc", "fpext", "fptrunc", "sitofp", "uitofp", "fptosi", "bitcast"}
_LISTED = {"fneg", "select", "insertelement", "extractelement"}
_LITERALS = {"llvm.mlir.constant", "llvm.mlir.undef", "llvm.mlir.addressof"}
_PORTABLE = tuple(
    f"llvm.{stem}."
    for stem in (
        "smin",
        "smax",
        "umin",
        "umax",
        "fabs",
        "sqrt",
        "fma",
        "roundeven",
        "lrint",
        "ctlz",
        "masked",
        "prefetch",
        "arithmetic.fence",
        "sadd",
        "ssub",
        "uadd",
        "usub",
    )
)


def symbol(name: str) -> str:
    """`name` as a global's name, whatever characters it has."""
    if name.isascii() and name.isidentifier():
        return f"@{name}"
    return '@"\\' + name.encode().hex("\\") + '"'


@remembered
def _type(type: Attribute) -> str:
    if isinstance(type, VectorType):
        return f"<{type.get_shape()[0]} x {_type(type.element_type)}>"
    if isinstance(type, IntegerType):
        return f"i{type.bitwidth}"
    if isinstance(type, llvm.LLVMPointerType | llvm.LLVMVoidType):
        return "ptr" if isinstance(type, llvm.LLVMPointerType) else "void"
    if type not in (f32, f64):
        raise Error(f"the type {type} has no lowering")
    return "float" if type == f32 else "double"


def _number(number: int | float) -> str:
    return f"{number:d}" if isinstance(number, int) else f"0x{struct.pack('>d', number).hex()}"


def _vector(element: str, numbers: Sequence[int | float]) -> str:
    entries = [f"{element} {_number(number)}" for number in numbers]
    return f"splat ({entries[0]})" if len(set(entries)) == 1 else f"<{', '.join(entries)}>"


@functools.lru_cache(maxsize=1024)
def _mask(data: bytes) -> str:
    return f"<{len(data) // 4} x i32> {_vector('i32', memoryview(data).cast('i'))}".replace(
        "i32 -1", "i32 poison"
    )


@remembered
def _constant(value: Any) -> str:
    if not isinstance(value, DenseIntOrFPElementsAttr):
        return _number(value.value.data)
    numbers: Any = value.get_values()
    return _vector(_type(value.get_element_type()), numbers)


class Operand:
    __slots__ = ("name", "name_hint", "type", "typed")

    def __init__(self, type: Attribute, type_name: str, name: str) -> None:
        self.type, self.name, self.typed = type, name, f"{type_name} {name}"
        self.name_hint = None


class _Block:
    def __init__(self, name: str, args: list[Operand]) -> None:
        self.name, self.args = name, args
        self.lines: list[str] = []
        self.sources: list[list[str]] = [[] for _ in args]
        """For each argument, what it is when coming from each block that leads here."""


class Text:
    """One text of LLVM IR. If it `is_alone`, it leaves constants and callees to the linker."""

    def __init__(self, target: Target, *, is_alone: bool) -> None:
        self.target, self.is_alone = target, is_alone
        self.lines: list[str] = []
        self.declarations: dict[str, str] = {}

    def add_constant(self, name: str, data: bytes) -> None:
        alignment, escaped = self.target.machine.core.alignment, data.hex("\\")
        self.lines.append(
            f'{symbol(name)} = private constant [{len(data)} x i8] c"\\{escaped}"'
            f", align {alignment}"
        )

    def add_function(
        self, name: str, result: Attribute | None, code: "TextCode", *, is_internal: bool = False
    ) -> None:
        # A kernel stays a function of its own: inlining it would only lengthen the compile.
        linkage, inlining = ("internal ", "noinline ") if is_internal else ("", "")
        returned = "void" if result is None else _type(result)
        head = f"{returned} {symbol(name)}({_listed(code.entry.args)})"
        self.lines += [f"define {linkage}{head} {inlining}#0 {{", *code.lines(), "}"]

    def finish(self) -> str:
        # Without the width, LLVM splits 512-bit vectors on the CPUs that prefer narrower ones.
        width = 8 * self.target.machine.vector_bytes
        attributes = f'nounwind "min-legal-vector-width"="{width}" "prefer-vector-width"="{width}"'
        if width > 128:  # LLVM leaves spilled registers unaligned, where they split cache lines.
            attributes += f" alignstack={width // 8}"
        if tuning := self.target.architecture.tunings.get(self.target.cpu):
            attributes += f' "tune-cpu"="{tuning}"'
        if self.target.prefers_size:
            attributes += " optsize"
        if self.target.reports_frames:
            attributes += ' "warn-stack-size"="0"'
        ending = [*self.declarations.values(), f"attributes #0 = {{ {attributes} }}", ""]
        return "\n".join([*self.lines, *ending])

    def refer(self, name: str, declaration: str) -> str:
        """The symbol of a constant or a function of the module."""
        if self.is_alone:
            self.declarations[symbol(name)] = declaration.replace("@", symbol(name), 1)
        return symbol(name)

    def check_intrinsic(self, name: str) -> None:
        """LLVM ends the process on one that the CPU lacks."""
        is_portable = name.startswith(_PORTABLE) and name.replace(".", "").isalnum()
        if not is_portable and name not in self.target.machine.intrinsics:
            raise Error(f"the intrinsic {name} is not available on {self.target.cpu}")


def _listed(operands: Sequence[Operand]) -> str:
    return ", ".join([operand.typed for operand in operands])


class TextCode(Code):
    """The body of one function of `text`."""

    def __init__(self, text: Text) -> None:
        self._text, self._count = text, 0
        self.entry = self._block = self.new_block()
        self._blocks = [self.entry]
        self._slots: list[str] = []

    def new_value(self, type: Attribute) -> Operand:
        self._count += 1
        return Operand(type, _type(type), f"%v{self._count}")

    def argument(self, type: Attribute) -> Operand:
        self.entry.args.append(argument := self.new_value(type))
        return argument

    def new_block(self, types: Sequence[Attribute] = ()) -> _Block:
        self._count += 1
        return _Block(f"b{self._count}", list(map(self.new_value, types)))

    def enter(self, block: _Block) -> None:
        self._blocks.append(block)
        self._block = block

    def lines(self) -> Iterator[str]:
        for block in self._blocks:
            yield f"{block.name}:"
            yield from self._slots if block is self.entry else ()
            for argument, sources in zip(block.args, block.sources):
                type = _type(argument.type)
                yield f"  {argument.name} = phi {type} {', '.join(sources)}"
            yield from block.lines

    def branch(self, condition: Operand | None, *ways: tuple[_Block, Sequence[Operand]]) -> None:
        for block, passed in ways:
            for sources, value in zip(block.sources, passed):
                sources.append(f"[{value.name}, %{self._block.name}]")
        labels = ", ".join(f"label %{block.name}" for block, _ in ways)
        self._block.lines.append(f"  br {condition.typed + ', ' if condition else ''}{labels}")

    def add(
        self, name: str, type: Attribute | None, operands: Sequence[Operand], properties: Properties
    ) -> Operand | None:
        type_name = "void" if type is None else _type(type)
        if name in _LITERALS:
            assert type is not None
            return Operand(type, type_name, self._literal(name, properties))
        instruction = self._instruction(name[len("llvm.") :], type_name, operands, properties)
        if type is None:
            self._block.lines.append(f"  {instruction}")
            return None
        self._count += 1
        result = Operand(type, type_name, f"%v{self._count}")
        # Only a slot of a fixed size in the first block is part of the function's frame.
        is_slot = name == "llvm.alloca" and operands[0].name.isdigit()
        (self._slots if is_slot else self._block.lines).append(f"  {result.name} = {instruction}")
        return result

    def _literal(self, name: str, properties: Properties) -> str:
        if name == "llvm.mlir.addressof":
            name = properties["global_name"].root_reference.data
            return self._text.refer(name, "@ = external constant [0 x i8], align 64")
        if name == "llvm.mlir.undef":
            return "undef"
        return _constant(properties["value"])

    def _instruction(
        self, name: str, result: str, operands: Sequence[Operand], properties: Properties
    ) -> str:
        if name in _BINARY:
            return f"{name} {operands[0].typed}, {operands[1].name}"
        listed = _listed(operands)
        match name:
            case "shufflevector":
                return f"{name} {listed}, {_mask(properties['mask'].data.data)}"
            case "getelementptr" if len(operands) == 2 and _is_one_index(properties):
                return f"{name} {_type(properties['elem_type'])}, {listed}"
            case "load" | "store" | "alloca":
                stated = properties.get("alignment")
                type = _type(properties["elem_type"]) if name == "alloca" else result
                head = name if name == "store" else f"{name} {type},"
                return f"{head} {listed}, align {1 if stated is None else stated.value.data}"
            case "call_intrinsic":
                if (callee := properties["intrin"].data) not in self._text.declarations:
                    self._text.check_intrinsic(callee)
                    declaration = f"declare {result} @{callee}({self._types(operands)})"
                    self._text.declarations[callee] = declaration
                return f"call {result} @{callee}({listed})"
            case _ if name in _CASTS:
                return f"{name} {listed} to {result}"
            case _ if name in _LISTED:
                return f"{name} {listed}"
            case "icmp" | "fcmp":
                known = INTEGER_PREDICATES if name == "icmp" else FLOAT_PREDICATES
                predicate = known[properties["predicate"].value.data]
                return f"{name} {predicate} {operands[0].typed}, {operands[1].name}"
            case "call" if "callee" in properties:
                declaration = f"declare {result} @({self._types(operands)})"
                callee = self._text.refer(properties["callee"].root_reference.data, declaration)
                return f"call {result} {callee}({listed})"
            case "return":
                return f"ret {listed or 'void'}"
        raise Error("this op cannot be printed as LLVM IR")

    def _types(self, operands: Sequence[Operand]) -> str:
        return ", ".join(_type(operand.type) for operand in operands)


def _is_one_index(properties: Properties) -> bool:
    return len(properties["rawConstantIndices"].data.data) == struct.calcsize("i")
