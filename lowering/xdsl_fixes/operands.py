"""Operands whose types the text does not repeat."""

from xdsl.ir import SSAValue
from xdsl.parser import Parser


def parse_defined_operand(parser: Parser) -> SSAValue:
    """A value that is defined by now. xDSL's own call for that is deprecated, and warns."""
    operand = parser.parse_unresolved_operand()
    defined = parser.ssa_values.get(operand.operand_name, ())
    if operand.index >= len(defined):
        parser.raise_error("this value is not defined", operand.span)
    return defined[operand.index]
