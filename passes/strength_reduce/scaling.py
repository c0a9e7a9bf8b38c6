"""Cheaper ways to scale a wide value into 8 bits, proved on both sides of every step."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from qdialect import q
from qdialect.builder import Tensor, building, placed
from qdialect.evaluator import evaluate_ops
from qdialect.ir import dtypes
from qdialect.ir.constants import constant_of, defined_by
from qdialect.ir.dtypes import F32, F64, I32, I64, INTEGERS, Array, DType
from qdialect.ir.interval import Interval
from qdialect.ir.types import dtype_of, shape_of, static
from qdialect.ops.arithmetic import ClampOp, DivOp, MulOp
from qdialect.ops.base import QOp
from qdialect.ops.casts import CastOp
from qdialect.ops.products import MatmulOp, ProductOp
from qdialect.ops.requant import RequantOp
from qdialect.passes.analysis.narrow_values import is_narrow
from qdialect.passes.editing import redirect
from qdialect.passes.strength_reduce.staircase import (
    Function,
    Staircase,
    guessed_edges,
    requant_steps,
)
from qdialect.passes.strength_reduce.whole_floats import WholeFloatForm, whole_float_forms


class Form(NamedTuple):
    name: str
    build: Callable[[Tensor], Tensor]
    """The result from the input. It must never fall as the input rises."""
    addend: Array | None = None
    """What is to be added to the input first."""
    is_proved: bool = False
    """Whether the way in which it was found has already shown that it has the same steps."""


_MONOTONE = ("floor", "toward_zero", "half_up", "half_away", "half_even", "double")
"""The proof needs this of a rounding, and nothing says so of one that a user registers."""

_FLOAT_ORDER = Interval(-0x7F800001, 0x7F800000)
"""Floats from minus to plus infinity, by `_as_float`."""

_MOST_FLOAT_CHANNELS = 64
"""A float form fits about 49 channels in 50, so among more than these it seldom fits all."""


@dataclass(frozen=True)
class Scaling:
    """Ops that compute about `x * ratio + zero_point`, rounded and saturated."""

    x: SSAValue
    ops: list[QOp]
    ratio: Array
    zero_point: int
    rounding: str
    shift: Array
    """With this shift, the ratio is a multiplier of 31 bits at most."""

    @property
    def dtype(self) -> DType:
        return self.ops[-1].dtype


def _requant_scaling(op: RequantOp) -> Scaling | None:
    multiplier, shift, zero_point = np.broadcast_arrays(*op.stated_parameters())
    if len(op.operands) > 1 or not zero_point.size or shift.max() > 62:
        return None
    ratio, offset = np.ldexp(multiplier, -shift), int(zero_point.flat[0])
    return Scaling(op.operands[0], [op], ratio, offset, op.rounding.data, shift)


def _float_scaling(op: CastOp) -> Scaling | None:
    """A float over a constant, or an integer times a constant in f64."""
    if not isinstance(scaled := op.operands[0].owner, MulOp | DivOp) or scaled.is_quantized:
        return None
    factor, *zero_points = map(constant_of, (scaled.operands[1], *op.operands[1:]))
    if factor is None or not factor.size or any(z is None or z.ndim for z in zero_points):
        return None
    x, cast = scaled.operands[0], defined_by(scaled.operands[0], CastOp)
    if isinstance(scaled, DivOp) and scaled.dtype == F32 and factor.size == 1:
        ratio, ops = 1 / factor.astype(F64), list[QOp]([scaled, op])
    elif isinstance(scaled, MulOp) and scaled.dtype == F64 and cast and cast.source in INTEGERS:
        ratio, ops, x = factor, [cast, scaled, op], cast.operands[0]
    else:
        return None
    offset = sum(int(z) for z in zero_points if z is not None)
    return Scaling(x, ops, ratio, offset, op.rounding.data, (31 - np.frexp(ratio)[1]).astype(I64))


def _as_float(order: Array) -> Array:
    """Floats by their rank among all floats, in which -0.0 is -1."""
    return np.where(order < 0, ~order | -(2**31), order).astype(I32).view(F32)


def _guess_steps(scaling: Scaling, levels: Array) -> Array:
    edge = guessed_edges(scaling.rounding, scaling.shift, levels - scaling.zero_point)
    inputs = edge / np.maximum(scaling.ratio, 2.0**-200)
    if dtype_of(scaling.x.type) != F32:
        return np.asarray(np.ceil(inputs))
    stored = inputs.astype(F32).view(I32)
    return np.asarray(np.where(stored < 0, ~(stored & 0x7FFFFFFF), stored))


def _reciprocal_forms(scaling: Scaling) -> Iterator[Form]:
    """A division as a product, with the reciprocal in two parts if one is not precise enough."""
    last, nearest = scaling.ops[-1], scaling.ratio.astype(F32)
    head = np.where(nearest > scaling.ratio, np.nextafter(nearest, F32.type(0)), nearest)
    tail = (scaling.ratio - head).astype(F32)

    def rounded(steps: Tensor) -> Tensor:
        return last.like(steps, *map(Tensor, last.operands[1:]), to=last.dtype)

    if 0 < head < np.inf:
        yield Form("a product", lambda x: rounded(x * nearest))
    if 0 < head < np.inf and tail > 0:
        yield Form("a product and an fma", lambda x: rounded(q.fma(x, head, x * np.asarray(tail))))


def _near(ratio: Array) -> Iterator[Array]:
    """The f32 values around `ratio`, from the nearest."""
    for ulps in (0, -1, 1, -2, 2):
        yield np.asarray((ratio.astype(F32).view(I32) + np.int32(ulps)).clip(0).view(F32))


def _float_forms(scaling: Scaling, stairs: Staircase) -> Iterator[Form]:
    """`trunc(fma(x, slope, offset))`, counting up from the least value of the type."""
    base, nearest = dtypes.limits(scaling.dtype)[0], scaling.ratio.astype(F32)
    slopes, offsets, margins = nearest, np.zeros_like(nearest), np.full(nearest.shape, -np.inf)
    # A sum just under a level is rounded up to it.
    levels = (stairs.levels - base).astype(F32)
    edges = (levels.astype(F64) + np.nextafter(levels, F32.type(0))) / 2
    shifted = replace(stairs, levels=edges)
    for slope in _near(scaling.ratio):
        least, beyond = shifted.offsets(slope.astype(F64), np.array(1.0))
        # Either bound may be infinite, and an offset that matters is under 256.
        offset = ((least.clip(-1e3) + beyond.clip(max=1e3)) / 2).astype(F32)
        is_better = (margin := np.minimum(offset - least, beyond - offset)) > margins
        slopes, offsets = np.where(is_better, slope, slopes), np.where(is_better, offset, offsets)
        margins = np.maximum(margin, margins)

    def build(x: Tensor) -> Tensor:
        unsigned = dtypes.integer(dtypes.bits(scaling.dtype), signed=False)
        count = q.cast(q.fma(x.to(F32), slopes, offsets), unsigned, rounding="toward_zero")
        return _from_count(count, scaling.dtype)

    if (margins >= 0).all():
        yield Form("one fma", build)


def _from_count(count: Tensor, dtype: DType) -> Tensor:
    base = dtypes.limits(dtype)[0]
    return (count.to("int16") + base).to(dtype) if base else count


def _whole_float_form(scaling: Scaling, form: WholeFloatForm | None) -> Iterator[Form]:
    def build(x: Tensor) -> Tensor:
        assert form is not None
        unsigned = dtypes.integer(dtypes.bits(scaling.dtype), signed=False)
        count = q.clamp(form.result(x), *dtypes.limits(unsigned))
        return _from_count(count.to(unsigned), scaling.dtype)

    if form is not None:
        yield Form(
            f"{'one fma' if form.stretch is None else 'two fmas'} on whole floats",
            build,
            form.shift,
            is_proved=True,
        )


def _plus(x: Tensor, addend: Array) -> Tensor:
    """`x + addend`. That costs nothing if `x` is a product, whose bias can take it."""
    product = _product_of(x.value)
    if product is None or not x.value.has_one_use() or addend.size != max(addend.shape[-1:] or [1]):
        return x + addend
    first, second, *bias = map(Tensor, product.operands)
    given = bias[0].constant if bias else np.zeros(static(x.shape[-1:]), I32)
    assert given is not None
    return product.like(first, second, q.constant(given + addend.ravel()), to=I32)


def _product_of(x: SSAValue) -> ProductOp | None:
    """The op behind `x`, if that is an exact product in i32 with one set of constant weights."""
    op = defined_by(x, ProductOp)
    if op is None or op.is_quantized or op.dtype != I32 or op.accumulator is not None:
        return None
    is_batched = isinstance(op, MatmulOp) and len(shape_of(op.operands[1].type)) > 2
    return None if is_batched or any(constant_of(v) is None for v in op.operands[1:]) else op


def _truncating_forms(scaling: Scaling) -> Iterator[Form]:
    """`trunc(x * slope)`, whose step at zero is twice as wide, as that of `toward_zero` is."""

    def build(x: Tensor, slope: Array) -> Tensor:
        whole = q.cast(x.to(F32) * slope, I32, rounding="toward_zero")
        return q.requant(whole, 1, 0, zero_point=scaling.zero_point, to=scaling.dtype)

    for slope in _near(scaling.ratio):
        yield Form("one product", partial(build, slope=slope))


def _integer_forms(scaling: Scaling, stairs: Staircase) -> Iterator[Form]:
    """`(x * multiplier + offset) >> shift`, whatever the rounding was."""
    shift = np.where(scaling.ratio == 0, 32, scaling.shift)
    if shift.min() < 0 or shift.max() > 62:
        return
    multiplier = np.rint(np.ldexp(scaling.ratio, shift)).clip(max=2**31 - 1).astype(I64)
    # Inside the offset the zero point costs nothing, but it must not overflow there. A level
    # has up to 10 bits, and is shifted left within 62.
    outside = scaling.zero_point if shift.max() > 51 else 0
    reach = np.maximum(2**62 >> shift, 1)
    levels = (stairs.levels - outside).clip(-reach, reach)
    shifted = replace(stairs, levels=levels)
    least, beyond = shifted.offsets(multiplier, 1 << shift)
    offset = np.where(least > -(2**61), least, beyond - 1)

    def build(x: Tensor) -> Tensor:
        total, amount = x.to(I64) * multiplier + offset, q.constant(shift)
        return q.requant(total, 1, amount, zero_point=outside, to=scaling.dtype)

    if (least < beyond).all() and np.abs(offset).max() < 2**62:
        yield Form("one multiply, add and shift", build)


def _wide_forms(scaling: Scaling) -> Iterator[Form]:
    """An f64 product as an exact one, for CPUs that have no f64."""
    shift = scaling.shift + (53 - 31)  # The multiplier takes all the significant bits of an f64.

    def build(x: Tensor, extra: int) -> Tensor:
        parameters = map(q.constant, (np.ldexp(scaling.ratio, shift).astype(I64) + extra, shift))
        rounding, zero_point = scaling.rounding, scaling.zero_point
        return q.requant(x, *parameters, rounding=rounding, zero_point=zero_point, to=scaling.dtype)

    for extra in (0, 1):
        yield Form("an exact product", partial(build, extra=extra))


def _forms(scaling: Scaling, stairs: Staircase, *, fma: bool) -> Iterator[Form]:
    """The candidates, the cheapest first.

    A float is multiplied by a reciprocal, which an fma may correct. An integer takes one fma on its
    own bits, or one after a conversion, or two on its bits, or at last integer arithmetic.
    """
    if dtype_of(scaling.x.type) == F32:
        yield from islice(_reciprocal_forms(scaling), 1 + fma)
        return
    if fma:
        base, is_i32 = dtypes.limits(scaling.dtype)[0], dtype_of(scaling.x.type) == I32
        whole = whole_float_forms(stairs, scaling.ratio, base) if is_i32 else iter(())
        yield from _whole_float_form(scaling, next(whole, None))
        if scaling.ratio.size <= _MOST_FLOAT_CHANNELS:
            yield from _float_forms(scaling, stairs)
            if scaling.rounding == "toward_zero":
                yield from _truncating_forms(scaling)
        yield from _whole_float_form(scaling, next(whole, None))
    is_requant = isinstance(scaling.ops[0], RequantOp)
    if not is_requant or scaling.rounding not in ("floor", "half_up") or scaling.ratio.size > 1:
        yield from _integer_forms(scaling, stairs)
    if not is_requant and not fma:
        yield from _wide_forms(scaling)


def _bounds(op: QOp) -> Interval:
    """The results that matter: a clamp that follows hides the others."""
    bounds, clamp = Interval.of_dtype(op.dtype), op.result.get_user_of_unique_use()
    if isinstance(clamp, ClampOp):
        low, high = map(constant_of, clamp.operands[1:])
        if low is not None and high is not None:
            return Interval.of_array(low).union(Interval.of_array(high))
    return bounds


def reduce_scaling(op: QOp, ranges: Mapping[SSAValue, Interval], *, fma: bool) -> str | None:
    """If `op` ends a scaling to 8 bits, tries to replace that; says how it went."""
    if not isinstance(op, RequantOp | CastOp) or not is_narrow(op.result):
        return None
    with np.errstate(all="ignore"):
        scaling = _requant_scaling(op) if isinstance(op, RequantOp) else _float_scaling(op)
        return _reduce(scaling, ranges, fma) if scaling else None


def _channel_domains(
    scaling: Scaling, ranges: Mapping[SSAValue, Interval]
) -> tuple[Array, Array] | None:
    """Where each channel has its own ratio, only the sums that it can reach matter."""
    product, shape = _product_of(scaling.x), scaling.ratio.shape
    if product is None or not shape or not 1 < shape[-1] == scaling.ratio.size:
        return None
    x, sums = (
        ranges.get(value, Interval.of_dtype(dtype_of(value.type)))
        for value in (product.operands[0], scaling.x)
    )
    may_wrap = sums == Interval.of_dtype(I32)
    return None if may_wrap else product.channel_bounds(x)


def _staircase(
    scaling: Scaling, function: Function, domain: tuple[Array, Array], levels: Array
) -> Staircase:
    if isinstance(op := scaling.ops[0], RequantOp):
        multiplier = op.stated_parameters()[0]
        # Beyond these, a product might lie outside those whose steps are known.
        if multiplier.max() < 2**31 and domain[0].min() > -(2**31):
            unshifted = levels - scaling.zero_point
            steps = requant_steps(multiplier, scaling.shift, scaling.rounding, domain, unshifted)
            return Staircase(function, domain, levels, steps)
    return Staircase.of(function, domain, levels, _guess_steps(scaling, levels))


def _reduce(scaling: Scaling, ranges: Mapping[SSAValue, Interval], fma: bool) -> str | None:
    x, last, bounds = scaling.x, scaling.ops[-1], _bounds(scaling.ops[-1])
    is_float = dtype_of(x.type) == F32
    domain = _FLOAT_ORDER if is_float else ranges.get(x, Interval.of_dtype(dtype_of(x.type)))
    if (
        domain.signed_bits > 32
        or is_narrow(x)
        or bounds.is_constant
        or abs(scaling.zero_point) > 255
        or scaling.rounding not in _MONOTONE
        or shape_of(x.type) != shape_of(last.result.type)
        or not ((scaling.ratio >= 0) & (scaling.ratio < np.inf)).all()
    ):
        return None
    if (
        isinstance(last, RequantOp)
        and domain.magnitude * int(last.stated_parameters()[0].max()) <= 2**31
    ):
        return None  # Its product fits 32 bits, which is as cheap as any other form.

    def run(ops: list[Operation], source: SSAValue, addend: Array | None, points: Array) -> Array:
        inputs = _as_float(points) if is_float else points.astype(dtype_of(x.type))
        [results] = evaluate_ops(
            ops, {source: inputs if addend is None else inputs + addend}, ops[-1].results
        )
        return results.astype(np.int16).clip(bounds.low, bounds.high)

    levels = np.arange(bounds.low + 1, bounds.high + 1).reshape(-1, *[1] * scaling.ratio.ndim)
    original = partial(run, list(scaling.ops), x, None)
    ends = _channel_domains(scaling, ranges) or (np.array(domain.low), np.array(domain.high))
    stairs = _staircase(scaling, original, ends, levels)
    for name, build, addend, is_proved in _forms(scaling, stairs, fma=fma):
        trial = Block()
        with building(trial.add_op, last):
            source = placed(Tensor(x) if addend is None else _plus(Tensor(x), addend))
            given = len(trial.ops)
            result = placed(build(Tensor(source)))
        ops = list(trial.ops)
        check = stairs.confirms if is_proved else stairs.proves
        if check(partial(run, ops[given:], source, addend)):
            Rewriter.inline_block(trial, InsertPoint.before(last))
            redirect(last.result, result)
            return f"proved on both sides of {stairs.steps.size} steps: {name}"
        trial.drop_all_references()
    return "kept: no cheaper form has the same steps"
