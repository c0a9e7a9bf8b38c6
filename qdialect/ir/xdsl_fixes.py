"""Where the language has to correct xDSL 0.75. `lowering/xdsl_fixes.py` has those for lowering."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, cast

import numpy as np
from xdsl.builder import Builder, _current_builder
from xdsl.dialects.builtin import (
    UNKNOWN_LOC,
    AnyFloat,
    BytesAttr,
    DenseIntOrFPElementsAttr,
    IntegerType,
    LocationAttr,
    TensorType,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.utils.mlir_lexer import MLIRLexer

from qdialect.ir.errors import error_at
from qdialect.ir.integer_math import ceil_div


def set_type(value: SSAValue, type: Attribute) -> None:
    """Retypes a value in place. xDSL only offers to replace it, which rewires every use."""
    value._type = type


def implicit_builder() -> Builder | None:
    """The builder of the innermost `ImplicitBuilder`. xDSL keeps that to itself."""
    return _current_builder.builder


def swap_implicit_builder(builder: Builder | None) -> Builder | None:
    """Returns the one that was active."""
    former, _current_builder.builder = _current_builder.builder, builder
    return former


@contextmanager
def outside_implicit_builder() -> Iterator[Builder | None]:
    """A caller's `ImplicitBuilder` takes every op that is made, and xDSL can't suspend one."""
    suspended = swap_implicit_builder(None)
    try:
        yield suspended
    finally:
        swap_implicit_builder(suspended)


def initialize_detached(
    op: Operation,
    operands: Sequence[SSAValue],
    result_types: Sequence[Attribute],
    properties: Mapping[str, Attribute],
    location: LocationAttr | None = None,
) -> None:
    """`Operation.__init__`, out of the sight of an `ImplicitBuilder`."""
    suspended = swap_implicit_builder(None)
    try:
        Operation.__init__(
            op,
            operands=operands,
            result_types=result_types,
            properties=properties,
            location=location or UNKNOWN_LOC,  # xDSL would import that anew for each op.
        )
    finally:
        swap_implicit_builder(suspended)


_NUMBERS = re.compile(r"(?:#[^\s=]+\s*=\s*)?((?:[-\d\[]|array\s*<\s*i64)[^.\"]*)")
_INTEGER = re.compile(
    r"(?<!\w)(?:(-)\s*)?(0[xX][0-9a-fA-F]+|\d+)(?:\s*:\s*(?:i(\d{1,3})\b|(b?f)))?"
)


@contextmanager
def refusing_wrapped_integers(parser: AttrParser) -> Iterator[None]:
    """Refuses an integer attribute beyond i64 or its own type. xDSL wraps 2^31 : i32 to -2^31."""
    start = parser.pos
    try:
        yield
    finally:
        text = parser.lexer.input.content[start : min(parser.pos, start + (1 << 20))]
        numbers = _NUMBERS.fullmatch(re.sub(r"//.*", "", text))
        for sign, digits, stated, is_float in _INTEGER.findall(numbers[1] if numbers else ""):
            value = int(sign + digits, 16 if "x" in digits.lower() else 10)
            width = min(int(stated or 64), 64)
            if not is_float and not -(1 << width) <= 2 * value < 1 << width:
                parser.raise_error(f"{sign}{digits} does not fit in i{width}", start)


class LinearLexer(MLIRLexer):
    """xDSL's pattern for a string takes exponential time when the closing quote is missing."""

    _unescaped_characters_regex = re.compile(r'"(?:[^"\\\n\v\f]++|\\(?:["nt\\]|[0-9A-Fa-f]{2}))*"')


def parse_optional_escaped_name(parser: AttrParser) -> str | None:
    """xDSL prints non-ASCII text with escapes, then reads that as bytes."""
    raw = parser.parse_optional_bytes_literal()
    return None if raw is None else raw.decode(errors="replace")


def parse_name(parser: AttrParser) -> str:
    """A string literal, with or without such escapes."""
    name = parse_optional_escaped_name(parser)
    return parser.parse_str_literal() if name is None else name


_SPLAT = re.compile(r"<\s*-?\d+\s*>\s*:\s*tensor<[\dx]*[su]?i\d+>")
_ODD_BYTES = re.compile(r'<\s*"0x\w*"\s*>\s*:\s*tensor<[\dx]*i(?:1|4|48)>')


class DenseParser(Parser):
    """Reads `dense` attributes as MLIR writes them.

    In hexadecimal bytes, MLIR gives an i1 one bit, an i4 the low half of a byte and an i48 six
    bytes, where xDSL expects its own storage. In a list, MLIR writes a float such as infinity as
    its bits, which xDSL takes for an integer.
    """

    class _TensorLiteralElement(AttrParser._TensorLiteralElement):
        def to_type(self, parser: AttrParser, type: Any) -> Any:
            if isinstance(type, AnyFloat) and self.span.text.startswith("0x"):
                bits = cast(int, self.value).to_bytes(type.compile_time_size, "little")
                return next(type.iter_unpack(bits))
            return super().to_type(parser, type)

    def _parse_splat(self) -> DenseIntOrFPElementsAttr:
        """xDSL repeats the number first, and then checks each copy, which takes seconds."""
        with self.in_angle_brackets():
            [literal], _ = self._parse_tensor_literal()
        self.parse_punctuation(":")
        type: Any = self._parse_dense_literal_type()
        values: Any = [literal.to_type(self, type.element_type)]
        return DenseIntOrFPElementsAttr.from_list(type, values)

    def parse_dense_int_or_fp_elements_attr(self, type: Any) -> DenseIntOrFPElementsAttr:
        if type is None and _SPLAT.match(self.lexer.input.content, self.pos):
            return self._parse_splat()
        if type is not None or not _ODD_BYTES.match(self.lexer.input.content, self.pos):
            return super().parse_dense_int_or_fp_elements_attr(type)
        with self.in_angle_brackets():
            raw = np.frombuffer(bytes.fromhex(self.parse_str_literal()[2:]), np.uint8)
        self.parse_punctuation(":")
        type = self._parse_dense_literal_type()
        width, count = type.element_type.bitwidth, type.element_count()
        needed = ceil_div(count, 8) if width == 1 else count * ceil_div(width, 8)
        values: Any
        if width == 1 and raw.size == count:  # As xDSL, and MLIR after LLVM 22, write it.
            values = -(raw != 0).view(np.int8)
        elif raw.size != needed:
            self.raise_error(f"the type needs {needed} bytes, the constant has {raw.size}")
        elif width == 1:
            values = -np.unpackbits(raw, count=count, bitorder="little").view(np.int8)
        elif width == 4:
            values = (raw << 4).view(np.int8) >> 4
        else:
            values = np.pad(raw.reshape(count, 6), ((0, 0), (2, 0))).view("<i8") >> 16
        return DenseIntOrFPElementsAttr(type, BytesAttr(values.tobytes()))


def _upstream_bytes(attribute: DenseIntOrFPElementsAttr) -> bytes:
    """What `DenseParser` reads."""
    raw, element = np.frombuffer(attribute.data.data, np.uint8), attribute.get_element_type()
    if isinstance(attribute.type, TensorType) and isinstance(element, IntegerType):
        if element.bitwidth == 1:
            return np.packbits(raw != 0, bitorder="little").tobytes()
        if element.bitwidth == 4:
            return (raw & 15).tobytes()
        if element.bitwidth == 48:
            return raw.reshape(-1, 8)[:, :6].tobytes()
    return attribute.data.data


class ExactPrinter(Printer):
    """Prints large or float `dense` attributes as bytes.

    xDSL prints some floats as bit patterns that it reads back as integers, merges -0.0 with 0.0,
    and unpacks every element of a large attribute only to print its bytes.
    """

    def print_attribute(self, attribute: Attribute) -> None:
        if isinstance(attribute, DenseIntOrFPElementsAttr) and _needs_bytes(attribute):
            self.print_string(f'dense<"0x{_upstream_bytes(attribute).hex().upper()}"> : ')
            attribute = attribute.type
        super().print_attribute(attribute)


def _needs_bytes(attribute: DenseIntOrFPElementsAttr) -> bool:
    if len(attribute) > (100 if isinstance(attribute.type, TensorType) else 256):
        return True
    if not isinstance(attribute.get_element_type(), AnyFloat):
        return False
    values = cast(Sequence[float], attribute.get_values())
    return not all(0 < abs(v) < 1e6 or str(v) == "0.0" for v in values)


def check_dominance(root: Operation) -> None:
    """Refuses a use before its definition, or outside its region; `verify` lets both pass.

    A block that holds an e-graph is exempt: its ops have no order, and may form cycles.
    """
    defined: set[SSAValue] = set()

    def visit(op: Operation) -> None:
        for operand in op.operands:
            owner = operand.owner
            block = owner.parent if isinstance(owner, Operation) else None
            if operand not in defined and block is not None and block.is_ancestor(op):
                raise error_at(op, "an operand is used before it is defined")
            home = owner.parent_region()
            if home is not None and home is not op.parent_region() and not home.is_ancestor(op):
                raise error_at(op, "an operand is defined in another region")
        for region in op.regions:
            for inner in region.blocks:
                if any(child.name.startswith("equivalence.") for child in inner.ops):
                    defined.update(result for child in inner.ops for result in child.results)
                for child in inner.ops:
                    visit(child)
        defined.update(op.results)

    visit(root)
