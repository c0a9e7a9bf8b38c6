"""Resize. Coordinates are worked out in float32, as ONNX Runtime does."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import reduce
from itertools import product

import numpy as np

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends import allowance
from qdialect.frontends.onnx import open_sizes
from qdialect.frontends.onnx.axes import along, axes_of, filled_up, widened
from qdialect.frontends.onnx.folding import numbers_of, worked_out
from qdialect.frontends.onnx.indexing import taken
from qdialect.frontends.onnx.nodes import Operator, converts
from qdialect.frontends.onnx.size_tensors import sizes_in
from qdialect.frontends.onnx.windows import channels_first, channels_last
from qdialect.ir import limits
from qdialect.ir.dtypes import F32, F64, I32, INTEGERS
from qdialect.ir.errors import Error
from qdialect.ir.extents import Extent
from qdialect.ops.formulas.sampling import interpolate
from qdialect.profiles.fusion import source_of

_TRANSFORMS = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "tf_half_pixel_for_nn",
    "align_corners",
    "asymmetric",
    "tf_crop_and_resize",
)
_NEARLY_TIED = 1e-6
"""A coordinate this close to a half is a tie that float32 has missed."""
_ROUNDINGS: dict[str, Callable[[Tensor], Tensor]] = {
    "round_prefer_floor": lambda c: -q.cast(_NEARLY_TIED - c.to(F64), I32, rounding="half_up"),
    "round_prefer_ceil": lambda c: q.cast(_NEARLY_TIED + c.to(F64), I32, rounding="half_up"),
    "floor": lambda c: q.floor(c).to(I32),
    "ceil": lambda c: q.ceil(c).to(I32),
}
_WEIGHT_BITS = 10
"""Of the fixed-point weights with which ONNX Runtime blends bytes whose channels are last."""


@dataclass(frozen=True)
class _Axis:
    """How one axis is resized."""

    position: int
    given: Extent
    wanted: Extent
    scale: Tensor
    coordinates: Tensor
    """Of each result within the input."""

    @property
    def last(self) -> Tensor:
        return worked_out(open_sizes.value_of(self.given - 1).to(I32))

    def clamped(self, places: Tensor) -> Tensor:
        return worked_out(q.clamp(places, 0, self.last.to(places.dtype)))

    def at(self, x: Tensor, places: Tensor) -> Tensor:
        """A place beyond an end reads that end."""
        return taken(x, self.clamped(places), self.position)

    def spread(self, values: Tensor, x: Tensor) -> Tensor:
        return along(worked_out(values), self.position, len(x.shape))


@converts("Resize", inputs=1, optional=3)
def resize(op: Operator, x: Tensor, *rest: Tensor | None) -> Tensor:
    # Opset 10 has only scales, and one rule for coordinates.
    given = [y if y is None or 0 not in y.shape else None for y in rest]
    roi, scales, sizes = filled_up([None, *given] if op.opset < 11 else given, 3)
    transform = op.choice("coordinate_transformation_mode", *_TRANSFORMS)
    transform = "asymmetric" if op.opset < 11 else transform
    axes = _resized_axes(op, x, transform, roi, scales, sizes)
    positions, rank = [axis.position for axis in axes], len(x.shape)
    has_channels_first = rank > 2 and min(positions, default=0) > 1
    is_dequantized = source_of(x.value) is not None
    if has_channels_first:
        x, axes = channels_last(x), [replace(a, position=a.position - 1) for a in axes]
    is_fixed_point = x.dtype.itemsize == 1 and rank == 4 and 1 in positions
    result = _sampled(op, x, axes, is_dequantized, is_fixed_point)

    outside = op.attribute("extrapolation_value", "FLOAT", 0.0)
    for axis in axes if transform == "tf_crop_and_resize" else ():
        is_inside = axis.coordinates == axis.clamped(axis.coordinates)
        result = q.select(axis.spread(is_inside, x), result, q.constant(outside, F32).to(x.dtype))
    return channels_first(result) if has_channels_first else result


def _real(size: Extent) -> Tensor:
    return worked_out(open_sizes.value_of(size).to(F32))


def _resized_axes(
    op: Operator,
    x: Tensor,
    transform: str,
    roi: Tensor | None,
    scales: Tensor | None,
    sizes: Tensor | None,
) -> list[_Axis]:
    """Those that change, from the first."""
    positions = axes_of(op.attribute("axes", "INTS") or range(len(x.shape)), len(x.shape))
    given = [open_sizes.size_of(x, position) for position in positions]
    wanted, factors = _sizes_and_scales(op, given, scales, sizes)
    if transform != "tf_crop_and_resize":
        roi = None
    elif roi is None or roi.shape != (2 * len(positions),):
        raise Error("needs a start and an end of the region for each axis")
    axes = []
    for i, (position, old, new, scale) in enumerate(zip(positions, given, wanted, factors)):
        ends = (
            []
            if roi is None
            else [worked_out(roi[i + k : i + k + 1].to(F32)) for k in (0, len(given))]
        )
        is_whole = all(end.constant == k for k, end in enumerate(ends))
        if not (old == new and scale.constant == 1 and is_whole):
            coordinates = worked_out(_coordinates(transform, old, new, scale, *ends))
            axes.append(_Axis(position, old, new, scale, coordinates))
    return sorted(axes, key=lambda axis: axis.position)


def _sizes_and_scales(
    op: Operator, given: Sequence[Extent], scales: Tensor | None, sizes: Tensor | None
) -> tuple[list[Extent], list[Tensor]]:
    policy = op.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
    stated = scales if sizes is None else sizes
    if stated is None or (scales is None) == (sizes is None) or stated.shape != (len(given),):
        raise Error(f"needs either a scale or a size for each of {len(given)} axes")
    if sizes is None:
        factors = numbers_of(stated, "scales")
        wanted = list(map(_scaled, given, factors))
        return wanted, [q.constant(factor, F32) for factor in factors]
    wanted = sizes_in(sizes, "sizes")
    if any(isinstance(size, int) and size < 0 for size in wanted):
        raise Error("a size cannot be negative")
    ratios = [
        q.constant(1, F32) if old == new else worked_out(_real(new) / _real(old))
        for old, new in zip(given, wanted)
    ]
    if policy == "stretch":
        return wanted, ratios
    common = worked_out(reduce(q.min if policy == "not_larger" else q.max, ratios))
    [factor] = numbers_of(common, f"sizes for {policy}")
    return [_scaled(size, factor, 0.5) for size in given], [common] * len(given)


def _scaled(size: Extent, scale: float, rounding: float = 0) -> Extent:
    if not 0 < scale <= limits.MAX_ELEMENTS:
        raise Error(f"a scale cannot be {scale}")
    if isinstance(size, int):
        return int(float(np.float32(size) * np.float32(scale)) + rounding)
    ratio = Fraction(scale)
    if ratio.denominator > 256 or rounding:
        raise Error(f"cannot scale a `?` size by {scale}; give the input shapes")
    return size * ratio.numerator // ratio.denominator


def _coordinates(
    transform: str, given: Extent, wanted: Extent, scale: Tensor, *region: Tensor
) -> Tensor:
    places, old, new = open_sizes.counting(wanted).to(F32), _real(given), _real(wanted)
    centered = (places + 0.5) / scale
    match transform:
        case "half_pixel":
            return centered - 0.5
        case "half_pixel_symmetric":
            offset = (old / 2 * (1 - new / (scale * old))).to(F64)
            return (offset + (places.to(F64) + 0.5) / scale.to(F64) - 0.5).to(F32)
        case "pytorch_half_pixel":
            return q.select(new > 1, centered - 0.5, 0)
        case "tf_half_pixel_for_nn":
            return centered
        case "align_corners":
            return q.select(new > 1, places * (old - 1) / (new - 1), 0)
        case "asymmetric":
            return places / scale
    start, end = region
    spaced = start * (old - 1) + places * (end - start) * (old - 1) / (new - 1)
    return q.select(new > 1, spaced, 0.5 * (start + end) * (old - 1))


def _sampled(
    op: Operator, x: Tensor, axes: Sequence[_Axis], is_dequantized: bool, is_fixed_point: bool
) -> Tensor:
    mode = op.choice("mode", "nearest", "linear", "cubic")
    rounding = op.choice("nearest_mode", *_ROUNDINGS)
    a = op.attribute("cubic_coeff_a", "FLOAT", -0.75)
    antialias, only_inside = (op.attribute(n, "INT") for n in ("antialias", "exclude_outside"))
    if mode == "nearest":
        for axis in reversed(axes):
            if op.opset < 11:
                rounding = "ceil" if numbers_of(axis.scale, "scales") < [1] else "floor"
            x = axis.at(x, _ROUNDINGS[rounding](axis.coordinates))
        return x
    is_plain_linear = mode == "linear" and not antialias
    if is_plain_linear and axes and len(axes) <= 3 and (x.dtype in INTEGERS or is_dequantized):
        return _blended_corners(x, axes, is_fixed_point)

    def cubic(distance: Tensor) -> Tensor:
        near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
        far = ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a
        return q.select(distance <= 1, near, q.select(distance < 2, far, 0))

    result = x.to(F32) if x.dtype in INTEGERS else widened(x)
    for axis in reversed(axes):
        if is_plain_linear:
            result = _blended_pairs(result, axis)
        else:
            shrink = min(*numbers_of(axis.scale, "scales of an antialias"), 1) if antialias else 1
            kernel, reach = (cubic, 2) if mode == "cubic" else (lambda d: q.relu(1 - d), 1)
            result = _filtered(result, axis, kernel, reach, shrink, only_inside)
    return q.cast(result, x.dtype, rounding="half_even" if x.dtype in INTEGERS else None)


def _blended_pairs(x: Tensor, axis: _Axis) -> Tensor:
    def blend(first: Tensor, second: Tensor, fraction: Tensor) -> Tensor:
        return first + (second - first) * fraction

    floor = q.floor(axis.coordinates)
    lower, fractions = worked_out(floor.to(I32)), worked_out((axis.coordinates - floor).to(x.dtype))
    is_known = x.shape[axis.position] and axis.wanted != 0
    if is_known and lower.constant is not None and fractions.constant is not None:
        return interpolate(x, axis.position, lower.constant.astype(int), fractions.constant, blend)
    return blend(axis.at(x, lower), axis.at(x, lower + 1), axis.spread(fractions, x))


def _filtered(
    x: Tensor,
    axis: _Axis,
    kernel: Callable[[Tensor], Tensor],
    reach: int,
    shrink: float,
    only_inside: bool,
) -> Tensor:
    """A sum of neighbours, each weighted by the `kernel` of its distance times `shrink`."""
    count = math.ceil(reach / max(shrink, 1 / limits.MAX_ELEMENTS))
    allowance.spend(32 * allowance.OPERATOR_BYTES * count)
    floor = worked_out(q.floor(axis.coordinates))
    places = [worked_out(floor + offset) for offset in range(1 - count, count + 1)]
    weights = [worked_out(kernel(abs(place - axis.coordinates) * shrink)) for place in places]
    if only_inside:
        weights = [q.select(axis.clamped(p) == p, w, 0) for p, w in zip(places, weights)]
    total = reduce(lambda a, b: worked_out(a + b), weights)
    terms = (
        axis.at(x, place.to(I32)) * axis.spread((weight / total).to(x.dtype), x)
        for place, weight in zip(places, weights)
    )
    return reduce(q.add, terms)


def _blended_corners(x: Tensor, axes: Sequence[_Axis], is_fixed_point: bool) -> Tensor:
    """Linear resizing in ONNX Runtime's steps, as codes often land on ties. Integers are cut."""
    dtype = I32 if is_fixed_point else F32 if x.dtype in INTEGERS else widened(x).dtype
    one = 1 << _WEIGHT_BITS if is_fixed_point else 1
    if len(x.shape) == 4 and len(axes) == 1 and axes[0].position in (1, 2):
        # An axis of an image that keeps its size still adds terms, and so roundings.
        size = open_sizes.size_of(x, other := 3 - axes[0].position)
        kept = _Axis(other, size, size, _real(1), worked_out(open_sizes.counting(size).to(F32)))
        axes = sorted([*axes, kept], key=lambda axis: axis.position)
    sides = []
    for axis in axes:
        coordinates = axis.clamped(axis.coordinates)
        lower = worked_out(coordinates.to(I32))
        upper = axis.clamped(lower + 1)
        distances = (abs((coordinates * one).to(dtype) - p.to(dtype) * one) for p in (upper, lower))
        weights = (q.select(lower == upper, one / 2, distance) for distance in distances)
        sides.append([(axis, p, axis.spread(w, x)) for p, w in zip((lower, upper), weights)])
    terms = []
    for corner in product(*sides):
        picked = x
        for axis, places, _ in corner:
            picked = axis.at(picked, places)
        terms.append(reduce(q.mul, [weight for *_, weight in corner][::-1]) * picked.to(dtype))
    total = reduce(q.add, terms)
    return (total / one ** len(axes) if is_fixed_point else total).to(x.dtype)
