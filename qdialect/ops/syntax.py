"""The one syntax of all q ops: `q.op %x, %y {properties} : (types) -> type`.

With run-time scales, each operand lists its own in brackets, and the result's follow `to`:
`q.add %a[%scale, %zero_point], %b[%scale] to [%scale, %zero_point]`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from xdsl.dialects.builtin import DenseArrayBase, FloatAttr, IntegerAttr, f64, i64
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer

from qdialect.ir.attributes import NodeAttr
from qdialect.ir.dtypes import F64
from qdialect.ir.errors import Error
from qdialect.ir.literals import format_float, parse_integer
from qdialect.ir.locations import node_of
from qdialect.ir.segments import SEGMENTS, segment_sizes
from qdialect.ir.upgrade import NODE
from qdialect.ir.xdsl_fixes import refusing_wrapped_integers


def parse_op(op_class: type[IRDLOperation], parser: Parser) -> dict[str, Any]:
    """The arguments of `op_class.create` for the text that follows the op's name."""
    start = parser.pos
    operands: list[UnresolvedOperand] = []
    counts: list[int] = []

    def parse_parameters() -> None:
        found = parser.parse_optional_comma_separated_list(
            parser.Delimiter.SQUARE, parser.parse_unresolved_operand
        )
        operands.extend(found or ())
        counts.append(len(found or ()))

    def parse_input() -> None:
        operands.append(parser.parse_unresolved_operand())
        parse_parameters()

    parser.parse_comma_separated_list(parser.Delimiter.NONE, parse_input)
    if parser.parse_optional_keyword("to"):
        parse_parameters()
    else:
        counts.append(0)
    entries = parse_entries(parser)
    if any(counts):
        try:
            entries[SEGMENTS] = segment_sizes(op_class, tuple(counts))
        except Error as error:
            parser.raise_error(f"{op_class.name}: {error}", start)
    declared = op_class.get_irdl_definition().properties
    for key in entries:
        # Ignoring a misspelt property would silently change the arithmetic.
        if key not in declared and key != NODE and "." not in key:
            parser.raise_error(f"{op_class.name} has no property {key!r}", start)
    parser.parse_punctuation(":")
    signature = parser.parse_function_type()
    return {
        "operands": parser.resolve_operands(operands, signature.inputs.data, start),
        "result_types": signature.outputs.data,
        "properties": {key: value for key, value in entries.items() if key in declared},
        "attributes": {key: value for key, value in entries.items() if key not in declared},
        "location": parser.parse_optional_location(),
    }


def parse_entries(parser: Parser) -> dict[str, Attribute]:
    """Parses an optional attribute dictionary, in which `[1, 2]` is an array of i64."""
    entries: dict[str, Attribute] = {}

    def parse_entry() -> None:
        start, key = parser.pos, parser.parse_identifier_or_str_literal()
        if key in entries:
            parser.raise_error(f"{key!r} is given twice", start)
        parser.parse_punctuation("=")
        with refusing_wrapped_integers(parser):
            integers = parser.parse_optional_comma_separated_list(
                parser.Delimiter.SQUARE, lambda: parse_integer(parser)
            )
            if integers is None:
                entries[key] = parser.parse_attribute()
            else:
                entries[key] = DenseArrayBase.from_list(i64, integers)

    parser.parse_optional_comma_separated_list(parser.Delimiter.BRACES, parse_entry)
    return entries


def print_op(op: IRDLOperation, groups: Sequence[Sequence[SSAValue]], printer: Printer) -> None:
    """Prints `op`, whose operands are grouped as each input's, then the result's."""

    def print_parameters(values: Sequence[SSAValue]) -> None:
        with printer.in_square_brackets():
            printer.print_list(values, printer.print_ssa_value)

    def print_input(group: Sequence[SSAValue]) -> None:
        printer.print_ssa_value(group[0])
        if group[1:]:
            print_parameters(group[1:])

    printer.print_string(" ")
    printer.print_list(groups[:-1], print_input)
    if groups[-1]:
        printer.print_string(" to ")
        print_parameters(groups[-1])
    stated = {
        key: op.properties[key]
        for key, definition in op.get_irdl_definition().properties.items()
        if key != SEGMENTS and op.properties.get(key) not in (None, definition.default_value)
    }
    print_entries(stated | shown_attributes(op), printer)
    print_signature(op, printer)


def shown_attributes(op: Operation) -> dict[str, Attribute]:
    """The attributes of `op`, and its node: text keeps that even if it leaves out locations."""
    node = node_of(op)
    return op.attributes if node is None else {NODE: NodeAttr(node), **op.attributes}


def print_signature(op: Operation, printer: Printer) -> None:
    printer.print_string(" : ")
    printer.print_function_type(op.operand_types, op.result_types)


def print_entries(entries: Mapping[str, Attribute], printer: Printer) -> None:
    def print_entry(key: str) -> None:
        printer.print_identifier_or_string_literal(key)
        printer.print_string(" = ")
        value = entries[key]
        if isinstance(value, IntegerAttr) and value.type == i64:
            printer.print_int(value.value.data)
        elif isinstance(value, DenseArrayBase) and value.elt_type == i64:
            printer.print_string(str(list(value.get_values())))
        elif isinstance(value, FloatAttr) and value.type == f64 and abs(value.value.data) < 1e300:
            printer.print_string(format_float(value.value.data, F64))
        else:
            printer.print_attribute(value)

    if entries:
        printer.print_string(" ")
        with printer.in_braces():
            printer.print_list(entries, print_entry)
