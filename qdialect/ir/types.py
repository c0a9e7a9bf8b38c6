"""`!quant.uniform`, and tensors of plain or quantized elements."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
from xdsl.dialects.builtin import DYNAMIC_INDEX, NoneAttr, TensorType
from xdsl.ir import Attribute, Data, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from qdialect.ir import dtypes
from qdialect.ir.dtypes import Array, DType
from qdialect.ir.errors import Error, OpenSizeError
from qdialect.ir.integer_math import ceil_div
from qdialect.ir.limits import check_shape, check_table
from qdialect.ir.literals import (
    format_float,
    format_nested,
    parse_integer,
    parse_nested,
    parse_real,
)
from qdialect.ir.xdsl_shortcuts import remembered, remembered_for, tensor_type

Shape: TypeAlias = tuple[int | None, ...]
"""Sizes by axis. `None` is `?`, a size that is known only at the call."""

Element: TypeAlias = Attribute | npt.DTypeLike
"""An element type as callers may write it: an xDSL type, or whatever names a dtype."""

STORAGE_TYPES = frozenset(
    dtype
    for dtype in dtypes.INTEGERS | dtypes.MINIFLOATS
    if dtypes.bits(dtype) <= 32 and (dtype in dtypes.INTEGERS or dtypes.limits(dtype)[0] < 0)
)
"""What codes may be. A float without a sign and a zero, as e8m0 is, serves only as a scale."""

_STORAGE = {
    **{str(dtypes.to_type(dtype)): dtype for dtype in STORAGE_TYPES},
    **{f"si{dtypes.bits(dtype)}": dtype for dtype in STORAGE_TYPES & dtypes.SIGNED},
    **{f"u{dtypes.bits(dtype)}": dtype for dtype in STORAGE_TYPES & dtypes.UNSIGNED},
}


@dataclass(frozen=True)
class Quantization:
    """`real = scale * (code - zero_point)`, for codes from `minimum` to `maximum`."""

    storage: DType
    expressed: DType
    minimum: int
    maximum: int
    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    shape: tuple[int, ...]
    """Of the scales: `()` per tensor, `(n,)` per axis, one size for each axis if blocked."""
    axis: int | None
    blocks: tuple[tuple[int, int], ...]
    """(axis, block size) pairs. An axis that is not listed is one block."""

    @property
    def scale(self) -> Array:
        return np.array(self.scales, dtypes.F64).astype(self.expressed).reshape(self.shape)

    @property
    def zero_point(self) -> Array:
        return np.array(self.zero_points).astype(self.storage).reshape(self.shape)

    @property
    def is_per_tensor(self) -> bool:
        return not self.shape

    @property
    def width(self) -> int:
        """The bits that a code needs, which for a narrow range are fewer than its storage has."""
        if self.storage in dtypes.MINIFLOATS:
            return dtypes.bits(self.storage)
        return max(self.maximum, ~self.minimum).bit_length() + (self.minimum < 0)

    def spread(self, values: Array, shape: Shape) -> Array:
        """The scales or zero points, arranged to broadcast against a tensor of `shape`."""
        if values.size == 1 or (values.size and (values == values.flat[0]).all()):
            return np.asarray(values.flat[0], values.dtype)
        if self.axis is not None:
            return values.reshape(-1, *[1] * (len(shape) - 1 - self.axis))
        for axis, block in self.blocks:
            size = shape[axis] or 0
            check_table(values.size // values.shape[axis] * size)
            values = values.take(np.arange(size) // min(block, size), axis)
        return values

    def check_fits(self, shape: Shape) -> None:
        """Raises unless a tensor of `shape` has one scale for each channel or block."""
        blocks = dict(self.blocks) if self.axis is None else {self.axis: 1}
        for axis in blocks:
            if axis >= len(shape) or shape[axis] is None:
                raise Error(f"quantized axis {axis} must exist and have a static size")
        counts = {axis: ceil_div(shape[axis] or 0, block) for axis, block in blocks.items()}
        axes = range(len(shape)) if self.blocks else blocks
        if (needed := tuple(counts.get(axis, 1) for axis in axes)) != self.shape:
            raise Error(f"the tensor needs {list(needed)} scales, its type has {list(self.shape)}")


@irdl_attr_definition
class QuantizedType(Data[Quantization], TypeAttribute):
    """An element type with a scale and a zero point, in upstream MLIR's syntax.

    Its Python properties are the arguments of `quantized` that make it.
    """

    name = "quant.uniform"

    @property
    def scale(self) -> float | Array:
        """A number, or an array if there is one for each channel or block."""
        return self.data.scale if self.data.shape else self.data.scales[0]

    @property
    def zero_point(self) -> int | Array:
        """A number, or an array with the shape of `scale`."""
        return self.data.zero_point if self.data.shape else self.data.zero_points[0]

    @property
    def storage(self) -> DType:
        return self.data.storage

    @property
    def expressed(self) -> DType:
        return self.data.expressed

    @property
    def limits(self) -> tuple[int, int]:
        return self.data.minimum, self.data.maximum

    @property
    def axis(self) -> int | None:
        return self.data.axis

    @property
    def blocks(self) -> dict[int, int] | None:
        return dict(self.data.blocks) or None

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Quantization:
        def pair(parse_first: Any) -> tuple[Any, int]:
            first = parse_first(parser)
            return first, parse_integer(parser) if parser.parse_optional_punctuation(":") else 0

        # Upstream keeps scales as f64, whatever the expressed type, and prints some as their bits.
        parse_scale = functools.partial(parse_real, dtype=dtypes.F64)

        start = parser.pos
        options: dict[str, Any] = {}
        with parser.in_angle_brackets():
            if (storage := _STORAGE.get(parser.parse_identifier())) is None:
                parser.raise_error(
                    "the storage type is i or u with 2, 4, 8, 16 or 32 bits, or a small float",
                    start,
                )
            if parser.parse_optional_punctuation("<"):
                options["limits"] = pair(parse_integer)
                parser.parse_punctuation(">")
            parser.parse_punctuation(":")
            expressed = parser.parse_type()
            if parser.parse_optional_punctuation(":"):
                options["axis"] = parser.parse_optional_integer(allow_boolean=False)
                if options["axis"] is None:
                    options["blocks"] = dict(
                        parser.parse_comma_separated_list(
                            parser.Delimiter.BRACES, lambda: pair(parse_integer)
                        )
                    )
            parser.parse_punctuation(",")
            shape, pairs = parse_nested(parser, parser.Delimiter.BRACES, lambda: pair(parse_scale))
        width, is_signed = dtypes.bits(storage), storage not in dtypes.UNSIGNED
        zero_points = [zero_point for _, zero_point in pairs]
        if "blocks" in options and not is_signed:
            # Upstream prints the zero points of blocks as signed numbers, whatever the storage.
            zero_points = [z + 2**width if -(2 ** (width - 1)) <= z < 0 else z for z in zero_points]
        try:
            return quantized(
                storage,
                np.array([scale for scale, _ in pairs], object).reshape(shape),
                np.array(zero_points, object).reshape(shape),
                expressed=dtypes.from_type(expressed),
                **options,
            ).data
        except Error as error:
            parser.raise_error(str(error), start)

    def print_parameter(self, printer: Printer) -> None:
        grid = self.data
        text = str(dtypes.to_type(grid.storage)).replace("ui", "u")
        if (grid.minimum, grid.maximum) != dtypes.limits(grid.storage):
            text += f"<{grid.minimum}:{grid.maximum}>"
        text += f":{dtypes.to_type(grid.expressed)}"
        if grid.axis is not None:
            text += f":{grid.axis}"
        if grid.blocks:
            text += ":{" + ", ".join(f"{axis}:{size}" for axis, size in grid.blocks) + "}"
        entries = [
            format_float(scale, grid.expressed) + (f":{zero_point}" if zero_point else "")
            for scale, zero_point in zip(grid.scales, grid.zero_points)
        ]
        printer.print_string(f"<{text}, {format_nested(entries, grid.shape, '{}')}>")


def quantized(
    storage: npt.DTypeLike,
    scale: npt.ArrayLike,
    zero_point: npt.ArrayLike = 0,
    *,
    axis: int | None = None,
    blocks: dict[int, int] | None = None,
    limits: tuple[int, int] | None = None,
    expressed: npt.DTypeLike = "float32",
) -> QuantizedType:
    """The element type whose codes mean `scale * (code - zero_point)`.

    Give `axis` for a scale per channel, `blocks` (axis to block size) for one per block, and
    `limits` for a narrow range of codes. Scales are rounded to the `expressed` float type.
    """
    codes, reals = dtypes.as_dtype(storage), dtypes.as_dtype(expressed)
    if codes not in STORAGE_TYPES:
        raise Error(
            "the storage type must be an integer of at most 32 bits, or a signed float of at "
            f"most 8, not {codes}"
        )
    if reals not in dtypes.FLOATS:
        raise Error(f"the expressed type must be a float, not {reals}")
    least, greatest = dtypes.limits(codes)
    minimum, maximum = limits or (least, greatest)
    if not least <= minimum < maximum <= greatest:
        raise Error(f"the range {minimum}:{maximum} is empty or does not fit {codes}")
    try:
        given = np.asarray(scale).astype(np.float64)
        zero_points = np.broadcast_to(zero_point, given.shape).ravel().tolist()
    except (TypeError, ValueError, OverflowError):
        raise Error("scales must be numbers, with one zero point for all or for each") from None
    with np.errstate(all="ignore"):
        scales = given.astype(reals).astype(np.float64).ravel().tolist()
    for position, rounded in enumerate(scales):
        if not 0 < rounded < math.inf:
            original = given.flat[position]
            raise Error(f"a scale must be positive and finite in {reals}, not {original}")
    for value in zero_points:
        if not isinstance(value, int) or not least <= value <= greatest:
            raise Error(f"the zero point {value} is not a value of {codes}")
    if codes in dtypes.MINIFLOATS and (any(zero_points) or (minimum, maximum) != (least, greatest)):
        raise Error(f"codes of {codes} take no zero point and no limits")
    if blocks:
        if axis is not None or not given.ndim or any(a < 0 or n < 1 for a, n in blocks.items()):
            raise Error("blocks need axes from 0, sizes from 1 and an array of scales")
    elif given.ndim != (axis is not None) or (axis or 0) < 0 or not scales:
        raise Error("give one scale, or an axis (from 0) and a list of scales")
    return QuantizedType(
        Quantization(
            codes,
            reals,
            minimum,
            maximum,
            tuple(scales),
            tuple(zero_points),
            given.shape,
            axis,
            tuple(sorted((blocks or {}).items())),
        )
    )


def as_element(element: Element) -> Attribute:
    if isinstance(element, np.dtype) or not isinstance(
        element, Attribute
    ):  # The quicker test first.
        return dtypes.to_type(element)
    return element


def tensor(shape: Sequence[int | None], element: Element) -> TensorType:
    """The type of a tensor. A size of `None` is read from the arguments at each call."""
    sizes = [DYNAMIC_INDEX if size is None else int(size) for size in shape]
    if sizes and min(sizes) < 0 and any(size is not None and size < 0 for size in shape):
        raise Error(f"a size cannot be negative, as in {list(shape)}; None is an open size")
    return _tensor(as_element(element), *sizes)


@remembered_for
def _tensor(element: Attribute, *sizes: int) -> TensorType:
    type = tensor_type(element, sizes)
    check_shape(shape_of(type))
    return type


@remembered
def shape_of(type: Attribute) -> Shape:
    assert isinstance(type, TensorType)
    return tuple([None if size.data == DYNAMIC_INDEX else size.data for size in type.shape.data])


def static(shape: Shape) -> tuple[int, ...]:
    """`shape`, where every size has to be known."""
    if None in shape:
        raise OpenSizeError(f"needs static sizes, not {format_shape(shape)}; give the input shapes")
    return tuple(size for size in shape if size is not None)


def fits(shape: Shape, declared: Shape) -> bool:
    """Whether `shape` is `declared`, but for sizes that are open there."""
    return len(shape) == len(declared) and all(d in (None, s) for s, d in zip(shape, declared))


def format_shape(shape: Shape) -> str:
    return "[" + ", ".join("?" if size is None else str(size) for size in shape) + "]"


@remembered
def element_of(type: Attribute) -> Attribute:
    """The element type of a tensor type; an element type stands for itself."""
    return type.element_type if isinstance(type, TensorType) else type


@remembered
def quantization_of(type: Attribute) -> Quantization | None:
    element = element_of(type)
    return element.data if isinstance(element, QuantizedType) else None


@remembered
def dtype_of(type: Attribute) -> DType:
    """The dtype of the arrays that hold values of this type: for a quantized one, its codes."""
    element = element_of(type)
    return element.data.storage if isinstance(element, QuantizedType) else dtypes.from_type(element)


@remembered
def check_tensor_type(type: Attribute) -> None:
    """Raises unless the language can hold values of `type`."""
    if not isinstance(type, TensorType):
        raise Error(f"expected a ranked tensor, not {type}")
    if not isinstance(type.encoding, NoneAttr):
        raise Error(f"a tensor cannot have an encoding, such as {type.encoding}")
    dtype_of(type)
    check_shape(shape := shape_of(type))
    if (grid := quantization_of(type)) is not None:
        grid.check_fits(shape)
