"""Arithmetic, bits, comparisons, casts, tables and `tosa.rescale`."""

import operator
from collections.abc import Callable
from functools import partial

import numpy as np

from qdialect import q
from qdialect.builder import Tensor
from qdialect.ir import dtypes
from qdialect.ir.dtypes import BOOL, I8, I16, I32, U8, Array
from qdialect.ir.types import format_shape
from qdialect.passes.tosa.importing.source import (
    FLOATS,
    INTEGERS,
    NARROW,
    Source,
    centered,
    check_equal_ranks,
    converts,
    error_if,
    is_zero,
    reshaped,
    scalar,
    zero_point,
)


def _with_sign(x: Tensor, *, signed: bool) -> Tensor:
    """The same bits as a signed or an unsigned integer."""
    dtype = dtypes.integer(dtypes.bits(x.dtype), signed=signed)
    if x.constant is not None:
        return q.constant(x.constant.view(dtype))
    return x if dtype == x.dtype else q.bitcast(x, dtype)


def _logical_right_shift(x: Tensor, count: Tensor) -> Tensor:
    shifted = _with_sign(x, signed=False) >> _with_sign(count, signed=False)
    return _with_sign(shifted, signed=True)


_NUMBERS = ("i32", *FLOATS)
_FUNCTIONS = ("ceil", "cos", "erf", "exp", "floor", "log", "pow", "rsqrt", "sigmoid", "sin", "tanh")

_FORMULAS: dict[str, tuple[Callable[..., Tensor], tuple[str, ...]]] = {
    "add": (q.add, _NUMBERS),
    "sub": (q.sub, _NUMBERS),
    "abs": (q.abs, _NUMBERS),
    "intdiv": (q.div, ("i32",)),
    "clz": (q.leading_zeros, ("i32",)),
    "bitwise_and": (operator.and_, INTEGERS),
    "bitwise_or": (operator.or_, INTEGERS),
    "bitwise_xor": (operator.xor, INTEGERS),
    "bitwise_not": (lambda x: x ^ -1, INTEGERS),
    "logical_left_shift": (operator.lshift, INTEGERS),
    "logical_right_shift": (_logical_right_shift, INTEGERS),
    "logical_and": (operator.and_, ("i1",)),
    "logical_or": (operator.or_, ("i1",)),
    "logical_xor": (operator.xor, ("i1",)),
    "logical_not": (lambda x: x ^ True, ("i1",)),
    "reciprocal": (q.recip, FLOATS),
    **{name: (partial(q.apply, f"q.{name}"), FLOATS) for name in _FUNCTIONS},
}
"""The ops whose operands and result have one type: how each is built, and its types."""


@converts(*_FORMULAS)
def _formula(op: Source, *operands: Tensor) -> Tensor:
    build, supported = _FORMULAS[op.name]
    op.check_same(*supported)
    check_equal_ranks(*operands)
    return build(*operands)


@converts("maximum", "minimum")
def _extreme(op: Source, a: Tensor, b: Tensor) -> Tensor:
    op.check_same(*_NUMBERS)
    check_equal_ranks(a, b)
    chosen = q.max(a, b) if op.name == "maximum" else q.min(a, b)
    return q.select(a != a, b, q.select(b != b, a, chosen)) if op.ignores_nan else chosen


@converts("clamp")
def _clamp(op: Source, x: Tensor) -> Tensor:
    op.check_same(*NARROW, *FLOATS)
    for name in ("min_val", "max_val"):
        stated = str(getattr(op.op.properties[name], "type", None)).removeprefix("s")
        error_if(stated != op.result_type, f"`{name}` must be {op.result_type}, not {stated}")
    low, high = op.number("min_val"), op.number("max_val")
    error_if(not low <= high, f"needs min_val <= max_val, not {low} and {high}")
    clamped = q.clamp(x, low, high)
    return q.select(x != x, low, clamped) if op.ignores_nan else clamped


@converts("equal", "greater", "greater_equal")
def _compare(op: Source, a: Tensor, b: Tensor) -> Tensor:
    op.check_types(*(f"{name} {name} i1" for name in _NUMBERS))
    check_equal_ranks(a, b)
    return q.compare(a, {"equal": "eq", "greater": "gt", "greater_equal": "ge"}[op.name], b)


@converts("select")
def _select(op: Source, condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    op.check_types(*(f"i1 {name} {name} {name}" for name in ("i1", *INTEGERS, *FLOATS)))
    check_equal_ranks(condition, a, b)
    return q.select(condition, a, b)


@converts("arithmetic_right_shift")
def _arithmetic_right_shift(op: Source, x: Tensor, count: Tensor) -> Tensor:
    op.check_same(*INTEGERS)
    check_equal_ranks(x, count)
    if not op.number("round"):
        return x >> count
    # Adding the last bit that was shifted out rounds ties up, and cannot overflow.
    return (x >> count) + ((x >> (count - 1)) & q.min(count, 1))


@converts("mul")
def _mul(op: Source, a: Tensor, b: Tensor, shift: Tensor) -> Tensor:
    op.check_types(*(f"{t} {t} i8 i32" for t in INTEGERS), *(f"{t} {t} i8 {t}" for t in FLOATS))
    check_equal_ranks(a, b)
    shift = scalar(shift, "the shift")
    if shift.constant is not None:
        error_if(a.dtype != I32 and shift.constant, "only a product of i32s can be shifted")
        error_if(not 0 <= shift.constant <= 63, "the shift must lie from 0 to 63")
    if a.dtype != I32 or is_zero(shift):
        return a.to(op.dtype) * b.to(op.dtype)
    rounded = q.requant(a, b, shift, rounding="half_up")
    return rounded if shift.constant is not None else q.select(shift > 0, rounded, a * b)


@converts("negate")
def _negate(op: Source, x: Tensor, input_zp: Tensor, output_zp: Tensor) -> Tensor:
    op.check_same(*INTEGERS, *FLOATS)
    steps = centered(x, zero_point(input_zp, "input1_zp"))
    offset = zero_point(output_zp, "output_zp")
    return -x if op.has_floats else q.requant(steps, -1, 0, zero_point=offset, to=x.dtype)


@converts("cast")
def _cast(op: Source, x: Tensor) -> Tensor:
    supported = ("i1", *INTEGERS, *FLOATS)
    for name in (*op.operand_types, op.result_type):
        error_if(name not in supported, f"casts among {', '.join(supported)}, not {name}")
    if "input_unsigned" in op.op.properties and op.number("input_unsigned"):
        error_if(op.operand_types[0] not in INTEGERS, "only an integer can be unsigned")
        x = _with_sign(x, signed=False)
    if op.has_floats and op.dtype in dtypes.INTEGERS:
        return q.cast(x, op.dtype, rounding="half_even")
    return x.to(op.dtype)


@converts("table")
def _table(op: Source, x: Tensor, table: Tensor) -> Tensor:
    op.check_types("i8 i8 i8", "i16 i16 i32")
    size = 256 if x.dtype == I8 else 513
    error_if(table.shape != (size,), f"the table needs {size} entries, not {table.shape}")
    entries = table.constant
    if x.dtype == I8:
        return q.gather(table, x.to(I32) + 128) if entries is None else q.table(x, entries)
    # The upper 9 bits choose two neighbouring entries, and the lower 7 interpolate between them.
    if entries is None:
        base, after = (q.gather(table, (x.to(I32) >> 7) + first).to(I32) for first in (256, 257))
    else:
        base, after = _neighbours(x, entries)
    return (base << 7) + (after - base) * (x & 127).to(I32)


def _neighbours(x: Tensor, entries: Array) -> tuple[Tensor, Tensor]:
    """Entries `256 + (x >> 7)` and the next, from tables that a byte indexes.

    One table for all 65,536 inputs would be 128 times as large.
    """
    wide = entries.astype(I32)
    pairs = (wide[:-1] << 16) | (wide[1:] & 0xFFFF)
    byte = (x >> 8).to(I8)
    pair = q.select((x & 128).to(BOOL), q.table(byte, pairs[1::2]), q.table(byte, pairs[::2]))
    return pair >> 16, pair.to(I16).to(I32)


@converts("rescale")
def _rescale(
    op: Source, x: Tensor, multiplier: Tensor, shift: Tensor, input_zp: Tensor, output_zp: Tensor
) -> Tensor:
    _check_rescale(op, x, multiplier, shift)
    from_signed, to_signed = (not op.number(f"{side}_unsigned") for side in ("input", "output"))
    offsets = [
        _rescale_zero_point(_with_sign(operand, signed=signed), role)
        for operand, signed, role in (
            (input_zp, from_signed, "input_zp"),
            (output_zp, to_signed, "output_zp"),
        )
    ]
    if not op.number("per_channel"):
        multiplier, shift = reshaped(multiplier, []), reshaped(shift, [])
    # INEXACT_ROUND allows any result between those of the other two.
    rounding = "double" if op.word("rounding_mode") == "DOUBLE_ROUND" else "half_up"
    codes = q.requant(
        centered(_with_sign(x, signed=from_signed), offsets[0]),
        multiplier,
        shift,
        rounding=rounding,
        zero_point=offsets[1],
        to=offsets[1].dtype,
    )
    return _with_sign(codes, signed=op.dtype in dtypes.SIGNED)


def _rescale_zero_point(operand: Tensor, role: str) -> Tensor:
    if operand.dtype == dtypes.U16 and operand.constant is not None:
        error_if(
            not np.isin(operand.constant, (0, 32768)).all(),
            f"{role} must be 0 or 32768 for unsigned 16-bit values",
        )
    if operand.dtype in (U8, dtypes.U16):
        return scalar(operand, role)
    return zero_point(operand, role)


def _check_rescale(op: Source, x: Tensor, multiplier: Tensor, shift: Tensor) -> None:
    # The properties say which side is unsigned. MLIR lets the types say so too.
    source, multiplier_type, shift_type, input_zp, output_zp, result = (
        name.removeprefix("u") for name in (*op.operand_types, op.result_type)
    )
    error_if(source not in (*INTEGERS, "i48"), f"cannot rescale {source}")
    error_if(result not in INTEGERS, f"cannot rescale to {result}")
    error_if((input_zp, output_zp) != (source, result), "a zero point must have its tensor's type")
    scale32 = op.number("scale32")
    wanted = "i32" if scale32 else "i16"
    error_if(
        (multiplier_type, shift_type) != (wanted, "i8"),
        f"with scale32 = {'true' if scale32 else 'false'} the multiplier must be {wanted}, "
        "and the shift i8",
    )
    error_if(scale32 and source == "i48", "an i48 input needs scale32 = false")
    error_if(
        not scale32 and op.word("rounding_mode") == "DOUBLE_ROUND",
        "DOUBLE_ROUND needs scale32 = true",
    )
    unsigned = [bool(op.number(f"{side}_unsigned")) for side in ("input", "output")]
    error_if(all(unsigned), "the input and the output cannot both be unsigned")
    error_if(
        any(unsigned) and not {source, result} <= set(NARROW),
        "with an unsigned side, both must have 8 or 16 bits",
    )
    per_channel = op.number("per_channel")
    error_if(per_channel and not x.shape, "per_channel needs an input with an axis")
    count = x.shape[-1] if per_channel else 1
    for role, operand in (("multiplier", multiplier), ("shift", shift)):
        error_if(
            len(operand.shape) != 1 or count not in (None, operand.shape[0]),
            f"the {role} must have shape {format_shape((count,))}, "
            f"not {format_shape(operand.shape)}",
        )
    if multiplier.constant is not None:
        error_if((multiplier.constant < 0).any(), "a multiplier cannot be negative")
    if (shifts := shift.constant) is not None:
        error_if(((shifts < 2) | (shifts > 62)).any(), "a shift must lie from 2 to 62")
