"""Ops whose result's sizes are formulas in the `?` sizes of their operands."""

import math
from abc import ABC
from collections.abc import Mapping, Sequence

import numpy as np
from xdsl.dialects.builtin import StringAttr, i64
from xdsl.ir import Attribute
from xdsl.irdl import prop_def, var_operand_def

from qdialect.builder import Operand, Tensor, apply, constant
from qdialect.ir import extents
from qdialect.ir.dtypes import I64, Array
from qdialect.ir.errors import NEEDS_STATIC_SIZE, OpenSizeError, require
from qdialect.ir.extents import Extent
from qdialect.ir.limits import check_table
from qdialect.ir.types import Shape, element_of, format_shape, quantization_of, shape_of, static
from qdialect.ops.base import QOp, ResultType
from qdialect.ops.constraints import ANY_TENSOR
from qdialect.ops.interfaces import KnownSizes, Sizes
from qdialect.ops.movement import broadcast, reshape
from qdialect.ops.registration import register_op

__all__ = ["BroadcastToOp", "IotaOp", "ReshapeToOp"]

FITS = -1
"""The size that is whatever the others leave."""


def _symbol(operand: int, axis: int) -> str:
    return f"s{operand}_{axis}"


class SizedOp(QOp, ABC):
    """In `sizes`, `s1_0` stands for axis 0 of operand 1. A negative size fails the call."""

    arguments = var_operand_def(ANY_TENSOR)
    sizes = prop_def(StringAttr)

    def __init__(
        self, arguments: Sequence[Operand], result_type: ResultType = None, *, sizes: str
    ) -> None:
        self.initialize(arguments, result_type, sizes=sizes)

    @property
    def formulas(self) -> list[Extent]:
        texts = self.sizes.data.split(",") if self.sizes.data else []
        return [extents.parse_extent(text.strip()) for text in texts]

    @property
    def is_primitive(self) -> bool:
        """Once all sizes are known, a plainer op takes over."""
        return any(None in shape_of(value.type) for value in (*self.operands, self.result))

    def sizes_for(self, shapes: Sequence[Sequence[Extent | None]]) -> list[Extent | None]:
        """What the formulas give for operands of these shapes."""
        known = {_symbol(i, a): n for i, shape in enumerate(shapes) for a, n in enumerate(shape)}
        found: list[Extent | None] = []
        for formula in self.formulas:
            names = set(extents.symbols_of(formula))
            require(names <= known.keys(), f"the size {formula} names no axis of an operand")
            is_open = any(known[name] is None for name in names)
            found.append(None if is_open else extents.evaluate(formula, known.__getitem__))
        return found

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        sizes = [n if isinstance(n, int) else None for n in self.sizes_for(shapes)]
        for size, formula in zip(sizes, self.formulas):
            is_allowed = formula == FITS and isinstance(self, ReshapeToOp)
            require(is_allowed or (size or 0) >= 0, f"a size cannot be {size}")
        return tuple(sizes)

    def shape_for(self, operands: Sequence[Array | Tensor]) -> tuple[int, ...]:
        return static(self.result_shape([x.shape for x in operands]))

    def check_types(self) -> None:
        element, grid = element_of(self.operands[0].type), quantization_of(self.result.type)
        require(element_of(self.result.type) == element, "cannot change the element type")
        require(grid is None or grid.is_per_tensor, "needs one scale for the whole tensor")

    def result_sizes(self, known: KnownSizes) -> Sizes:
        return _never_negative(self._formula_sizes(known))

    def _formula_sizes(self, known: KnownSizes) -> list[Extent]:
        return [n for n in self.sizes_for(list(map(known.of, self.operands))) if n is not None]


def _never_negative(sizes: Sequence[Extent]) -> Sizes:
    if any(coefficient < 0 for size in sizes for _, coefficient in extents.terms_of(size)):
        raise OpenSizeError(NEEDS_STATIC_SIZE)
    return tuple(sizes)


@register_op
class IotaOp(SizedOp):
    """The i64 vector `0, 1, 2...`, whose length is a formula such as `sizes = "s0_1 + 2"`.

    `s0_1` stands for axis 1 of operand 0. The operands' elements are not read. A formula has `+`,
    `-`, `*`, and `//` by a number. A negative size fails the call.
    """

    name = "q.iota"

    def default_element(self) -> Attribute:
        return i64

    def check_types(self) -> None:
        is_vector = len(self.formulas) == 1 and element_of(self.result.type) == i64
        require(is_vector, "the result must be a vector of i64")

    def formula(self, *operands: Tensor) -> Tensor:
        check_table(count := self.shape_for(operands)[0])
        return constant(np.arange(count, dtype=I64))

    def evaluate(self, *operands: Array) -> Array:
        return np.arange(*self.shape_for(operands), dtype=I64)


@register_op
class ReshapeToOp(SizedOp):
    """The first operand, reshaped to `sizes`: formulas as for `q.iota`, with commas between them.

    One size may be -1, for whatever fits. Unlike `q.reshape`, it can merge or split any `?`.
    """

    name = "q.reshape_to"

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        given, wanted = shapes[0], super().result_shape(shapes)
        require(wanted.count(FITS) < 2, "only one size may be -1")
        if None in given or None in wanted:
            return tuple(None if size == FITS else size for size in wanted)
        count = math.prod(static(given))
        rest = count // (abs(math.prod(static(wanted))) or 1)
        result = tuple(rest if size == FITS else size for size in static(wanted))
        mismatch = f"cannot reshape {format_shape(given)} to {format_shape(wanted)}"
        require(math.prod(result) == count, mismatch)
        return result

    def formula(self, *operands: Tensor) -> Tensor:
        return reshape(operands[0], self.shape_for(operands))

    def evaluate(self, *operands: Array) -> Array:
        return operands[0].reshape(self.shape_for(operands))

    def result_sizes(self, known: KnownSizes) -> Sizes:
        count, sizes = math.prod(known.of(self.operands[0])), self._formula_sizes(known)
        if FITS in sizes:
            others = -math.prod(sizes)
            rest = extents.exact_quotient(count, others) if others != 0 else None
            sizes[sizes.index(FITS)] = FITS if rest is None else rest
        result = _never_negative(sizes)
        known.equate(count, math.prod(result))
        return result


@register_op
class BroadcastToOp(SizedOp):
    """The first operand, repeated to `sizes`, which are formulas as for `q.iota`.

    As elsewhere, only a size that is declared as 1 stretches.
    """

    name = "q.broadcast_to"

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        given, wanted = shapes[0], super().result_shape(shapes)
        aligned = zip(shape_of(self.operands[0].type)[::-1], given[::-1], wanted[::-1])
        require(
            len(given) <= len(wanted)
            and all(declared == 1 or a == b or None in (a, b) for declared, a, b in aligned),
            f"cannot broadcast {format_shape(given)} to {format_shape(wanted)}",
        )
        return wanted

    def formula(self, *operands: Tensor) -> Tensor:
        return broadcast(operands[0], self.shape_for(operands))

    def evaluate(self, *operands: Array) -> Array:
        return np.broadcast_to(operands[0], self.shape_for(operands))

    def result_sizes(self, known: KnownSizes) -> Sizes:
        x, result = self.operands[0], super().result_sizes(known)
        for declared, own, wanted in zip(shape_of(x.type)[::-1], known.of(x)[::-1], result[::-1]):
            if declared != 1:
                known.equate(own, wanted)
        return result


def build_sized(
    name: str, x: Tensor | None, sizes: Sequence[Extent], axes: Mapping[str, tuple[Tensor, int]]
) -> Tensor:
    """Builds one of these ops. Each symbol in `sizes` stands for the axis that `axes` gives it."""
    operands, renamed = {} if x is None else {x.value: 0}, dict[str, Extent]()
    for symbol in (symbol for size in sizes for symbol in extents.symbols_of(size)):
        source, axis = axes[symbol]
        position = operands.setdefault(source.value, len(operands))
        renamed[symbol] = extents.symbol(_symbol(position, axis))
    text = ", ".join(str(extents.substitute(size, renamed)) for size in sizes)
    return apply(name, *map(Tensor, operands), sizes=text)
