"""Operators that move elements."""

import numpy as np

from qdialect.exporters.tflite.model import ModelWriter, sizes_of, writes
from qdialect.exporters.writer import Outcome, size_sources
from qdialect.ir import dtypes, types
from qdialect.ir.constants import constant_of
from qdialect.ir.types import shape_of, static
from qdialect.ops.base import QOp
from qdialect.ops.indexing import GatherOp
from qdialect.ops.movement import ConcatenateOp, PadOp, SliceOp, TransposeOp


@writes("reshape")
def _reshape(writer: ModelWriter, op: QOp) -> Outcome:
    [x], target = op.operands, shape_of(op.result.type)
    if target.count(None) < 2:
        return writer.emit(op, "RESHAPE", [x, sizes_of(target)])
    source = shape_of(x.type)
    given, joined, wanted = (
        types.tensor([count], dtypes.I32)
        for count in (len(source), len(source) + len(target), len(target))
    )
    sizes = writer.operator("SHAPE", [x], given, out_type="INT32")
    sizes = writer.operator("CONCATENATION", [sizes, sizes_of(target)], joined)
    sizes = writer.operator("GATHER", [sizes, sizes_of(size_sources(source, target))], wanted)
    return writer.emit(op, "RESHAPE", [x, sizes])


@writes("transpose")
def _transpose(writer: ModelWriter, op: TransposeOp) -> Outcome:
    return writer.emit(op, "TRANSPOSE", [op.input, sizes_of(op.order)])


@writes("broadcast")
def _broadcast(writer: ModelWriter, op: QOp) -> Outcome:
    shape = static(shape_of(op.result.type))
    return writer.emit(op, "BROADCAST_TO", [op.operands[0], sizes_of(shape)])


@writes("slice")
def _slice(writer: ModelWriter, op: SliceOp) -> Outcome:
    """The operator clamps its ends as Python does."""
    ends = np.array([(part.start, part.stop, part.step) for part in op.slices], dtypes.I64)
    columns = ends.reshape(-1, 3).clip(-(2**30), 2**30).astype(dtypes.I32).T
    return writer.emit(op, "STRIDED_SLICE", [op.input, *columns])


@writes("pad")
def _pad(writer: ModelWriter, op: PadOp) -> Outcome:
    x, fill = op.operands
    grid, known = types.quantization_of(x.type), constant_of(fill)
    usual = np.array(grid.zero_points[0] if grid else 0).astype(op.dtype)
    if known is not None and known.tobytes() == usual.tobytes():
        return writer.emit(op, "PAD", [x, sizes_of(op.paddings)])
    return writer.emit(op, "PADV2", [x, sizes_of(op.paddings), fill])


@writes("concatenate")
def _concatenate(writer: ModelWriter, op: ConcatenateOp) -> Outcome:
    return writer.emit(op, "CONCATENATION", axis=op.props.axis)


@writes("gather")
def _gather(writer: ModelWriter, op: GatherOp) -> Outcome:
    return writer.emit(op, "GATHER", axis=op.props.axis, batch_dims=op.props.batch_axes)
