"""The ops of the qk dialect that compute. Each becomes one function of vector code.

They share one syntax: `qk.map inputs(%a, %b) outputs(%y) {lanes = 32} do { ... }`. A property that
states a choice may be absent; `qk-choose-kernels` fills in those, and keeps the others.
"""

from abc import ABC
from typing import Any, Self

from xdsl.dialects.builtin import (
    I64,
    DenseArrayBase,
    FloatAttr,
    IndexType,
    IntegerAttr,
    StringAttr,
    UnitAttr,
)
from xdsl.ir import Attribute, Region, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    VariadicDef,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import NoTerminator

from qdialect.ir.accumulator import AccumulatorAttr
from qdialect.ir.interval import Interval
from qdialect.ir.upgrade import NODE, move_node_to_location
from qdialect.lowering.qk.buffers import ViewType
from qdialect.lowering.xdsl_fixes.operands import parse_defined_operand
from qdialect.ops.syntax import parse_entries, print_entries, shown_attributes

_SEGMENTS = "operandSegmentSizes"


class KernelOp(IRDLOperation, ABC):
    def __init__(self, *operands: Any, body: Region | None = None, **properties: Any) -> None:
        """Takes a view, a list of views or `None` for each named operand."""
        regions = [body or Region()] * len(self.get_irdl_definition().regions)
        super().__init__(operands=operands, properties=properties, regions=regions)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start, definition = parser.pos, cls.get_irdl_definition()
        groups: list[list[SSAValue]] = []
        for name, operand in definition.operands:
            is_present = parser.parse_optional_keyword(name)
            if not is_present and not isinstance(operand, VariadicDef):
                parser.raise_error(f"expected {name}(...)")
            brackets = parser.Delimiter.PAREN
            groups.append(
                parser.parse_comma_separated_list(brackets, lambda: parse_defined_operand(parser))
                if is_present
                else []
            )
        entries = parse_entries(parser)
        for key in entries.keys() - definition.properties.keys() - {NODE}:
            parser.raise_error(f"{cls.name} has no property {key!r}", start)
        attributes = {key: entries.pop(key) for key in entries.keys() & {NODE}}
        body = parser.parse_region() if parser.parse_optional_keyword("do") else None
        op = cls(*groups, body=body, **entries)
        op.attributes.update(attributes)
        op.location = parser.parse_optional_location() or op.location
        move_node_to_location(op)
        return op

    def print(self, printer: Printer) -> None:
        for name, _ in self.get_irdl_definition().operands:
            if group := getattr(self, name):
                printer.print_string(f" {name}")
                with printer.in_parens():
                    values = [group] if isinstance(group, SSAValue) else group
                    printer.print_list(values, printer.print_operand)
        declared = self.get_irdl_definition().properties
        stated = {
            key: value
            for key, value in self.properties.items()
            if key != _SEGMENTS and value != declared[key].default_value
        }
        print_entries(stated | shown_attributes(self), printer)
        if self.regions and self.regions[0].blocks:
            printer.print_string(" do ")
            printer.print_region(self.regions[0])


@irdl_op_definition
class MapOp(KernelOp):
    """`outputs[i] = body(inputs[i])`, where the inputs broadcast to the shape of the outputs."""

    name = "qk.map"
    inputs = var_operand_def(ViewType)
    outputs = var_operand_def(ViewType)
    body = region_def("single_block")
    lanes = opt_prop_def(IntegerAttr[I64])
    """The elements that one turn of the loop takes."""
    irdl_options = (AttrSizedOperandSegments(as_property=True),)


@irdl_op_definition
class CopyOp(KernelOp):
    """Copies each input, which broadcasts, to its output, one after the other."""

    name = "qk.copy"
    inputs = var_operand_def(ViewType)
    outputs = var_operand_def(ViewType)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)


@irdl_op_definition
class ReduceOp(KernelOp):
    """The `sum`, `min` or `max` of the input along `axes`, which the output has with size 1."""

    name = "qk.reduce"
    input = operand_def(ViewType)
    output = operand_def(ViewType)
    kind = prop_def(StringAttr)
    axes = prop_def(DenseArrayBase[I64])
    accumulator = prop_def(Attribute)
    """The type of the running result."""
    partial_sums = opt_prop_def(IntegerAttr[I64])
    """For floats: how many sums take turns with the terms of a row. It decides their bits."""
    lanes = opt_prop_def(IntegerAttr[I64])


@irdl_op_definition
class ContractOp(KernelOp):
    """`sums[b, p, o] = bias[b, p, o] + sum(x[b, p, o, t] * weights[b, o, t])`, over all `t`.

    `b` stands for the first `batch_rank` axes, `p` for any number of pixel axes, `o` for the output
    channel and `t` for the axes of one sum. A convolution's `x` is a view of sliding windows. The
    body takes a sum and an element of each of `extras`, and yields an element of each output.
    Without a body, the one output gets the sums.
    """

    name = "qk.contract"
    x = operand_def(ViewType)
    weights = operand_def(ViewType)
    bias = opt_operand_def(ViewType)
    extras = var_operand_def(ViewType)
    outputs = var_operand_def(ViewType)
    body = region_def()
    batch_rank = prop_def(IntegerAttr[I64], default_value=IntegerAttr(0, 64))
    weight_offset = prop_def(IntegerAttr[I64], default_value=IntegerAttr(0, 64))
    """Added to each weight, so that weights of 9 bits can be stored and multiplied as bytes."""
    bounds = opt_prop_def(DenseArrayBase[I64])
    """The least and the greatest value that an integer sum can have."""
    accumulator = opt_prop_def(AccumulatorAttr)
    """As for `q.matmul`. It must be one whose sums depend on the order of their terms."""
    product_bounds = opt_prop_def(DenseArrayBase[I64])
    """For an accumulator: the least and the greatest value that one product can have."""
    kernel = opt_prop_def(StringAttr)
    dot = opt_prop_def(StringAttr)
    """The types in which the two factors are multiplied, such as `u8*i8`."""
    lanes = opt_prop_def(IntegerAttr[I64])
    """The output channels in one vector."""
    tile = opt_prop_def(DenseArrayBase[I64])
    """The pixels, and the vectors of channels, whose sums are in registers together."""
    packed = opt_prop_def(UnitAttr)
    """Present once the weights have the layout that the kernel reads."""
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @property
    def rough_bounds(self) -> Interval | None:
        """What a kernel goes by. Layers of one shape often share these, and so their code."""
        return None if self.bounds is None else Interval(*self.bounds.get_values()).roughened(5)


@irdl_op_definition
class BlockContractOp(KernelOp):
    """A `q.block_matmul`, with a body and extras as for `qk.contract`.

    Once packed, the weights, the scales and the zero points lie in panels as wide as a tile. Scales
    that are exact in 16 bits are then stored in 16.
    """

    name = "qk.block_contract"
    x = operand_def(ViewType)
    weights = operand_def(ViewType)
    scales = operand_def(ViewType)
    zero_points = opt_operand_def(ViewType)
    extras = var_operand_def(ViewType)
    outputs = var_operand_def(ViewType)
    body = region_def()
    bits = prop_def(IntegerAttr[I64])
    input_bits = opt_prop_def(IntegerAttr[I64])
    lanes = opt_prop_def(IntegerAttr[I64])
    """The columns in one vector."""
    tile = opt_prop_def(DenseArrayBase[I64])
    """The rows, and the vectors of columns, that are summed together."""
    packed = opt_prop_def(UnitAttr)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)


@irdl_op_definition
class AttendOp(KernelOp):
    """A `q.attention`. Its scores never leave the scratch memory of a thread."""

    name = "qk.attend"
    query = operand_def(ViewType)
    key = operand_def(ViewType)
    value = operand_def(ViewType)
    counts = operand_def(ViewType)
    bias = opt_operand_def(ViewType)
    output = operand_def(ViewType)
    scale = prop_def(FloatAttr)


class IndexedOp(KernelOp, ABC):
    """Moves slices between a `table` and a dense list of `slices`.

    `indices` has the axes of the table that come before `axis`, then its own. `slices` has the axes
    of the indices, then those of the table after `axis`. An index out of range fails the call.
    """

    table = operand_def(ViewType)
    indices = operand_def(ViewType)
    slices = operand_def(ViewType)
    axis = prop_def(IntegerAttr[I64])


@irdl_op_definition
class GatherOp(IndexedOp):
    """`slices[o, i] = table[o, indices[o, i]]`."""

    name = "qk.gather"


@irdl_op_definition
class ScatterOp(IndexedOp):
    """`table[o, indices[o, i]] = slices[o, i]`, one index after the other."""

    name = "qk.scatter"


@irdl_op_definition
class IotaOp(KernelOp):
    """`output[i] = i`, for a vector of i64."""

    name = "qk.iota"
    output = operand_def(ViewType)


@irdl_op_definition
class CheckOp(KernelOp):
    """Fails the call unless each of the contiguous `scales` is positive and finite."""

    name = "qk.check"
    scales = operand_def(ViewType)


@irdl_op_definition
class RowsOp(KernelOp):
    """Runs the kernels of its body on a few rows at a time, so that those stay in cache.

    The body takes an index for each of `sizes`, and a count. The last index advances by `block`,
    and the count says how many rows from there on are due: `block`, or fewer at the end.
    """

    name = "qk.rows"
    sizes = var_operand_def(IndexType)
    body = region_def("single_block")
    block = prop_def(IntegerAttr[I64])
    traits = traits_def(NoTerminator())
