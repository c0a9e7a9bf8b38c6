"""Prints the llvm dialect as LLVM IR.

xDSL's own backend drops alignments and linkage, lacks ops, and is far too slow for weights.
"""

import functools
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from xdsl.dialects import llvm
from xdsl.dialects.builtin import (
    DenseIntOrFPElementsAttr,
    IntegerType,
    ModuleOp,
    VectorType,
    f32,
    f64,
)
from xdsl.ir import Attribute, Block, Operation, SSAValue

from qdialect.ir.errors import Error, error_at
from qdialect.lowering.llvm.processes import Unit
from qdialect.lowering.targets import Target
from qdialect.lowering.xdsl_fixes.vector_forms import FLOAT_PREDICATES, INTEGER_PREDICATES

_BINARY = {"add", "sub", "mul", "sdiv", "udiv", "srem", "urem", "and", "or", "xor"}
_BINARY |= {"shl", "ashr", "lshr", "fadd", "fsub", "fmul", "fdiv"}
_CASTS = {"sext", "zext", "trunc", "fpext", "fptrunc", "sitofp", "uitofp", "fptosi", "bitcast"}
_LISTED = {"fneg", "select", "insertelement", "extractelement"}
_PORTABLE = (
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


def symbol(name: str) -> str:
    """`name` as a global's name, whatever characters it has."""
    if name.isascii() and name.isidentifier():
        return f"@{name}"
    return '@"\\' + name.encode().hex("\\") + '"'


def constants_of(module: ModuleOp) -> dict[str, bytes]:
    """The data of each global, by name."""
    return {op.sym_name.data: _data(op) for op in module.ops if isinstance(op, llvm.GlobalOp)}


def _data(op: llvm.GlobalOp) -> bytes:
    if not isinstance(op.value, DenseIntOrFPElementsAttr):
        raise error_at(op, "a global needs a dense value")
    return op.value.data.data


def _constant_definitions(module: ModuleOp, alignment: int) -> list[str]:
    return [
        f'{symbol(name)} = private constant [{len(data)} x i8] c"\\{data.hex(chr(92))}"'
        f", align {alignment}"
        for name, data in constants_of(module).items()
    ]


def print_module(module: ModuleOp, target: Target, *, exports_all: bool = False) -> str:
    """The module as one text of LLVM IR, with its constants."""
    printer, lines = (
        _Printer(target, is_alone=False, exports_all=exports_all),
        _constant_definitions(module, target.machine.core.alignment),
    )
    for op in module.ops:
        if isinstance(op, llvm.FuncOp):
            lines += printer.function(op)
    return "\n".join([*lines, *printer.ending()])


def print_units(module: ModuleOp, target: Target) -> Iterator[Unit]:
    """Each function as a text of its own, which leaves constants and callees to the linker."""
    for op in module.ops:
        if isinstance(op, llvm.FuncOp):
            printer = _Printer(target, is_alone=True, exports_all=True)
            source = "\n".join([*printer.function(op), *printer.ending()])
            yield Unit(
                source, str(error_at(op, "")).partition(op.name)[0] + symbol(op.sym_name.data)
            )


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


class _Printer:
    def __init__(self, target: Target, *, is_alone: bool, exports_all: bool) -> None:
        self.target, self.is_alone, self.exports_all = target, is_alone, exports_all
        self.declarations: dict[str, str] = {}
        self.names: dict[SSAValue | Block, str] = {}
        self.types: dict[int, str] = {}

    def ending(self) -> list[str]:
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
        return [*self.declarations.values(), f"attributes #0 = {{ {attributes} }}", ""]

    def refer(self, name: str, declaration: str) -> str:
        """The symbol of a constant or a function of the module."""
        if self.is_alone:
            self.declarations[name] = declaration.replace("@", symbol(name), 1)
        return symbol(name)

    def name(self, value: SSAValue | Block) -> str:
        if value not in self.names:
            self.names[value] = f"%{'b' if isinstance(value, Block) else 'v'}{len(self.names)}"
        return self.names[value]

    def type(self, type: Attribute) -> str:
        if id(type) not in self.types:
            self.types[id(type)] = _type(type)
        return self.types[id(type)]

    def typed(self, values: Iterable[SSAValue]) -> str:
        return ", ".join(f"{self.type(value.type)} {self.name(value)}" for value in values)

    def function(self, op: llvm.FuncOp) -> Iterator[str]:
        if not op.body.blocks:
            raise error_at(op, "generated code calls nothing outside its module")
        entry, self.names = op.body.blocks[0], {}
        incoming: dict[SSAValue, list[str]] = defaultdict(list)
        bodies = {block: list(self.block(block, incoming)) for block in op.body.blocks}
        # A kernel stays a function of its own: inlining it would only lengthen the compile.
        is_kernel = op.linkage.linkage.data == "internal" and not self.exports_all
        linkage, inlining = ("internal ", "noinline ") if is_kernel else ("", "")
        head = f"{_type(op.function_type.output)} {symbol(op.sym_name.data)}"
        yield f"define {linkage}{head}({self.typed(entry.args)}) {inlining}#0 {{"
        for block, body in bodies.items():
            yield f"{self.name(block)[1:]}:"
            for argument in block.args if block is not entry else ():
                sources = ", ".join(incoming[argument])
                yield f"  {self.name(argument)} = phi {_type(argument.type)} {sources}"
            yield from body
        yield "}"

    def block(self, block: Block, incoming: dict[SSAValue, list[str]]) -> Iterator[str]:
        for op in block.ops:
            try:
                if (literal := self.literal(op)) is not None:
                    self.names[op.results[0]] = literal
                    continue
                text = self.instruction(op)
            except Error as error:
                raise error_at(op, error) from None
            yield f"  {self.name(op.results[0])} = {text}" if op.results else f"  {text}"
            passed = op.operands[isinstance(op, llvm.CondBrOp) :]
            for argument, value in zip((a for s in op.successors for a in s.args), passed):
                incoming[argument].append(f"[{self.name(value)}, {self.name(block)}]")

    def literal(self, op: Operation) -> str | None:
        if isinstance(op, llvm.ConstantOp):
            if isinstance(op.value, DenseIntOrFPElementsAttr):
                numbers: Any = op.value.get_values()
                return _vector(_type(op.value.get_element_type()), numbers)
            return _number(op.value.value.data)
        if isinstance(op, llvm.AddressOfOp):
            name = op.global_name.root_reference.data
            return self.refer(name, "@ = external constant [0 x i8], align 64")
        return "undef" if isinstance(op, llvm.UndefOp) else None

    def instruction(self, op: Any) -> str:
        name, operands = op.name.removeprefix("llvm."), op.operands
        result = self.type(op.results[0].type) if op.results else "void"
        if name in _BINARY or name in ("icmp", "fcmp"):
            if name.endswith("cmp"):
                known = INTEGER_PREDICATES if name == "icmp" else FLOAT_PREDICATES
                name += " " + known[op.predicate.value.data]
            return f"{name} {self.typed(operands[:1])}, {self.name(operands[1])}"
        listed = self.typed(operands)
        match name:
            case _ if name in _CASTS:
                return f"{name} {listed} to {result}"
            case _ if name in _LISTED:
                return f"{name} {listed}"
            case "shufflevector":
                return f"{name} {listed}, {_mask(op.mask.data.data)}"
            case "getelementptr" if len(operands) == 2 == len(op.rawConstantIndices) + 1:
                return f"{name} {_type(op.elem_type)}, {listed}"
            case "load" | "store" | "alloca":
                alignment = op.alignment.value.data if op.alignment else 1
                type = _type(op.elem_type) if name == "alloca" else result
                return f"{name} {type + ', ' if op.results else ''}{listed}, align {alignment}"
            case "call" if op.callee is not None:
                types = ", ".join(map(self.type, op.operand_types))
                callee = self.refer(op.callee.root_reference.data, f"declare {result} @({types})")
                return f"call {result} {callee}({listed})"
            case "call_intrinsic":
                return f"call {result} {self.declare(op.intrin.data, result, operands)}({listed})"
            case "br":
                return f"br label {self.name(op.successors[0])}"
            case "cond_br":
                labels = ", ".join(f"label {self.name(block)}" for block in op.successors)
                return f"br {self.typed(operands[:1])}, {labels}"
            case "return":
                return f"ret {listed or 'void'}"
        raise Error("this op cannot be printed as LLVM IR")

    def declare(self, name: str, result: str, operands: Sequence[SSAValue]) -> str:
        """Checks an intrinsic, since LLVM ends the process on one that the CPU lacks."""
        is_portable = name.startswith(tuple(f"llvm.{stem}." for stem in _PORTABLE))
        if (
            not (is_portable and name.replace(".", "").isalnum())
            and name not in self.target.machine.intrinsics
        ):
            raise Error(f"the intrinsic {name} is not available on {self.target.cpu}")
        types = ", ".join(self.type(operand.type) for operand in operands)
        self.declarations[name] = f"declare {result} @{name}({types})"
        return f"@{name}"
