"""Operators that resize an image, or trade its pixels for channels or for items of the batch."""

import math
from collections.abc import Sequence

import numpy as np

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends import layers
from qdialect.frontends.tflite import delegation
from qdialect.frontends.tflite.constants import integers_of
from qdialect.frontends.tflite.nodes import Operator, converts
from qdialect.ir import types
from qdialect.ir.dtypes import F32, INTEGERS
from qdialect.ir.errors import Error


@converts("RESIZE_BILINEAR", inputs=2)
def resize_bilinear(op: Operator, x: Tensor, size: Tensor) -> Tensor:
    """Quantized or float32, with each alignment; constant size."""
    corners, half_pixels = op.options["align_corners"], op.options["half_pixel_centers"]
    if corners and half_pixels:
        raise Error("cannot have both align_corners and half_pixel_centers")
    delegation.check_modelled(op)
    alignment = "align_corners" if corners else "half_pixel" if half_pixels else "asymmetric"
    if x.dtype in INTEGERS and not types.quantization_of(x.element):
        x = q.storage_cast(x, types.quantized(x.dtype, 1.0))
    return op.copied(q.resize_bilinear(x, _size(x, size), alignment=alignment, profile=op.profile))


@converts("RESIZE_NEAREST_NEIGHBOR", inputs=2)
def resize_nearest(op: Operator, x: Tensor, size: Tensor) -> Tensor:
    """Any type, with each alignment; constant size."""
    corners = op.options["align_corners"]
    offset = np.float32(0.5 if op.options["half_pixel_centers"] else 0)
    for axis, wanted in reversed(list(enumerate(_size(x, size), 1))):
        given, ends = layers.known_size(x, axis), corners and wanted > 1
        step = np.float32(given - ends) / np.float32(wanted - ends)
        coordinates = (layers.counting(wanted).astype(F32) + offset) * step
        places = np.floor(coordinates.astype(float) + (0.5 if corners else 0)).astype(int)
        x = layers.take(x, places.clip(0, given - 1), axis)
    return op.copied(x)


def _size(x: Tensor, size: Tensor) -> list[int]:
    sizes = integers_of(size, "size")
    if len(x.shape) != 4 or 0 in x.shape[1:3] or len(sizes) != 2 or min(sizes) < 1:
        raise Error("needs an input of 4 axes with some pixels, and a positive height and width")
    return sizes


@converts("SPACE_TO_DEPTH", "DEPTH_TO_SPACE", inputs=1)
def space_and_depth(op: Operator, x: Tensor) -> Tensor:
    """Any type."""
    if len(x.shape) != 4 or (block := op.options["block_size"]) < 1:
        raise Error("needs an input of 4 axes, and a positive block_size")
    batch, (height, width, depth) = x.shape[0], (layers.known_size(x, a) for a in (1, 2, 3))
    if op.name == "SPACE_TO_DEPTH":
        rows, columns = _quotients([height, width], [block, block])
        split, joined = [rows, block, columns, block, depth], [rows, columns, depth * block**2]
    else:
        [channels] = _quotients([depth], [block**2])
        split = [height, width, block, block, channels]
        joined = [height * block, width * block, channels]
    # Either way, the columns of blocks change places with the rows within a block.
    moved = q.transpose(q.reshape(x, [batch, *split]), [0, 1, 3, 2, 4, 5])
    return op.copied(q.reshape(moved, [batch, *joined]))


@converts("SPACE_TO_BATCH_ND", inputs=3)
def space_to_batch(op: Operator, x: Tensor, block_shape: Tensor, paddings: Tensor) -> Tensor:
    """Any type; constant blocks and padding."""
    blocks, before, after = _blocks_and_margins(x, block_shape, paddings)
    rank, (batch, *_), rest = len(blocks), x.shape, x.shape[len(blocks) + 1 :]
    padded = q.pad(op.copied(x), [0, *before, *[0] * len(rest)], [0, *after, *[0] * len(rest)])
    counts = _quotients([layers.known_size(padded, a) for a in range(1, rank + 1)], blocks)
    split = layers.with_axes(padded, 1, rank, *(n for pair in zip(counts, blocks) for n in pair))
    within, across = range(2, 2 * rank + 1, 2), range(1, 2 * rank, 2)
    moved = q.transpose(split, [*within, 0, *across, *range(2 * rank + 1, len(split.shape))])
    return layers.with_axes(moved, 0, rank + 1, batch and batch * math.prod(blocks))


@converts("BATCH_TO_SPACE_ND", inputs=3)
def batch_to_space(op: Operator, x: Tensor, block_shape: Tensor, crops: Tensor) -> Tensor:
    """Any type; constant blocks and crops."""
    blocks, before, after = _blocks_and_margins(x, block_shape, crops)
    rank = len(blocks)
    batch = x.shape[0] and _quotients([x.shape[0]], [math.prod(blocks)])[0]
    split = layers.with_axes(x, 0, 1, *blocks, batch)
    pairs = (axis for i in range(rank) for axis in (rank + 1 + i, i))
    moved = q.transpose(split, [rank, *pairs, *range(2 * rank + 1, len(split.shape))])
    sizes = [layers.known_size(x, axis) * block for axis, block in enumerate(blocks, 1)]
    whole = layers.with_axes(moved, 1, 2 * rank, *sizes)
    for axis, (size, first, last) in enumerate(zip(sizes, before, after), 1):
        if first + last > size:
            raise Error(f"cannot crop {first} and {last} from an axis of size {size}")
        whole = layers.part_along(whole, axis, first, size - last)
    return op.copied(whole)


def _blocks_and_margins(
    x: Tensor, block_shape: Tensor, margins: Tensor
) -> tuple[list[int], list[int], list[int]]:
    blocks, amounts = integers_of(block_shape, "block shape"), integers_of(margins, "margins")
    fits = 0 < len(blocks) < len(x.shape) and len(amounts) == 2 * len(blocks)
    if not fits or min(blocks) < 1 or min(amounts) < 0:
        raise Error("needs a positive block size and two margins for each spatial axis")
    return blocks, amounts[::2], amounts[1::2]


def _quotients(sizes: Sequence[int], blocks: Sequence[int]) -> list[int]:
    for size, block in zip(sizes, blocks):
        if size % block:
            raise Error(f"blocks of {block} do not fill an axis of size {size}")
    return [size // block for size, block in zip(sizes, blocks)]
