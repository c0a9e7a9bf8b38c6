"""Numbers, nested lists and arrays as text that reads back to the same bits."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar, runtime_checkable

import numpy as np
from xdsl.parser import AttrParser

from qdialect.ir import dtypes
from qdialect.ir.dtypes import Array, DType
from qdialect.ir.errors import Error
from qdialect.ir.limits import MAX_AXES

_T = TypeVar("_T")

_LONGEST_LIST = 64
"""Larger arrays are written as hexadecimal bytes, which parse hundreds of times faster."""

_HEXADECIMAL = re.compile(r"-?\s*0x")


@runtime_checkable
class _LimitedParser(Protocol):
    """Our parser, which bounds the memory that a short text can ask for. xDSL's own does not."""

    def reserve_splat(self, size: int) -> None: ...


def format_float(value: float, dtype: DType) -> str:
    """The shortest decimal that reads back as `value`, with the dot that MLIR's lexer needs."""
    text = repr(value)
    if dtype != dtypes.F64 and np.float32(float(short := str(np.float32(value)))) == value:
        text = short
    return text.replace("e", ".0e") if "." not in text else text


def parse_integer(parser: AttrParser) -> int:
    """xDSL's own would take `true` for 1."""
    return parser.parse_integer(allow_boolean=False)


def parse_real(parser: AttrParser, dtype: DType | None = None) -> int | float:
    """A number, `inf`, `-inf` or `nan`. With `dtype`, a hexadecimal one is the bits of a float."""
    start, is_bits = parser.pos, _is_hexadecimal(parser)
    sign = -1 if parser.parse_optional_punctuation("-") else 1
    if word := parser.parse_optional_keyword_in({"inf", "nan"}):
        return math.copysign(float(word), sign)
    number = sign * parser.parse_number()
    if dtype is None or not is_bits:
        return number
    try:
        return float(_from_bits(number, dtype))
    except Error as error:
        parser.raise_error(str(error), start)


def _is_hexadecimal(parser: AttrParser) -> bool:
    return _HEXADECIMAL.match(parser.lexer.input.content, parser.pos) is not None


def _from_bits(bits: int | float, dtype: DType) -> Array:
    """MLIR writes a float that has no exact short decimal as its bits."""
    if not 0 <= bits < 1 << dtypes.bits(dtype):
        raise Error(f"{int(bits):#x} is not the bits of a {dtype}")
    return np.array(bits, f"u{dtype.itemsize}").view(dtype)


def format_nested(entries: Sequence[str], shape: Sequence[int], brackets: str) -> str:
    for size in reversed(shape):
        rows = (entries[start : start + size] for start in range(0, len(entries), size))
        entries = [brackets[0] + ", ".join(row) + brackets[1] for row in rows]
    return entries[0]


def parse_nested(
    parser: AttrParser,
    brackets: AttrParser.Delimiter,
    parse_entry: Callable[[], _T],
    depth: int = 0,
) -> tuple[tuple[int, ...], list[_T]]:
    """The shape and the entries, in flat order, of a rectangular nest of lists."""
    start = parser.pos
    if depth > MAX_AXES:
        parser.raise_error(f"nested too deeply; a list may have at most {MAX_AXES} levels", start)
    rows = parser.parse_optional_comma_separated_list(
        brackets, lambda: parse_nested(parser, brackets, parse_entry, depth + 1)
    )
    if rows is None:
        return (), [parse_entry()]
    if len(shapes := {shape for shape, _ in rows}) > 1:
        parser.raise_error("the rows of this list differ in length", start)
    return (len(rows), *next(iter(shapes), ())), [entry for _, row in rows for entry in row]


def exact_array(values: Any, dtype: DType) -> Array:
    """`values` as an array of `dtype`. Floats are rounded; an integer that does not fit raises."""
    if isinstance(values, np.ndarray | np.generic) and values.dtype == dtype:
        return np.asarray(values)
    try:
        if dtype in dtypes.ANY_FLOATS or dtype == dtypes.COMPLEX64:
            first = dtypes.F64 if dtype == dtypes.BF16 or dtype in dtypes.MINIFLOATS else dtype
            with np.errstate(all="ignore"):
                return np.asarray(values, first).astype(dtype)
        least, greatest = dtypes.limits(dtype)
        if type(values) is int and max(least, -(2**63)) <= values <= min(greatest, 2**63 - 1):
            return np.array(values, dtypes.I64).astype(dtype)
        given = np.asarray(np.asarray(values, object).tolist(), object)
        for value in given.flat:
            if not least <= value <= greatest or value != int(value):
                raise Error(f"{value} is not a value of {dtype}")
        return given.astype(dtypes.I64 if least else dtypes.U64).astype(dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise Error(f"cannot make an array of {dtype}: {error}") from None


def format_dense(array: Array) -> str:
    """What stands inside `dense<...>`: one value for all, a list, or little-endian bytes."""
    if not array.size:
        return ""
    flat = array.ravel()
    raw = flat.view(f"u{flat.itemsize}")
    is_splat = bool((raw == raw[0]).all())
    shown = flat[:1] if is_splat else flat
    # A decimal would lose a NaN's sign and payload.
    if shown.size > _LONGEST_LIST or flat.dtype == dtypes.COMPLEX64 or (shown != shown).any():
        return f'"0x{dtypes.pack(flat).tobytes().hex().upper()}"'
    if flat.dtype in dtypes.ANY_FLOATS:
        entries = [format_float(value, flat.dtype) for value in shown.astype(float).tolist()]
    else:
        entries = [str(value).lower() for value in shown.tolist()]
    return entries[0] if is_splat else format_nested(entries, array.shape, "[]")


def parse_dense(parser: AttrParser) -> Callable[[tuple[int, ...], DType], Array]:
    """Parses `dense<...>`. Its type follows it, so the result takes the shape and the dtype."""
    parser.parse_keyword("dense")
    parser.parse_punctuation("<")
    if parser.parse_optional_punctuation(">"):
        return lambda shape, dtype: _from_hex("0x", shape, dtype)
    if (text := parser.parse_optional_str_literal()) is not None:
        parser.parse_punctuation(">")
        return lambda shape, dtype: _from_hex(text, shape, dtype)

    def parse_entry() -> tuple[bool, int | float]:
        if (truth := parser.parse_optional_boolean()) is not None:
            return False, truth
        return _is_hexadecimal(parser), parse_real(parser)

    listed, entries = parse_nested(parser, parser.Delimiter.SQUARE, parse_entry)
    parser.parse_punctuation(">")

    def from_list(shape: tuple[int, ...], dtype: DType) -> Array:
        if listed and listed != shape:
            raise Error(f"the values have shape {list(listed)}, their type {list(shape)}")
        if not listed and isinstance(parser, _LimitedParser):
            parser.reserve_splat(math.prod(shape) * dtype.itemsize)
        if dtype != dtypes.BOOL and any(isinstance(value, bool) for _, value in entries):
            raise Error(f"`true` and `false` are values of i1, not of {dtypes.to_type(dtype)}")
        values = exact_array([value for _, value in entries], dtype)
        if dtype in dtypes.ANY_FLOATS:
            for index, (is_bits, value) in enumerate(entries):
                if is_bits:
                    values[index] = _from_bits(value, dtype)
        return np.broadcast_to(values.reshape(listed), shape)

    return from_list


def _from_hex(text: str, shape: tuple[int, ...], dtype: DType) -> Array:
    try:
        raw = np.frombuffer(bytes.fromhex(text.removeprefix("0x")), dtypes.U8)
    except ValueError:
        raise Error("expected hexadecimal bytes; was this constant elided?") from None
    count = math.prod(shape)
    if raw.size != (needed := dtypes.packed_size(count, dtype)):
        raise Error(f"the type needs {needed} bytes, the constant has {raw.size}")
    return (raw != 0 if dtype == dtypes.BOOL else dtypes.unpack(raw, dtype, count)).reshape(shape)
