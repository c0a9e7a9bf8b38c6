"""tract 0.23.9: ONNX's steps, but it multiplies by the reciprocal of a scale."""

import math
from collections.abc import Iterable
from functools import reduce

import numpy as np

from qdialect import q
from qdialect.builder import Tensor
from qdialect.ir.dtypes import F32, F64
from qdialect.ir.types import static
from qdialect.ops.pooling import AveragePoolOp
from qdialect.ops.products import ConvOp, FullyConnectedOp, ProductOp
from qdialect.ops.profiled import ProfiledOp
from qdialect.profiles.fusion import Fusion, Group, declare_fusion, operator_of
from qdialect.profiles.grid import Codes, Grid
from qdialect.profiles.onnx import real
from qdialect.profiles.ordered import MAX_TERMS, parts_along, taps_of, window_sums_in_order
from qdialect.profiles.profile import ANY_OP, register_profile

TRACT = register_profile("tract", inherits="onnx")

MAX_DEPTH = 1024
"""The most terms of a float product that are spelled out. A network has many such products."""


@TRACT.recipe("q.quantize")
def quantize(op: ProfiledOp, x: Tensor | Codes, *, out: Grid) -> Tensor:
    return out.round(real(x) * (1 / out.scale), "half_even")


# The ops that are named here have been compared with tract's.
@TRACT.recipe(ANY_OP, "q.add", "q.sub", "q.mul", "q.min", "q.max", "q.neg", "q.abs", "q.sqrt")
@TRACT.recipe("q.clamp", "q.relu", "q.leaky_relu", "q.sigmoid", "q.tanh", "q.round", "q.max_pool")
def through_reals(op: ProfiledOp, *inputs: Tensor | Codes, out: Grid | None) -> Tensor | None:
    return None if out is None else quantize(op, op.on_reals(*map(real, inputs)), out=out)


@TRACT.recipe("q.recip")
def recip(op: ProfiledOp, x: Codes, *, out: Grid) -> Tensor:
    """Recip on tract's own quantized types, which truncates after it adds the zero point."""
    return out.round_codes(q.recip(x.real()) / out.scale + out.offset, "toward_zero")


@TRACT.recipe("q.div")
def div(op: ProfiledOp, a: Codes, b: Codes, *, out: Grid) -> Tensor:
    return quantize(op, a.real() * q.recip(b.real()), out=out)


@TRACT.recipe("q.conv", "q.matmul", "q.fully_connected")
def product(op: ProductOp, x: Codes, w: Codes, bias: Tensor | None = None, *, out: Grid) -> Tensor:
    """One ratio scales the sum in float64; a ratio for each channel does so in float32."""
    total, units = op.accumulate(x, w, bias), x.scale.to(F32) * op.channel_scales(w).to(F32)
    if set(units.shape) <= {1}:
        return out.round(total.to(F64) * (units / out.scale.to(F32)).to(F64), "half_even")
    return out.round(total.to(F32) * (units * (1 / out.scale.to(F32))), "half_even")


@TRACT.recipe("q.average_pool")
def average_pool(op: AveragePoolOp, x: Codes, *, out: Grid) -> Tensor | None:
    """A float32 sum in order, times the reciprocal of the count."""
    if math.prod(op.window.get_values()) > MAX_TERMS or x.scale.dtype != F32:
        return None
    reciprocals = np.asarray(1 / op.counts(x.codes).astype(F32))
    return quantize(op, window_sums_in_order(op, x.real()) * reciprocals, out=out)


class TractFusion(Fusion):
    """tract sums codes only for QLinearConv and QLinearMatMul. It runs Q/DQ groups in float32."""

    def objection(self, group: Group) -> str | None:
        if isinstance(group.op, ProductOp):
            return f"tract sums in float32, which is followed for up to {MAX_DEPTH:,} terms"
        if operator_of(group.op) == "Reciprocal":
            return "only NNEF models reach tract's reciprocal of codes"
        return None

    def float_product(self, op: ProductOp) -> Tensor | None:
        """One fused multiply-add for each term, in order, and then the bias."""
        x, w, *bias = map(Tensor, op.inputs)
        if operator_of(op) not in (None, "Conv", "MatMul", "Gemm"):
            return None
        if op.dtype != F32 or None in (x.shape[-1], *w.shape[-2:]):
            return None
        if not 0 < op.depth(w.shape) <= MAX_DEPTH:
            return None
        if isinstance(op, ConvOp):
            return _convolve(op, x, w, *bias)
        w = q.transpose(w) if isinstance(op, FullyConnectedOp) else w
        terms = zip(parts_along(x, len(x.shape) - 1), parts_along(w, len(w.shape) - 2))
        return reduce(q.add, bias, _fma_in_order(terms))


def _fma_in_order(terms: Iterable[tuple[Tensor, Tensor]]) -> Tensor:
    total = q.constant(0, F32)
    for a, b in terms:
        total = q.fma(a, b, total)
    return total


def _convolve(op: ConvOp, x: Tensor, w: Tensor, *bias: Tensor) -> Tensor:
    """The terms go through one input channel's taps after another."""
    (outputs, *window, inputs), groups = static(w.shape), op.groups.value.data
    taps = taps_of(op.build_windows(x, window, 0), tuple(window))
    weights = q.reshape(w, [groups, outputs // groups, len(taps), inputs])
    if inputs == 1 < groups == outputs:
        # The depthwise kernel starts from the bias, and rounds each product.
        products = (a * q.reshape(b, [outputs]) for a, b in zip(taps, parts_along(weights, 2)))
        return reduce(q.add, [*bias, *products])
    places = taps[0].shape[:-1]
    grouped = [q.reshape(tap, [*places, groups, inputs]) for tap in taps]
    values = [parts_along(tap, len(places) + 1) for tap in grouped]
    factors = [parts_along(tap, 3) for tap in parts_along(weights, 2)]
    total = _fma_in_order(
        (values[tap][channel], q.reshape(factors[tap][channel], [groups, outputs // groups]))
        for channel, tap in np.ndindex(inputs, len(taps))
    )
    return reduce(q.add, bias, q.reshape(total, [*places, outputs]))


declare_fusion(TRACT, TractFusion())
