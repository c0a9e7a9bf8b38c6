"""Convolutions and matmuls as `qk.contract`s, with the element-wise work that follows them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import DenseArrayBase, IntegerAttr, i64
from xdsl.ir import Region, SSAValue

from qdialect.ir.dtypes import I8, I64, INTEGERS
from qdialect.ir.interval import Interval
from qdialect.lowering.kernels.dots import byte_input, choose_dot, weight_offset
from qdialect.lowering.plan.schedule import Schedule, schedules
from qdialect.lowering.qk.kernels import ContractOp
from qdialect.lowering.qk.views import View, numbers
from qdialect.ops.fused import FusedOp
from qdialect.ops.products import ConvOp, MatmulOp, ProductOp
from qdialect.passes.fuse.epilogues import product_of


class _Factors(NamedTuple):
    """The views of a `qk.contract`."""

    x: View
    weights: View
    batch_rank: int = 0
    arrange: Callable[[View], View] = lambda view: view
    """Gives a view with the shape of the op's result the axes of the contraction."""


class _Operands(NamedTuple):
    x: View
    weights: View
    bias: list[View]
    extras: list[View]
    outputs: list[View]


def _along_channels(schedule: Schedule, op: ProductOp) -> View:
    """The input, copied unless its last axis is contiguous."""
    x = schedule.views[op.operands[0]]
    if x.strides[-1] == 1:
        return x
    schedule.copy(x, copy := schedule.temporary(op.operands[0]), op)
    return copy


def _conv_factors(schedule: Schedule, op: ConvOp) -> _Factors:
    weights, groups = schedule.views[op.operands[1]], op.groups.value.data
    outputs, *window, inputs = numbers(weights.shape)
    windows = _along_channels(schedule, op).windows(window, op.window_strides, op.window_dilations)
    channel_axis = 1 + len(window)
    if groups == 1:
        return _Factors(windows.with_axis(channel_axis, outputs, 0), weights)
    if groups == outputs and inputs == 1:
        x = windows.pick(range(windows.rank - 1)).with_axis(channel_axis, outputs, 1)
        return _Factors(x, weights.pick(range(weights.rank - 1)))
    per_group = outputs // groups

    def by_group(view: View, axis: int = channel_axis, size: int = per_group) -> View:
        return view.crop(axis, 0, size).with_axis(0, groups, size * view.strides[axis])

    x = by_group(windows, windows.rank - 1, inputs).with_axis(channel_axis + 1, per_group, 0)
    return _Factors(x, by_group(weights, 0), 1, by_group)


def _matmul_factors(schedule: Schedule, op: MatmulOp) -> _Factors:
    *rows, columns = schedule.sizes[op.result]
    x, weights = _along_channels(schedule, op), schedule.views[op.operands[1]]
    x = x.broadcast([*rows, x.shape[-1]]).with_axis(len(rows), columns, 0)
    # With one matrix of weights, the batches are just more pixels.
    batch_rank = 0 if weights.rank == 2 else len(rows) - 1
    weights = weights.broadcast([*[1] * (batch_rank + 2 - weights.rank), *weights.shape])
    return _Factors(x, weights.pick([*range(batch_rank), -1, -2]), batch_rank)


def with_sums_first(epilogue: FusedOp, sums: SSAValue) -> Region:
    body = epilogue.body.clone()
    first = body.block.insert_arg(body.block.args[epilogue.operands.index(sums)].type, 0)
    for argument, operand in zip(body.block.args[1:], epilogue.operands):
        if operand is sums:
            argument.replace_all_uses_with(first)
            body.block.erase_arg(argument)
    first.name_hint = "sum"
    return body


def add_contraction(schedule: Schedule, op: ConvOp | MatmulOp, epilogue: FusedOp | None) -> None:
    """Without an `epilogue`, it stores the sums."""
    shape, view = schedule.sizes[op.result], schedule.writer.view
    outputs = [schedule.destination(result) for result in (epilogue or op).results]
    if 0 in shape:
        return
    factors = (
        _conv_factors(schedule, op) if isinstance(op, ConvOp) else _matmul_factors(schedule, op)
    )

    def per_sum(values: Sequence[SSAValue]) -> list[View]:
        return [factors.arrange(schedule.views[value].broadcast(shape)) for value in values]

    others = [value for value in epilogue.operands if value is not op.result] if epilogue else []
    operands = _Operands(
        factors.x,
        factors.weights,
        per_sum(op.operands[2:]),
        per_sum(others),
        list(map(factors.arrange, outputs)),
    )
    bounds = schedule.ranges.get(op.result)
    machine, weights = schedule.machine, operands.weights
    is_depthwise, offset = operands.x.strides[len(shape) - 1] == 1 and not factors.batch_rank, 0
    products = None
    if op.accumulator is not None:
        x_range, w_range = (schedule.ranges[factor] for factor in op.operands[:2])
        products = (x_range * w_range).clamp(Interval.of_dtype(I64))
    elif is_depthwise and not machine.core.is_memory_scarce:
        types = operands.x.dtype, weights.dtype, op.dtype, bounds, weights.buffer.known
        lanes = machine.vector_bytes // choose_dot(machine, *types).x.itemsize
        operands = _folded(operands, lanes) or _turned(operands) or operands
    elif operands.x.dtype == byte_input(machine) and (wide := weights.constant) is not None:
        offset = weight_offset(machine, Interval.of_array(wide))
        narrow = View.of_constant((wide - offset).astype(I8)) if offset else weights
        operands = operands._replace(weights=narrow)
    contract = ContractOp(
        view(operands.x, "factors"),
        view(operands.weights, "weights"),
        *(list(map(view, group)) for group in (operands.bias, operands.extras, operands.outputs)),
        body=with_sums_first(epilogue, op.result) if epilogue else None,
        batch_rank=IntegerAttr(factors.batch_rank, i64),
        weight_offset=IntegerAttr(offset, i64),
        bounds=bounds and DenseArrayBase.from_list(i64, [bounds.low, bounds.high]),
        accumulator=op.accumulator,
        product_bounds=products and DenseArrayBase.from_list(i64, [products.low, products.high]),
    )
    schedule.add(contract, op)


def _turned(operands: _Operands) -> _Operands | None:
    """A depthwise layer on a narrow image, with its rows and columns exchanged.

    The kernel slides along rows, and starting one has a cost. Floats must keep their order.
    """
    shape = operands.outputs[0].shape
    if len(shape) != 4 or operands.x.dtype not in INTEGERS:
        return None
    height, width = shape[1:3]
    if not (isinstance(height, int) and isinstance(width, int) and 2 * width <= min(height, 24)):
        return None
    others = ([view.pick([0, 2, 1, 3]) for view in group] for group in operands[2:])
    return _Operands(operands.x.pick([0, 2, 1, 3, 5, 4]), operands.weights.pick([0, 2, 1]), *others)


def _folded(operands: _Operands, lanes: int) -> _Operands | None:
    """A depthwise layer with few channels, with some adjacent pixels as the channels of one."""
    x, weights, axis = operands.x, operands.weights.constant, operands.outputs[0].rank - 1
    width, channels = x.shape[axis - 1 : axis + 1]
    is_dense = x.strides[axis - 1 : axis + 1] == (channels, 1)
    if weights is None or not (is_dense and isinstance(width, int) and isinstance(channels, int)):
        return None
    count = next((n for n in range(lanes // channels, 1, -1) if width % n == 0), None)
    if count is None:
        return None

    def fold(view: View) -> View | None:
        pixel_stride, channel_stride = view.strides[axis - 1 : axis + 1]
        if pixel_stride != channel_stride * channels:
            each = view.pick([axis]).constant
            if each is None or any(n != 1 and s for n, s in zip(view.shape, view.strides[:axis])):
                return None
            shape = [*view.shape[: axis - 1], width // count, count * channels]
            return View.of_constant(np.tile(each, count)).broadcast(shape)
        return view.crop(axis - 1, 0, width // count, count).crop(axis, 0, count * channels)

    groups = [list(map(fold, group)) for group in ([x], *operands[2:])]
    if any(None in group for group in groups):
        return None
    [folded_x], *others = ([view for view in group if view] for group in groups)
    return _Operands(folded_x, View.of_constant(np.concatenate([weights] * count)), *others)


@schedules(ConvOp, MatmulOp)
def _product(schedule: Schedule, op: ConvOp | MatmulOp) -> None:
    if product_of(op.result.get_user_of_unique_use()) is not op.result:
        add_contraction(schedule, op, None)
