"""The bases of element-wise ops, and of ops on real numbers."""

from abc import ABC
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from xdsl.ir import SSAValue
from xdsl.irdl import operand_def, traits_def

from qdialect.builder import Input, Tensor
from qdialect.ir import dtypes
from qdialect.ir.constants import constant_of, defined_by
from qdialect.ir.dtypes import Array, DType
from qdialect.ir.errors import Error, require
from qdialect.ir.registry import DEFAULT_PROFILE
from qdialect.ir.types import Shape, element_of, format_shape, quantization_of, shape_of
from qdialect.ops.base import QOp, ResultType
from qdialect.ops.constraints import ANY_TENSOR, scaled_operand_def
from qdialect.ops.interfaces import KnownSizes, Sizes, WidensSmallFloats
from qdialect.ops.profiled import OneInputOp, ProfiledOp


def broadcast_shape(declared: Sequence[Shape], shapes: Sequence[Shape]) -> Shape:
    """numpy's broadcasting of `shapes`, where only a size `declared` as 1 stretches."""
    if len(ranked := {shape for shape in (*declared, *shapes) if shape}) <= 1:
        return ranked.pop() if ranked else ()
    result: list[int | None] = []
    for axis in range(-max(map(len, shapes), default=0), 0):
        sizes = {s[axis] for d, s in zip(declared, shapes) if -axis <= len(s) and d[axis] != 1}
        if len(known := sizes - {None}) > 1:
            hint = "" if list(declared) == list(shapes) else " (a `?` size never broadcasts)"
            raise Error(f"shapes {' and '.join(map(format_shape, shapes))} do not match{hint}")
        result.append(known.pop() if known else None if sizes else 1)
    return tuple(result)


def check_scales_fit(op: QOp, shapes: Sequence[Shape], result: Shape) -> Shape:
    """`result`, unless a run-time scale or zero point would stretch its tensor beyond it."""
    *inputs, parameters = op.grouped(shapes)
    for group in (*inputs, [result, *parameters]):
        if len(group) > 1 and broadcast_shape(group, group) != group[0]:
            raise Error("a scale or zero point is larger than its tensor")
    return result


def canonical(array: Array) -> Array:
    """`array` with every NaN as the positive quiet one. CPUs disagree on a computed NaN's bits."""
    array = np.asarray(array)
    if array.dtype.kind == "f" and (is_nan := np.isnan(array)).any():
        return np.where(is_nan, array.dtype.type(np.nan), array)
    return array


def is_all(value: SSAValue, number: int) -> bool:
    array = constant_of(value)
    return array is not None and bool((dtypes.widened(array) == number).all())


class ElementwiseOp(QOp, ABC):
    """Each element of the result depends only on the operands' elements at the same place."""

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        return broadcast_shape([shape_of(type) for type in self.operand_types], shapes)

    def result_sizes(self, known: KnownSizes) -> Sizes:
        return known.broadcast(self.operands)

    def before_transpose(self, order: Sequence[int]) -> dict[str, Any] | None:
        return {}

    @property
    def is_uniform(self) -> bool:
        """Whether it computes the same function at every place."""
        quantizations = map(quantization_of, (*self.operand_types, self.result.type))
        return all(found is None or found.is_per_tensor for found in quantizations)

    def beside_neutral(self, neutral: int, *, commutes: bool = False) -> SSAValue | None:
        """For `identity`: one of two plain integer operands, if the other is all `neutral`."""
        if self.dtype not in dtypes.INTEGERS or self.is_quantized:
            return None
        a, b = self.operands
        if a.type == self.result.type and is_all(b, neutral):
            return a
        return b if commutes and is_all(a, neutral) else None


class ReinterpretingOp(ElementwiseOp, ABC):
    """Gives the same bits another type."""

    COST: ClassVar = 0

    input = operand_def(ANY_TENSOR)

    def identity(self) -> SSAValue:
        return self.input

    def canonicalize(self) -> Tensor | None:
        """Two of a kind are one."""
        if (inner := defined_by(self.input, type(self))) is None:
            return None
        return self.like(Tensor(inner.input), to=element_of(self.result.type))


class RealOp(ProfiledOp, ABC):
    """A function of real numbers: on plain tensors of one type, or on quantized tensors.

    On quantized tensors it means dequantize, compute, quantize, with the steps of its profile.
    On f16 and bf16 it is computed in f32 and rounded once more.
    """

    ACCEPTS: ClassVar[frozenset[DType]] = dtypes.FLOATS
    """The plain element types that the op is defined on."""

    traits = traits_def(WidensSmallFloats())

    def check_types(self) -> None:
        if not self.is_quantized:
            self.check_same([*self.operand_types, self.result.type], self.ACCEPTS)
            return
        reals = self.real_dtypes()
        require(all(reals), "the inputs and the result must be all quantized or all plain")
        require(len(set(reals)) == 1, "the scales must all have one float type")


class ArithmeticOp(ElementwiseOp, RealOp, ABC):
    """An element-wise function of real numbers."""

    def finish(self, result: Array) -> Array:
        """What numpy computed, in the result's type: integers wrap, NaNs are made canonical."""
        return canonical(result).astype(self.dtype, copy=False)


class UnaryOp(OneInputOp, ArithmeticOp, ABC):
    """An element-wise function of one real number."""


class BinaryOp(ArithmeticOp, ABC):
    """An element-wise function of two real numbers."""

    ACCEPTS: ClassVar[frozenset[DType]] = dtypes.NUMBERS

    lhs, lhs_scale, lhs_zero_point = scaled_operand_def()
    rhs, rhs_scale, rhs_zero_point = scaled_operand_def()

    def __init__(
        self, lhs: Input, rhs: Input, result_type: ResultType = None, *, profile: str | None = None
    ) -> None:
        self.initialize([lhs, rhs], result_type, profile=profile)

    @property
    def may_depend_on_shapes(self) -> bool:
        """A runtime's recipe may: ONNX Runtime's add depends on which input is broadcast."""
        return self.profile.data != DEFAULT_PROFILE
