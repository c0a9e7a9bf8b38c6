"""The ops that xDSL's TOSA dialect lacks, and those that it declares too narrowly.

Its `tosa.mul` cannot widen, its `tosa.matmul` has no batch, its `tosa.add` cannot broadcast to a
`?`, and most of its ops cannot read `nan_mode = IGNORE`. The declarations here give each op's
operands and properties. `tosa-to-q` checks the types and the sizes.
"""

from abc import ABC
from typing import Any, Self

from xdsl.dialects import tosa
from xdsl.dialects.builtin import (
    I32,
    I64,
    BoolAttr,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    FloatAttr,
    IntegerAttr,
    TensorType,
    UnrankedTensorType,
)
from xdsl.dialects.tosa import NanModeAttr, RoundingModeAttr
from xdsl.dialects.utils import EnumAttribute
from xdsl.ir import Attribute, Dialect, Operation, TypeAttribute
from xdsl.irdl import (
    IRDLOperation,
    base,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from qdialect.tosa.attributes import ResizeModeAttr, ShapeType, TargetEnvAttr

TENSOR = base(TensorType) | base(UnrankedTensorType)

_BOUND: Any = IntegerAttr | FloatAttr

_ENUMS: dict[str, Any] = {
    "nan_mode": NanModeAttr,
    "rounding_mode": RoundingModeAttr,
    "mode": ResizeModeAttr,
}
"""The properties whose values the custom syntax writes as bare words."""


class TosaOp(IRDLOperation, ABC):
    """`tosa.name %operands {properties} : (operand types) -> result type`."""

    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_entry() -> tuple[str, Attribute]:
            key = parser.parse_identifier_or_str_literal()
            parser.parse_punctuation("=")
            if (value := parser.parse_optional_attribute()) is not None:
                return key, value
            if (enum := _ENUMS.get(key)) is None:
                parser.raise_error("attribute expected")
            return key, enum.new(parser.parse_str_enum(enum.enum_type))

        start = parser.pos
        operands = parser.parse_optional_undelimited_comma_separated_list(
            parser.parse_optional_unresolved_operand, parser.parse_unresolved_operand
        )
        entries = parser.parse_optional_comma_separated_list(parser.Delimiter.BRACES, parse_entry)
        parser.parse_punctuation(":")
        type = parser.parse_function_type()
        declared = cls.get_irdl_definition().properties
        return cls.create(
            operands=parser.resolve_operands(operands or [], type.inputs.data, start),
            result_types=type.outputs.data,
            properties={key: value for key, value in entries or () if key in declared},
            attributes={key: value for key, value in entries or () if key not in declared},
        )

    def print(self, printer: Printer) -> None:
        def print_entry(key: str) -> None:
            printer.print_identifier_or_string_literal(key)
            printer.print_string(" = ")
            if isinstance(value := entries[key], EnumAttribute) and key in _ENUMS:
                printer.print_string(value.data)
            else:
                printer.print_attribute(value)

        if self.operands:
            printer.print_string(" ")
            printer.print_list(self.operands, printer.print_ssa_value)
        if entries := self.properties | self.attributes:
            printer.print_string(" ")
            with printer.in_braces():
                printer.print_list(sorted(entries), print_entry)
        printer.print_string(" : ")
        printer.print_operation_type(self)


class TensorOp(TosaOp, ABC):
    output = result_def(TENSOR)


class UnaryOp(TensorOp, ABC):
    input1 = operand_def(TENSOR)


class BinaryOp(TensorOp, ABC):
    input1 = operand_def(TENSOR)
    input2 = operand_def(TENSOR)


class ChoosingOp(TensorOp, ABC):
    """An op that chooses among floats, and so has to be told what a NaN does."""

    nan_mode = opt_prop_def(NanModeAttr)


class AxisOp(TensorOp, ABC):
    input = operand_def(TENSOR)
    axis = prop_def(IntegerAttr[I32])


class ConvolutionOp(TensorOp, ABC):
    input = operand_def(TENSOR)
    weight = operand_def(TENSOR)
    bias = operand_def(TENSOR)
    input_zp = operand_def(TENSOR)
    weight_zp = operand_def(TENSOR)
    stride = prop_def(DenseArrayBase[I64])
    acc_type = prop_def(TypeAttribute)
    local_bound = opt_prop_def(BoolAttr)


class ForwardConvolutionOp(ConvolutionOp, ABC):
    pad = prop_def(DenseArrayBase[I64])
    dilation = prop_def(DenseArrayBase[I64])


@irdl_op_definition
class Conv2DOp(ForwardConvolutionOp):
    name = "tosa.conv2d"


@irdl_op_definition
class Conv3DOp(ForwardConvolutionOp):
    name = "tosa.conv3d"


@irdl_op_definition
class DepthwiseConv2DOp(ForwardConvolutionOp):
    name = "tosa.depthwise_conv2d"


@irdl_op_definition
class TransposeConv2DOp(ConvolutionOp):
    name = "tosa.transpose_conv2d"
    out_pad = prop_def(DenseArrayBase[I64])


@irdl_op_definition
class MatMulOp(TensorOp):
    name = "tosa.matmul"
    a = operand_def(TENSOR)
    b = operand_def(TENSOR)
    a_zp = operand_def(TENSOR)
    b_zp = operand_def(TENSOR)


@irdl_op_definition
class MaxPool2DOp(ChoosingOp):
    name = "tosa.max_pool2d"
    input = operand_def(TENSOR)
    kernel = prop_def(DenseArrayBase[I64])
    stride = prop_def(DenseArrayBase[I64])
    pad = prop_def(DenseArrayBase[I64])


@irdl_op_definition
class ArgMaxOp(AxisOp, ChoosingOp):
    name = "tosa.argmax"


@irdl_op_definition
class ReduceMaxOp(AxisOp, ChoosingOp):
    name = "tosa.reduce_max"


@irdl_op_definition
class ReduceMinOp(AxisOp, ChoosingOp):
    name = "tosa.reduce_min"


@irdl_op_definition
class ReverseOp(AxisOp):
    name = "tosa.reverse"


@irdl_op_definition
class ClampOp(ChoosingOp):
    name = "tosa.clamp"
    input = operand_def(TENSOR)
    min_val = prop_def(_BOUND)
    max_val = prop_def(_BOUND)


@irdl_op_definition
class MaximumOp(BinaryOp, ChoosingOp):
    name = "tosa.maximum"


@irdl_op_definition
class MinimumOp(BinaryOp, ChoosingOp):
    name = "tosa.minimum"


@irdl_op_definition
class AddOp(BinaryOp):
    name = "tosa.add"


@irdl_op_definition
class SubOp(BinaryOp):
    name = "tosa.sub"


@irdl_op_definition
class IntDivOp(BinaryOp):
    name = "tosa.intdiv"


@irdl_op_definition
class PowOp(BinaryOp):
    name = "tosa.pow"


@irdl_op_definition
class BitwiseAndOp(BinaryOp):
    name = "tosa.bitwise_and"


@irdl_op_definition
class BitwiseOrOp(BinaryOp):
    name = "tosa.bitwise_or"


@irdl_op_definition
class BitwiseXorOp(BinaryOp):
    name = "tosa.bitwise_xor"


@irdl_op_definition
class LogicalAndOp(BinaryOp):
    name = "tosa.logical_and"


@irdl_op_definition
class LogicalOrOp(BinaryOp):
    name = "tosa.logical_or"


@irdl_op_definition
class LogicalXorOp(BinaryOp):
    name = "tosa.logical_xor"


@irdl_op_definition
class LogicalLeftShiftOp(BinaryOp):
    name = "tosa.logical_left_shift"


@irdl_op_definition
class LogicalRightShiftOp(BinaryOp):
    name = "tosa.logical_right_shift"


@irdl_op_definition
class EqualOp(BinaryOp):
    name = "tosa.equal"


@irdl_op_definition
class GreaterOp(BinaryOp):
    name = "tosa.greater"


@irdl_op_definition
class GreaterEqualOp(BinaryOp):
    name = "tosa.greater_equal"


@irdl_op_definition
class ArithmeticRightShiftOp(BinaryOp):
    name = "tosa.arithmetic_right_shift"
    round = prop_def(BoolAttr)


@irdl_op_definition
class MulOp(TensorOp):
    name = "tosa.mul"
    input1 = operand_def(TENSOR)
    input2 = operand_def(TENSOR)
    shift = operand_def(TENSOR)


@irdl_op_definition
class TableOp(TensorOp):
    name = "tosa.table"
    input1 = operand_def(TENSOR)
    table = operand_def(TENSOR)


@irdl_op_definition
class AbsOp(UnaryOp):
    name = "tosa.abs"


@irdl_op_definition
class BitwiseNotOp(UnaryOp):
    name = "tosa.bitwise_not"


@irdl_op_definition
class LogicalNotOp(UnaryOp):
    name = "tosa.logical_not"


@irdl_op_definition
class ClzOp(UnaryOp):
    name = "tosa.clz"


@irdl_op_definition
class CeilOp(UnaryOp):
    name = "tosa.ceil"


@irdl_op_definition
class FloorOp(UnaryOp):
    name = "tosa.floor"


@irdl_op_definition
class ExpOp(UnaryOp):
    name = "tosa.exp"


@irdl_op_definition
class LogOp(UnaryOp):
    name = "tosa.log"


@irdl_op_definition
class ErfOp(UnaryOp):
    name = "tosa.erf"


@irdl_op_definition
class RsqrtOp(UnaryOp):
    name = "tosa.rsqrt"


@irdl_op_definition
class SigmoidOp(UnaryOp):
    name = "tosa.sigmoid"


@irdl_op_definition
class TanhOp(UnaryOp):
    name = "tosa.tanh"


@irdl_op_definition
class CastOp(UnaryOp):
    name = "tosa.cast"
    input_unsigned = opt_prop_def(BoolAttr)
    """Tools after LLVM 22 write it."""


@irdl_op_definition
class IdentityOp(UnaryOp):
    name = "tosa.identity"


@irdl_op_definition
class NegateOp(TensorOp):
    name = "tosa.negate"
    input1 = operand_def(TENSOR)
    input1_zp = operand_def(TENSOR)
    output_zp = operand_def(TENSOR)


@irdl_op_definition
class SelectOp(TensorOp):
    name = "tosa.select"
    input1 = operand_def(TENSOR)
    input2 = operand_def(TENSOR)
    input3 = operand_def(TENSOR)


@irdl_op_definition
class RescaleOp(TensorOp):
    name = "tosa.rescale"
    input = operand_def(TENSOR)
    multiplier = operand_def(TENSOR)
    shift = operand_def(TENSOR)
    input_zp = operand_def(TENSOR)
    output_zp = operand_def(TENSOR)
    rounding_mode = prop_def(RoundingModeAttr)
    scale32 = prop_def(BoolAttr)
    per_channel = prop_def(BoolAttr)
    input_unsigned = prop_def(BoolAttr)
    output_unsigned = prop_def(BoolAttr)


@irdl_op_definition
class ConstShapeOp(TosaOp):
    name = "tosa.const_shape"
    values = prop_def(DenseIntOrFPElementsAttr)
    output = result_def(ShapeType)


@irdl_op_definition
class PadOp(TensorOp):
    name = "tosa.pad"
    input1 = operand_def(TENSOR)
    padding = operand_def(ShapeType)
    pad_const = operand_def(TENSOR)


@irdl_op_definition
class ReshapeOp(TensorOp):
    name = "tosa.reshape"
    input1 = operand_def(TENSOR)
    shape = operand_def(ShapeType)


@irdl_op_definition
class SliceOp(TensorOp):
    name = "tosa.slice"
    input1 = operand_def(TENSOR)
    start = operand_def(ShapeType)
    size = operand_def(ShapeType)


@irdl_op_definition
class TileOp(TensorOp):
    name = "tosa.tile"
    input1 = operand_def(TENSOR)
    multiples = operand_def(ShapeType)


@irdl_op_definition
class TransposeOp(UnaryOp):
    name = "tosa.transpose"
    perms = prop_def(DenseArrayBase[I32])


@irdl_op_definition
class GatherOp(TensorOp):
    name = "tosa.gather"
    values = operand_def(TENSOR)
    indices = operand_def(TENSOR)


@irdl_op_definition
class ScatterOp(TensorOp):
    name = "tosa.scatter"
    values_in = operand_def(TENSOR)
    indices = operand_def(TENSOR)
    input = operand_def(TENSOR)


@irdl_op_definition
class ResizeOp(TensorOp):
    name = "tosa.resize"
    input = operand_def(TENSOR)
    scale = operand_def(ShapeType)
    offset = operand_def(ShapeType)
    border = operand_def(ShapeType)
    mode = prop_def(ResizeModeAttr)


_OURS = [
    found
    for found in list(globals().values())
    if isinstance(found, type) and issubclass(found, TosaOp) and "name" in vars(found)
]

OPS: dict[str, type[Operation]] = {op.name: op for op in (*tosa.TOSA.operations, *_OURS)}
"""Every op by name: ours, or else xDSL's."""

TOSA = Dialect(
    "tosa", list(OPS.values()), [*tosa.TOSA.attributes, ResizeModeAttr, ShapeType, TargetEnvAttr]
)
