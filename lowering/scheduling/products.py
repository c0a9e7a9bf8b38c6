"""Convolutions and matmuls: which kernel, on which views, with which packing of the weights."""

from dataclasses import replace
from functools import partial
from math import prod

import numpy as np

from qdialect.lowering.kernels import depthwise, matmul, winograd
from qdialect.lowering.kernels.dots import choose_dot
from qdialect.lowering.kernels.tiles import Epilogue, Problem
from qdialect.lowering.qk.views import View, merge_axes, numbers
from qdialect.lowering.scheduling.packing import Packing
from qdialect.lowering.scheduling.schedule import Schedule, constant_view, schedules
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


def _problem(schedule: Schedule, op: ProductOp, x: View, epilogue: Epilogue) -> Problem:
    """With the axes of the result, and no batches. `x` lacks the axis of the channels."""
    shape, sums = schedule.shape(op.result), schedule.ranges.get(op.result)
    dot = choose_dot(schedule.target, x.dtype, schedule.views[op.operands[1]].dtype, op.dtype, sums)
    bias = schedule.views[op.operands[2]].broadcast(shape) if op.operands[2:] else None
    epilogue = epilogue.with_views([view.broadcast(shape) for view in epilogue.views])
    return Problem(_with_channels(x, numbers(shape)[-1]), bias, epilogue, 0, dot, op.dtype, sums)


def _by_group(problem: Problem, groups: int, inputs: int) -> Problem:
    """With a batch for each group, which reads `inputs` channels."""
    channels = problem.channels // groups

    def split(view: View, step: int | None = None) -> View:
        step = numbers(view.strides)[-1] * channels if step is None else step
        return replace(
            view, shape=(groups, *view.shape[:-1], channels), strides=(step, *view.strides)
        )

    epilogue = problem.epilogue.with_views(list(map(split, problem.epilogue.views)))
    x, bias = split(problem.x, inputs), problem.bias and split(problem.bias)
    return replace(problem, x=x, bias=bias, epilogue=epilogue, batch_rank=1)


def _tile_and_pack(
    schedule: Schedule, op: ProductOp, problem: Problem, weights: View, width: int, depth: int
) -> tuple[View, int, int]:
    """Packs [batches..., channels, taps...] for the best tile over `width` sums of `depth` terms.

    Also returns that tile's rows and vectors.
    """
    dot, rank = problem.dot, problem.batch_rank
    batches, (channels, *runs, run) = numbers(weights.shape)[:rank], numbers(weights.shape)[rank:]
    lanes = matmul.vector_lanes(schedule.target, dot, channels)
    vectors, steps = -(-channels // lanes), -(-run // dot.group)
    rows, columns = matmul.choose_tile(schedule.target, dot, width, vectors, depth // dot.group)
    last = rank + len(runs) + 3
    packing = Packing(
        padded=[*batches, vectors * lanes, *runs, steps * dot.group],
        split=[*batches, vectors, lanes, *runs, steps, dot.group],
        permutation=[*range(rank + 1), *range(rank + 2, last), rank + 1, last],
        shape=[*batches, vectors, *runs, steps, lanes * dot.group],
        dtype=weights.dtype if rows <= _FEW_ROWS else dot.w,
    )
    packed = packing.apply(schedule, weights, op)
    return packed.broadcast([*problem.x.shape[:rank], *packed.shape[rank:]]), rows, columns


def _add_matmul(
    schedule: Schedule, op: ProductOp, problem: Problem, taps: View, weights: View
) -> None:
    """`weights` is [batches..., channels, taps...], with its taps as `taps` has them."""
    problem, depth = problem.with_pixels_merged(), prod(numbers(taps.shape))
    packed = _tile_and_pack(schedule, op, problem, weights, problem.pixels[-1], depth)
    macs = prod(numbers(problem.x.shape)) * depth
    with schedule.kernel(op.name[2:], op, 2 * macs // problem.dot.group, macs=macs) as kernel:
        matmul.emit_matmul(kernel, problem, taps, *packed)


def _add_winograd(schedule: Schedule, op: ConvOp, problem: Problem, weights: View) -> None:
    assert weights.constant is not None
    spread, inputs = (
        constant_view(winograd.transformed(weights.constant)),
        numbers(weights.shape)[-1],
    )
    packed = _tile_and_pack(schedule, op, problem, spread, winograd.patch_count(problem), inputs)
    macs = prod(numbers(problem.x.shape)) * 9 * inputs
    with schedule.kernel("winograd", op, macs // 2, macs=macs) as kernel:
        winograd.emit_winograd(kernel, problem, *packed)


def _add_depthwise(
    schedule: Schedule, op: ConvOp, problem: Problem, taps: View, weights: View
) -> None:
    problem = problem.with_pixels_merged()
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
    problem = _problem(schedule, op, windows.pick(range(rank + 1)), epilogue)
    is_plain = window == [3, 3] and {groups, *op.steps, *op.spacings} == {1}
    if has_own_kernel:
        _add_depthwise(schedule, op, problem, windows.pick(range(rank + 1, 2 * rank + 1)), weights)
    elif is_plain and winograd.suits(problem, weights):
        _add_winograd(schedule, op, problem, weights)
    else:
        summed = windows.pick(range(rank + 1, 2 * rank + 2))
        [taps] = merge_axes([replace(summed, shape=(*window, inputs))])
        taps = taps if taps.strides[-1] == 1 else _with_channels(taps, 1, 1)
        grouped = schedule.reshaped(op.operands[1], [groups, outputs // groups, *taps.shape], op)
        _add_matmul(schedule, op, _by_group(problem, groups, inputs), taps, grouped)


def _matmul(schedule: Schedule, op: MatmulOp, epilogue: Epilogue) -> None:
    shape, weights = schedule.shape(op.result), schedule.views[op.operands[1]]
    x = _readable(schedule, op, matmul.STAGED_LANES)
    x = x.broadcast([*shape[:-1], x.shape[-1]])
    # With one matrix of weights, the batches are just more pixels.
    rank = 0 if len(weights.shape) == 2 else len(shape) - 2
    weights = weights.broadcast([*[1] * (rank + 2 - len(weights.shape)), *weights.shape])
    problem = replace(
        _problem(schedule, op, x.pick(range(len(shape) - 1)), epilogue), batch_rank=rank
    )
    _add_matmul(schedule, op, problem, x.pick([-1]), weights.pick([*range(rank), -1, -2]))


@schedules(ConvOp, MatmulOp)
def _product(schedule: Schedule, op: ConvOp | MatmulOp) -> None:
    emit = (
        partial(_conv, schedule, op) if isinstance(op, ConvOp) else partial(_matmul, schedule, op)
    )
    schedule.awaiting_epilogue[op.result] = emit
    if not schedule.feeds_epilogue(op.result):
        schedule.finish(op.result)
