"""Runs the code of any x86 CPU on this one, with plain LLVM IR in place of its intrinsics."""

import ctypes
import re
from dataclasses import dataclass, replace

import llvmlite.binding as llvm

from qdialect.lowering.llvm.codegen import assemble, to_llvm_ir
from qdialect.lowering.targets import find_target
from support.cross import ENTRY, run_program

X86_TRIPLE = "x86_64-linux-gnu"


@dataclass(frozen=True)
class Vector:
    name: str
    lanes: int
    element: str

    @property
    def type(self):
        return f"<{self.lanes} x {self.element}>"

    @property
    def bits(self):
        return int(self.element[1:])

    def __str__(self):
        return f"{self.type} {self.name}"


class Body:
    """Writes instructions on whole vectors."""

    def __init__(self):
        self.lines = []

    def emit(self, text, lanes, element):
        self.lines.append(f"%t{len(self.lines)} = {text}")
        return Vector(f"%t{len(self.lines) - 1}", lanes, element)

    def binary(self, name, a, b):
        other = b.name if isinstance(b, Vector) else f"splat ({a.element} {b})"
        return self.emit(f"{name} {a}, {other}", a.lanes, "i1" if "cmp" in name else a.element)

    def cast(self, name, x, element):
        return self.emit(f"{name} {x} to <{x.lanes} x {element}>", x.lanes, element)

    def select(self, condition, number, other):
        chosen = f"{other.type} splat ({other.element} {number})"
        return self.emit(f"select {condition}, {chosen}, {other}", other.lanes, other.element)

    def shuffle(self, a, b, order):
        return self.emit(f"shufflevector {a}, {b}, {constant(order, 'i32')}", len(order), a.element)

    def saturate(self, x, bits, unsigned=False):
        low = 0 if unsigned else -(2 ** (bits - 1))
        for predicate, bound in (("slt", low), ("sgt", low + 2**bits - 1)):
            x = self.select(self.binary(f"icmp {predicate}", x, bound), bound, x)
        return self.cast("trunc", x, f"i{bits}")

    def sums(self, a, b, group):
        """Of adjacent products, in 32 bits. Bytes of `a` are unsigned; all else is signed."""
        wide = self.cast("zext" if a.bits == 8 else "sext", a, "i32")
        products = self.binary("mul", wide, self.cast("sext", b, "i32"))
        total, *rest = (
            self.shuffle(products, products, range(member, a.lanes, group))
            for member in range(group)
        )
        for part in rest:
            total = self.binary("add", total, part)
        return total

    def gather(self, table, index):
        result = Vector("poison", index.lanes, "i8")
        for lane in range(index.lanes):
            position = self.emit(f"extractelement {index}, i32 {lane}", 0, "i8").name
            byte = self.emit(f"extractelement {table}, i8 {position}", 0, "i8").name
            result = self.emit(f"insertelement {result}, i8 {byte}, i32 {lane}", index.lanes, "i8")
        return result


def constant(numbers, element):
    return Vector(f"<{', '.join(f'{element} {n}' for n in numbers)}>", len(numbers), element)


def pack(body, a, b, unsigned=False):
    """Each 16-byte block of the result has that block of `a`, then that of `b`."""
    block = 128 // a.bits
    starts = [start + side for start in range(0, a.lanes, block) for side in (0, a.lanes)]
    order = [start + lane for start in starts for lane in range(block)]
    return body.saturate(body.shuffle(a, b, order), a.bits // 2, unsigned)


def pshufb(body, table, index):
    """Four bits choose a byte within the lane's own block, and the top bit clears it."""
    blocks = constant([lane & -16 for lane in range(index.lanes)], "i8")
    found = body.gather(table, body.binary("or", body.binary("and", index, 15), blocks))
    return body.select(body.binary("icmp slt", index, 0), 0, found)


def vpermi2b(body, a, index, b):
    table = body.shuffle(a, b, range(2 * a.lanes))
    return body.gather(table, body.binary("and", index, table.lanes - 1))


def cvtps2dq(body, x):
    """NaN and whatever does not fit give the least integer."""
    whole = body.emit(f"call {x.type} @llvm.roundeven.v{x.lanes}f32({x})", x.lanes, "float")
    beyond = body.binary("fcmp uge", x, 2.0**31), body.binary("fcmp olt", x, -(2.0**31))
    return body.select(body.binary("or", *beyond), -(2**31), body.cast("fptosi", whole, "i32"))


DEFINITIONS = {
    r"packss(dw|wb)": pack,
    r"packus(dw|wb)": lambda body, a, b: pack(body, a, b, unsigned=True),
    r"pmaddwd": lambda body, a, b: body.sums(a, b, 2),
    r"pmaddubsw": lambda body, a, b: body.saturate(body.sums(a, b, 2), 16),
    r"vpdpbusd": lambda body, total, a, b: body.binary("add", total, body.sums(a, b, 4)),
    r"vpdpwssd": lambda body, total, a, b: body.binary("add", total, body.sums(a, b, 2)),
    r"pshufb": pshufb,
    r"vpermi2varqi": vpermi2b,
    r"cvtps2dq": cvtps2dq,
}


def _define(declaration):
    result, name, types = declaration.groups()
    mnemonic = re.sub(r"\.(128|256|512)$|\.", "", name.split(".", 1)[1])
    known = [write for pattern, write in DEFINITIONS.items() if re.fullmatch(pattern, mnemonic)]
    assert known, f"llvm.x86.{name} needs a definition in {__name__}"
    shapes = re.findall(r"<(\d+) x (\w+)>", types)
    operands = [Vector(f"%a{n}", int(lanes), element) for n, (lanes, element) in enumerate(shapes)]
    body = Body()
    returned = known[0](body, *operands)
    head = f"define internal {result} @llvm.x86.{name}({', '.join(map(str, operands))})"
    return "\n".join([f"{head} noinline #0 {{", *body.lines, f"ret {returned}", "}"])


def without_intrinsics(source):
    defined = re.sub(r"^declare (.+) @llvm\.x86\.(.+)\((.*)\)$", _define, source, flags=re.M)
    return defined.replace("@llvm.x86.", "@emulated.")


def _call(source, target, memory, offsets, sizes):
    llvm.initialize_native_target()
    linker = llvm.create_lljit_compiler()
    builder = llvm.JITLibraryBuilder().add_object_img(assemble([source], target))
    library = builder.add_current_process().export_symbol(ENTRY).link(linker, "test")
    arguments = [*(memory.ctypes.data + offset for offset in offsets), *sizes]
    entry = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_uint64] * len(arguments))(library[ENTRY])
    assert entry(*arguments) == 0


def call_native(module, target, *arguments):
    # A CPU's name implies features that our tables leave out, and that this one may lack.
    target = replace(target, absent=find_target().absent)
    _call(to_llvm_ir(module, target), target, *arguments)


def call_emulated(module, target, *arguments):
    source = to_llvm_ir(module, target)
    assert assemble([source], target), "the real instructions must be selectable too"
    _call(without_intrinsics(source), find_target(), *arguments)


def run_emulated(module, inputs, cpu):
    return run_program(call_emulated, module, find_target(cpu, X86_TRIPLE), inputs)
