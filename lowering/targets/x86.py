"""x86-64, from SSE2 to AVX-512 with VNNI and VBMI."""

import functools
from functools import reduce
from operator import xor

import numpy as np
from xdsl.dialects.builtin import f32, i1, i8, i16, i32

from qdialect.ir.dtypes import Array
from qdialect.ir.integer_math import round_up
from qdialect.lowering.targets.odd_tables import odd_half
from qdialect.lowering.targets.target import Architecture, Instruction, by_level, registers_of
from qdialect.lowering.vector import qv
from qdialect.lowering.vector.emitter import Value, bits_of, concatenate, integer, vector

_SSSE3 = "sse2 ssse3"
_SSE4 = f"{_SSSE3} sse4.1"
_AVX2 = f"{_SSE4} avx avx2 fma"
_AVX512 = f"{_AVX2} avx512f avx512bw avx512vl avx512dq"

X86 = Architecture(
    "x86_64",
    baseline="x86-64",
    cpus=by_level(
        ("sse2", "x86-64 nocona k8 k8-sse3 opteron opteron-sse3 athlon64 athlon64-sse3 athlon-fx"),
        ("sse2", "amdfam10 barcelona"),
        (_SSSE3, "core2 atom bonnell btver1"),
        (_SSE4, "x86-64-v2 penryn nehalem corei7 westmere silvermont slm goldmont goldmont-plus"),
        (_SSE4, "tremont"),
        (f"{_SSE4} avx", "sandybridge corei7-avx ivybridge core-avx-i btver2 bdver1"),
        (f"{_SSE4} avx fma", "bdver2 bdver3"),
        (
            _AVX2,
            "x86-64-v3 haswell core-avx2 broadwell skylake knl knm bdver4 znver1 znver2 znver3",
        ),
        (f"{_AVX2} avxvnni", "alderlake raptorlake meteorlake gracemont arrowlake arrowlake-s"),
        (f"{_AVX2} avxvnni", "lunarlake pantherlake wildcatlake sierraforest grandridge"),
        (f"{_AVX2} avxvnni", "clearwaterforest"),
        (_AVX512, "x86-64-v4 skylake-avx512 skx"),
        (f"{_AVX512} avx512vbmi", "cannonlake"),
        (f"{_AVX512} avx512vnni", "cascadelake cooperlake"),
        (f"{_AVX512} avx512vnni avx512vbmi", "icelake-client icelake-server tigerlake rocketlake"),
        (f"{_AVX512} avx512vnni avx512vbmi", "sapphirerapids emeraldrapids graniterapids znver4"),
        (f"{_AVX512} avx512vnni avx512vbmi", "graniterapids-d diamondrapids novalake znver5"),
    ),
    registers={"avx512bw": (64, 32), "avx2": (32, 16), "": (16, 16)},
    pairs_wide_lanes=True,
    fused_dots={8: "vnni", 16: "vnni"},
    synonyms={"avx512vnni": "vnni", "avxvnni": "vnni"},
)


def _instruction(feature: str, sse: str, avx2: str, avx512: str) -> Instruction:
    return X86.instruction(
        (16, f"llvm.x86.{feature.replace('.', '')}.{sse}", feature),
        (32, f"llvm.x86.avx2.{avx2}", "avx2"),
        (64, f"llvm.x86.avx512.{avx512}.512", "avx512bw"),
    )


PACK = {
    (32, False): _instruction("sse2", "packssdw.128", "packssdw", "packssdw"),
    (32, True): _instruction("sse4.1", "packusdw", "packusdw", "packusdw"),
    (16, False): _instruction("sse2", "packsswb.128", "packsswb", "packsswb"),
    (16, True): _instruction("sse2", "packuswb.128", "packuswb", "packuswb"),
}
PMADDWD = _instruction("sse2", "pmadd.wd", "pmadd.wd", "pmaddw.d")
PMADDUBSW = _instruction("ssse3", "pmadd.ub.sw.128", "pmadd.ub.sw", "pmaddubs.w")
PSHUFB = _instruction("ssse3", "pshuf.b.128", "pshuf.b", "pshuf.b")
CVTPS2DQ = X86.instruction(
    (16, "llvm.x86.sse2.cvtps2dq", "sse2"), (32, "llvm.x86.avx.cvt.ps2dq.256", "avx")
)
VPERMI2B = X86.instruction((64, "llvm.x86.avx512.vpermi2var.qi.512", "avx512vbmi"))


def _vnni(name: str) -> Instruction:
    sizes = ((16, "avx2"), (32, "avx2"), (64, "avx512bw"))
    forms = ((n, f"llvm.x86.avx512.{name}.{8 * n}", f"{needs} vnni") for n, needs in sizes)
    return X86.instruction(*forms)


VPDPBUSD, VPDPWSSD = _vnni("vpdpbusd"), _vnni("vpdpwssd")


@X86.rule("qv.saturating_narrow", "i32 u16", needs="sse4.1")
@X86.rule("qv.saturating_narrow", "i32 i16, i32 i8, i32 u8, i16 i8, i16 u8", needs="sse2")
def pack(op: qv.SaturatingNarrowOp, x: Value) -> Value:
    return _packed(x, bits_of(op.element), unsigned=op.unsigned is not None)


def _packed(x: Value, width: int, *, unsigned: bool, addend: int = 0) -> Value:
    """A pack works within 16-byte blocks, so one shuffle at the end restores the order.

    The `addend` is added at 16 bits, saturating.
    """
    size = PACK[32, False].form_for(x.emitter.machine, x.lanes * x.bits // 16)[0]
    pieces = registers_of(x, size)
    order = _places_after_packs(len(pieces), size, x.bits, width)
    while (bits := pieces[0].bits) > width:
        if bits == 16 and addend:
            pieces = [piece.saturating("sadd", addend) for piece in pieces]
        if len(pieces) % 2:
            pieces = [*pieces, pieces[-1]]
        instruction = PACK[bits, unsigned and bits // 2 == width]
        pieces = [instruction(integer(bits // 2), *pair) for pair in zip(pieces[::2], pieces[1::2])]
    return concatenate(pieces).shuffle(order[: x.lanes])


@functools.cache
def _places_after_packs(registers: int, size: int, bits: int, width: int) -> list[int]:
    """Where each lane of so many registers of `size` bytes is, once they are packed to `width`."""
    origins = np.arange(registers * 8 * size // bits).reshape(registers, size // 16, -1)
    while bits > width:
        if len(origins) % 2:
            origins = np.concatenate([origins, origins[-1:]])
        origins, bits = np.concatenate([origins[::2], origins[1::2]], axis=2), bits // 2
    return list(np.unique(origins, return_index=True)[1].tolist())


@X86.rule("qv.round_even", "f32 f32, f64 f64", needs="sse4.1")
def round_even(op: qv.RoundEvenOp, x: Value) -> Value:
    return x.emitter.pure("math.roundeven", x.type, x)


@X86.rule("qv.round_to_int", "f32 i32", needs="avx512bw")
def round_then_convert(op: qv.RoundToIntOp, x: Value) -> Value:
    """LLVM selects `vcvtps2dq` for `lrint`; its own 512-bit intrinsic takes masks and modes."""
    return x.emitter.call_intrinsic(f"llvm.lrint.v{x.lanes}i32.v{x.lanes}f32", op.result.type, x)


@X86.rule("qv.round_to_int", "f32 i32", needs="sse2")
def convert(op: qv.RoundToIntOp, x: Value) -> Value:
    return CVTPS2DQ(i32, x)


@X86.rule("qv.saturating_round", "f32 i8, f32 u8", needs="sse2")
def convert_to_least(op: qv.SaturatingRoundOp, x: Value) -> Value:
    """What does not fit, NaN included, gives the least integer: only the top needs a bound."""
    bounded = x.like(2.0**15).compare("olt", x).select(x.like(2.0**15), x)
    whole, zero_point = CVTPS2DQ(i32, bounded), op.zero_point.value.data
    return _packed(whole, 8, unsigned=op.unsigned is not None, addend=zero_point)


@X86.rule("qv.fma", "f32 f32 f32 f32", needs="fma")
def fma(op: qv.FmaOp, a: Value, b: Value, c: Value) -> Value:
    return a.emitter.pure("math.fma", a.type, a, b, c)


@X86.rule("qv.dot", "i32 u8 i8 i32, i32 i16 i16 i32", needs="vnni")
def dot_vnni(op: qv.DotOp, sum: Value, a: Value, b: Value) -> Value:
    return (VPDPBUSD if a.bits == 8 else VPDPWSSD)(i32, sum, a, b)


@X86.rule("qv.dot", "i32 i16 i16 i32", needs="sse2")
def dot_words(op: qv.DotOp, sum: Value, a: Value, b: Value) -> Value:
    return sum + PMADDWD(i32, a, b)


@X86.rule("qv.dot", "i16 u8 i8 i16", needs="ssse3")
def dot_bytes(op: qv.DotOp, sum: Value, a: Value, b: Value) -> Value:
    """`pmaddubsw` saturates, but the op promises that each pair's sum fits."""
    return sum + PMADDUBSW(i16, a, b)


def _repeated(index: Value, row: Array) -> Value:
    return index.emitter.lanes_of(np.resize(row, index.lanes))


@X86.rule("qv.lookup", "i8 i8", needs="avx512vbmi")
def permute_bytes(op: qv.LookupOp, index: Value) -> Value:
    """Two registers hold half of the table; the index's top bit chooses the half."""
    wide = index.part(0, round_up(index.lanes, 64))
    rows = [_repeated(wide, row) for row in np.resize(op.table.array, (4, 64))]
    low, high = (VPERMI2B(i8, rows[half], wide, rows[half + 1]) for half in (0, 2))
    return wide.compare("slt", 0).select(high, low).part(0, index.lanes)


@X86.rule("qv.lookup", "i8 i8", needs="ssse3")
def shuffle_bytes(op: qv.LookupOp, index: Value) -> Value:
    """The work grows with the table, so an odd function is looked up in half of it."""
    wide = index.part(0, round_up(index.lanes, 16))
    if op.table.array.size == 256 and len(np.unique(op.table.array)) == 2:
        return _from_bits(op.table.array, wide).part(0, index.lanes)
    if (half := odd_half(op.table.array)) is None:
        return _from_rows(op.table.array, wide).part(0, index.lanes)
    offset = (wide ^ half.index_flip).saturating("ssub", half.centre)
    distance = offset.max_signed(0 - offset).min_unsigned(127)
    size = _from_rows(half.sizes, distance)
    middle = wide.like(half.middle)
    sides = [middle.saturating("usub", size), middle.saturating("uadd", size)]
    found = offset.compare("slt", 0).select(*sides[:: -1 if half.is_falling else 1])
    return (found ^ half.result_flip).part(0, index.lanes)


def _from_bits(table: Array, index: Value) -> Value:
    """A table of two values is 256 bits. The low nibble picks a byte, and the high one a bit."""
    is_greater = (table == table.max()).reshape(2, 8, 16)
    low, high = np.packbits(is_greater, axis=1, bitorder="little").reshape(2, 16)
    # `pshufb` ignores bits 4 to 6 of an index, and gives 0 if bit 7 is set.
    byte = PSHUFB(i8, _repeated(index, low), index) | PSHUFB(
        i8, _repeated(index, high), index ^ 0x80
    )
    nibble = index.bitcast(i16).shift_right_unsigned(4).bitcast(i8) & 7
    bit = PSHUFB(i8, _repeated(index, np.uint8(1) << np.arange(8, dtype=np.uint8)), nibble)
    least, greatest = (index.like(int(entry)) for entry in (table.min(), table.max()))
    return (byte & bit).compare("eq", 0).select(least, greatest)


def _from_rows(table: Array, index: Value) -> Value:
    """`pshufb` looks up a row of 16, and gives 0 for a negative index.

    Among four rows, each adds its difference from the one before, to the indices that reach it.
    Blends, which are slower, choose among those groups.
    """
    column = index & 63

    def choose(rows: Array) -> Value:
        if len(rows) > 4:
            # Moves the deciding bit to the top of each byte, where a blend reads it.
            deciding = (index.bitcast(i16) << (5 - len(rows).bit_length())).bitcast(i8)
            low, high = map(choose, np.split(rows, 2))
            return deciding.compare("slt", 0).select(high, low)
        if (rows == rows[0, 0]).all():
            return index.like(int(rows[0, 0]))
        differences = rows ^ np.pad(rows, ((1, 0), (0, 0)))[:-1]
        found = [
            PSHUFB(i8, _repeated(index, row), column - 16 * number)
            for number, row in enumerate(differences)
            if row.any()
        ]
        return reduce(xor, found)

    return choose(table.reshape(-1, 16))


@X86.rule("qv.opaque", "i8 i8, i16 i16", needs="avx512bw")
def fence(op: qv.OpaqueOp, x: Value) -> Value:
    """The fence becomes no instruction, but it is defined only on floats."""
    if x.lanes * x.bits % 128:
        return x
    floats = x.bitcast(f32)
    name = f"llvm.arithmetic.fence.v{floats.lanes}f32"
    return x.emitter.call_intrinsic(name, floats.type, floats).bitcast(x.element)


_ELEMENTS = ("i8", "i16", "i32", "i64", "f32", "f64")


@X86.rule("qv.prefetch", ", ".join(f"{t} index" for t in _ELEMENTS), needs="sse2")
def prefetch(op: qv.PrefetchOp, buffer: Value, index: Value) -> None:
    buffer.emitter.effect("memref.prefetch", [buffer, index])


def _first_lanes(count: Value, lanes: int) -> Value:
    return count.emitter.pure("vector.create_mask", vector(i1, lanes), count)


@X86.rule("qv.load_first", ", ".join(f"{t} index index {t}" for t in _ELEMENTS), needs="avx512bw")
def masked_load(op: qv.LoadFirstOp, buffer: Value, index: Value, count: Value) -> Value:
    zeros = buffer.emitter.constant(0, op.result.type)
    operands = [buffer, index, _first_lanes(count, zeros.lanes), zeros]
    return buffer.emitter.effect("vector.maskedload", operands, [zeros.type])[0]


@X86.rule("qv.store_first", ", ".join(f"{t} index index {t}" for t in _ELEMENTS), needs="avx512bw")
def masked_store(op: qv.StoreFirstOp, buffer: Value, index: Value, count: Value, x: Value) -> None:
    buffer.emitter.effect("vector.maskedstore", [buffer, index, _first_lanes(count, x.lanes), x])
