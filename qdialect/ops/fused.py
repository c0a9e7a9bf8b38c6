"""A group of element-wise ops that runs as one loop."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove, IsTerminator, Pure
from xdsl.utils.exceptions import VerifyException

from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error, require
from qdialect.ir.types import Shape, check_tensor_type, element_of, shape_of, tensor
from qdialect.ir.upgrade import move_node_to_location
from qdialect.ops import syntax
from qdialect.ops.base import compute_block
from qdialect.ops.casts import ConstantOp
from qdialect.ops.elementwise import ElementwiseOp, broadcast_shape
from qdialect.ops.interfaces import KnownSizes, Sizes


@irdl_op_definition
class YieldOp(IRDLOperation):
    """Names the results of a `q.fused` body."""

    name = "q.yield"
    values = var_operand_def(TensorType)
    traits = traits_def(IsTerminator(), Pure())
    assembly_format = "$values attr-dict `:` type($values)"

    def __init__(self, *values: SSAValue | Operation) -> None:
        super().__init__(operands=[values])


@irdl_op_definition
class FusedOp(IRDLOperation):
    """Applies its body to each element of its operands, which broadcast to one shape.

    The body holds element-wise primitives on tensors of no axes.
    """

    name = "q.fused"
    arguments = var_operand_def(TensorType)
    outputs = var_result_def(TensorType)
    body = region_def("single_block")
    traits = traits_def(Pure(), IsolatedFromAbove())

    def __init__(
        self,
        arguments: Sequence[SSAValue | Operation],
        result_types: Sequence[Attribute],
        body: Region,
    ) -> None:
        super().__init__(operands=[arguments], result_types=[result_types], regions=[body])

    def __post_init__(self) -> None:
        move_node_to_location(self)
        super().__post_init__()  # type: ignore[no-untyped-call]

    @property
    def block(self) -> Block:
        return self.body.block

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        return broadcast_shape([shape_of(type) for type in self.operand_types], shapes)

    def result_shapes(self, shapes: Sequence[Shape]) -> Sequence[Shape]:
        return [self.result_shape(shapes)] * len(self.results)

    def result_sizes(self, known: KnownSizes) -> Sizes:
        return known.broadcast(self.operands)

    def compute(self, arrays: Sequence[Array]) -> list[Array]:
        assert self.block.last_op is not None
        results = compute_block(self.block, arrays, self.block.last_op.operands)
        shape = np.broadcast_shapes(*(array.shape for array in arrays))
        return [np.broadcast_to(result, shape) for result in results]

    def verify_(self) -> None:
        try:
            self._check()
        except Error as error:
            raise VerifyException(str(error)) from None

    def _check(self) -> None:
        for type in (*self.operand_types, *self.result_types):
            check_tensor_type(type)
        scalars = tuple(tensor((), element_of(type)) for type in self.operand_types)
        require(self.block.arg_types == scalars, "the body takes one element of each operand")
        last = self.block.last_op
        if not isinstance(last, YieldOp) or not last.values:
            raise Error("the body must end by yielding its results")
        for op in self.block.ops:
            require(
                op is last
                or (
                    isinstance(op, ElementwiseOp | ConstantOp)
                    and op.is_primitive
                    and not shape_of(op.result.type)
                ),
                f"the body holds only element-wise primitives on scalars, not this {op.name}",
            )
        shape = self.result_shape([shape_of(type) for type in self.operand_types])
        results = tuple(tensor(shape, element_of(type)) for type in last.operand_types)
        require(tuple(self.result_types) == results, "the results must match what the body yields")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start = parser.pos
        operands = parser.parse_comma_separated_list(
            parser.Delimiter.PAREN, parser.parse_unresolved_operand
        )
        attributes = syntax.parse_entries(parser)
        parser.parse_punctuation(":")
        signature = parser.parse_function_type()
        return cls.create(
            operands=parser.resolve_operands(operands, signature.inputs.data, start),
            result_types=signature.outputs.data,
            attributes=attributes,
            regions=[parser.parse_region()],
            location=parser.parse_optional_location(),
        )

    def print(self, printer: Printer) -> None:
        with printer.in_parens():
            printer.print_list(self.operands, printer.print_ssa_value)
        syntax.print_entries(syntax.shown_attributes(self), printer)
        syntax.print_signature(self, printer)
        printer.print_string(" ")
        printer.print_region(self.body)
