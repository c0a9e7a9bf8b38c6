"""Where lowering has to correct xDSL 0.75.

xDSL's integer casts, comparisons and select reject vectors, and its dialects lack some ops.
These classes take their place under the upstream names and with the upstream syntax.
"""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr, VectorType, i1, i64
from xdsl.ir import Attribute, Dialect, Operation
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import Pure

INTEGER_PREDICATES = tuple(arith.CMPI_COMPARISON_OPERATIONS)
FLOAT_PREDICATES = tuple(arith.CMPF_COMPARISON_OPERATIONS)


def mask_type(type: Attribute) -> Attribute:
    return VectorType(i1, type.shape) if isinstance(type, VectorType) else i1


def _parse_operands(parser: Parser) -> list[UnresolvedOperand]:
    return parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_unresolved_operand)


class _Cast(IRDLOperation):
    input = operand_def()
    result = result_def()
    traits = traits_def(Pure())


class _Select(IRDLOperation):
    condition = operand_def()
    lhs = operand_def()
    rhs = operand_def()
    result = result_def()
    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands = _parse_operands(parser)
        parser.parse_punctuation(":")
        types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        given = parser.resolve_operands(operands, [types[0], types[-1], types[-1]], parser.pos)
        return cls.create(operands=given, result_types=types[-1:])

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_list(self.operands, printer.print_ssa_value)
        printer.print_string(f" : {self.condition.type}, {self.result.type}")


class _Compare(IRDLOperation):
    PREDICATES: ClassVar[Sequence[str]] = FLOAT_PREDICATES
    FORMAT: ClassVar[str] = " {}, "

    lhs = operand_def()
    rhs = operand_def()
    result = result_def()
    predicate = prop_def(IntegerAttr)
    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start, name = parser.pos, parser.parse_identifier_or_str_literal()
        if name not in cls.PREDICATES:
            parser.raise_error(f"unknown predicate {name}", start)
        parser.parse_optional_punctuation(",")
        operands = _parse_operands(parser)
        parser.parse_punctuation(":")
        type = parser.parse_type()
        return cls.create(
            operands=parser.resolve_operands(operands, [type, type], start),
            result_types=[mask_type(type)],
            properties={"predicate": IntegerAttr(cls.PREDICATES.index(name), i64)},
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(self.FORMAT.format(self.PREDICATES[self.predicate.value.data]))
        printer.print_list(self.operands, printer.print_ssa_value)
        printer.print_string(f" : {self.lhs.type}")


class _ExtractElement(IRDLOperation):
    vector = operand_def(VectorType)
    position = operand_def()
    result = result_def()
    traits = traits_def(Pure())


class _Prefetch(IRDLOperation):
    buffer = operand_def()
    index = operand_def()


def _define(name: str, base: type[IRDLOperation], **fields: Any) -> type[Operation]:
    return irdl_op_definition(type(name, (base,), {"name": name, **fields}))


def _casts(dialect: str, names: str) -> list[type[Operation]]:
    syntax = "$input attr-dict `:` type($input) `to` type($result)"
    return [_define(f"{dialect}.{name}", _Cast, assembly_format=syntax) for name in names.split()]


class _IntegerCompare(_Compare):
    PREDICATES: ClassVar[Sequence[str]] = INTEGER_PREDICATES


class _QuotedCompare(_Compare):
    FORMAT: ClassVar[str] = ' "{}" '


def _with(
    dialect: Dialect, bases: Mapping[str, Any], casts: Sequence[type[Operation]] = ()
) -> Dialect:
    defined = (_define(f"{dialect.name}.{name}", base) for name, base in bases.items())
    by_name = {op.name: op for op in (*dialect.operations, *defined, *casts)}
    return Dialect(
        dialect.name, list(by_name.values()), list(dialect.attributes), dialect._interfaces
    )


def arith_dialect() -> Dialect:
    casts = _casts("arith", "extsi extui trunci sitofp uitofp fptosi")
    bases = {"select": _Select, "cmpi": _IntegerCompare, "cmpf": _Compare}
    return _with(arith.Arith, bases, casts)


# These two are slow to import, and most texts need neither.


def llvm_dialect() -> Dialect:
    from xdsl.dialects.llvm import LLVM

    casts = _casts("llvm", "sext zext trunc sitofp uitofp fptosi fpext fptrunc")
    bases = {"select": _Select, "fcmp": _QuotedCompare, "extractelement": _ExtractElement}
    return _with(LLVM, bases, casts)


def memref_dialect() -> Dialect:
    from xdsl.dialects.memref import MemRef

    return _with(MemRef, {"prefetch": _Prefetch})
