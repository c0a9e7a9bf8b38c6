"""AArch64 with NEON, with and without the dot product extension."""

import numpy as np
from xdsl.dialects.builtin import i8, i16, i32

from qdialect.ir.integer_math import round_up
from qdialect.lowering.targets.target import Architecture, Instruction, by_level, registers_of
from qdialect.lowering.vector import qv
from qdialect.lowering.vector.emitter import Value, bits_of, concatenate, integer, vector

_DOT = "neon dotprod"
# No rule needs SVE, but LLVM uses it on these CPUs, so a host must have it to run their code.
_SVE = f"{_DOT} sve"

ARM = Architecture(
    "aarch64",
    baseline="generic",
    cpus=by_level(
        ("neon", "generic cortex-a34 cortex-a35 cortex-a53 cortex-a57 cortex-a72 cortex-a73"),
        ("neon", "cyclone apple-a7 apple-a8 apple-a9 apple-a10 apple-a11 apple-a12 apple-s4"),
        ("neon", "apple-s5 carmel exynos-m3 falkor kryo thunderx thunderx2t99 thunderx3t110"),
        ("neon", "thunderxt81 thunderxt83 thunderxt88"),
        ("neon sve", "a64fx"),
        (_DOT, "cortex-a55 cortex-a65 cortex-a65ae cortex-a75 cortex-a76 cortex-a76ae cortex-a77"),
        (_DOT, "cortex-a78 cortex-a78ae cortex-a78c cortex-r82 cortex-r82ae cortex-x1 cortex-x1c"),
        (_DOT, "apple-a13 apple-a14 apple-a15 apple-a16 apple-a17 apple-a18 apple-a19 apple-m1"),
        (_DOT, "apple-m2 apple-m3 apple-m4 apple-m5 apple-s6 apple-s7 apple-s8 apple-s9 apple-s10"),
        (_DOT, "ampere1 ampere1a ampere1b exynos-m4 exynos-m5 neoverse-e1 neoverse-n1 oryon-1"),
        (_DOT, "saphira tsv110"),
        (_SVE, "cortex-a320 cortex-a510 cortex-a520 cortex-a520ae cortex-a710 cortex-a715"),
        (_SVE, "cortex-a720 cortex-a720ae cortex-a725 cortex-x2 cortex-x3 cortex-x4 cortex-x925"),
        (_SVE, "c1-nano c1-premium c1-pro c1-ultra neoverse-512tvb neoverse-n2 neoverse-n3"),
        (_SVE, "neoverse-v1 neoverse-v2 neoverse-v3 neoverse-v3ae ampere1c cobalt-100"),
        (_SVE, "fujitsu-monaka gb10 grace olympus"),
    ),
    registers={"": (16, 32)},
    # LLVM 22 aborts on instructions that its models of these CPUs leave out.
    tunings=by_level(("neoverse-n1", "ampere1 ampere1a ampere1b ampere1c oryon-1")),
    fused_dots={8: "dotprod"},
)


def _instruction(name: str, needs: str = "neon") -> Instruction:
    return ARM.instruction((16, f"llvm.aarch64.neon.{name}", needs))


SQXTN = {
    (bits, unsigned): _instruction(f"{name}.v{128 // bits}i{bits // 2}")
    for bits in (16, 32, 64)
    for unsigned, name in ((False, "sqxtn"), (True, "sqxtun"))
}
SQADD = _instruction("sqadd.v8i16")
FCVTNS = _instruction("fcvtns.v4i32.v4f32")
TBL1, TBL4, TBX4 = (_instruction(f"{name}.v16i8") for name in ("tbl1", "tbl4", "tbx4"))
SADDLP, ADDP = _instruction("saddlp.v4i32.v8i16"), _instruction("addp.v4i32")
SDOT = _instruction("sdot.v4i32.v16i8", "dotprod")


@ARM.rule(
    "qv.saturating_narrow", "i64 i32, i64 u32, i64 i16, i64 u16, i64 i8, i64 u8", needs="neon"
)
@ARM.rule("qv.saturating_narrow", "i32 i16, i32 u16, i32 i8, i32 u8, i16 i8, i16 u8", needs="neon")
def narrow(op: qv.SaturatingNarrowOp, x: Value) -> Value:
    return _narrowed(x, bits_of(op.element), unsigned=op.unsigned is not None)


def _narrowed(x: Value, width: int, *, unsigned: bool) -> Value:
    """Each step reads signed lanes, so only the last may give unsigned ones."""
    emitter = x.emitter
    while x.bits > width:
        instruction = SQXTN[x.bits, unsigned and x.bits // 2 == width]
        name = instruction.form_for(emitter.machine, 16)[1]
        half = vector(integer(x.bits // 2), 128 // x.bits)
        halves = [emitter.call_intrinsic(name, half, piece) for piece in registers_of(x, 16)]
        x = concatenate(halves).part(0, x.lanes)
    return x


@ARM.rule("qv.round_even", "f32 f32, f64 f64", needs="neon")
def round_even(op: qv.RoundEvenOp, x: Value) -> Value:
    return x.emitter.pure("math.roundeven", x.type, x)


@ARM.rule("qv.round_to_int", "f32 i32", needs="neon")
def convert(op: qv.RoundToIntOp, x: Value) -> Value:
    return FCVTNS(i32, x)


@ARM.rule("qv.saturating_round", "f32 i8, f32 u8", needs="neon")
def convert_and_narrow(op: qv.SaturatingRoundOp, x: Value) -> Value:
    """`fcvtns` saturates by itself, but makes NaN 0."""
    whole = _narrowed(FCVTNS(i32, x.compare("oeq", x).select(x, -(2**15))), 16, unsigned=False)
    if zero_point := op.zero_point.value.data:
        whole = SQADD(i16, whole, whole.like(zero_point))
    return _narrowed(whole, 8, unsigned=op.unsigned is not None)


@ARM.rule("qv.fma", "f32 f32 f32 f32", needs="neon")
def fma(op: qv.FmaOp, a: Value, b: Value, c: Value) -> Value:
    return a.emitter.pure("math.fma", a.type, a, b, c)


@ARM.rule("qv.lookup", "i8 i8", needs="neon")
def lookup(op: qv.LookupOp, index: Value) -> Value:
    """Four registers hold a quarter of the table; `tbx` keeps the lanes that point beyond it."""
    wide = index.part(0, round_up(index.lanes, 16))
    table = op.table.array.reshape(-1, 16)
    rows = [wide.emitter.lanes_of(np.resize(row, wide.lanes)) for row in table]
    result = (TBL1 if len(rows) == 1 else TBL4)(i8, *rows[:4], wide)
    for row in range(4, len(rows), 4):
        result = TBX4(i8, result, *rows[row : row + 4], wide ^ 16 * row)
    return result.part(0, index.lanes)


@ARM.rule("qv.dot", "i32 i8 i8 i32, i32 u8 i8 i32", needs="dotprod")
def dot_product(op: qv.DotOp, sum: Value, a: Value, b: Value) -> Value:
    if op.unsigned is None:
        return SDOT(i32, sum, a, b)
    # Flipping the top bit makes `a` signed and 128 smaller.
    return SDOT(i32, sum, a ^ 128, b) - SDOT(i32, sum.like(0), b.like(-128), b)


def _add_pairs(x: Value) -> Value:
    pieces = registers_of(x.part(0, round_up(x.lanes, 8)), 16)
    sums = [ADDP(i32, *pair) for pair in zip(pieces[::2], pieces[1::2])]
    return concatenate(sums).part(0, x.lanes // 2)


@ARM.rule("qv.dot", "i32 i8 i8 i32, i32 u8 i8 i32", needs="neon")
def dot_bytes(op: qv.DotOp, sum: Value, a: Value, b: Value) -> Value:
    """One product fits 16 bits but two may not, so the first addition widens."""
    products = a.resize(16, signed=op.unsigned is None) * b.resize(16, signed=True)
    return sum + _add_pairs(SADDLP(i32, products))


@ARM.rule("qv.dot", "i32 i16 i16 i32", needs="neon")
def dot_words(op: qv.DotOp, sum: Value, a: Value, b: Value) -> Value:
    return sum + _add_pairs(a.resize(32, signed=True) * b.resize(32, signed=True))
