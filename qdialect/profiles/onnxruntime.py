"""ONNX Runtime 1.32's kernels for codes on x86-64 with FMA.

QLinearConv, QLinearMatMul, QGemm, QLinearConcat and QLinearLeakyRelu have the steps of `onnx`, as
have the ops that it leaves in float and rounds correctly.
"""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from qdialect import q
from qdialect.builder import Tensor
from qdialect.ir.dtypes import F32, F64, I8, I32, U8
from qdialect.ir.types import Shape, shape_of, static
from qdialect.ops.normalization import SoftmaxOp
from qdialect.ops.pooling import AveragePoolOp
from qdialect.ops.products import ConvOp, ProductOp
from qdialect.ops.profiled import ProfiledOp
from qdialect.ops.reductions import MeanOp
from qdialect.profiles.byte_pairs import saturates_pairs, sum_in_pairs
from qdialect.profiles.fusion import declare_fusion
from qdialect.profiles.grid import Codes, Grid, are_bytes
from qdialect.profiles.onnx import quantize, scaled_sum
from qdialect.profiles.onnxruntime_fusion import OnnxRuntimeFusion
from qdialect.profiles.ordered import MAX_TERMS, sum_in_order, window_sums_in_order
from qdialect.profiles.profile import register_profile

ONNXRUNTIME = register_profile("onnxruntime", inherits="onnx", parameters={"vnni": True})
ONNXRUNTIME.share("onnx", "q.quantize", "q.clamp", "q.max_pool", "q.relu", "q.leaky_relu")
ONNXRUNTIME.share("onnx", "q.conv", "q.matmul", "q.fully_connected")
ONNXRUNTIME.share("onnx", "q.add", "q.sub", "q.mul", "q.div", "q.min", "q.max", "q.neg", "q.abs")
ONNXRUNTIME.share("onnx", "q.round", "q.sqrt", "q.recip", "q.hard_swish")
declare_fusion(ONNXRUNTIME, OnnxRuntimeFusion())

# Rational approximations of the form `x * P(x^2) / Q(x^2)`: P, then Q, highest powers first.
_LOGISTIC_LESS_HALF = (
    (4.37031012579801e-11, 1.15627324459942e-7, 6.08574864600143e-5, 8.51377133304701e-3,
     2.48287947061529e-1),
    (6.10247389755681e-13, 5.76102136993427e-9, 6.29106785017040e-6, 1.70198817374094e-3,
     1.16817656904453e-1, 9.93151921023180e-1),
)  # fmt: skip
_TANH = (
    (-2.76076847742355e-16, 2.00018790482477e-13, -8.60467152213735e-11, 5.12229709037114e-8,
     1.48572235717979e-5, 6.37261928875436e-4, 4.89352455891786e-3),
    (1.19825839466702e-6, 1.18534705686654e-4, 2.26843463243900e-3, 4.89352518554385e-3),
)  # fmt: skip


def _first_is_held(a: Shape, b: Shape) -> bool:
    """Whether ONNX Runtime's inner loop sees one element of `a`. It skips axes of 1 in both."""
    pairs = zip(reversed(a), reversed(b))
    innermost = next((pair for pair in pairs if pair != (1, 1)), (1, 1))
    return a[-1:] in ((), (1,)) if not b else innermost[0] == 1


@ONNXRUNTIME.recipe("q.add")
def add(op: ProfiledOp, a: Codes, b: Codes, *, out: Grid) -> Tensor | None:
    """QLinearAdd: all three zero points make one float, to which `b` is added, and then `a`."""
    if not are_bytes(a, b, out):
        return None
    # The kernel runs along rows, and only its second operand may be one number for a whole row.
    # So ONNX Runtime swaps the two if the first is, which changes the order of the roundings.
    # We go by the declared shapes: the evaluator knows each `?`, but must agree with compiled code.
    if _first_is_held(*(shape_of(value.type) for value in op.inputs)):
        a, b = b, a
    ratio_a, ratio_b = a.scale / out.scale, b.scale / out.scale
    bias = out.offset - q.fma(ratio_a, a.offset, ratio_b * b.offset)
    total = q.fma(a.codes.to(F32), ratio_a, q.fma(b.codes.to(F32), ratio_b, bias))
    return out.round_codes(total, "half_even")


@ONNXRUNTIME.recipe("q.mul")
def mul(op: ProfiledOp, a: Codes, b: Codes, *, out: Grid) -> Tensor | None:
    """QLinearMul: an exact product, scaled once, with the zero point inside the rounding."""
    if not are_bytes(a, b, out):
        return None
    product = a.centered().to(F32) * b.centered().to(F32)
    return out.round_codes(product * (a.scale * b.scale / out.scale) + out.offset, "half_even")


@ONNXRUNTIME.recipe("q.conv", "q.matmul", "q.fully_connected")
def product(
    op: ProductOp, x: Codes, w: Codes, bias: Tensor | None = None, *, out: Grid
) -> Tensor | None:
    """Sums of bytes wrap in 32 bits. Without VNNI, pairs of products also saturate."""
    if not {x.dtype, w.dtype} <= {I8, U8} or (bias is not None and bias.dtype != I32):
        return None
    shape = w.codes.shape
    # The depthwise kernels widen their factors first.
    is_depthwise = isinstance(op, ConvOp) and shape[-1] == 1 and shape[0] == op.groups.value.data
    in_pairs = saturates_pairs(op.profile.data, x.dtype, w.dtype) and not is_depthwise
    total = sum_in_pairs(op, x, w, bias) if in_pairs else op.accumulate(x, w, bias).to(I32)
    return scaled_sum(op, total, x, w, out)


def _horner(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    return reduce(lambda y, c: q.fma(y, x, c), coefficients[1:], q.constant(coefficients[0], F32))


def _rational(x: Tensor, numerator: Sequence[float], denominator: Sequence[float]) -> Tensor:
    square = x * x
    return x * _horner(square, numerator) / _horner(square, denominator)


@ONNXRUNTIME.recipe("q.sigmoid")
def sigmoid(op: ProfiledOp, x: Codes, *, out: Grid) -> Tensor | None:
    """QLinearSigmoid's table and the float kernel come from one rational approximation."""
    if x.scale.dtype != F32:
        return None
    logistic = _rational(q.clamp(x.real(), -18, 18), *_LOGISTIC_LESS_HALF) + 0.5
    return quantize(op, q.clamp(logistic, 0, 1), out=out)


@ONNXRUNTIME.recipe("q.tanh")
def tanh(op: ProfiledOp, x: Codes, *, out: Grid) -> Tensor | None:
    """The float kernel, between a dequantize and a quantize."""
    if x.scale.dtype != F32:
        return None
    return quantize(op, _rational(q.clamp(x.real(), -9, 9), *_TANH), out=out)


def _global_average(x: Codes, axes: Sequence[int], out: Grid) -> Tensor:
    count = math.prod(static(tuple(x.codes.shape[axis] for axis in axes)))
    total = q.reduce_sum(x.centered(), axes, keep_axes=True, to=I32)
    return out.round(total.to(F32) * (x.scale / (out.scale * count)), "half_even")


@ONNXRUNTIME.recipe("q.mean")
def mean(op: MeanOp, x: Codes, *, out: Grid) -> Tensor | None:
    """QLinearGlobalAveragePool: an exact sum, scaled once."""
    return _global_average(x, op.reduced, out) if are_bytes(x, out) and not x.varies else None


@ONNXRUNTIME.recipe("q.average_pool")
def average_pool(op: AveragePoolOp, x: Codes, *, out: Grid) -> Tensor | None:
    """QLinearAveragePool: a float32 sum in order, with the zero point inside the rounding."""
    if not are_bytes(x, out) or x.varies:
        return None
    window, rank = op.window.get_values(), op.spatial_rank
    if window == x.codes.shape[1:-1] and not np.any(op.paddings):
        return _global_average(x, range(1, rank + 1), out)
    total = window_sums_in_order(op, x.real())
    # Unlike the float kernel, it counts the overhang along with the padding.
    average = total / (math.prod(window) if op.counts_padding else op.counts(x.codes).astype(F32))
    return out.round_codes(average / out.scale + out.offset, "half_even")


@ONNXRUNTIME.recipe("q.softmax")
def softmax(op: SoftmaxOp, x: Codes, *, out: Grid) -> Tensor | None:
    """QLinearSoftmax: a float32 table of exponentials, summed in order, and whole steps per 1."""
    axis = op.axis.value.data
    [count] = static(x.codes.shape[axis : axis + 1])
    if not are_bytes(x, out) or x.varies or op.beta.value.data != 1 or not 0 < count <= MAX_TERMS:
        return None
    gaps = q.reduce_max(x.codes, axis, keep_axes=True).to(I32) - x.codes.to(I32)
    table = None
    if x.scale.constant is not None:
        table = _exponentials(q.constant(range(256), I32), q.reshape(x.scale, ()), count).constant
    grown = _exponentials(gaps, x.scale, count) if table is None else q.table(gaps.to(U8), table)
    steps_per_one = _floor(1 / out.scale)
    steps = grown.to(F64) * steps_per_one.to(F64) / sum_in_order(grown, axis).to(F64)
    return out.round(steps, "half_even")


def _exponentials(gaps: Tensor, scale: Tensor, count: int) -> Tensor:
    """`e^(-gaps * scale)`, times a factor that leaves a sum of `count` just room in float32."""
    headroom = F32.type(math.log(np.finfo(F32).max / F32.type(count))) - 5
    wide = scale.to(F64)
    return q.exp((float(headroom) / wide - gaps.to(F64)) * wide).to(F32)


def _floor(x: Tensor) -> Tensor:
    nearest = q.round(x)
    return q.select(nearest > x, nearest - 1, nearest)
