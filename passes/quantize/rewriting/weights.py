"""Scales, zero points and codes for a tensor of weights."""

from dataclasses import dataclass

import numpy as np

from qdialect import q
from qdialect.builder import Tensor
from qdialect.ir.dtypes import F32, F64, Array
from qdialect.ir.errors import Error
from qdialect.passes.quantize.calibration.moments import Moments
from qdialect.passes.quantize.rewriting.gptq import compensated_steps
from qdialect.passes.quantize.scheme.formats import NumberFormat
from qdialect.passes.quantize.scheme.options import Precision


@dataclass(frozen=True)
class Weights:
    """Quantized weights, as a matrix with a row for each output channel."""

    precision: Precision
    codes: Array
    """[channels, depth], in the format's storage type."""
    scales: Array
    """[channels, blocks], or [1, 1] if the tensor has one scale."""
    zero_points: Array
    block_size: int
    """The number of weights in a row that share a scale. The last block may be shorter."""
    shape: tuple[int, ...]
    """That of the tensor."""
    channel_axis: int
    bias_correction: Array | None
    """What to add to each channel, for its mean to be that of the float weights."""

    @property
    def format(self) -> NumberFormat:
        return self.precision.weight_format

    @property
    def suits_integer_product(self) -> bool:
        """Whether a whole sum can be taken on the codes, and scaled afterwards."""
        return self.format.is_integer and self.scales.shape[1] == 1

    @property
    def channels_first(self) -> tuple[int, ...]:
        """The tensor's shape, with the channel axis moved to the front."""
        axis = self.channel_axis
        return self.shape[axis], *self.shape[:axis], *self.shape[axis + 1 :]

    def blocks(self, size: int) -> Array:
        return _in_blocks(self.codes, size)

    def constant(self) -> Tensor:
        """The tensor, with the scales in its type. It must have no blocks."""
        codes = np.moveaxis(self.codes.reshape(self.channels_first), 0, self.channel_axis)
        if not self.precision.per_channel:
            return q.constant(codes, self.format.grid(self.scales[0, 0], self.zero_points[0, 0]))
        grid = self.format.grid(self.scales[:, 0], self.zero_points[:, 0], self.channel_axis)
        return q.constant(codes, grid)


def quantize_weights(
    tensor: Array,
    channel_axis: int,
    precision: Precision,
    moments: Moments | None = None,
    least_scales: Array | float = 0,
) -> Weights:
    """Without `moments`, each weight gets the nearest code. `least_scales` is for each channel."""
    if not np.isfinite(tensor).all():
        raise Error("the weights hold NaN or infinity")
    matrix = np.moveaxis(tensor, channel_axis, 0).reshape(tensor.shape[channel_axis], -1)
    depth, format = matrix.shape[1], precision.weight_format
    block_size = min(int(precision.block_size or depth), depth)
    if precision.per_channel:
        blocks, least = _in_blocks(matrix, block_size), np.reshape(least_scales, (-1, 1))
    else:
        blocks, least = matrix.reshape(1, 1, -1), np.max(least_scales)
    scales, zero_points = _best_grids(blocks, format, least)

    each_scale, each_zero_point = (
        np.broadcast_to(array.repeat(block_size, 1)[:, :depth], matrix.shape)
        for array in (scales, zero_points)
    )
    if moments is not None and precision.weight_rounding == "gptq":
        steps = compensated_steps(matrix, each_scale, each_zero_point, format, moments)
    else:
        steps = format.nearest(matrix.astype(F64) / each_scale, each_zero_point)
    correction = None
    if moments is not None and precision.correct_bias:
        errors = (matrix - steps * each_scale).reshape(len(moments.mean), -1, depth)
        correction = (errors @ moments.mean[:, :, None]).ravel().astype(F32)
    codes = format.stored(steps + each_zero_point)
    return Weights(
        precision, codes, scales, zero_points, block_size, tensor.shape, channel_axis, correction
    )


def _in_blocks(matrix: Array, size: int) -> Array:
    """[channels, blocks, size], with zeros to fill the last block."""
    return np.pad(matrix, [(0, 0), (0, -matrix.shape[1] % size)]).reshape(len(matrix), -1, size)


def _best_grids(blocks: Array, format: NumberFormat, least: Array) -> tuple[Array, Array]:
    """A scale and a zero point for each vector along the last axis."""
    low, high = blocks.min(-1, initial=0), blocks.max(-1, initial=0)
    # Any scale would do for zeros, but runtimes refuse one that is far from the others.
    is_blank = (low == high) & (least == 0)
    high = np.where(is_blank, max(-low.min(), high.max()) or 1, high)
    grids = [format.fit(low * share, high * share, least) for share in _shares_of_range(format)]
    if len(grids) == 1:
        return grids[0]
    errors = [_squared_errors(blocks, format, *grid) for grid in grids]
    best = np.argmin(errors, 0)[None, None]
    scales, zero_points = np.take_along_axis(np.array(grids), best, 0)[0]
    return scales, zero_points


def _shares_of_range(format: NumberFormat) -> Array:
    """With few codes, it pays to clip the largest weights and round the rest more finely."""
    if format.has_power_of_two_scale:
        return 0.5 ** np.arange(5 if format.width < 8 else 2)
    if format.width >= 8:
        return np.ones(1)
    return np.linspace(1, 0.3, 15) if format.width >= 4 else np.linspace(1, 0.1, 19)


def _squared_errors(
    blocks: Array, format: NumberFormat, scales: Array, zero_points: Array
) -> Array:
    steps = blocks / scales[..., None]
    steps -= format.nearest(steps, zero_points[..., None])
    errors: Array = np.square(steps, steps).sum(-1) * np.square(scales, dtype=F64)
    return errors
