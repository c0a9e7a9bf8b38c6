"""xDSL's casts, comparisons and select reject vectors, and its llvm dialect lacks some of them.

These classes have the upstream names, syntax and constraints.
"""

import operator
from collections.abc import Sequence
from typing import Any, ClassVar, Self

from xdsl.dialects import arith
from xdsl.dialects.builtin import AnyFloat, IntegerAttr, IntegerType, VectorType, i1, i64
from xdsl.ir import Attribute, Operation
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    VarConstraint,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

INTEGER_PREDICATES = tuple(arith.CMPI_COMPARISON_OPERATIONS)
FLOAT_PREDICATES = tuple(arith.CMPF_COMPARISON_OPERATIONS)


def mask_type(type: Attribute) -> Attribute:
    return VectorType(i1, type.shape) if isinstance(type, VectorType) else i1


def _parse_operands(parser: Parser) -> list[UnresolvedOperand]:
    return parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_unresolved_operand)


def _element(type: Attribute) -> Attribute:
    return type.element_type if isinstance(type, VectorType) else type


def _kind(type: Attribute) -> str:
    element = _element(type)
    return (
        "integer"
        if isinstance(element, IntegerType)
        else "float"
        if isinstance(element, AnyFloat)
        else "other"
    )


_CASTS = {
    **dict.fromkeys(["extsi", "extui", "sext", "zext"], ("integer", "integer", operator.lt)),
    **dict.fromkeys(["trunci", "trunc"], ("integer", "integer", operator.gt)),
    **dict.fromkeys(["sitofp", "uitofp"], ("integer", "float", None)),
    "fptosi": ("float", "integer", None),
    "fpext": ("float", "float", operator.lt),
    "fptrunc": ("float", "float", operator.gt),
}
"""The kinds of the input and of the result, and how their widths compare."""


class _Cast(IRDLOperation):
    input = operand_def()
    result = result_def()
    traits = traits_def(Pure())

    def verify_(self) -> None:
        source, target, compare = _CASTS[self.name.partition(".")[2]]
        types: list[Any] = [self.input.type, self.result.type]
        if [source, target] != list(map(_kind, types)) or len(set(map(mask_type, types))) > 1:
            raise VerifyException(f"casts each {source} of its input to one {target}")
        if compare and not compare(*(_element(type).bitwidth for type in types)):  # type: ignore[attr-defined]
            raise VerifyException(f"must {'widen' if compare is operator.lt else 'narrow'}")


class _Select(IRDLOperation):
    T: ClassVar = VarConstraint("T", AnyAttr())

    condition = operand_def()
    lhs = operand_def(T)
    rhs = operand_def(T)
    result = result_def(T)
    traits = traits_def(Pure())

    def verify_(self) -> None:
        if self.condition.type not in (i1, mask_type(self.result.type)):
            raise VerifyException("the condition must be i1, or have an i1 for each lane")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands = _parse_operands(parser)
        parser.parse_punctuation(":")
        types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        condition = types[0] if types[1:] else i1
        given = parser.resolve_operands(operands, [condition, types[-1], types[-1]], parser.pos)
        return cls.create(operands=given, result_types=types[-1:])

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_list(self.operands, printer.print_ssa_value)
        printer.print_string(f" : {self.condition.type}, {self.result.type}")


class _Compare(IRDLOperation):
    PREDICATES: ClassVar[Sequence[str]] = FLOAT_PREDICATES
    FORMAT: ClassVar[str] = " {}, "

    T: ClassVar = VarConstraint("T", AnyAttr())

    lhs = operand_def(T)
    rhs = operand_def(T)
    result = result_def()
    predicate = prop_def(IntegerAttr)
    traits = traits_def(Pure())

    def verify_(self) -> None:
        if (_kind(self.lhs.type) == "float") != (self.PREDICATES is FLOAT_PREDICATES):
            raise VerifyException(f"cannot compare {self.lhs.type}")
        if self.result.type != mask_type(self.lhs.type):
            raise VerifyException("the result must have an i1 for each lane")
        if not 0 <= self.predicate.value.data < len(self.PREDICATES):
            raise VerifyException("has no such predicate")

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


def _define(name: str, base: type[IRDLOperation], **fields: Any) -> type[Operation]:
    return irdl_op_definition(type(name, (base,), {"name": name, **fields}))


def _casts(dialect: str, names: str) -> list[type[Operation]]:
    syntax = "$input attr-dict `:` type($input) `to` type($result)"
    return [_define(f"{dialect}.{name}", _Cast, assembly_format=syntax) for name in names.split()]


class _IntegerCompare(_Compare):
    PREDICATES: ClassVar[Sequence[str]] = INTEGER_PREDICATES


class _QuotedCompare(_Compare):
    FORMAT: ClassVar[str] = ' "{}" '


def arith_ops() -> list[type[Operation]]:
    bases = {"select": _Select, "cmpi": _IntegerCompare, "cmpf": _Compare}
    casts = _casts("arith", "extsi extui trunci sitofp uitofp fptosi")
    return [*casts, *(_define(f"arith.{name}", base) for name, base in bases.items())]


def llvm_ops() -> list[type[Operation]]:
    bases = {"select": _Select, "fcmp": _QuotedCompare, "extractelement": _ExtractElement}
    casts = _casts("llvm", "sext zext trunc sitofp uitofp fptosi fpext fptrunc")
    return [*casts, *(_define(f"llvm.{name}", base) for name, base in bases.items())]
