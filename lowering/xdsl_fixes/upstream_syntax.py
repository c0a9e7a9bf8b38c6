"""What upstream's `mlir-opt` prints, also after it has canonicalized, and xDSL cannot read."""

from typing import Any, Self

from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import (
    ArrayAttr,
    BytesAttr,
    DenseIntOrFPElementsAttr,
    IntegerAttr,
    IntegerType,
    MemRefType,
    StringAttr,
    TensorType,
    UnitAttr,
    VectorType,
    f32,
    f64,
    i1,
)
from xdsl.ir import Attribute, Operation
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from qdialect.ir import dtypes
from qdialect.ir.literals import parse_dense, parse_integer, parse_nested
from qdialect.lowering.xdsl_fixes.operands import parse_defined_operand


def _dense(parser: Parser, to_array: Any, type: Any) -> DenseIntOrFPElementsAttr[Any]:
    """xDSL would read a float that is written as its bits, such as NaN, as an integer."""
    array = to_array(type.get_shape(), dtypes.from_type(type.element_type))
    raw = -array.astype(dtypes.I8) if type.element_type == i1 else array
    return DenseIntOrFPElementsAttr(type, BytesAttr(raw.tobytes()))


@irdl_op_definition
class WideConstantOp(IRDLOperation):
    """A vector of integers of over 64 bits, which xDSL's dense attributes cannot hold."""

    name = "arith.constant"
    lanes = prop_def(ArrayAttr[IntegerAttr])
    result = result_def(VectorType)
    traits = traits_def(Pure())

    def print(self, printer: Printer) -> None:
        numbers = [lane.value.data for lane in self.lanes]
        printer.print_string(f" dense<{numbers}> : {self.result.type}")


class ConstantOp(arith.ConstantOp):
    @classmethod
    def parse(cls, parser: Parser) -> Any:
        start = parser.pos
        if not parser.lexer.input.content.startswith("dense", start):
            return super().parse(parser)
        to_array = parse_dense(parser)
        parser.parse_punctuation(":")
        type: Any = parser.parse_type()
        element, end = getattr(type, "element_type", None), parser.pos
        is_wide = isinstance(element, IntegerType) and element.bitwidth > 64
        if not is_wide and element in (f32, f64):
            return cls(_dense(parser, to_array, type))
        parser._resume_from(start)
        if not is_wide:
            return super().parse(parser)
        parser.parse_keyword("dense")
        parser.parse_punctuation("<")
        shape, numbers = parse_nested(
            parser, parser.Delimiter.SQUARE, lambda: parse_integer(parser)
        )
        parser._resume_from(end)
        lanes = [
            IntegerAttr(n, element) for n in (numbers if shape else numbers * type.element_count())
        ]
        return WideConstantOp.create(result_types=[type], properties={"lanes": ArrayAttr(lanes)})


class GlobalOp(memref.GlobalOp):
    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties: dict[str, Attribute] = {}
        properties["sym_visibility"] = StringAttr(parser.parse_optional_str_literal() or "public")
        if parser.parse_optional_keyword("constant"):
            properties["constant"] = UnitAttr()
        properties["sym_name"] = parser.parse_symbol_name()
        parser.parse_punctuation(":")
        if not isinstance(type := parser.parse_type(), MemRefType):
            parser.raise_error("expected a memref type")
        parser.parse_punctuation("=")
        value = _dense(parser, parse_dense(parser), TensorType(type.element_type, type.get_shape()))
        properties |= {"type": type, "initial_value": value, **parser.parse_optional_attr_dict()}
        return cls.create(properties=properties)


class CastOp(memref.CastOp):
    @classmethod
    def parse(cls, parser: Parser) -> Self:
        source = parse_defined_operand(parser)
        parser.parse_punctuation(":")
        parser.parse_type()
        parser.parse_keyword("to")
        return cls.create(operands=[source], result_types=[parser.parse_type()])


@irdl_op_definition
class PrefetchOp(IRDLOperation):
    name = "memref.prefetch"
    buffer = operand_def(MemRefType)
    index = operand_def()


@irdl_op_definition
class InterleaveOp(IRDLOperation):
    name = "vector.interleave"
    lhs = operand_def(VectorType)
    rhs = operand_def(VectorType)
    result = result_def(VectorType)
    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_operand)
        parser.parse_punctuation(":")
        parser.parse_type()
        parser.parse_punctuation("->")
        return cls.create(operands=operands, result_types=[parser.parse_type()])

    def print(self, printer: Printer) -> None:
        _print_operands(self, printer)
        printer.print_string(f" : {self.lhs.type} -> {self.result.type}")


@irdl_op_definition
class FromElementsOp(IRDLOperation):
    name = "vector.from_elements"
    elements = var_operand_def()
    result = result_def(VectorType)
    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_operand)
        parser.parse_punctuation(":")
        return cls.create(operands=operands, result_types=[parser.parse_type()])

    def print(self, printer: Printer) -> None:
        _print_operands(self, printer)
        printer.print_string(f" : {self.result.type}")


def _print_operands(op: Operation, printer: Printer) -> None:
    printer.print_string(" ")
    printer.print_list(op.operands, printer.print_operand)
