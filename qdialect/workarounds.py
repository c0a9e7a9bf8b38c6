"""Where the language has to correct xDSL 0.75. `lowering/workarounds.py` has those for lowering."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import cast

from xdsl.dialects.builtin import (
    AnyFloat,
    BytesAttr,
    DenseIntOrFPElementsAttr,
    FileLineColLoc,
    IntAttr,
    StringAttr,
    UnknownLoc,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer

from qdialect.errors import error_at


def set_type(value: SSAValue, type: Attribute) -> None:
    """Retypes a value in place. xDSL only offers to replace it, which rewires every use."""
    value._type = type


@contextmanager
def refusing_wrapped_integers(parser: AttrParser) -> Iterator[None]:
    """Refuses an integer attribute beyond i64. xDSL would wrap 2^63 to -2^63, or crash on 2^64."""
    start = parser.pos
    try:
        yield
    finally:
        text = parser.lexer.input.content[start : min(parser.pos, start + (1 << 20))]
        text = re.sub(r"//.*", "", text)
        if re.match(r"[-\d\[]|array<i64", text) and "." not in text:
            for literal in re.findall(r"(?<![\w])-?(?:0x[0-9a-fA-F]+|\d{19,})", text):
                if not -(2**63) <= int(literal, 16 if "x" in literal else 10) < 2**63:
                    parser.raise_error(f"{literal} does not fit in i64", start)


def parse_name(parser: AttrParser) -> str:
    """A string literal. xDSL prints non-ASCII text with escapes, then reads that as bytes."""
    if (raw := parser.parse_optional_bytes_literal()) is not None:
        return raw.decode(errors="replace")
    return parser.parse_str_literal()


class LocatingParser(Parser):
    """Gives each op its line and column; xDSL keeps only an explicit `loc(...)`."""

    _counted = (0, 1)
    """A position and its line. Counting from the start for each op would be quadratic."""

    def parse_operation(self) -> Operation:
        source, start = self.lexer.input, self.pos
        position, line = self._counted
        line += source.content.count("\n", position, start)
        self._counted = start, line
        column = start - source.content.rfind("\n", 0, start)
        op = super().parse_operation()
        if isinstance(op.location, UnknownLoc):
            op.location = FileLineColLoc(StringAttr(source.name), IntAttr(line), IntAttr(column))
        return op

    def parse_optional_attribute(self) -> Attribute | None:
        # As in `parse_name`, for the names that builtin attributes hold.
        attribute = super().parse_optional_attribute()
        if isinstance(attribute, BytesAttr):
            with suppress(UnicodeDecodeError):
                return StringAttr(attribute.data.decode())
        return attribute

    def _parse_attribute_entry(self) -> tuple[str, Attribute]:
        if self._parser_state.dialect_stack[-1:] != ["q"]:
            return super()._parse_attribute_entry()
        name = self.parse_identifier_or_str_literal()
        self.parse_punctuation("=")
        with refusing_wrapped_integers(self):
            return name, self.parse_attribute()


class ExactPrinter(Printer):
    """Prints large or float `dense` attributes as bytes.

    xDSL prints some floats as bit patterns that it reads back as integers, merges -0.0 with 0.0,
    and unpacks every element of a large attribute only to print its bytes.
    """

    def print_attribute(self, attribute: Attribute) -> None:
        if isinstance(attribute, DenseIntOrFPElementsAttr) and _needs_bytes(attribute):
            self.print_string(f'dense<"0x{attribute.data.data.hex().upper()}"> : ')
            attribute = attribute.type
        super().print_attribute(attribute)


def _needs_bytes(attribute: DenseIntOrFPElementsAttr) -> bool:
    if len(attribute) > 256:
        return True
    if not isinstance(attribute.get_element_type(), AnyFloat):
        return False
    values = cast(Sequence[float], attribute.get_values())
    return not all(0 < abs(v) < 1e6 or str(v) == "0.0" for v in values)


def check_dominance(root: Operation) -> None:
    """Refuses a use that comes before its definition in the same block; `verify` lets it pass."""
    defined: set[SSAValue] = set()

    def visit(op: Operation) -> None:
        for operand in op.operands:
            owner = operand.owner
            block = owner.parent if isinstance(owner, Operation) else None
            if operand not in defined and block is not None and block.is_ancestor(op):
                raise error_at(op, "an operand is used before it is defined")
        for region in op.regions:
            for inner in region.blocks:
                for child in inner.ops:
                    visit(child)
        defined.update(op.results)

    visit(root)
