"""The ops as Python functions, for `qd.build` and for recipes: `q.add(a, b)` builds `q.add`.

`to` is the result's element type, by default that of the first input. `profile` chooses the
arithmetic on quantized tensors.
"""

from __future__ import annotations

import builtins
import math
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple, Protocol

import numpy as np

from qdialect import builder
from qdialect.builder import Operand, Tensor, as_tensor
from qdialect.ir import dtypes, types
from qdialect.ir.errors import Error
from qdialect.ir.types import Element

__all__ = [
    "Scaled",
    "abs",
    "add",
    "apply",
    "argmax",
    "average_pool",
    "bitcast",
    "broadcast",
    "cast",
    "ceil",
    "check_scale",
    "clamp",
    "compare",
    "concatenate",
    "constant",
    "conv",
    "cos",
    "dequantize",
    "div",
    "elu",
    "erf",
    "exp",
    "floor",
    "fma",
    "fully_connected",
    "gelu",
    "hard_swish",
    "l2_normalize",
    "layer_norm",
    "leading_zeros",
    "leaky_relu",
    "log",
    "log_softmax",
    "matmul",
    "max",
    "max_pool",
    "mean",
    "min",
    "mul",
    "neg",
    "pad",
    "pow",
    "prelu",
    "quantize",
    "recip",
    "reduce_max",
    "reduce_min",
    "reduce_sum",
    "relu",
    "requant",
    "reshape",
    "resize_bilinear",
    "round",
    "rsqrt",
    "select",
    "sigmoid",
    "sin",
    "slice",
    "softmax",
    "sqrt",
    "squared_difference",
    "storage_cast",
    "sub",
    "table",
    "tanh",
    "transpose",
]


class Scaled(NamedTuple):
    """Codes with a run-time scale and zero point. As `to`, `codes` is just their integer type."""

    codes: Any
    scale: Operand
    zero_point: Operand | None = None

    def parameters(self, dtype: dtypes.DType) -> list[Tensor]:
        zero_point = [] if self.zero_point is None else [as_tensor(self.zero_point, dtype)]
        return [as_tensor(self.scale, dtypes.F32), *zero_point]


def apply(
    name: str,
    *inputs: Operand | Scaled | None,
    to: Element | Scaled | None = None,
    **properties: Any,
) -> Tensor:
    """Builds any op by name, a registered one too. A last input of `None`, a bias, is left out."""
    groups: list[list[Any]] = []
    for x in inputs[:-1] if inputs and inputs[-1] is None else inputs:
        if isinstance(x, Scaled):
            codes = as_tensor(x.codes, None)
            groups.append([codes, *x.parameters(codes.dtype)])
        else:
            groups.append([x])
    last = to.parameters(dtypes.as_dtype(to.codes)) if isinstance(to, Scaled) else []
    if any(counts := [*(len(group) - 1 for group in groups), len(last)]):
        properties["run_time"] = counts
    element = to.codes if isinstance(to, Scaled) else to
    return builder.apply(name, *chain(*groups, last), to=element, **properties)


class _Function(Protocol):
    def __call__(
        self,
        *inputs: Operand | Scaled | None,
        to: Element | Scaled | None = None,
        profile: str | None = None,
    ) -> Tensor: ...


def _function(name: str) -> _Function:
    def build(
        *inputs: Operand | Scaled | None,
        to: Element | Scaled | None = None,
        profile: str | None = None,
    ) -> Tensor:
        return apply(f"q.{name}", *inputs, to=to, profile=profile)

    build.__name__ = build.__qualname__ = name
    build.__doc__ = f"Builds `q.{name}`."
    return build


constant = builder.constant
add = _function("add")
sub = _function("sub")
mul = _function("mul")
div = _function("div")
min = _function("min")
max = _function("max")
neg = _function("neg")
abs = _function("abs")
sqrt = _function("sqrt")
recip = _function("recip")
rsqrt = _function("rsqrt")
round = _function("round")
relu = _function("relu")
hard_swish = _function("hard_swish")
exp = _function("exp")
sigmoid = _function("sigmoid")
tanh = _function("tanh")
floor = _function("floor")
ceil = _function("ceil")
log = _function("log")
pow = _function("pow")
sin = _function("sin")
cos = _function("cos")
erf = _function("erf")
prelu = _function("prelu")
squared_difference = _function("squared_difference")
dequantize = _function("dequantize")
matmul = _function("matmul")
fully_connected = _function("fully_connected")
fma = _function("fma")
leading_zeros = _function("leading_zeros")
check_scale = _function("check_scale")


def quantize(x: Operand | Scaled, to: Element | Scaled, *, profile: str | None = None) -> Tensor:
    """Builds `q.quantize`, from floats or from codes on another grid."""
    return apply("q.quantize", x, to=to, profile=profile)


def clamp(
    x: Tensor,
    low: Operand | None = None,
    high: Operand | None = None,
    *,
    to: Element | None = None,
    profile: str | None = None,
) -> Tensor:
    """Builds `q.clamp`. The bounds of a quantized tensor are real numbers, not codes."""
    dtype = grid.expressed if (grid := types.quantization_of(x.element)) else x.dtype
    ends = dtypes.limits(dtype) if dtype in dtypes.INTEGERS else (-np.inf, np.inf)
    bounds = (as_tensor(end if b is None else b, dtype) for b, end in zip((low, high), ends))
    return apply("q.clamp", x, *bounds, to=to, profile=profile)


def requant(
    x: Tensor,
    multiplier: Operand | list[int],
    shift: Operand | list[int],
    *,
    rounding: str = "floor",
    zero_point: Operand = 0,
    axis: int | None = None,
    to: Element | None = None,
) -> Tensor:
    """Builds `q.requant`. With `axis`, the multiplier and the shift may be lists."""
    given: list[Any] = [multiplier, shift, zero_point]
    if any(isinstance(value, Tensor) for value in given):
        if axis is not None:
            raise Error("q.requant takes `axis` only with lists; tensors broadcast")
        tensors = [as_tensor(value, dtypes.I64) for value in given]
        if (stated := _as_requant_properties(x, tensors)) is None:
            return apply("q.requant", x, *tensors, to=to, rounding=rounding)
        *given, axis = stated
    multipliers, shifts, offset = (v.tolist() if isinstance(v, np.ndarray) else v for v in given)
    if isinstance(offset, list):
        raise Error("q.requant takes one zero point, or a tensor of them")
    properties = {"multiplier": multipliers, "shift": shifts, "zero_point": offset or None}
    return apply("q.requant", x, to=to, axis=axis, rounding=rounding, **properties)


def _as_requant_properties(x: Tensor, parameters: list[Tensor]) -> list[Any] | None:
    """Multiplier, shift, zero point and axis, if constants that vary along one axis at most."""
    arrays = [p.constant for p in parameters if p.constant is not None]
    if len(arrays) < 3 or any(a.ndim > len(x.shape) or a.dtype == dtypes.U64 for a in arrays):
        return None
    multiplier, shift, zero_point = (array.astype(dtypes.I64) for array in arrays)
    varying = {
        (len(x.shape) - array.ndim + axis, size)
        for array in arrays
        for axis, size in enumerate(array.shape)
        if size != 1
    }
    if len(varying) > 1 or zero_point.size != 1 or any(x.shape[a] != n for a, n in varying):
        return None
    stated = (multiplier, shift.clip(0, 2**32 - 1), zero_point)
    axis = varying.pop()[0] if varying else None
    return [*(a.item() if a.size == 1 else a.ravel() for a in stated), axis]


def cast(
    x: Tensor, to: Element, *, rounding: str | None = None, zero_point: Operand | None = None
) -> Tensor:
    """Builds `q.cast`. `rounding` and `zero_point` are for casts from a float to an integer."""
    offset = (
        None if zero_point is None else as_tensor(zero_point, types.dtype_of(types.as_element(to)))
    )
    if offset is None or (not offset.shape and offset.constant == 0):
        return x.to(to) if rounding is None else apply("q.cast", x, to=to, rounding=rounding)
    return apply("q.cast", x, offset, to=to, rounding=rounding)


def bitcast(x: Tensor, to: Element) -> Tensor:
    """Builds `q.bitcast`."""
    return apply("q.bitcast", x, to=to)


def storage_cast(x: Tensor, to: Element | None = None) -> Tensor:
    """The codes of `x` as plain integers, or as the quantized type `to`."""
    element = types.as_element(x.dtype if to is None else to)
    if element == x.element:
        return x
    if getattr(source := x.value.owner, "name", None) == "q.storage_cast":
        return storage_cast(Tensor(source.operands[0]), element)  # type: ignore[union-attr]
    if x.constant is not None and types.dtype_of(element) == x.dtype:
        return constant(x.constant, element)
    return apply("q.storage_cast", x, to=element)


def compare(a: Operand, predicate: str, b: Operand) -> Tensor:
    """Builds `q.compare`. Tensors also have `==`, `!=`, `<`, `<=`, `>` and `>=`."""
    return apply("q.compare", a, b, predicate=predicate)


def select(condition: Tensor, a: Operand, b: Operand) -> Tensor:
    """Builds `q.select`: `a` where `condition` holds, else `b`."""
    dtype = next((x.dtype for x in (a, b) if isinstance(x, Tensor | np.ndarray | np.generic)), None)
    if dtype is None:
        raise Error("q.select needs a tensor or an array as one of its choices, for their type")
    return apply("q.select", condition, as_tensor(a, dtype), as_tensor(b, dtype))


def table(x: Tensor, entries: dtypes.Array) -> Tensor:
    """Builds `q.table`: one entry for each value of `x`'s type, from the least."""
    return apply("q.table", x, table=np.asarray(entries))


def leaky_relu(
    x: Operand | Scaled,
    alpha: float,
    *,
    to: Element | Scaled | None = None,
    profile: str | None = None,
) -> Tensor:
    """Builds `q.leaky_relu`."""
    return apply("q.leaky_relu", x, to=to, profile=profile, alpha=float(alpha))


def elu(
    x: Operand | Scaled,
    alpha: float = 1.0,
    *,
    to: Element | Scaled | None = None,
    profile: str | None = None,
) -> Tensor:
    """Builds `q.elu`."""
    return apply("q.elu", x, to=to, profile=profile, alpha=float(alpha))


def gelu(
    x: Operand | Scaled,
    *,
    approximate: bool = False,
    to: Element | Scaled | None = None,
    profile: str | None = None,
) -> Tensor:
    """Builds `q.gelu`."""
    return apply("q.gelu", x, to=to, profile=profile, approximate=int(approximate) or None)


def _axes(x: Tensor, axes: int | Sequence[int] | None) -> list[int]:
    """`axes` counted from the front; `None` is all of them."""
    rank = len(x.shape)
    given = range(rank) if axes is None else np.atleast_1d(axes).tolist()
    return [axis + rank if axis < 0 else axis for axis in given]


def reshape(x: Tensor, shape: Sequence[int | None]) -> Tensor:
    """Builds `q.reshape`. A size of -1 is whatever fits; `None` is a `?`."""
    sizes = [None if size == -1 else size for size in shape]
    if None not in x.shape and sizes.count(None) == 1:
        rest = math.prod(size for size in sizes if size is not None)
        sizes[sizes.index(None)] = math.prod(types.static(x.shape)) // (rest or 1)
    is_same = tuple(sizes) == x.shape
    return x if is_same else builder.apply("q.reshape", x, shape=tuple(sizes))


def transpose(x: Tensor, permutation: Sequence[int] | None = None) -> Tensor:
    """Builds `q.transpose`; by default it reverses the axes."""
    order = _axes(x, None)[::-1] if permutation is None else _axes(x, permutation)
    return x if order == _axes(x, None) else apply("q.transpose", x, permutation=order)


def broadcast(x: Tensor, shape: Sequence[int | None]) -> Tensor:
    """Builds `q.broadcast`, unless `x` already has that shape."""
    return x if tuple(shape) == x.shape else builder.apply("q.broadcast", x, shape=tuple(shape))


def slice(x: Tensor, parts: Sequence[builtins.slice]) -> Tensor:
    """Builds `q.slice` from a Python slice for each leading axis, as `x[1:, ::2]` does."""
    rows = []
    for part in (*parts, *[builtins.slice(None)] * (len(x.shape) - len(parts))):
        if not isinstance(part, builtins.slice):
            raise Error(f"a tensor takes only slices such as 1:2, not {part!r}")
        step = 1 if part.step is None else part.step
        first, last = (0, 2**63 - 1) if step > 0 else (-1, -(2**63))
        ends = (
            end if given is None else given
            for given, end in ((part.start, first), (part.stop, last))
        )
        rows.append((*ends, step))
    starts, stops, steps = ([row[i] for row in rows] for i in range(3))
    return apply("q.slice", x, starts=starts, stops=stops, steps=steps)


def _reduce(name: str, x: Tensor, axes: Any, keep_axes: bool, **options: Any) -> Tensor:
    reduced = _axes(x, axes)
    result = apply(name, x, axes=sorted(reduced), **options)
    kept = [size for axis, size in enumerate(x.shape) if axis not in reduced]
    return result if keep_axes else reshape(result, kept)


def reduce_min(
    x: Tensor, axes: int | Sequence[int] | None = None, *, keep_axes: bool = False
) -> Tensor:
    """Builds `q.reduce_min`, by default over all axes."""
    return _reduce("q.reduce_min", x, axes, keep_axes)


def reduce_max(
    x: Tensor, axes: int | Sequence[int] | None = None, *, keep_axes: bool = False
) -> Tensor:
    """Builds `q.reduce_max`, by default over all axes."""
    return _reduce("q.reduce_max", x, axes, keep_axes)


def reduce_sum(
    x: Tensor,
    axes: int | Sequence[int] | None = None,
    *,
    keep_axes: bool = False,
    to: Element | None = None,
) -> Tensor:
    """Builds `q.reduce_sum`, by default over all axes."""
    return _reduce("q.reduce_sum", x, axes, keep_axes, to=to)


def mean(
    x: Tensor,
    axes: int | Sequence[int] | None = None,
    *,
    keep_axes: bool = False,
    to: Element | None = None,
    profile: str | None = None,
) -> Tensor:
    """Builds `q.mean`, by default over all axes."""
    return _reduce("q.mean", x, axes, keep_axes, to=to, profile=profile)


def argmax(
    x: Tensor, axis: int = -1, *, keep_axes: bool = False, to: Element | None = None
) -> Tensor:
    """Builds `q.argmax`."""
    return _reduce("q.argmax", x, axis, keep_axes, to=to)


def softmax(
    x: Tensor,
    axis: int = -1,
    *,
    beta: float = 1.0,
    to: Element | None = None,
    profile: str | None = None,
) -> Tensor:
    """Builds `q.softmax`."""
    return apply("q.softmax", x, axis=_axes(x, axis)[0], beta=float(beta), to=to, profile=profile)


def log_softmax(
    x: Tensor, axis: int = -1, *, to: Element | None = None, profile: str | None = None
) -> Tensor:
    """Builds `q.log_softmax`."""
    return apply("q.log_softmax", x, axis=_axes(x, axis)[0], to=to, profile=profile)


def l2_normalize(
    x: Tensor,
    axis: int = -1,
    *,
    epsilon: float = 0.0,
    to: Element | None = None,
    profile: str | None = None,
) -> Tensor:
    """Builds `q.l2_normalize`."""
    [axis] = _axes(x, axis)
    return apply("q.l2_normalize", x, axis=axis, epsilon=float(epsilon), to=to, profile=profile)


def layer_norm(
    x: Tensor,
    axis: int = -1,
    *,
    epsilon: float = 1e-5,
    to: Element | None = None,
    profile: str | None = None,
) -> Tensor:
    """Builds `q.layer_norm`. A layer's scale and bias are a product and a sum after it."""
    [axis] = _axes(x, axis)
    return apply("q.layer_norm", x, axis=axis, epsilon=float(epsilon), to=to, profile=profile)


def resize_bilinear(
    x: Tensor,
    size: Sequence[int],
    *,
    alignment: str = "asymmetric",
    to: Element | None = None,
    profile: str | None = None,
) -> Tensor:
    """Builds `q.resize_bilinear` on `x[batch, height, width, channels]`."""
    return apply("q.resize_bilinear", x, size=size, alignment=alignment, to=to, profile=profile)


def pad(
    x: Tensor, before: Sequence[int], after: Sequence[int], fill: Operand | None = None
) -> Tensor:
    """Builds `q.pad`. For a quantized `x`, `fill` is a code: by default, the zero point."""
    if len(before) == len(after) == len(x.shape) and not any((*before, *after)):
        return x
    if not isinstance(fill, Tensor):
        grid = types.quantization_of(x.element)
        fill = constant((grid.zero_points[0] if grid else 0) if fill is None else fill, x.element)
    return apply("q.pad", x, fill, before=before, after=after)


def concatenate(inputs: Sequence[Tensor], axis: int = 0) -> Tensor:
    """Builds `q.concatenate`."""
    if not inputs:
        raise Error("q.concatenate needs at least one input")
    return apply("q.concatenate", *inputs, axis=_axes(inputs[0], axis)[0])


def _sliding(
    strides: Sequence[int] | None, dilations: Sequence[int] | None, padding: Sequence[int] | None
) -> dict[str, Any]:
    """The properties of a sliding op, less those that say nothing."""
    given = {"strides": (strides, 1), "dilations": (dilations, 1), "padding": (padding, 0)}
    return {
        name: values
        for name, (values, default) in given.items()
        if values is not None and np.any(np.not_equal(values, default))
    }


def conv(
    x: Operand | Scaled,
    weights: Operand | Scaled,
    bias: Operand | None = None,
    *,
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
    padding: Sequence[int] | None = None,
    groups: int = 1,
    to: Element | Scaled | None = None,
    profile: str | None = None,
) -> Tensor:
    """Builds `q.conv` on `x[batch, ..., channels]` and `weights[outputs, ..., channels / groups]`.

    `padding` has the amounts before each middle axis, then those after.
    """
    window = _sliding(strides, dilations, padding)
    return apply("q.conv", x, weights, bias, to=to, profile=profile, groups=groups, **window)


def max_pool(
    x: Tensor | Scaled,
    window: Sequence[int],
    *,
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
    padding: Sequence[int] | None = None,
    to: Element | Scaled | None = None,
    profile: str | None = None,
) -> Tensor:
    """Builds `q.max_pool`. The layout and `padding` are those of `conv`."""
    options = _sliding(strides, dilations, padding)
    return apply("q.max_pool", x, window=window, to=to, profile=profile, **options)


def average_pool(
    x: Tensor | Scaled,
    window: Sequence[int],
    *,
    strides: Sequence[int] | None = None,
    padding: Sequence[int] | None = None,
    count_padding: bool = False,
    to: Element | Scaled | None = None,
    profile: str | None = None,
) -> Tensor:
    """Builds `q.average_pool`. The layout and `padding` are those of `conv`."""
    options = {**_sliding(strides, None, padding), "count_padding": int(count_padding) or None}
    return apply("q.average_pool", x, window=window, to=to, profile=profile, **options)
