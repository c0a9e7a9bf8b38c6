"""The kernels that ONNX Runtime fuses Q/DQ groups into, as they run on x86-64 with AVX2.

QLinearConv, QLinearMatMul, QGemm, QLinearConcat and QLinearLeakyRelu have the steps of `onnx`, as
has every op that it does not fuse.
"""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from qdialect import q
from qdialect.builder import Tensor
from qdialect.dtypes import F32, I32
from qdialect.ops.base import ProfiledOp
from qdialect.ops.pooling import AveragePoolOp
from qdialect.ops.reductions import MeanOp
from qdialect.profiles.grid import Codes, Grid, are_bytes
from qdialect.profiles.onnx import quantize
from qdialect.profiles.profile import register_profile
from qdialect.types import Shape, shape_of, static

ONNXRUNTIME = register_profile("onnxruntime", inherits="onnx")
ONNXRUNTIME.share("onnx", "q.quantize", "q.clamp", "q.max_pool")
ONNXRUNTIME.share("onnx", "q.conv", "q.matmul", "q.fully_connected")

# The logistic function less 1/2 is about `x * P(x^2) / Q(x^2)`. Highest powers first.
_P = (4.37031012579801e-11, 1.15627324459942e-7, 6.08574864600143e-5, 8.51377133304701e-3,
      2.48287947061529e-1)  # fmt: skip
_Q = (6.10247389755681e-13, 5.76102136993427e-9, 6.29106785017040e-6, 1.70198817374094e-3,
      1.16817656904453e-1, 9.93151921023180e-1)  # fmt: skip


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
    # The kernel can hold only its second operand. The declared shapes decide, so that the
    # evaluator, which knows each `?`, agrees with compiled code.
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


def _horner(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    return reduce(lambda y, c: q.fma(y, x, c), coefficients[1:], q.constant(coefficients[0], F32))


@ONNXRUNTIME.recipe("q.sigmoid")
def sigmoid(op: ProfiledOp, x: Codes, *, out: Grid) -> Tensor | None:
    """QLinearSigmoid: its table comes from a rational approximation."""
    if not are_bytes(x, out):
        return None
    real = q.clamp(x.real(), -18, 18)
    square = real * real
    logistic = real * _horner(square, _P) / _horner(square, _Q) + 0.5
    return quantize(op, q.clamp(logistic, 0, 1), out=out)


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
    if window == x.codes.shape[1:-1] and not np.any(op.margins):
        return _global_average(x, range(1, rank + 1), out)
    windows, places = op.build_windows(x.real(), window, 0), [slice(None)] * (rank + 1)
    taps = (windows[(*places, *(slice(i, i + 1) for i in tap))] for tap in np.ndindex(*window))
    total = q.reshape(reduce(q.add, taps), [*windows.shape[: rank + 1], windows.shape[-1]])
    # Unlike the float kernel, it counts the overhang along with the padding.
    average = total / (math.prod(window) if op.counts_padding else op.counts(x.codes).astype(F32))
    return out.round_codes(average / out.scale + out.offset, "half_even")
