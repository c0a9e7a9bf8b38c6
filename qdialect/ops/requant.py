"""`q.requant`, the integer primitive."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from xdsl.dialects.builtin import I64, DenseArrayBase, IntegerAttr
from xdsl.ir import Operation, SSAValue
from xdsl.irdl import SameVariadicOperandSize, operand_def, opt_operand_def, opt_prop_def, prop_def

from qdialect.builder import Operand, Tensor, as_tensor, emit
from qdialect.ir import dtypes
from qdialect.ir.attributes import RoundingAttr, check_known
from qdialect.ir.constants import constants_of
from qdialect.ir.dtypes import Array, DType
from qdialect.ir.errors import require
from qdialect.ir.rounding import ROUNDINGS, requantize
from qdialect.ir.traced_rounding import TracedRounding
from qdialect.ir.types import Element, Shape, shape_of
from qdialect.ops.base import ResultType
from qdialect.ops.constraints import INTEGER_TENSOR
from qdialect.ops.elementwise import ElementwiseOp
from qdialect.ops.registration import register_op

__all__ = ["RequantOp", "WeightedSumOp", "requant"]

_INTEGER_OR_LIST: Any = IntegerAttr | DenseArrayBase[I64]


def _is_value(parameter: object) -> bool:
    return isinstance(parameter, Tensor | SSAValue | Operation)


def saturate(exact: Array, dtype: DType) -> Array:
    """Exact integers, clamped to `dtype`."""
    least, greatest = dtypes.limits(dtype)
    if exact.dtype != object:
        return np.asarray(exact.clip(least, min(greatest, 2**63 - 1))).astype(dtype)
    clamped = np.asarray(exact.clip(least, greatest), object)
    return clamped.astype(dtypes.I64 if least else dtypes.U64).astype(dtype)


@register_op
class RequantOp(ElementwiseOp):
    """`saturate(round(x * multiplier / 2^shift) + zero_point)`, with an exact product.

    The multiplier is any i64 and the shift any u32; with `axis`, either may be a list. The result
    type sets the saturation. The three may instead be integer operands after `x`, which
    broadcast; a negative shift then counts as 0.
    """

    name = "q.requant"
    COST: ClassVar = 10

    input = operand_def(INTEGER_TENSOR)
    multiplier_operand = opt_operand_def(INTEGER_TENSOR)
    shift_operand = opt_operand_def(INTEGER_TENSOR)
    zero_point_operand = opt_operand_def(INTEGER_TENSOR)
    irdl_options = (SameVariadicOperandSize(),)

    multiplier = opt_prop_def(_INTEGER_OR_LIST)
    shift = opt_prop_def(_INTEGER_OR_LIST)
    zero_point = opt_prop_def(IntegerAttr)
    axis = opt_prop_def(IntegerAttr)
    rounding = prop_def(RoundingAttr, default_value=RoundingAttr("floor"))

    def __init__(
        self,
        input: Operand,
        result_type: ResultType = None,
        *,
        multiplier: Operand | Sequence[int],
        shift: Operand | Sequence[int],
        zero_point: Operand | None = None,
        axis: int | None = None,
        rounding: str = "floor",
    ) -> None:
        """The parameters are operands if one of them is a value of the program."""
        given: list[Any] = [multiplier, shift, 0 if zero_point is None else zero_point]
        if any(map(_is_value, given)):
            require(axis is None, "q.requant takes `axis` only with lists; tensors broadcast")
            parameters = [as_tensor(value, dtypes.I64) for value in given]
            return self.initialize([input, *parameters], result_type, rounding=rounding)
        require(not np.ndim(given[2]), "q.requant takes one zero point, or a tensor of them")
        stated: dict[str, Any] = {
            "multiplier": multiplier,
            "shift": shift,
            "zero_point": given[2] or None,
        }
        self.initialize([input], result_type, axis=axis, rounding=rounding, **stated)

    def stated_parameters(self) -> list[Array]:
        """Multiplier, shift and zero point from the properties, shaped to broadcast against `x`."""
        rank = len(shape_of(self.input.type))
        axis = 0 if self.axis is None else self.axis.value.data

        def array(stated: Any) -> Array:
            if isinstance(stated, DenseArrayBase):
                per_axis = [-1] + [1] * (rank - 1 - axis)
                return np.frombuffer(stated.data.data, dtypes.I64).reshape(per_axis)
            return np.array(0 if stated is None else stated.value.data, dtypes.I64)

        return [array(self.multiplier), array(self.shift), array(self.zero_point)]

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        for stated in (self.multiplier, self.shift):
            if isinstance(stated, DenseArrayBase):
                axis = -1 if self.axis is None else self.axis.value.data
                require(0 <= axis < len(shapes[0]), "a list of parameters needs an `axis` of `x`")
                require(
                    shapes[0][axis] == len(stated),
                    f"axis {axis} must have size {len(stated)}, one for each parameter",
                )
        return super().result_shape(shapes)

    def check_types(self) -> None:
        check_known("rounding", self.rounding.data, ROUNDINGS)
        for type in (*self.operand_types, self.result.type):
            self.check_same([type], dtypes.INTEGERS)
        if len(self.operands) > 1:
            require(set(self.properties) == {"rounding"}, "has its parameters twice")
            return
        require({"multiplier", "shift"} <= set(self.properties), "needs a multiplier and a shift")
        shift = self.stated_parameters()[1]
        require(((shift >= 0) & (shift < 2**32)).all(), "the shift must lie from 0 to 2^32 - 1")

    def evaluate(self, x: Array, *parameters: Array) -> Array:
        multiplier, shift, zero_point = parameters or self.stated_parameters()
        exact = requantize(x, multiplier, shift, zero_point, self.rounding.function)
        return saturate(exact, self.dtype)

    @property
    def is_uniform(self) -> bool:
        return not any(isinstance(p, DenseArrayBase) for p in (self.multiplier, self.shift))

    def before_transpose(self, order: Sequence[int]) -> dict[str, Any]:
        return {"axis": dict(enumerate(order)).get(self.props.axis)}

    def identity(self) -> SSAValue | None:
        """`requant(x, 2^n, n)` is `x`, with nothing to round, except by a user's rounding."""
        if self.input.type != self.result.type or isinstance(
            self.rounding.function, TracedRounding
        ):
            return None
        if (given := constants_of(self.operands[1:])) is None:
            return None
        multiplier, shift, zero_point = map(dtypes.widened, given or self.stated_parameters())
        if zero_point.any() or (shift > 62).any() or (multiplier > 2**62).any():
            return None
        unit = 1 << shift.astype(dtypes.I64).clip(0)
        return self.input if (multiplier.astype(dtypes.I64) == unit).all() else None


@register_op
class WeightedSumOp(ElementwiseOp):
    """`saturate(round((weights[0] * a + weights[1] * b + offset) / 2^shift) + zero_point)`.

    The sum is exact. The inputs are 8-bit integers. An optional third one, the `correction`, adds
    `weights[2]` times itself to the sum. `q-strength-reduce` makes this op.
    """

    name = "q.weighted_sum"
    COST: ClassVar = 4

    lhs = operand_def(INTEGER_TENSOR)
    rhs = operand_def(INTEGER_TENSOR)
    correction = opt_operand_def(INTEGER_TENSOR)
    weights = prop_def(DenseArrayBase[I64])
    offset = prop_def(IntegerAttr)
    shift = prop_def(IntegerAttr)
    zero_point = prop_def(IntegerAttr, default_value=IntegerAttr(0, 64))
    rounding = prop_def(RoundingAttr, default_value=RoundingAttr("floor"))

    def __init__(
        self,
        lhs: Operand,
        rhs: Operand,
        result_type: ResultType = None,
        *,
        correction: Operand | None = None,
        weights: Sequence[int],
        offset: int,
        shift: int,
        zero_point: int = 0,
        rounding: str = "floor",
    ) -> None:
        self.initialize(
            [lhs, rhs, correction],
            result_type,
            weights=weights,
            offset=offset,
            shift=shift,
            zero_point=zero_point,
            rounding=rounding,
        )

    def check_types(self) -> None:
        check_known("rounding", self.rounding.data, ROUNDINGS)
        for type in self.operand_types:
            self.check_same([type], frozenset({dtypes.I8, dtypes.U8}))
        self.check_same([self.result.type], dtypes.INTEGERS)
        numbers = (*self.weights.get_values(), self.offset.value.data)
        require(
            len(numbers) == len(self.operands) + 1
            and max(map(abs, numbers)) < 2**48
            and 0 <= self.shift.value.data < 48,
            "takes a weight for each input and an offset, all below 2^48, and a shift from 0 to 47",
        )

    def evaluate(self, *inputs: Array) -> Array:
        terms = (
            weight * x.astype(np.int64) for weight, x in zip(self.weights.get_values(), inputs)
        )
        total = np.asarray(sum(terms) + self.offset.value.data)
        shift, zero_point = np.array(self.shift.value.data), np.array(self.zero_point.value.data)
        exact = requantize(total, np.array(1), shift, zero_point, self.rounding.function)
        return saturate(exact, self.dtype)


def requant(
    x: Operand,
    multiplier: Operand | Sequence[int],
    shift: Operand | Sequence[int],
    *,
    rounding: str = "floor",
    zero_point: Operand = 0,
    axis: int | None = None,
    to: Element | None = None,
) -> Tensor:
    """Builds `q.requant`. With `axis`, the multiplier and the shift may be lists."""
    given: list[Any] = [multiplier, shift, zero_point]
    if axis is None and any(map(_is_value, given)):
        given = [as_tensor(value, dtypes.I64) for value in given]
        if (stated := _as_properties(as_tensor(x), given)) is not None:
            *given, axis = stated
    parameters = dict(zip(("multiplier", "shift", "zero_point"), given))
    return emit(RequantOp(x, to, axis=axis, rounding=rounding, **parameters))


def _as_properties(x: Tensor, parameters: list[Tensor]) -> list[Any] | None:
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
