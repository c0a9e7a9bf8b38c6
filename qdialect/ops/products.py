"""Sums of products: convolution, matmul and fully connected."""

import math
from abc import ABC
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from xdsl.dialects.builtin import IntegerAttr, StringAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import opt_operand_def, opt_prop_def, prop_def, traits_def

from qdialect.builder import Input, Operand, Tensor, emit
from qdialect.ir import dtypes
from qdialect.ir.accumulator import Accumulator, AccumulatorAttr
from qdialect.ir.attributes import check_known
from qdialect.ir.constants import constant_of
from qdialect.ir.dtypes import F32, F64, HALVES, I32, I64, INTEGERS, Array, DType, widened
from qdialect.ir.errors import require
from qdialect.ir.extents import Extent
from qdialect.ir.interval import Interval
from qdialect.ir.registry import PROFILES
from qdialect.ir.types import (
    Shape,
    dtype_of,
    format_shape,
    quantization_of,
    shape_of,
    static,
)
from qdialect.ops.base import ResultType
from qdialect.ops.constraints import (
    ANY_TENSOR,
    scaled_operand_def,
)
from qdialect.ops.elementwise import broadcast_shape, canonical, check_scales_fit
from qdialect.ops.interfaces import (
    KnownSizes,
    Sizes,
    WidensSmallFloats,
)
from qdialect.ops.movement import pad, reshape, transpose
from qdialect.ops.profiled import ProfiledOp
from qdialect.ops.reductions import reduce_sum
from qdialect.ops.registration import function_of, register_op
from qdialect.ops.sliding import SlidingOp, sliding_properties
from qdialect.ops.summation import matmul_in_order
from qdialect.profiles.grid import Codes

__all__ = ["ConvOp", "FullyConnectedOp", "MatmulOp", "conv", "fully_connected", "matmul"]

MultiplyAdd: TypeAlias = Callable[[Array, Array, Array], Array]
"""Computes `a @ b + bias`."""


def _agree(a: int | None, b: int | None) -> bool:
    return None in (a, b) or a == b


def varying_axes(codes: SSAValue, parameters: Sequence[SSAValue]) -> set[int]:
    """The axes along which the scale or zero point may change, by the type or by `parameters`."""
    rank = len(shape_of(codes.type))
    if (grid := quantization_of(codes.type)) is not None:
        if grid.blocks:
            return set(range(rank))
        return set() if grid.axis is None else {grid.axis}
    varying: set[int] = set()
    for shape in (shape_of(parameter.type) for parameter in parameters):
        first_axis = rank - len(shape)  # A parameter broadcasts, so it aligns at the last axis.
        varying.update(axis for axis, size in enumerate(shape, first_axis) if size != 1)
    return varying


class ProductOp(ProfiledOp, ABC):
    """`bias + sum(x * w)`, from inputs `x`, `w` and optionally a bias for each output channel.

    Plain integers of up to 32 bits sum in i32 or i64, wrapping; the bias has that type. Floats sum
    in f64, where their products are exact. On quantized tensors the codes, less their zero
    points, sum exactly; the bias is plain integers in those units; the profile scales the sum.
    """

    input, input_scale, input_zero_point = scaled_operand_def()
    weights, weights_scale, weights_zero_point = scaled_operand_def()
    bias = opt_operand_def(ANY_TENSOR)
    litert_kernel = opt_prop_def(StringAttr)
    """Present if XNNPACK declines the node of a .tflite file: the kernel that LiteRT runs then."""
    accumulator = opt_prop_def(AccumulatorAttr)
    """For plain integers: the register that takes the products, in the order of the weights."""
    traits = traits_def(WidensSmallFloats())

    def __init__(
        self,
        input: Input,
        weights: Input,
        result_type: ResultType = None,
        *,
        bias: Operand | None = None,
        litert_kernel: str | None = None,
        accumulator: Accumulator | None = None,
        profile: str | None = None,
    ) -> None:
        self.initialize(
            [input, weights, bias],
            result_type,
            litert_kernel=litert_kernel,
            accumulator=accumulator,
            profile=profile,
        )

    def output_shape(self, x: Shape, w: Shape) -> Shape:
        raise NotImplementedError

    def sum_products(self, x: Array, w: Array, bias: Array, multiply_add: MultiplyAdd) -> Array:
        """The result for arrays of one type, by way of a product of matrices."""
        raise NotImplementedError

    def channel_axis(self, rank: int) -> int:
        """The axis of the weights along which the output channels lie."""
        return 0

    def summed_axes(self, rank: int) -> tuple[int, ...]:
        """The axes of the weights that are summed over."""
        return tuple(range(1, rank))

    def depth(self, w: Shape) -> int:
        """The number of products in each sum."""
        return math.prod(static(tuple(w[axis] for axis in self.summed_axes(len(w)))))

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        x, w, *bias = (group[0] for group in self.grouped(shapes)[:-1])
        result = self.output_shape(x, w)
        for given in bias:
            is_per_channel = len(given) == 1 and _agree(given[0], result[-1])
            require(is_per_channel, f"the bias must have shape {format_shape(result[-1:])}")
        return check_scales_fit(self, shapes, result)

    def default_element(self) -> Attribute:
        if self.is_quantized or dtype_of(self.input.type) not in INTEGERS:
            return super().default_element()
        return dtypes.to_type(I32 if self.bias is None else dtype_of(self.bias.type))

    def check_types(self) -> None:
        if self.litert_kernel is not None:
            check_known("kernel", self.litert_kernel.data, ("gemm", "depthwise", "reference"))
        x, w, *bias = (dtype_of(value.type) for value in self.inputs)
        require(
            self.accumulator is None or (x in INTEGERS and not self.is_quantized),
            "an accumulator is for plain integers; on quantized tensors the profile states it",
        )
        if self.is_quantized:
            return self._check_quantized(bias)
        if x in INTEGERS:
            factors = INTEGERS - {I64, dtypes.U64}
            is_valid = {x, w} <= factors and self.dtype in (I32, I64) and bias in ([], [self.dtype])
        else:
            is_valid = x in HALVES | {F32} and {w, *bias, self.dtype} == {x}
        require(
            is_valid,
            "takes floats of one type up to f32, or integers of up to 32 bits with a result and "
            "a bias that are both i32 or both i64",
        )

    def _check_quantized(self, bias: list[DType]) -> None:
        x, w, *others, result = self.real_dtypes()
        require(x and w and result, "the input, the weights and the result must all be quantized")
        require(
            max(dtype_of(v.type).itemsize for v in self.inputs[:2]) <= 2,
            "takes codes of up to 16 bits",
        )
        require(not any(others) and set(bias) <= {I32, I64}, "the bias must be plain i32 or i64")
        for side, (codes, *parameters) in enumerate(self.grouped(self.operands)[:2]):
            allowed = self.scaled_axes(side, len(shape_of(codes.type)))
            require(
                varying_axes(codes, parameters) <= allowed, "a scale must not vary within a sum"
            )

    def scaled_axes(self, side: int, rank: int) -> set[int]:
        """The axes along which the scale of the input (0) or of the weights (1) may vary."""
        return {self.channel_axis(rank)} if side else set()

    def equate_bias(self, known: KnownSizes, channels: Extent) -> None:
        if self.bias is not None:
            known.equate(known.of(self.bias)[0], channels)

    def result_range(self, *operands: Interval) -> Interval | None:
        exact = self.exact_range(*operands)
        if self.accumulator is None:
            return exact
        accumulator = self.accumulator.data
        if accumulator.spill is None:
            return exact if exact and exact.within(accumulator.range) else accumulator.range
        # Saturating moves a part of the sum toward 0, but wrapping can change its sign.
        return exact if accumulator.saturates else None

    def exact_range(self, *operands: Interval) -> Interval | None:
        """Bounds on the exact sum. They also hold for the bias plus any of the products."""
        shape = shape_of(self.weights.type)
        if None in shape:
            return None
        x, w, bias = (*operands, Interval(0, 0))[:3]
        x, depth = x.union(Interval(0, 0)), self.depth(shape)  # Padding adds zeros.
        loose = x * w * Interval(depth, depth) + bias
        ends = self.channel_bounds(x) if loose.signed_bits <= 62 else None
        return loose if ends is None else Interval.of_array(np.stack(ends))

    def channel_bounds(self, x: Interval) -> tuple[Array, Array] | None:
        """Each channel's least and greatest sum, if the weights and the bias are constant."""
        weights = constant_of(self.weights)
        addend = 0 if self.bias is None else constant_of(self.bias)
        if weights is None or addend is None:
            return None
        least, greatest = self.sum_bounds(x, weights)
        return least + addend, greatest + addend

    def sum_bounds(self, x: Interval, weights: Array) -> tuple[Array, Array]:
        """Each channel's least and greatest sum without the bias."""
        # A sum is greatest where the positive weights meet the greatest input, and the negative
        # ones the least. Padding adds zeros.
        axes, wide, x = self.summed_axes(weights.ndim), widened(weights), x.union(Interval(0, 0))
        positive = np.maximum(wide, 0).sum(axes, I64)
        negative = wide.sum(axes, I64) - positive
        return positive * x.low + negative * x.high, positive * x.high + negative * x.low

    def evaluate(self, x: Array, w: Array, bias: Array | None = None) -> Array:
        x, w = widened(x), widened(w)
        if self.dtype == F32:
            addend = np.zeros(()) if bias is None else bias.astype(F64)
            total = self.sum_products(x.astype(F64), w.astype(F64), addend, matmul_in_order)
            return canonical(total.astype(F32))
        if self.accumulator is None:
            return self.exact_sums(x, w, bias).astype(self.dtype)
        addend = np.zeros((), I64) if bias is None else bias.astype(I64)
        multiply_add = self.accumulator.data.multiply_add
        total = self.sum_products(x.astype(I64), w.astype(I64), addend, multiply_add)
        return total.astype(self.dtype)

    def exact_sums(self, x: Array, w: Array, bias: Array | None = None) -> Array:
        """Of integers, in i64, whatever the result type and the accumulator."""
        x, w = widened(x), widened(w)
        # BLAS is far quicker than numpy's integers, and exact while every sum is small enough.
        sizes = (max(-int(a.min(initial=0)), int(a.max(initial=0))) for a in (x, w))
        bound = math.prod(sizes) * self.depth(w.shape)
        working = F32 if bound < 2**24 else F64 if bound < 2**53 else I64
        x, w, zero = x.astype(working), w.astype(working), np.zeros((), working)
        total = self.sum_products(x, w, zero, lambda a, b, _: a @ b).astype(I64)
        return total if bias is None else total + bias

    # What recipes use.

    def accumulate(
        self,
        x: Codes,
        w: Codes,
        bias: Tensor | None = None,
        *,
        accumulator: Accumulator | None = None,
        centered: bool = True,
    ) -> Tensor:
        """The sum: in i32 if that cannot overflow, and otherwise in i64.

        It is exact, unless an `accumulator` is given here or by the profile's parameters. That
        takes the codes less their zero points. Without `centered` it takes the codes themselves,
        and the share of the zero points and the bias are added afterwards.

        Codes that are floats sum as floats do, to an f32.
        """
        accumulator = accumulator or PROFILES[self.profile.data].accumulator
        if {x.dtype, w.dtype} & dtypes.MINIFLOATS:
            addend = [] if bias is None else [bias.to(F32)]
            require(accumulator is None, "an accumulator takes only integer codes")
            return self.on_reals(x.centered(F32), w.centered(F32), *addend)
        bound = self.depth(w.codes.shape) << (x.bits + w.bits)
        if bias is not None:
            known = bias.constant
            bound += 2**31 if known is None else int(np.abs(known.astype(F64)).max(initial=0))
        # What overflow does to the codes themselves comes on top of the centered sum.
        dtype = I32 if bound < (2**31 if centered else 2**29) else I64
        addend = [] if bias is None else [bias.to(dtype)]
        options: dict[str, Any] = {"to": dtype, "profile": None, "accumulator": accumulator}
        if centered or accumulator is None:
            return self.on_inputs(x.centered(), w.centered(), *addend, **options)
        padded, changes = self.padded(x)
        total = self.on_inputs(padded, w.codes, **options, **changes)
        # sum(x' * w') is sum(x * w) - sum(x * z_w) - z_x * sum(w').
        if w.zero_point.constant is None or w.zero_point.constant.any():
            zero_points = (w.codes & 0) | w.zero_point  # It has the shape of the weights.
            total -= self.on_inputs(padded, zero_points, to=dtype, profile=None, **changes)
        axes = self.summed_axes(len(w.codes.shape))
        sums = reduce_sum(w.centered(), axes, keep_axes=True, to=dtype)
        total -= x.zero_point.to(dtype) * self.by_channel(sums)
        return sum(addend, total)

    def padded(self, x: Codes) -> tuple[Tensor, dict[str, Any]]:
        """The codes with the zero point as their padding, and the properties that then change."""
        return x.codes, {}

    def by_channel(self, values: Tensor) -> Tensor:
        """A value for each output channel of the weights, to broadcast against the result."""
        return reshape(values, [-1]) if values.shape else values

    def channel_scales(self, w: Codes) -> Tensor:
        """The scales of the weights, arranged to broadcast against the result."""
        return self.by_channel(w.scale)


@register_op
class ConvOp(ProductOp, SlidingOp):
    """`bias[o] + sum(x[n, p * stride + k * dilation..., c] * w[o, k..., c])`, with zero padding.

    With `groups`, the channels of the input and of the result split into that many equal parts,
    and each part of the result reads its own. A depthwise convolution has a group for each input
    channel. See `q.matmul` for the types.
    """

    name = "q.conv"
    groups = prop_def(IntegerAttr, default_value=IntegerAttr(1, 64))

    def __init__(
        self,
        input: Input,
        weights: Input,
        result_type: ResultType = None,
        *,
        bias: Operand | None = None,
        strides: Sequence[int] | None = None,
        dilations: Sequence[int] | None = None,
        padding: Sequence[int] | None = None,
        groups: int = 1,
        litert_kernel: str | None = None,
        accumulator: Accumulator | None = None,
        profile: str | None = None,
    ) -> None:
        self.initialize(
            [input, weights, bias],
            result_type,
            groups=groups,
            litert_kernel=litert_kernel,
            accumulator=accumulator,
            profile=profile,
            **sliding_properties(strides, dilations, padding),
        )

    def output_shape(self, x: Shape, w: Shape) -> Shape:
        groups = self.groups.value.data
        require(len(w) == len(x) > 2, "the input and the weights must have one rank, from 3")
        outputs, *window, inputs = static(w)
        require(
            0 < groups <= max(outputs, 1)
            and outputs % groups == 0
            and _agree(x[-1], groups * inputs),
            f"weights {format_shape(w)} in {groups} groups do not fit an input {format_shape(x)}",
        )
        return (*self.positions(x, tuple(window)), outputs)

    def sum_products(self, x: Array, w: Array, bias: Array, multiply_add: MultiplyAdd) -> Array:
        groups, (outputs, *window, inputs) = self.groups.value.data, w.shape
        windows = self.windows_of(x, window)
        places, taps = windows.shape[: x.ndim - 1], math.prod(window)
        if inputs == 1 and outputs == groups and self.accumulator is None:
            total = np.zeros((*places, outputs), x.dtype)
            for tap in np.ndindex(*window):
                total += windows[(..., *tap, slice(None))] * w[(slice(None), *tap, 0)]
            return np.asarray(total + bias)
        patches = windows.reshape(math.prod(places), taps, groups, inputs).transpose(2, 0, 1, 3)
        rows = patches.reshape(groups, math.prod(places), taps * inputs)
        columns = w.reshape(groups, outputs // groups, taps * inputs).mT
        addend = np.broadcast_to(bias, outputs).reshape(groups, 1, outputs // groups)
        return np.moveaxis(multiply_add(rows, columns, addend), 0, 1).reshape(*places, outputs)

    def padded(self, x: Codes) -> tuple[Tensor, dict[str, Any]]:
        return pad(x.codes, *self.paddings, reshape(x.zero_point, [])), {"padding": None}

    def result_sizes(self, known: KnownSizes) -> Sizes:
        x, w = known.of(self.input), known.of(self.weights)
        sizes = self.sizes_with_open_batch(known)
        known.equate(x[-1], self.groups.value.data * w[-1])
        self.equate_bias(known, w[0])
        return sizes


@register_op
class MatmulOp(ProductOp):
    """`bias[n] + sum(x[..., m, k] * w[..., k, n])`; the leading axes broadcast.

    Plain integers sum in i32 or i64, wrapping. Floats sum in f64, by rising `k`, and the bias comes
    last. Quantized codes sum exactly, with a plain integer bias in units of the product of their
    scales; the profile scales the sum.

    With an [`accumulator`](hardware.md#accumulators), plain integers sum as that register does, in
    the order of the weights' elements. Its own steps wrap in i64.
    """

    name = "q.matmul"

    def output_shape(self, x: Shape, w: Shape) -> Shape:
        require(
            min(len(x), len(w)) >= 2 and _agree(x[-1], w[-2]),
            f"cannot multiply matrices of shapes {format_shape(x)} and {format_shape(w)}",
        )
        declared = [shape_of(value.type)[:-2] for value in self.inputs[:2]]
        return (*broadcast_shape(declared, [x[:-2], w[:-2]]), x[-2], w[-1])

    def summed_axes(self, rank: int) -> tuple[int, ...]:
        return (rank - 2,)

    def scaled_axes(self, side: int, rank: int) -> set[int]:
        return set(range(rank)) - {rank - 1 - side}

    def channel_axis(self, rank: int) -> int:
        return rank - 1

    def by_channel(self, values: Tensor) -> Tensor:
        return values

    def sum_products(self, x: Array, w: Array, bias: Array, multiply_add: MultiplyAdd) -> Array:
        return multiply_add(x, w, bias)

    def result_sizes(self, known: KnownSizes) -> Sizes:
        x, w = known.of(self.input), known.of(self.weights)
        known.equate(x[-1], w[-2])
        self.equate_bias(known, w[-1])
        return (*known.broadcast([self.input, self.weights], but_last=2), x[-2], w[-1])


@register_op
class FullyConnectedOp(ProductOp):
    """`bias[n] + sum(x[..., m, k] * w[n, k])`. Some runtimes round it unlike a matmul."""

    name = "q.fully_connected"

    @property
    def is_primitive(self) -> bool:
        return False

    def output_shape(self, x: Shape, w: Shape) -> Shape:
        require(
            len(x) >= 2 == len(w) and _agree(x[-1], w[1]),
            f"weights {format_shape(w)} do not fit an input {format_shape(x)}",
        )
        return (*x[:-1], w[0])

    def formula(self, x: Tensor, w: Tensor, *bias: Tensor) -> Tensor:
        inputs = [x, transpose(w), *bias]
        return emit(MatmulOp.of(inputs, self.dtype, accumulator=self.accumulator))


matmul = function_of(MatmulOp)
fully_connected = function_of(FullyConnectedOp)


def conv(
    x: Input,
    weights: Input,
    bias: Operand | None = None,
    *,
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
    padding: Sequence[int] | None = None,
    groups: int = 1,
    to: ResultType = None,
    profile: str | None = None,
) -> Tensor:
    """Builds `q.conv` on `x[batch, ..., channels]` and `weights[outputs, ..., channels / groups]`.

    `padding` has the amounts before each middle axis, then those after.
    """
    window = sliding_properties(strides, dilations, padding)
    return emit(ConvOp(x, weights, to, bias=bias, groups=groups, profile=profile, **window))
