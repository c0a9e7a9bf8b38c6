"""Convolutions and matmuls: which kernel, on which views, with which packing of the weights."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import prod

import numpy as np

from qdialect.lowering.dots import choose_dot
from qdialect.lowering.kernels import depthwise, matmul
from qdialect.lowering.kernels.tiles import Epilogue, Problem
from qdialect.lowering.scheduling.packing import Packing
from qdialect.lowering.scheduling.schedule import Schedule, constant_view, schedules
from qdialect.lowering.views import View, merge_axes, numbers
from qdialect.ops.products import ConvOp, MatmulOp, ProductOp

_FEW_ROWS = 2
"""With so few pixels to use them, weights are best kept narrow and widened as they are loaded."""


def _with_channels(view: View, count: int, stride: int = 0) -> View:
    return replace(view, shape=(*view.shape, count), strides=(*view.strides, stride))


def _readable(schedule: Schedule, op: ProductOp, unit: int) -> View:
    """The input, copied unless its last axis is contiguous and can be read in whole `unit`s."""
    x = schedule.views[op.operands[0]]
    may_overshoot = x.buffer.has_slack or numbers(x.shape)[-1] % unit == 0
    if may_overshoot and x.strides[-1] == 1:
        return x
    copy = schedule.temporary(op.operands[0])
    schedule.copy(x, copy, op)
    return copy


def _problem(
    schedule: Schedule,
    op: ProductOp,
    x: View,
    epilogue: Epilogue,
    batch_rank: int,
    arrange: Callable[[View], View],
) -> Problem:
    """`arrange` takes a view in the shape of the result to the axes of a `Problem`."""
    shape, sums = schedule.shape(op.result), schedule.ranges.get(op.result)
    dot = choose_dot(schedule.target, x.dtype, schedule.views[op.operands[1]].dtype, op.dtype, sums)
    bias = [arrange(schedule.views[value].broadcast(shape)) for value in op.operands[2:]]
    arranged = epilogue.with_views([arrange(view.broadcast(shape)) for view in epilogue.views])
    problem = Problem(x, next(iter(bias), None), arranged, batch_rank, dot, op.dtype, sums)
    return problem.with_pixels_merged()


def _add_matmul(
    schedule: Schedule, op: ProductOp, problem: Problem, taps: View, weights: View
) -> None:
    """`weights` is [batches..., channels, taps...], with its taps as `taps` has them."""
    dot, rank = problem.dot, problem.batch_rank
    *batches, channels = numbers(weights.shape)[: rank + 1]
    *runs, run = numbers(taps.shape)
    lanes = matmul.vector_lanes(schedule.target, dot, channels)
    vectors, steps = -(-channels // lanes), -(-run // dot.group)
    rows, columns = matmul.choose_tile(
        schedule.target, dot, problem.pixels[-1], vectors, prod(runs) * steps
    )
    last = rank + len(runs) + 3
    packing = Packing(
        padded=[*batches, vectors * lanes, *runs, steps * dot.group],
        split=[*batches, vectors, lanes, *runs, steps, dot.group],
        permutation=[*range(rank + 1), *range(rank + 2, last), rank + 1, last],
        shape=[*batches, vectors, *runs, steps, lanes * dot.group],
        dtype=weights.dtype if rows <= _FEW_ROWS else dot.w,
    )
    packed = packing.apply(schedule, weights, op)
    packed = packed.broadcast([*problem.x.shape[:rank], *packed.shape[rank:]])
    macs = prod(numbers(problem.x.shape)) * prod(runs) * run
    with schedule.kernel(op.name[2:], op, 2 * macs // dot.group, macs=macs) as kernel:
        matmul.emit_matmul(kernel, problem, taps, packed, rows, columns)


def _add_depthwise(
    schedule: Schedule, op: ConvOp, problem: Problem, taps: View, weights: View
) -> None:
    dot, channels = problem.dot, problem.channels
    order = depthwise.channel_order(schedule.target, dot, channels)
    groups = depthwise.tap_groups(numbers(taps.shape), dot.group)
    assert weights.constant is not None
    # The extra tap has the weight 0.
    padded = np.pad(weights.constant.reshape(channels, -1), ((0, -channels % len(order)), (0, 1)))
    grouped = padded[:, [[*group, *[-1] * (dot.group - len(group))] for group in groups]]
    blocks = grouped.reshape(-1, len(order), len(groups), dot.group)[:, order].transpose(0, 2, 1, 3)
    packed = constant_view(blocks.reshape(len(blocks), len(groups), -1).astype(dot.w))
    macs = prod(numbers(problem.x.shape)) * prod(numbers(taps.shape))
    with schedule.kernel("depthwise", op, 3 * macs, macs=macs) as kernel:
        depthwise.emit_depthwise(kernel, problem, taps, packed, order)


def _conv(schedule: Schedule, op: ConvOp, epilogue: Epilogue) -> None:
    weights, groups = schedule.views[op.operands[1]], op.groups.value.data
    outputs, *window, inputs = numbers(weights.shape)
    rank = len(window)
    has_own_kernel = groups == outputs > 1 == inputs and prod(window) <= depthwise.MOST_TAPS
    has_own_kernel = has_own_kernel and weights.constant is not None
    x = _readable(
        schedule, op, depthwise.MOST_LANES if has_own_kernel else matmul.STAGED_LANES * groups
    )
    windows = x.windows(window, op.steps, op.spacings)
    pixels = windows.pick(range(rank + 1))
    if has_own_kernel:
        problem = _problem(
            schedule, op, _with_channels(pixels, outputs, 1), epilogue, 0, lambda view: view
        )
        _add_depthwise(schedule, op, problem, windows.pick(range(rank + 1, 2 * rank + 1)), weights)
        return

    def by_group(view: View) -> View:
        stride = numbers(view.strides)[-1]
        shape = (groups, *view.shape[:-1], outputs // groups)
        return replace(view, shape=shape, strides=(stride * (outputs // groups), *view.strides))

    summed = windows.pick(range(rank + 1, 2 * rank + 2))
    [taps] = merge_axes([replace(summed, shape=(*window, inputs))])
    taps = taps if taps.strides[-1] == 1 else _with_channels(taps, 1, 1)
    starts = _with_channels(pixels, outputs // groups)
    starts = replace(starts, shape=(groups, *starts.shape), strides=(inputs, *starts.strides))
    problem = _problem(schedule, op, starts, epilogue, 1, by_group)
    _add_matmul(
        schedule,
        op,
        problem,
        taps,
        schedule.reshaped(op.operands[1], [groups, outputs // groups, *numbers(taps.shape)], op),
    )


def _matmul(schedule: Schedule, op: MatmulOp, epilogue: Epilogue) -> None:
    shape, weights = schedule.shape(op.result), schedule.views[op.operands[1]]
    x = _readable(schedule, op, matmul.STAGED_LANES)
    x = x.broadcast([*shape[:-1], x.shape[-1]])
    # With one matrix of weights, the batches are just more pixels.
    rank = 0 if len(weights.shape) == 2 else len(shape) - 2
    weights = weights.broadcast([*[1] * (rank + 2 - len(weights.shape)), *weights.shape])
    starts = _with_channels(x.pick(range(len(shape) - 1)), numbers(shape)[-1])
    problem = _problem(schedule, op, starts, epilogue, rank, lambda view: view)
    _add_matmul(schedule, op, problem, x.pick([-1]), weights.pick([*range(rank), -1, -2]))


@schedules(ConvOp, MatmulOp)
def _product(schedule: Schedule, op: ConvOp | MatmulOp) -> None:
    emit = (
        partial(_conv, schedule, op) if isinstance(op, ConvOp) else partial(_matmul, schedule, op)
    )
    schedule.awaiting_epilogue[op.result] = emit
    if not schedule.feeds_epilogue(op.result):
        schedule.finish(op.result)
