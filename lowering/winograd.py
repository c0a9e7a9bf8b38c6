"""A 3x3 integer convolution with 16 products for each 2x2 results, where the plain sum takes 36.

This is Winograd's F(2x2, 3x3). Its weights have halves, so they are doubled along each axis and the
sums shifted right by 2; that is exact while four times a sum fits 32 bits. The transformed operands
need 16 bits, so it pays only on targets whose dot product takes 16 bits anyway.
"""

from collections.abc import Callable, Sequence
from itertools import product
from math import prod

import numpy as np
from xdsl.ir import Block, Region

from qdialect import q
from qdialect.builder import Tensor, building, insert, placed
from qdialect.dtypes import I8, I16
from qdialect.lowering.dots import byte_input, has_dot
from qdialect.lowering.targets import Target
from qdialect.ops.fused import FusedOp, YieldOp
from qdialect.ops.products import ConvOp
from qdialect.passes.interval import Interval
from qdialect.types import shape_of, static, tensor

_WEIGHTS = np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]], np.int16)
_LEAST_CHANNELS, _LEAST_SIZE = 64, 6
"""With fewer, the transforms take as long as the products that they save."""
_LEAST_PRODUCTS = 1 << 24
"""The transformed tensors take some 20 times the room of the input: not worth it for less."""


def suits(op: ConvOp, w: Tensor, target: Target) -> bool:
    """For an input of bytes."""
    return (
        byte_input(target) is None
        and has_dot(target, I16, I16)
        and w.shape[1:-1] == (3, 3)
        and (w.dtype, op.groups.value.data) == (I8, 1)
        and {*op.steps, *op.spacings} == {1}
        and min(static((w.shape[0], w.shape[-1]))) >= _LEAST_CHANNELS
        and min(static(shape_of(op.result.type))[1:-1]) >= _LEAST_SIZE
        and prod(static(shape_of(op.result.type))) * op.depth(w.shape) >= _LEAST_PRODUCTS
        and static(w.shape)[-1] * 9 * 255 * 128 * 4 < 2**31
    )


def _spread(d: Sequence[Tensor]) -> list[Tensor]:
    return [d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]]


def _gather(m: Sequence[Tensor]) -> list[Tensor]:
    return [m[0] + m[1] + m[2], m[1] - m[2] - m[3]]


def _on_both_axes(
    step: Callable[[Sequence[Tensor]], list[Tensor]], square: Sequence[Tensor]
) -> list[Tensor]:
    columns = [step(square[column::4]) for column in range(4)]
    return [value for row in zip(*columns) for value in step(row)]


def _in_one_loop(
    function: Callable[[list[Tensor]], list[Tensor]], inputs: Sequence[Tensor]
) -> list[Tensor]:
    body = Block(arg_types=[tensor((), x.element) for x in inputs])
    with building(body.add_op):
        results = function([Tensor(argument) for argument in body.args])
    body.add_op(YieldOp.create(operands=[result.value for result in results]))
    types = [tensor(inputs[0].shape, result.element) for result in results]
    op = FusedOp.create(
        operands=[placed(x) for x in inputs], result_types=types, regions=[Region(body)]
    )
    insert(op)
    return [Tensor(result) for result in op.results]


def convolve(op: ConvOp, x: Tensor, w: Tensor, bias: Tensor, fill: int, sums: Interval) -> Tensor:
    batch, height, width, outputs = static(shape_of(op.result.type))
    rows, columns, (before, after) = -(-height // 2), -(-width // 2), op.margins
    padded = q.pad(x, before, np.add(after, (0, height % 2, width % 2, 0)).tolist(), fill)
    corners = product(range(4), repeat=2)
    patches = [padded[:, i : i + 2 * rows - 1 : 2, j : j + 2 * columns - 1 : 2] for i, j in corners]
    spread = _in_one_loop(lambda d: _on_both_axes(_spread, [x.to(I16) for x in d]), patches)
    stacked = q.concatenate([q.reshape(v, [1, batch * rows * columns, -1]) for v in spread])
    assert w.constant is not None
    weights = np.einsum(
        "ih,ohwc,jw->ijco", _WEIGHTS, w.constant.astype(I16), _WEIGHTS, optimize=True
    )
    products = q.matmul(stacked, weights.reshape(16, -1, outputs))
    planes = [
        q.reshape(products[i : i + 1], [batch, rows, 1, columns, 1, outputs]) for i in range(16)
    ]
    y = _in_one_loop(lambda m: [total >> 2 for total in _on_both_axes(_gather, m)], planes)
    whole = q.concatenate([q.concatenate(y[:2], 4), q.concatenate(y[2:], 4)], 2)
    total = q.reshape(whole, [batch, 2 * rows, 2 * columns, outputs])[:, :height, :width] + bias
    # This changes no value, but tells later passes the range, which the transforms hide.
    return q.clamp(total, sums.low, sums.high)
