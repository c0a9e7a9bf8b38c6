"""The ops of the qk dialect that make buffers and views, and that move scalars in and out."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    I64,
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    MemRefType,
    StringAttr,
    i64,
)
from xdsl.ir import Attribute, Operation, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import (
    AnyOf,
    IRDLOperation,
    ParsePropInAttrDict,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryAllocEffect, MemoryReadEffect, Pure
from xdsl.utils.exceptions import VerifyException

from qdialect.ir import dtypes
from qdialect.ir.attributes import (
    Elements,
    ElementsAttr,
    parse_typed_elements,
    print_typed_elements,
)
from qdialect.ir.dtypes import Array, DType
from qdialect.ir.types import tensor
from qdialect.ir.xdsl_shortcuts import flat_memref, integer_array, remembered
from qdialect.lowering.xdsl_fixes.operands import parse_defined_operand


@irdl_attr_definition
class ViewType(ParametrizedAttribute, TypeAttribute):
    """`!qk.view<i8>`: elements of a buffer. The `qk.view` that makes it has its shape."""

    name = "qk.view"
    element: Attribute


_view_of = remembered(ViewType)


def flat_buffer(dtype: DType, size: object) -> MemRefType:
    return flat_memref(dtypes.to_type(dtype), size if isinstance(size, int) else DYNAMIC_INDEX)


@irdl_op_definition
class ConstantOp(IRDLOperation):
    """A read-only buffer with these elements, in row-major order."""

    name = "qk.constant"
    value = prop_def(ElementsAttr)
    result = result_def(MemRefType)
    traits = traits_def(Pure())

    def __init__(self, array: Array) -> None:
        type, value = flat_buffer(array.dtype, array.size), ElementsAttr(Elements(array))
        Operation.__init__(self, result_types=[type], properties={"value": value})

    def verify_(self) -> None:
        if self.result.type != flat_buffer(self.value.array.dtype, self.value.array.size):
            raise VerifyException("the result must be a flat buffer of the constant's elements")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls(parse_typed_elements(parser)[0].array)

    def print(self, printer: Printer) -> None:
        array = self.value.array
        printer.print_string(" ")
        print_typed_elements(printer, array, tensor(array.shape, array.dtype))


@irdl_op_definition
class AllocOp(IRDLOperation):
    """A temporary buffer, `offset` bytes into the arena. A formula may stand for that number.

    Inside `qk.rows`, it lies in the scratch memory of the thread instead.
    """

    name = "qk.alloc"
    size = opt_operand_def(IndexType)
    offset = opt_prop_def(AnyOf.get(IntegerAttr[I64], StringAttr))
    result = result_def(MemRefType)
    traits = traits_def(MemoryAllocEffect())
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = "(`(` $size^ `)`)? attr-dict `:` type($result)"

    def __init__(self, dtype: DType, size: int | SSAValue) -> None:
        open_size = None if isinstance(size, int) else size
        super().__init__(operands=[open_size], result_types=[flat_buffer(dtype, size)])

    def verify_(self) -> None:
        shape = self.result.type.get_shape()
        if len(shape) != 1 or (shape[0] == DYNAMIC_INDEX) != (self.size is not None):
            raise VerifyException("makes a flat buffer, with an operand just if its size is `?`")


Number = int | SSAValue


@irdl_op_definition
class ViewOp(IRDLOperation):
    """A tensor whose element `i` is `buffer[offset + sum(i * strides)]`. It copies nothing.

    `qk.view %buffer offset 8 sizes [%rows, 4] strides [16, 1]`
    """

    name = "qk.view"
    buffer = operand_def(MemRefType)
    open_numbers = var_operand_def(IndexType)
    layout = prop_def(DenseArrayBase[I64])
    """The offset, the sizes and the strides. MLIR's mark for `?` stands for the next operand."""
    result = result_def(ViewType)
    traits = traits_def(Pure())

    def __init__(
        self, buffer: SSAValue, offset: Number, sizes: Sequence[Number], strides: Sequence[Number]
    ) -> None:
        numbers = [offset, *sizes, *strides]
        layout = [n if isinstance(n, int) else DYNAMIC_INDEX for n in numbers]
        Operation.__init__(
            self,
            operands=[buffer, *(n for n in numbers if not isinstance(n, int))],
            result_types=[_view_of(getattr(buffer.type, "element_type", buffer.type))],
            properties={"layout": integer_array(layout, i64)},
        )

    @property
    def numbers(self) -> tuple[Number, list[Number], list[Number]]:
        """The offset, the sizes and the strides."""
        operands = iter(self.open_numbers)
        offset, *rest = (
            next(operands) if n == DYNAMIC_INDEX else n for n in self.layout.get_values()
        )
        return offset, rest[: len(rest) // 2], rest[len(rest) // 2 :]

    def verify_(self) -> None:
        layout = self.layout.get_values()
        if len(layout) % 2 == 0 or layout.count(DYNAMIC_INDEX) != len(self.open_numbers):
            raise VerifyException("needs an offset, and a stride for each size")
        if self.result.type != ViewType(getattr(self.buffer.type, "element_type")):  # noqa: B009
            raise VerifyException("must have the element type of its buffer")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_number() -> Number:
            return parser.parse_optional_operand(IndexType()) or parser.parse_integer()

        def parse_list(keyword: str) -> list[Number]:
            parser.parse_keyword(keyword)
            return parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parse_number)

        buffer = parse_defined_operand(parser)
        offset = parse_number() if parser.parse_optional_keyword("offset") else 0
        sizes, strides = parse_list("sizes"), parse_list("strides")
        if len(sizes) != len(strides):
            parser.raise_error("a view needs a stride for each size")
        return cls(buffer, offset, sizes, strides)

    def print(self, printer: Printer) -> None:
        def print_number(number: Number) -> None:
            printer.print_int(number) if isinstance(number, int) else printer.print_operand(number)

        offset, sizes, strides = self.numbers
        printer.print_string(" ")
        printer.print_operand(self.buffer)
        if offset != 0:
            printer.print_string(" offset ")
            print_number(offset)
        for keyword, numbers in (("sizes", sizes), ("strides", strides)):
            printer.print_string(f" {keyword} ")
            with printer.in_square_brackets():
                printer.print_list(numbers, print_number)


@irdl_op_definition
class LoadOp(IRDLOperation):
    """The first element of a view as a scalar, for a branch or a loop to go by."""

    name = "qk.load"
    view = operand_def(ViewType)
    result = result_def()
    traits = traits_def(MemoryReadEffect())
    assembly_format = "$view attr-dict `:` type($view) `->` type($result)"

    def __init__(self, view: SSAValue, type: Attribute) -> None:
        super().__init__(operands=[view], result_types=[type])


@irdl_op_definition
class StoreOp(IRDLOperation):
    """Writes a scalar to the first element of a view."""

    name = "qk.store"
    value = operand_def()
    view = operand_def(ViewType)
    assembly_format = "$value `,` $view attr-dict `:` type($value) `,` type($view)"

    def __init__(self, value: SSAValue, view: SSAValue) -> None:
        super().__init__(operands=[value, view])
