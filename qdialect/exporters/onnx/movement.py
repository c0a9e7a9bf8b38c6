"""Operators that move elements. They move codes as they are, with no Q/DQ pair around them."""

from qdialect.builder import Tensor
from qdialect.exporters.onnx.elementwise import common_order
from qdialect.exporters.onnx.model import ModelWriter, integers, writes
from qdialect.exporters.writer import Outcome, size_sources
from qdialect.ir.types import shape_of
from qdialect.ops.base import QOp
from qdialect.ops.indexing import GatherOp
from qdialect.ops.movement import ConcatenateOp, PadOp, SliceOp, TransposeOp


@writes("transpose")
def _transpose(writer: ModelWriter, op: TransposeOp) -> Outcome:
    stored = writer.order_of(x := op.input)
    order = tuple(op.order.index(axis) for axis in stored)
    return writer.define(op.result, writer.name(x, stored), order)


@writes("reshape")
def _reshape(writer: ModelWriter, op: QOp) -> Outcome:
    source, target = (shape_of(value.type) for value in (op.operands[0], op.result))
    # The place of an axis of size 1 does not matter.
    stored = writer.order_of(op.operands[0])
    others = [axis for axis in stored if source[axis] != 1]
    is_flat = others == sorted(others) and target.count(None) < 2
    x = writer.name(op.operands[0], stored if is_flat else None)
    empty = {"allowzero": 1} if 0 in target else {}
    if target.count(None) < 2:
        return writer.emit(op, "Reshape", [x, integers(target)], None, **empty)
    sizes = writer.node("Concat", [writer.node("Shape", [x]), integers(target)], axis=0)
    sizes = writer.node("Gather", [sizes, integers(size_sources(source, target))])
    return writer.emit(op, "Reshape", [x, sizes], None, **empty)


@writes("broadcast")
def _broadcast(writer: ModelWriter, op: QOp) -> Outcome:
    sizes = [1 if size is None else size for size in shape_of(op.result.type)]
    return writer.emit(op, "Expand", [writer.name(op.operands[0]), integers(sizes)])


@writes("slice")
def _slice(writer: ModelWriter, op: SliceOp) -> Outcome:
    order = writer.order_of(x := op.input)
    if not order:
        return Tensor(x)
    parts = [op.slices[axis] for axis in order]
    columns = (
        [part.start for part in parts],
        [part.stop for part in parts],
        range(len(parts)),
        [part.step for part in parts],
    )
    return writer.emit(op, "Slice", [writer.name(x, order), *map(integers, columns)], order)


@writes("pad")
def _pad(writer: ModelWriter, op: PadOp) -> Outcome:
    x, fill = op.operands
    order = writer.order_of(x)
    amounts = integers([op.paddings[axis][side] for side in (0, 1) for axis in order])
    return writer.emit(op, "Pad", [writer.name(x, order), amounts, writer.name(fill)], order)


@writes("concatenate")
def _concatenate(writer: ModelWriter, op: ConcatenateOp) -> Outcome:
    order = common_order(writer, op)
    inputs = [writer.name(operand, order) for operand in op.operands]
    return writer.emit(op, "Concat", inputs, order, axis=order.index(op.props.axis))


@writes("gather")
def _gather(writer: ModelWriter, op: GatherOp) -> Outcome:
    if op.props.batch_axes:
        return False
    return writer.emit(op, "Gather", list(map(writer.name, op.operands)), axis=op.props.axis)
