"""Restates codes whose scales are negative or zero, as a type holds only positive ones.

A symmetric quantizer may divide each block of weights by the one of the greatest magnitude, sign
and all. A block of zeros then gets the scale 0.
"""

from dataclasses import replace

import numpy as np

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends import allowance
from qdialect.frontends.onnx.folding import folded
from qdialect.frontends.onnx.scales import Parameters
from qdialect.ir import dtypes
from qdialect.ir.dtypes import Array, widened
from qdialect.ir.types import QuantizedType


def with_positive_scales(codes: Tensor, given: Parameters) -> tuple[Tensor, Parameters]:
    """Codes and parameters for the same real numbers, if the parameters are constants.

    As `~code - ~zero_point` is `zero_point - code`, flipping the bits of both undoes a negative
    scale. Constant codes with the scale 0 become the zero point, with the scale 1.
    """
    if given.scale.constant is None or given.scale.dtype not in dtypes.FLOATS:
        return codes, given
    scales = widened(given.scale.constant)
    is_negative, is_zero = scales < 0, (scales == 0) & (codes.constant is not None)
    if not (is_negative | is_zero).any():
        return codes, given
    magnitudes = q.constant(np.where(is_zero, 1, np.abs(scales)), given.scale.dtype)
    positive = replace(given, scale=magnitudes)
    if not isinstance(element := positive.target(codes.dtype, codes.shape), QuantizedType):
        return codes, given
    grid = element.data
    grid.check_fits(codes.shape)

    def spread(values: Array) -> Tensor:
        arranged = grid.spread(values, codes.shape)
        allowance.spend(arranged.nbytes)
        return q.constant(arranged)

    all_bits = sum(dtypes.limits(codes.dtype))  # -1, or the greatest unsigned value
    flips = np.where(is_negative, all_bits, 0).astype(codes.dtype)
    zero_points = np.asarray(widened(grid.zero_point) ^ widened(flips)).astype(codes.dtype)
    codes = folded(codes ^ spread(flips))
    if is_zero.any():
        codes = folded(q.select(spread(is_zero), spread(zero_points), codes))
    return codes, replace(positive, zero_point=q.constant(zero_points))
