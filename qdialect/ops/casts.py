"""Constants, and the ops that change an element type."""

from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
import numpy.typing as npt
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import operand_def, opt_operand_def, prop_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import ConstantLike

from qdialect.builder import (
    Input,
    Operand,
    Scaled,
    Tensor,
    as_tensor,
    constant,
    constant_parts,
    emit,
)
from qdialect.ir import dtypes
from qdialect.ir.attributes import (
    ElementsAttr,
    RoundingAttr,
    check_known,
    parse_typed_elements,
    print_typed_elements,
)
from qdialect.ir.constants import defined_by
from qdialect.ir.dtypes import BOOL, F32, F64, FLOATS, HALVES, INTEGERS, Array, DType, widened
from qdialect.ir.errors import Error, require
from qdialect.ir.interval import Interval
from qdialect.ir.rounding import ROUNDINGS, requantize
from qdialect.ir.types import Element, Shape, as_element, dtype_of, element_of
from qdialect.ops import syntax
from qdialect.ops.base import QOp, ResultType
from qdialect.ops.constraints import ANY_TENSOR, FLOAT_TENSOR, INTEGER_TENSOR
from qdialect.ops.elementwise import ElementwiseOp, ReinterpretingOp, canonical
from qdialect.ops.formulas import small_floats
from qdialect.ops.interfaces import KeepsCodes, KnownSizes, MayFail, Sizes
from qdialect.ops.profiled import OneInputOp, are_valid_scales, is_valid_scale
from qdialect.ops.registration import function_of, register_op
from qdialect.ops.requant import saturate

__all__ = [
    "CastOp",
    "CheckScaleOp",
    "ConstantOp",
    "DequantizeOp",
    "QuantizeOp",
    "StorageCastOp",
    "cast",
    "check_scale",
    "dequantize",
    "quantize",
    "storage_cast",
]


_CASTABLE = dtypes.NUMBERS | dtypes.MINIFLOATS | {BOOL}
_SMALL_FLOATS = HALVES | dtypes.MINIFLOATS

BAD_SCALE = "a run-time scale must be positive and finite"


@register_op
class ConstantOp(QOp):
    """A tensor of given elements: `q.constant dense<[1, 2]> : tensor<2xi8>`.

    For a quantized type they are its codes.
    """

    name = "q.constant"
    traits = traits_def(ConstantLike(), KeepsCodes())
    COST: ClassVar = 0

    value = prop_def(ElementsAttr)

    def __init__(self, value: npt.ArrayLike, result_type: Element | None = None) -> None:
        """`result_type` is a tensor type or an element type; by default, that of the array."""
        given = None if result_type is None else element_of(as_element(result_type))
        elements, inferred = constant_parts(value, given)
        is_stated = isinstance(result_type, TensorType)
        self.initialize([], result_type if is_stated else inferred, value=elements)

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        return self.value.array.shape

    def check_types(self) -> None:
        if self.value.array.dtype != self.dtype:
            raise Error(f"the elements must be {self.dtype}")

    def evaluate(self) -> Array:
        return self.value.array

    def result_range(self, *operands: Interval) -> Interval:
        return Interval.of_array(self.value.array)

    def fold(self) -> Sequence[Attribute]:
        return [self.value]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes = syntax.parse_entries(parser)
        elements, type = parse_typed_elements(parser)
        properties = {"value": ElementsAttr(elements)}
        return cls.create(
            result_types=[type],
            properties=properties,
            attributes=attributes,
            location=parser.parse_optional_location(),
        )

    def print(self, printer: Printer) -> None:
        syntax.print_entries(syntax.shown_attributes(self), printer)
        printer.print_string(" ")
        print_typed_elements(printer, self.value.array, self.result.type)


@register_op
class StorageCastOp(ReinterpretingOp):
    """The same codes under another type: quantized to its storage type, or the reverse."""

    name = "q.storage_cast"
    traits = traits_def(KeepsCodes())

    def __init__(self, input: Operand, result_type: ResultType = None) -> None:
        self.initialize([input], result_type)

    def default_element(self) -> Attribute:
        return dtypes.to_type(dtype_of(self.input.type))

    def check_types(self) -> None:
        source = dtype_of(self.input.type)
        if source != self.dtype:
            raise Error(f"the storage types {source} and {self.dtype} must be equal")

    def evaluate(self, x: Array) -> Array:
        return x

    def result_range(self, *operands: Interval) -> Interval:
        return operands[0]


@register_op
class QuantizeOp(OneInputOp, ElementwiseOp):
    """`saturate(round(x / scale) + zero_point)`; NaN gives the minimum.

    From a quantized `x`, it moves the codes to another scale, zero point or storage type.
    """

    name = "q.quantize"

    def check_types(self) -> None:
        source, target = self.real_dtypes()
        require(target, "the result must be quantized")
        given = source or dtype_of(self.input.type)
        if given != target:
            raise Error(f"the input must hold {target}, like the scale, not {given}")


@register_op
class DequantizeOp(OneInputOp, ElementwiseOp):
    """`(x - zero_point) * scale`: an exact difference, then a float32 (or f64) product."""

    name = "q.dequantize"

    def default_element(self) -> Attribute:
        return dtypes.to_type(self.real_dtypes()[0] or F32)

    def check_types(self) -> None:
        source, target = self.real_dtypes()
        require(source, "the input must be quantized")
        require(not target and self.dtype == source, f"the result must be {source}, like the scale")


@register_op
class CheckScaleOp(QOp):
    """`x` itself; the call fails unless every element is positive and finite."""

    name = "q.check_scale"
    traits = traits_def(MayFail())

    input = operand_def(FLOAT_TENSOR)

    def __init__(self, input: Operand, result_type: ResultType = None) -> None:
        self.initialize([input], result_type)

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        return shapes[0]

    def check_types(self) -> None:
        is_same = self.input.type == self.result.type
        require(is_same and self.dtype in FLOATS, "takes and gives floats of one type")

    def evaluate(self, x: Array) -> Array:
        if not are_valid_scales(x):
            raise Error(BAD_SCALE)
        return x

    @property
    def may_fail(self) -> bool:
        return not is_valid_scale(self.input)

    def result_sizes(self, known: KnownSizes) -> Sizes:
        return known.of(self.input)


@register_op
class CastOp(ElementwiseOp):
    """`x` as another plain type.

    To a float: the nearest value, ties to even. Between integers: the low bits. To i1: `x != 0`.
    From a float to an integer: `saturate(round(x) + zero_point)`, where NaN gives the minimum,
    `rounding` defaults to `toward_zero`, and the zero point is an optional second operand.
    Beyond its range, a small float is infinity if it has one, else NaN, else its largest value.
    """

    name = "q.cast"

    input = operand_def(ANY_TENSOR)
    zero_point = opt_operand_def(INTEGER_TENSOR)
    rounding = prop_def(RoundingAttr, default_value=RoundingAttr("toward_zero"))

    def __init__(
        self,
        input: Operand,
        result_type: Element,
        *,
        rounding: str | None = None,
        zero_point: Operand | None = None,
    ) -> None:
        if zero_point is not None:
            zero_point = as_tensor(zero_point, dtype_of(as_element(result_type)))
        self.initialize([input, zero_point], result_type, rounding=rounding)

    @property
    def source(self) -> DType:
        return dtype_of(self.operands[0].type)

    @property
    def is_primitive(self) -> bool:
        return not {self.source, self.dtype} & _SMALL_FLOATS

    def check_types(self) -> None:
        check_known("rounding", self.rounding.data, ROUNDINGS)
        for type in (self.input.type, self.result.type):
            self.check_same([type], _CASTABLE)
        if self.source in dtypes.ANY_FLOATS and self.dtype in INTEGERS:
            self.check_same([*self.operand_types[1:], self.result.type], INTEGERS)
        else:
            if self.zero_point is not None or self.rounding.data != "toward_zero":
                raise Error(
                    f"a cast to {element_of(self.result.type)} takes no rounding or zero point here"
                )

    def formula(self, x: Tensor, *zero_point: Tensor) -> Tensor:
        if x.dtype in _SMALL_FLOATS:
            wide = small_floats.widen(x)
            return wide if self.dtype == F32 else self.like(wide, *zero_point, to=self.dtype)
        return small_floats.narrow(x, self.dtype)

    def evaluate(self, x: Array, zero_point: Array | None = None) -> Array:
        if self.source not in FLOATS or self.dtype not in INTEGERS:
            return canonical(widened(x).astype(self.dtype))
        # Beyond the reach, everything saturates, whatever the zero point.
        reach = 2.0 ** (dtypes.bits(self.dtype) + 1)
        wide = x.astype(F64)
        quarters = 4 * np.where(wide > -reach, wide, -reach).clip(max=reach)
        # A half bit and a sticky bit are all that a rounding needs of the fraction.
        whole = np.atleast_1d(np.floor(quarters))
        exact = whole.astype(dtypes.I64) if reach < 2**60 else np.frompyfunc(int, 1, 1)(whole)
        product = (exact | (whole != quarters)).reshape(x.shape)
        offset = np.array(0) if zero_point is None else zero_point
        rounded = requantize(product, np.array(1), np.array(2), offset, self.rounding.function)
        return saturate(rounded, self.dtype)

    def result_range(self, *operands: Interval) -> Interval:
        return operands[0]

    def identity(self) -> SSAValue | None:
        # A cast of a float to its own type still makes NaNs canonical.
        return None if self.dtype in dtypes.ANY_FLOATS else self.input

    def canonicalize(self) -> Tensor | None:
        """Two casts of an integer are one, if the first keeps all that the second needs."""
        inner = defined_by(self.input, CastOp)
        if inner is None or inner.source not in INTEGERS:
            return None
        if self.zero_point is not None or self.dtype in _SMALL_FLOATS:
            return None
        is_exact = _holds(self.source, inner.source)
        if self.dtype in INTEGERS and self.source in INTEGERS:
            is_exact |= dtypes.bits(self.dtype) <= dtypes.bits(self.source)
        elif self.dtype in INTEGERS:
            # From a float the cast saturates, where from an integer it would wrap.
            is_exact &= _holds(self.dtype, inner.source)
        return Tensor(inner.input).to(self.dtype) if is_exact else None


def _holds(wide: DType, integers: DType) -> bool:
    """Whether every value of an integer type is a value of `wide`."""
    least, greatest = dtypes.limits(integers)
    if wide in INTEGERS:
        return dtypes.limits(wide)[0] <= least and greatest <= dtypes.limits(wide)[1]
    return wide in (F32, F64) and dtypes.bits(integers) <= np.finfo(wide).nmant + 1


dequantize = function_of(DequantizeOp)
check_scale = function_of(CheckScaleOp)


def quantize(x: Input, to: Element | Scaled, *, profile: str | None = None) -> Tensor:
    """Builds `q.quantize`, from floats or from codes on another grid."""
    return emit(QuantizeOp(x, to, profile=profile))


def cast(
    x: Operand, to: Element, *, rounding: str | None = None, zero_point: Operand | None = None
) -> Tensor:
    """Builds `q.cast`. `rounding` and `zero_point` are for casts from a float to an integer."""
    x, element = as_tensor(x), as_element(to)
    if zero_point is not None:
        offset = as_tensor(zero_point, dtype_of(element))
        zero_point = None if not offset.shape and offset.constant == 0 else offset
    if zero_point is None and rounding is None and element == x.element:
        return x
    return emit(CastOp(x, element, rounding=rounding, zero_point=zero_point))


def storage_cast(x: Operand, to: Element | None = None) -> Tensor:
    """The codes of `x` as plain integers, or as the quantized type `to`."""
    x = as_tensor(x)
    element = as_element(x.dtype if to is None else to)
    if element == x.element:
        return x
    if isinstance(source := x.value.owner, StorageCastOp):
        return storage_cast(Tensor(source.input), element)
    if x.constant is not None and dtype_of(element) == x.dtype:
        return constant(x.constant, element)
    return emit(StorageCastOp(x, element))
