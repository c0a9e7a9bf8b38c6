"""The three casts of upstream MLIR's quant dialect, on tensors. Each stands for a q op."""

from abc import ABC
from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.irdl import operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from qdialect.builder import Operand, Tensor
from qdialect.ir.dtypes import INTEGERS, bits
from qdialect.ir.errors import require
from qdialect.ir.types import Element, Shape, dtype_of, element_of, quantization_of
from qdialect.ops import syntax
from qdialect.ops.base import QOp
from qdialect.ops.casts import dequantize, quantize, storage_cast
from qdialect.ops.constraints import ANY_TENSOR
from qdialect.ops.registration import register_op

__all__ = ["DcastOp", "QcastOp", "ScastOp"]


class QuantCastOp(QOp, ABC):
    """Written as upstream does: `quant.qcast %x : tensor<4xf32> to tensor<4x!q>`."""

    COST: ClassVar = 0

    input = operand_def(ANY_TENSOR)

    def __init__(self, input: Operand, result_type: Element) -> None:
        self.initialize([input], result_type)

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        return shapes[0]

    def canonicalize(self) -> Tensor:
        return self.formula(Tensor(self.input))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operand = parser.parse_unresolved_operand()
        attributes = syntax.parse_entries(parser)
        parser.parse_punctuation(":")
        operands = [parser.resolve_operand(operand, parser.parse_type())]
        parser.parse_keyword("to")
        return cls.create(
            operands=operands,
            result_types=[parser.parse_type()],
            attributes=attributes,
            location=parser.parse_optional_location(),
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.input)
        syntax.print_entries(syntax.shown_attributes(self), printer)
        printer.print_string(" : ")
        printer.print_list([self.input.type, self.result.type], printer.print_attribute, " to ")


@register_op
class QcastOp(QuantCastOp):
    """`q.quantize` of floats, under the default profile: ties go to even, and codes saturate."""

    name = "quant.qcast"

    def check_types(self) -> None:
        target = quantization_of(self.result.type)
        require(
            target
            and not quantization_of(self.input.type)
            and dtype_of(self.input.type) == target.expressed,
            "takes floats, and gives a quantized type that expresses them",
        )

    def formula(self, x: Tensor) -> Tensor:
        return quantize(x, element_of(self.result.type))


@register_op
class DcastOp(QuantCastOp):
    """`q.dequantize`."""

    name = "quant.dcast"

    def check_types(self) -> None:
        source = quantization_of(self.input.type)
        require(
            source and not quantization_of(self.result.type) and self.dtype == source.expressed,
            "takes a quantized type, and gives the floats that it expresses",
        )

    def formula(self, x: Tensor) -> Tensor:
        return dequantize(x)


@register_op
class ScastOp(QuantCastOp):
    """The same bits, from a quantized type to plain integers of its width, or the reverse.

    Upstream's integers have no sign, so the codes of a `u8` type may come and go as `i8`.
    """

    name = "quant.scast"

    def check_types(self) -> None:
        sides = self.input.type, self.result.type
        source, target = map(dtype_of, sides)
        require(
            sum(quantization_of(side) is not None for side in sides) == 1
            and {source, target} <= INTEGERS
            and bits(source) == bits(target),
            "casts between a quantized type and plain integers of its width",
        )

    def formula(self, x: Tensor) -> Tensor:
        return storage_cast(storage_cast(x).to(self.dtype), element_of(self.result.type))
