"""Checks what no single qk op can: that shapes agree, and that views stay in their buffers."""

import math
from collections.abc import Iterator, Sequence
from functools import singledispatch

import numpy as np
from xdsl.dialects.arith import ConstantOp
from xdsl.dialects.builtin import IntegerAttr
from xdsl.dialects.func import FuncOp
from xdsl.dialects.scf import ForOp
from xdsl.ir import Block, Operation

from qdialect.ir import dtypes
from qdialect.ir.dtypes import DType
from qdialect.ir.errors import Error, error_at, require
from qdialect.ir.extents import Extent, evaluate
from qdialect.ir.integer_math import ceil_div
from qdialect.ir.types import dtype_of
from qdialect.lowering.qk.buffers import LoadOp, StoreOp, ViewOp
from qdialect.lowering.qk.kernels import (
    AttendOp,
    BlockContractOp,
    CheckOp,
    ContractOp,
    CopyOp,
    GatherOp,
    IndexedOp,
    IotaOp,
    MapOp,
    ReduceOp,
    RowsOp,
)
from qdialect.lowering.qk.memory import ROW_COUNT, Memory, row_symbols
from qdialect.lowering.qk.views import View, number, numbers, volume
from qdialect.ops.blocks import MAX_BLOCK, WORD_BYTES, check_widths
from qdialect.ops.fused import YieldOp

MAX_LANES = 256
_SIGNED = (dtypes.I8, dtypes.I16, dtypes.I32, dtypes.I64)
_SAMPLE_SIZES = (1, 2, 7, 64)
"""A view that depends on `?` sizes is checked where those have values near these."""


def verify_kernels(function: FuncOp) -> None:
    op: Operation = function
    try:
        memory = Memory(function)
        for op in function.walk():
            _verify(op, memory)
    except Error as error:
        raise error_at(op, error) from None


@singledispatch
def _verify(op: Operation, memory: Memory) -> None:
    pass


def _samples(op: Operation, memory: Memory) -> Iterator[dict[str, int]]:
    """Values for the symbols. Inside `qk.rows`, those of its first and of its last turn."""
    for size in _SAMPLE_SIZES if memory.sizes else _SAMPLE_SIZES[:1]:
        values = {name: size + number for number, name in enumerate(memory.sizes)}
        if not isinstance(rows := op.parent_op(), RowsOp):
            yield values
            continue
        *outer, last = (evaluate(memory.extent(n), values.__getitem__) for n in rows.sizes)
        count = min(rows.block.value.data, last)
        for ends in ([0] * len(rows.sizes), [*(n - 1 for n in outer), last - count]):
            yield values | dict(zip(row_symbols(len(ends)), ends)) | {ROW_COUNT: count}


@_verify.register
def _(op: ViewOp, memory: Memory) -> None:
    view = memory.view(op.result)
    for values in _samples(op, memory):
        [offset, size], shape, strides = (
            [evaluate(extent, values.__getitem__) for extent in part]
            for part in ((view.offset, view.buffer.size), view.shape, view.strides)
        )
        require(min(shape, default=0) >= 0, "a size cannot be negative")
        moves = [(n - 1) * stride for n, stride in zip(shape, strides)]
        first, last = (offset + sum(side(move, 0) for move in moves) for side in (min, max))
        require(
            0 in shape or 0 <= first <= last < size,
            f"reaches from element {first} to {last} of a buffer that has {size}",
        )


def _check_broadcast(view: View, shape: Sequence[Extent]) -> None:
    sizes = zip(reversed(view.shape), reversed(shape))
    require(
        view.rank <= len(shape) and all(own in (1, wanted) for own, wanted in sizes),
        f"a view of sizes {list(map(str, view.shape))} does not fit {list(map(str, shape))}",
    )


def _check_outputs(outputs: Sequence[View], memory: Memory) -> None:
    require(outputs, "needs an output")
    require(len({view.shape for view in outputs}) == 1, "its outputs must have one shape")
    inputs = [port.buffer for port in memory.ports[: len(memory.interface.inputs)]]
    for view in outputs:
        is_writable = view.buffer.constant is None and view.buffer not in inputs
        require(is_writable, "cannot write to a constant or an input")


def _holds(view: View, dtype: DType) -> bool:
    """A constant of signed integers may be stored in a narrower type."""
    wider = _SIGNED[_SIGNED.index(view.dtype) :] if view.dtype in _SIGNED else ()
    is_narrowed = view.buffer.constant is not None and dtype in wider
    return view.dtype == dtype or is_narrowed


def _check_body(body: Block, skipped: int, inputs: Sequence[View], outputs: Sequence[View]) -> None:
    last = body.last_op
    if not isinstance(last, YieldOp):
        raise Error("the body must end with q.yield")
    for views, types in ((inputs, body.arg_types[skipped:]), (outputs, last.operand_types)):
        require(
            len(views) == len(types) and all(map(_holds, views, map(dtype_of, types))),
            "the body must take an element of each input, and yield one of each output",
        )
    for view in inputs:
        _check_broadcast(view, outputs[0].shape)


def check_lanes(lanes: int) -> None:
    is_power_of_two = 0 < lanes <= MAX_LANES and lanes.bit_count() == 1
    require(is_power_of_two, f"lanes must be a power of two up to {MAX_LANES}, not {lanes}")


@_verify.register
def _(op: MapOp, memory: Memory) -> None:
    _check_outputs(outputs := list(map(memory.view, op.outputs)), memory)
    _check_body(op.body.block, 0, list(map(memory.view, op.inputs)), outputs)
    if op.lanes is not None:
        check_lanes(op.lanes.value.data)


@_verify.register
def _(op: CopyOp, memory: Memory) -> None:
    require(0 < len(op.inputs) == len(op.outputs), "needs an output for each input")
    for source, result in zip(map(memory.view, op.inputs), map(memory.view, op.outputs)):
        _check_outputs([result], memory)
        _check_broadcast(source, result.shape)
        require(_holds(source, result.dtype), "cannot change the element type")


@_verify.register
def _(op: ReduceOp, memory: Memory) -> None:
    source, result, axes = memory.view(op.input), memory.view(op.output), op.axes.get_values()
    _check_outputs([result], memory)
    require(op.kind.data in ("sum", "min", "max"), "its kind must be sum, min or max")
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(source.shape))
    are_axes = len(set(axes) & set(range(source.rank))) == len(axes)
    require(are_axes and kept == result.shape, "the output must be the input's shape, less `axes`")
    types = {source.dtype, result.dtype, dtype_of(op.accumulator)}
    require(types <= dtypes.INTEGERS or types <= {dtypes.F32, dtypes.F64}, "its types do not agree")
    for lanes in (op.lanes, op.partial_sums):
        check_lanes(1 if lanes is None else lanes.value.data)


@_verify.register
def _(op: ContractOp, memory: Memory) -> None:
    _check_outputs(outputs := list(map(memory.view, op.outputs)), memory)
    x, shape, batch_rank = memory.view(op.x), outputs[0].shape, op.batch_rank.value.data
    require(
        0 <= batch_rank < len(shape) - 1 < x.rank - 1 and x.shape[: len(shape)] == shape,
        "x needs the axes of the outputs (batches, pixels and channels), then those of a sum",
    )
    if op.packed is None:
        weights, of_a_batch = memory.view(op.weights), x.shape[len(shape) - 1 :]
        _check_broadcast(weights, [*shape[:batch_rank], *of_a_batch])
        is_whole = weights.shape[-len(of_a_batch) :] == of_a_batch
        require(is_whole, "the weights need every channel, and every term of a sum")
    if op.bias is not None:
        _check_broadcast(memory.view(op.bias), shape)
    _check_tiled(op, outputs, memory)
    require(op.bounds is None or len(op.bounds) == 2, "bounds are [least, greatest]")


def _check_tiled(op: ContractOp | BlockContractOp, outputs: Sequence[View], memory: Memory) -> None:
    if op.body.blocks:
        _check_body(op.body.block, 1, list(map(memory.view, op.extras)), outputs)
    else:
        require(len(outputs) == 1 and not op.extras, "without a body it has just one output")
    require(not outputs[0].is_empty, "its outputs have no elements")
    require(op.tile is None or len(op.tile) == 2, "a tile is [pixels, vectors of channels]")


@_verify.register
def _(op: BlockContractOp, memory: Memory) -> None:
    _check_outputs(outputs := list(map(memory.view, op.outputs)), memory)
    _check_tiled(op, outputs, memory)
    check_widths(
        bits := op.bits.value.data, None if op.input_bits is None else op.input_bits.value.data
    )
    x, weights, scales = map(memory.view, (op.x, op.weights, op.scales))
    zero_points = None if op.zero_points is None else memory.view(op.zero_points)
    shape, is_packed = outputs[0].shape, op.packed is not None
    require(
        0 < x.rank == len(shape) and weights.rank == (5 if is_packed else 3),
        "x needs the rank of the outputs, and the weights three axes, or five once packed",
    )
    if is_packed:
        panels, blocks, words, width, _ = numbers(weights.shape)
        block_bytes, by_block = words * WORD_BYTES, [panels, blocks, width]
    else:
        panels, blocks, block_bytes = numbers(weights.shape)
        width, by_block = 1, [panels, blocks]
    block = 8 * block_bytes // bits
    require(
        block_bytes % WORD_BYTES == 0 and 0 < block <= MAX_BLOCK,
        f"a block must be whole words of {WORD_BYTES} bytes, with up to {MAX_BLOCK} weights",
    )
    require(
        x.shape == (*shape[:-1], blocks * block)
        and panels == ceil_div(number(shape[-1]), width or 1)
        and all(list(view.shape) == by_block for view in (scales, zero_points) if view),
        "the shapes of x, the weights, the scales and the outputs do not agree",
    )
    if scales.dtype == dtypes.F16:
        is_finite = scales.constant is not None and np.isfinite(scales.constant).all()
        require(is_finite, "scales of f16 must be finite constants")
    allowed = {dtypes.U8, dtypes.F32} if op.input_bits is None else {dtypes.U8}
    totals = dtype_of(op.body.block.args[0].type) if op.body.blocks else outputs[0].dtype
    require(
        (x.dtype, weights.dtype, totals) == (dtypes.F32, dtypes.U8, dtypes.F32)
        and scales.dtype in (dtypes.F32, *dtypes.HALVES)
        and (not zero_points or zero_points.dtype in allowed),
        "its types are not those of a q.block_matmul",
    )


@_verify.register
def _(op: AttendOp, memory: Memory) -> None:
    _check_outputs([output := memory.view(op.output)], memory)
    query, key, value, counts = map(memory.view, op.operands[:4])
    floats = [memory.view(operand) for operand in op.operands if operand is not op.counts]
    require(
        {view.dtype for view in floats} == {dtypes.F32} and counts.dtype in _SIGNED,
        "takes f32, and integer counts",
    )
    require(
        query.rank == key.rank == value.rank == 4
        and key.shape[:3] == value.shape[:3]
        and query.shape[::3] == key.shape[::3]
        and number(query.shape[1]) % (number(key.shape[1]) or math.inf) == 0
        and output.shape == (*query.shape[:3], value.shape[3]),
        "the shapes of the query, the key, the value and the output do not agree",
    )
    _check_broadcast(counts, query.shape[:3:2])
    if op.bias is not None:
        _check_broadcast(memory.view(op.bias), [*query.shape[:3], key.shape[2]])


@_verify.register
def _(op: IndexedOp, memory: Memory) -> None:
    table, indices, slices = map(memory.view, op.operands)
    source, target = (table, slices) if isinstance(op, GatherOp) else (slices, table)
    _check_outputs([target], memory)
    require(_holds(source, target.dtype), "cannot change the element type")
    require(indices.dtype in (dtypes.I32, dtypes.I64), "the indices must be i32 or i64")
    axis = op.axis.value.data
    require(
        0 <= axis < table.rank
        and indices.shape[:axis] == table.shape[:axis]
        and slices.shape == (*indices.shape, *table.shape[axis + 1 :]),
        "the shapes of the table, the indices and the slices do not agree",
    )


@_verify.register
def _(op: IotaOp, memory: Memory) -> None:
    _check_outputs([output := memory.view(op.output)], memory)
    require(output.rank == 1 and output.dtype == dtypes.I64, "needs a vector of i64")


@_verify.register
def _(op: CheckOp, memory: Memory) -> None:
    scales = memory.view(op.scales)
    require(scales.is_contiguous and scales.dtype in dtypes.FLOATS, "needs contiguous floats")


@_verify.register
def _(op: LoadOp | StoreOp, memory: Memory) -> None:
    view = memory.view(op.view)
    require(volume(view.shape) == 1, "needs a view of one element")
    if isinstance(op, StoreOp):
        _check_outputs([view], memory)


@_verify.register
def _(op: ForOp, memory: Memory) -> None:
    if isinstance(step := op.step.owner, ConstantOp) and isinstance(step.value, IntegerAttr):
        require(step.value.value.data > 0, "the step must be positive")


@_verify.register
def _(op: RowsOp, memory: Memory) -> None:
    require(op.block.value.data > 0, "a block has at least one row")
    require(
        0 < len(op.sizes) == len(op.body.block.args) - 1,
        "needs an index for each size, and a count",
    )
    for inner in op.body.ops:
        require(
            not isinstance(inner, ContractOp | BlockContractOp | AttendOp | IndexedOp)
            and not isinstance(inner, CheckOp | RowsOp | LoadOp | StoreOp)
            and inner.dialect_name() in ("qk", "arith"),
            f"cannot hold {inner.name}",
        )
