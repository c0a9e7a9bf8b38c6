"""Constants, and the ops that change an element type."""

from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
from xdsl.ir import Attribute
from xdsl.irdl import prop_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from qdialect.builder import Tensor
from qdialect.ir import dtypes
from qdialect.ir.attributes import (
    ElementsAttr,
    RoundingAttr,
    check_known,
    parse_typed_elements,
    print_typed_elements,
)
from qdialect.ir.dtypes import BOOL, F32, F64, FLOATS, HALVES, INTEGERS, Array, DType, widened
from qdialect.ir.errors import Error
from qdialect.ir.rounding import ROUNDINGS, requantize
from qdialect.ir.types import Shape, dtype_of, element_of
from qdialect.ops import syntax
from qdialect.ops.base import ProfiledOp, QOp, register_op, require
from qdialect.ops.elementwise import ElementwiseOp, canonical
from qdialect.ops.formulas import small_floats
from qdialect.ops.requant import saturate

BAD_SCALE = "a run-time scale must be positive and finite"


@register_op
class ConstantOp(QOp):
    """A tensor of given elements: `q.constant dense<[1, 2]> : tensor<2xi8>`.

    For a quantized type they are its codes.
    """

    name = "q.constant"
    ARITY: ClassVar = (0,)
    COST: ClassVar = 0
    value = prop_def(ElementsAttr)

    @property
    def is_primitive(self) -> bool:
        return True

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        return self.value.array.shape

    def check_types(self) -> None:
        require(self.value.array.dtype == self.dtype, f"the elements must be {self.dtype}")

    def evaluate(self) -> Array:
        return self.value.array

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
class StorageCastOp(ElementwiseOp):
    """The same codes under another type: quantized to its storage type, or the reverse."""

    name = "q.storage_cast"
    COST: ClassVar = 0

    @property
    def is_primitive(self) -> bool:
        return True

    def default_element(self) -> Attribute:
        return dtypes.to_type(dtype_of(self.operands[0].type))

    def check_types(self) -> None:
        source = dtype_of(self.operands[0].type)
        require(source == self.dtype, f"the storage types {source} and {self.dtype} must be equal")

    def evaluate(self, x: Array) -> Array:
        return x


@register_op
class QuantizeOp(ElementwiseOp, ProfiledOp):
    """`saturate(round(x / scale) + zero_point)`; NaN gives the minimum.

    From a quantized `x`, it moves the codes to another scale, zero point or storage type.
    """

    name = "q.quantize"

    def check_types(self) -> None:
        source, target = self.real_dtypes()
        require(target, "the result must be quantized")
        given = source or dtype_of(self.operands[0].type)
        require(given == target, f"the input must hold {target}, like the scale, not {given}")


@register_op
class DequantizeOp(ElementwiseOp, ProfiledOp):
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

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        return shapes[0]

    def check_types(self) -> None:
        is_same = self.operands[0].type == self.result.type
        require(is_same and self.dtype in FLOATS, "takes and gives floats of one type")

    def evaluate(self, x: Array) -> Array:
        if not ((x > 0) & (x < np.inf)).all():
            raise Error(BAD_SCALE)
        return x


@register_op
class BitcastOp(ElementwiseOp):
    """The same bits as another plain type of the same width."""

    name = "q.bitcast"
    COST: ClassVar = 0

    def check_types(self) -> None:
        for type in (self.operands[0].type, self.result.type):
            self.check_same([type], dtypes.NUMBERS)
        source = dtype_of(self.operands[0].type)
        require(dtypes.bits(source) == dtypes.bits(self.dtype), "the widths must be equal")

    def evaluate(self, x: Array) -> Array:
        return x.view(self.dtype)


@register_op
class CastOp(ElementwiseOp):
    """`x` as another plain type.

    To a float: the nearest value, ties to even. Between integers: the low bits. To i1: `x != 0`.
    From a float to an integer: `saturate(round(x) + zero_point)`, where NaN gives the minimum,
    `rounding` defaults to `toward_zero`, and the zero point is an optional second operand.
    """

    name = "q.cast"
    ARITY: ClassVar = (1, 2)
    rounding = prop_def(RoundingAttr, default_value=RoundingAttr("toward_zero"))

    @property
    def source(self) -> DType:
        return dtype_of(self.operands[0].type)

    @property
    def is_primitive(self) -> bool:
        return not {self.source, self.dtype} & HALVES

    def check_types(self) -> None:
        check_known("rounding", self.rounding.data, ROUNDINGS)
        for type in (self.operands[0].type, self.result.type):
            self.check_same([type], dtypes.NUMBERS | {BOOL})
        if self.source in FLOATS and self.dtype in INTEGERS:
            self.check_same([*self.operand_types[1:], self.result.type], INTEGERS)
        else:
            require(
                len(self.operands) == 1 and self.rounding.data == "toward_zero",
                f"a cast to {element_of(self.result.type)} takes no rounding or zero point here",
            )

    def formula(self, x: Tensor, *zero_point: Tensor) -> Tensor:
        if x.dtype in HALVES:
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
