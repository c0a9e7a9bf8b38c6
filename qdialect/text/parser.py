"""xDSL's parser, with a place for every op and the limits that an untrusted text needs."""

import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from xdsl.context import Context
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    ArrayAttr,
    BytesAttr,
    DictionaryAttr,
    FileLineColLoc,
    IntAttr,
    IntegerType,
    LocationAttr,
    StringAttr,
    UnitAttr,
    UnknownLoc,
)
from xdsl.ir import Attribute, Operation, ParametrizedAttribute, TypeAttribute
from xdsl.parser import ParserState
from xdsl.utils.lexer import Input

from qdialect.ir import limits
from qdialect.ir.errors import Error
from qdialect.ir.locations import node_of, place_of
from qdialect.ir.xdsl_fixes import (
    DenseParser,
    LinearLexer,
    parse_optional_escaped_name,
    refusing_wrapped_integers,
)

_T = TypeVar("_T")

TOO_DEEP = f"nested too deeply; the limit is {limits.MAX_NESTING} levels"

_DENSE_TENSOR = re.compile(r"dense\s*<[^>]*>\s*:\s*tensor\b")


class LocatingParser(DenseParser):
    """Gives each op its line and column; xDSL keeps only an explicit `loc(...)`."""

    def __init__(self, context: Context, source: str, filename: str) -> None:
        # Counting first spares the minutes that it would take to parse up to the limit.
        limits.check_op_count(source.count(" = q."))
        super().__init__(context, "", filename)
        self._parser_state = ParserState(LinearLexer(Input(source, filename)))
        # A position and its line. Counting from the start for each op would be quadratic.
        self._counted = 0, 1
        self._is_in_location = False
        self._depth = self._splat_bytes = 0
        self._measured: dict[int, tuple[int, int]] = {}

    def parse_operation(self) -> Operation:
        source, start = self.lexer.input, self.pos
        position, line = self._counted
        line += source.content.count("\n", position, start)
        self._counted = start, line
        column = start - source.content.rfind("\n", 0, start)
        op = self._nested(super().parse_operation)
        place = FileLineColLoc(StringAttr(source.name), IntAttr(line), IntAttr(column))
        if isinstance(op.location, UnknownLoc):
            op.location = place
        elif place_of(op) is None and (node := node_of(op)) is not None:
            op.location = node.location(place)
        return op

    def _get_op_by_name(self, name: str) -> type[Operation]:
        # This is how users of MLIR write a constant. No later stage has tensors.
        if name == "arith.constant" and _DENSE_TENSOR.match(self.lexer.input.content, self.pos):
            name = "q.constant"
        return super()._get_op_by_name(name)

    def parse_optional_type(self) -> TypeAttribute | None:
        return self._nested(super().parse_optional_type)

    def parse_optional_attribute(self) -> Attribute | None:
        # As in `parse_name`, for the names that builtin attributes hold.
        attribute = self._nested(super().parse_optional_attribute)
        if isinstance(attribute, BytesAttr):
            with suppress(UnicodeDecodeError):
                return StringAttr(attribute.data.decode())
        return attribute

    def parse_optional_str_literal(self) -> str | None:
        if self._is_in_location and (name := parse_optional_escaped_name(self)) is not None:
            return name
        return super().parse_optional_str_literal()

    def _parse_location(self) -> LocationAttr:
        outer, self._is_in_location = self._is_in_location, True
        try:
            return self._nested(super()._parse_location)
        finally:
            self._is_in_location = outer

    def _parse_attribute_entry(self) -> tuple[str, Attribute]:
        if self._parser_state.dialect_stack[-1:] != ["q"]:
            if (name := parse_optional_escaped_name(self)) is None:
                return super()._parse_attribute_entry()
            has_value = self.parse_optional_punctuation("=") is not None
            return name, self.parse_attribute() if has_value else UnitAttr()
        name = self.parse_identifier_or_str_literal()
        self.parse_punctuation("=")
        with refusing_wrapped_integers(self):
            return name, self.parse_attribute()

    # The limits. `text.parse` gives their errors the position at which the parser stands.

    def _nested(self, parse: Callable[[], _T]) -> _T:
        if self._depth >= limits.MAX_NESTING:
            raise Error(TOO_DEEP)
        self._depth += 1
        try:
            return parse()
        finally:
            self._depth -= 1

    def parse_ranked_shape(self) -> tuple[list[int], Attribute]:
        sizes, element = super().parse_ranked_shape()
        limits.check_shape(tuple(None if size == DYNAMIC_INDEX else size for size in sizes))
        return sizes, element

    def _parse_optional_integer_or_float_type(self) -> TypeAttribute | None:
        type = super()._parse_optional_integer_or_float_type()
        if isinstance(type, IntegerType) and type.bitwidth > limits.MAX_BITS:
            raise Error(f"an integer type may have at most {limits.MAX_BITS} bits")
        return type

    def reserve_splat(self, size: int) -> None:
        """Called before one written value is repeated to fill `size` bytes."""
        self._splat_bytes += size
        if self._splat_bytes > limits.MAX_SPLAT_BYTES:
            raise Error(
                f"constants of one repeated value may fill at most {limits.MAX_SPLAT_BYTES:,} "
                "bytes; use q.broadcast"
            )

    def _parse_dense_literal_type(self) -> Any:
        type = super()._parse_dense_literal_type()
        if (count := math.prod(type.get_shape())) > len(self.lexer.input.content):
            self.reserve_splat(128 * count)  # xDSL repeats the value in several Python lists.
        return type

    def _parse_alias_def(self) -> None:
        name = self._current_token.text
        with refusing_wrapped_integers(self):
            super()._parse_alias_def()  # type: ignore[no-untyped-call]
        depth, parts = self._measure(self.attribute_aliases[name])
        if depth > limits.MAX_NESTING:
            raise Error(TOO_DEEP)
        if parts > limits.MAX_ALIAS_PARTS:
            raise Error(f"{name} stands for more than {limits.MAX_ALIAS_PARTS:,} attributes")

    def _measure(self, attribute: Attribute) -> tuple[int, int]:
        """The depth and the number of parts of an attribute, with its aliases written out."""
        if id(attribute) not in self._measured:
            depths, counts = zip((0, 0), *map(self._measure, _parts(attribute)))
            self._measured[id(attribute)] = 1 + max(depths), 1 + sum(counts)
        return self._measured[id(attribute)]


def _parts(attribute: Attribute) -> Sequence[Attribute]:
    if isinstance(attribute, ParametrizedAttribute):
        return attribute.parameters
    if isinstance(attribute, DictionaryAttr):
        return list(attribute.data.values())
    return attribute.data if isinstance(attribute, ArrayAttr) else ()
