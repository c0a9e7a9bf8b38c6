"""Each tensor's sizes, as formulas in the `?` sizes of a function's arguments.

Those are the symbols `s0`, `s1` and so on, in order. Where an op needs two sizes to be equal, one
symbol is solved for, so a later input's size may turn out to be `s0`, `s0 + s1` or a number.
"""

import copy
import math
from collections.abc import Sequence
from functools import singledispatch
from itertools import count
from typing import TypeAlias

from xdsl.dialects.builtin import TensorType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import IsTerminator

from qdialect.builder import Tensor, building, placed
from qdialect.ir import extents
from qdialect.ir.control_flow import is_control_op, passed_on
from qdialect.ir.errors import NEEDS_STATIC_SIZE, Error, OpenSizeError, error_at
from qdialect.ir.extents import Extent
from qdialect.ir.types import Shape, shape_of
from qdialect.ops.base import QOp
from qdialect.ops.casts import CheckScaleOp
from qdialect.ops.elementwise import ElementwiseOp
from qdialect.ops.fused import FusedOp
from qdialect.ops.indexing import GatherOp, IndexingOp, ScatterOp, SizeOp
from qdialect.ops.movement import BroadcastOp, ConcatenateOp, PadOp, ReshapeOp, SliceOp, TransposeOp
from qdialect.ops.products import ConvOp, MatmulOp
from qdialect.ops.reductions import ReductionOp
from qdialect.ops.sized import FITS, BroadcastToOp, ReshapeToOp, SizedOp
from qdialect.ops.sliding import WindowsOp

Sizes: TypeAlias = tuple[Extent, ...]


def infer_sizes(function: FuncOp, arguments: Sequence[Sizes] = ()) -> dict[SSAValue, Sizes]:
    """For every tensor. `arguments` has what is known already of the first arguments.

    Raises `OpenSizeError` if a size is no such formula. The function then has to be specialized.
    """
    analysis = SizeAnalysis(function.body.block, arguments)
    if analysis.obstacle is not None:
        raise analysis.obstacle
    blocks = [block for op in function.walk() for region in op.regions for block in region.blocks]
    values = (v for b in blocks for v in (*b.args, *(r for op in b.ops for r in op.results)))
    return {value: analysis.of(value) for value in values if isinstance(value.type, TensorType)}


def _declared(value: SSAValue) -> Shape:
    return shape_of(value.type) if isinstance(value.type, TensorType) else ()


class SizeAnalysis:
    """The sizes in a block. One that cannot be inferred is a new symbol, equal only to itself."""

    def __init__(self, block: Block, arguments: Sequence[Sizes] = ()) -> None:
        self.obstacle: Error | None = None
        """About the first op whose sizes could not be inferred."""
        self._sizes: dict[SSAValue, Sizes] = {}
        self._solved: dict[str, Extent] = {}
        self._symbols = (extents.symbol(f"s{number}") for number in count())
        for argument in block.args:
            self.of(argument)
        self._sizes.update(zip(block.args, arguments))
        self.visit(block)

    def of(self, value: SSAValue) -> Sizes:
        if value not in self._sizes:
            declared = _declared(value)
            self._sizes[value] = tuple(next(self._symbols) if n is None else n for n in declared)
        return tuple(map(self._current, self._sizes[value]))

    def _current(self, size: Extent) -> Extent:
        return extents.substitute(size, self._solved) if self._solved else size

    def equate(self, a: Extent, b: Extent) -> Extent:
        """Notes that the program runs only if the two are equal, and returns that size."""
        a, b = self._current(a), self._current(b)
        if a == b:
            return a
        if isinstance(a, int) and isinstance(b, int):
            raise Error(f"a `?` size would have to be both {min(a, b)} and {max(a, b)}")
        if (solution := extents.solve(a - b)) is None:
            raise OpenSizeError(f"needs the sizes {a} and {b} to be equal")
        self._solved = {
            name: extents.substitute(size, solution) for name, size in self._solved.items()
        } | solution
        return self._current(a)

    def broadcast(self, values: Sequence[SSAValue], but_last: int = 0) -> Sizes:
        """As numpy, without the last few axes. Only a size that is declared as 1 stretches."""
        result = []
        for axis in range(-max(len(_declared(value)) for value in values), -but_last):
            having = (value for value in values if -axis <= len(_declared(value)))
            sizes = [self.of(value)[axis] for value in having if _declared(value)[axis] != 1]
            for other in sizes[1:]:
                self.equate(sizes[0], other)
            result.append(sizes[0] if sizes else 1)
        return tuple(result)

    def visit(self, block: Block) -> None:
        for op in block.ops:
            self.visit_op(op)

    def visit_op(self, op: Operation) -> None:
        try:
            self._visit(op)
        except OpenSizeError as error:
            self.obstacle = self.obstacle or error_at(op, error)
        except Error as error:
            raise error_at(op, error) from None

    def copy(self) -> "SizeAnalysis":
        """One that goes on from here, without affecting this one."""
        other = copy.copy(self)
        other._sizes = dict(self._sizes)
        return other

    def _visit(self, op: Operation) -> None:
        if op.regions and is_control_op(op):
            for block in (block for region in op.regions for block in region.blocks):
                self._pass_on(op)
                self.visit(block)
            self._pass_on(op)
        elif op.has_trait(IsTerminator, value_if_unregistered=False):
            return
        elif any(None in _declared(value) for value in (*op.operands, *op.results)):
            sizes = _result_sizes(op, self) if _has_rule(op) else self._of_expansion(op)
            for result in op.results:
                self._define(result, sizes)

    def _of_expansion(self, op: Operation) -> Sizes:
        """An op that is written in other ops has the sizes that those give."""
        assert isinstance(op, QOp)
        expansion = Block()
        try:
            with building(expansion.add_op, op):
                result = placed(op.expand([Tensor(operand) for operand in op.operands]))
            self.visit(expansion)
            return self.of(result)
        except Error as error:
            # A formula may well work once its sizes are numbers.
            raise OpenSizeError(error) from None
        finally:
            expansion.drop_all_references()

    def _define(self, value: SSAValue, sizes: Sizes) -> None:
        stated = self._sizes.get(value, _declared(value))
        self._sizes[value] = tuple(
            extents.bounded(size) if known is None else self.equate(size, known)
            for size, known in zip(sizes, stated, strict=True)
        )

    def _pass_on(self, op: Operation) -> None:
        for value, receiver in passed_on(op):
            is_outer = not op.is_ancestor(value.owner)
            if is_outer or value in self._sizes:
                self._define(receiver, self.of(value))


def _has_rule(op: Operation) -> bool:
    return not isinstance(op, QOp) or isinstance(op, ElementwiseOp) or op.is_primitive


@singledispatch
def _result_sizes(op: Operation, known: SizeAnalysis) -> Sizes:
    raise OpenSizeError(NEEDS_STATIC_SIZE)


@_result_sizes.register
def _(op: ElementwiseOp | FusedOp | CheckScaleOp, known: SizeAnalysis) -> Sizes:
    return known.broadcast(op.operands)


@_result_sizes.register
def _(op: SizeOp, known: SizeAnalysis) -> Sizes:
    return ()


@_result_sizes.register
def _(op: ReductionOp, known: SizeAnalysis) -> Sizes:
    return tuple(1 if axis in op.reduced else n for axis, n in enumerate(known.of(op.operands[0])))


@_result_sizes.register
def _(op: TransposeOp, known: SizeAnalysis) -> Sizes:
    return tuple(known.of(op.operands[0])[axis] for axis in op.order)


@_result_sizes.register
def _(op: BroadcastOp, known: SizeAnalysis) -> Sizes:
    given, stated = known.of(op.operands[0]), op.stated_shape
    return tuple(given[axis] if n is None else n for axis, n in enumerate(stated, -len(stated)))


@_result_sizes.register
def _(op: PadOp, known: SizeAnalysis) -> Sizes:
    return tuple(n + sum(margin) for n, margin in zip(known.of(op.operands[0]), op.margins))


@_result_sizes.register
def _(op: ReshapeOp, known: SizeAnalysis) -> Sizes:
    given, stated = known.of(op.operands[0]), op.stated_shape
    if None not in stated:
        known.equate(math.prod(given), math.prod(known.of(op.result)))
        return known.of(op.result)
    copied = (n for n, declared in zip(given, _declared(op.operands[0])) if declared is None)
    sizes = [next(copied) if n is None else n for n in stated]
    last = max(axis for axis, n in enumerate(stated) if n is None)
    if (others := math.prod([*sizes[:last], *sizes[last + 1 :]])) == 0:
        raise OpenSizeError(NEEDS_STATIC_SIZE)
    if (rest := extents.exact_quotient(math.prod(given), others)) is None:
        raise OpenSizeError(f"needs {math.prod(given)} to be a multiple of {others}")
    return (*sizes[:last], rest, *sizes[last + 1 :])


@_result_sizes.register
def _(op: SizedOp, known: SizeAnalysis) -> Sizes:
    x = known.of(op.operands[0])
    sizes = [n for n in op.sizes_for(list(map(known.of, op.operands))) if n is not None]
    if isinstance(op, ReshapeToOp) and FITS in sizes:
        others = -math.prod(sizes)
        rest = extents.exact_quotient(math.prod(x), others) if others != 0 else None
        sizes[sizes.index(FITS)] = FITS if rest is None else rest
    if any(coefficient < 0 for size in sizes for _, coefficient in extents.terms_of(size)):
        raise OpenSizeError(NEEDS_STATIC_SIZE)
    if isinstance(op, ReshapeToOp):
        known.equate(math.prod(x), math.prod(sizes))
    if isinstance(op, BroadcastToOp):
        for declared, own, wanted in zip(_declared(op.operands[0])[::-1], x[::-1], sizes[::-1]):
            if declared != 1:
                known.equate(own, wanted)
    return tuple(sizes)


@_result_sizes.register
def _(op: SliceOp, known: SizeAnalysis) -> Sizes:
    for declared, part in zip(_declared(op.operands[0]), op.slices):
        if declared is None and not extents.keeps_all(part):
            raise OpenSizeError(NEEDS_STATIC_SIZE)
    return tuple(
        size if stated is None else stated
        for size, stated in zip(known.of(op.operands[0]), op.stated_shape)
    )


@_result_sizes.register
def _(op: ConcatenateOp, known: SizeAnalysis) -> Sizes:
    result = []
    for axis, sizes in enumerate(zip(*map(known.of, op.operands))):
        is_joined = axis == op.axis.value.data
        for other in () if is_joined else sizes[1:]:
            known.equate(sizes[0], other)
        result.append(sum(sizes) if is_joined else sizes[0])
    return tuple(result)


@_result_sizes.register
def _(op: ConvOp | WindowsOp, known: SizeAnalysis) -> Sizes:
    """Only the batch may be open: whether a window fits an axis is no equation."""
    x, declared = known.of(op.operands[0]), _declared(op.result)
    if None in declared[1:]:
        raise OpenSizeError(NEEDS_STATIC_SIZE)
    if isinstance(op, ConvOp):
        known.equate(x[-1], op.groups.value.data * known.of(op.operands[1])[-1])
        _equate_bias(op, known, known.of(op.operands[1])[0])
    return (x[0], *(size or 0 for size in declared[1:]))


@_result_sizes.register
def _(op: MatmulOp, known: SizeAnalysis) -> Sizes:
    x, w = map(known.of, op.operands[:2])
    known.equate(x[-1], w[-2])
    _equate_bias(op, known, w[-1])
    return (*known.broadcast(op.operands[:2], but_last=2), x[-2], w[-1])


def _equate_bias(op: ConvOp | MatmulOp, known: SizeAnalysis, channels: Extent) -> None:
    for bias in op.operands[2:]:
        known.equate(known.of(bias)[0], channels)


def _picked_sizes(op: IndexingOp, known: SizeAnalysis) -> Sizes:
    x, indices = map(known.of, op.operands[:2])
    axis, batch_axes = op.axis.value.data, op.batch_axes.value.data
    for pair in zip(x[:batch_axes], indices):
        known.equate(*pair)
    return (*x[:axis], *indices[batch_axes:], *x[axis + 1 :])


@_result_sizes.register
def _(op: GatherOp, known: SizeAnalysis) -> Sizes:
    return _picked_sizes(op, known)


@_result_sizes.register
def _(op: ScatterOp, known: SizeAnalysis) -> Sizes:
    for pair in zip(_picked_sizes(op, known), known.of(op.operands[2])):
        known.equate(*pair)
    return known.of(op.operands[0])
