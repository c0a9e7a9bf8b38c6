"""Each tensor's sizes, as formulas in the `?` sizes of a function's arguments.

Those are the symbols `s0`, `s1` and so on, in order. Where an op needs two sizes to be equal, one
symbol is solved for, so a later input's size may turn out to be `s0`, `s0 + s1` or a number.
"""

import copy
from collections.abc import Sequence
from itertools import count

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
from qdialect.ops.base import QOp, TensorOp
from qdialect.ops.elementwise import ElementwiseOp
from qdialect.ops.fused import FusedOp
from qdialect.ops.interfaces import Sizes as Sizes
from qdialect.ops.reductions import MeanOp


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
        self._up_to_date: dict[SSAValue, Sizes] = {}
        """Some of those, in the symbols that are not solved for yet."""
        self._solved: dict[str, Extent] = {}
        self._symbols = (extents.symbol(f"s{number}") for number in count())
        for argument in block.args:
            self.of(argument)
        self._sizes.update(zip(block.args, arguments))
        self._up_to_date = {}
        self.visit(block)

    def of(self, value: SSAValue) -> Sizes:
        if value not in self._sizes:
            declared = _declared(value)
            self._sizes[value] = tuple(next(self._symbols) if n is None else n for n in declared)
        if value not in self._up_to_date:
            self._up_to_date[value] = tuple(map(self._current, self._sizes[value]))
        return self._up_to_date[value]

    def _current(self, size: Extent) -> Extent:
        return extents.substitute(size, self._solved) if self._solved else size

    def equate(self, a: Extent, b: Extent) -> Extent:
        """Notes that the program runs only if the two are equal, and returns that size."""
        if a == b:
            return self._current(a)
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
        self._up_to_date = {}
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
        other._sizes, other._up_to_date = dict(self._sizes), {}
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
            for result, sizes in zip(op.results, self._result_sizes(op)):
                self._define(result, sizes)

    def _result_sizes(self, op: Operation) -> Sequence[Sizes]:
        is_float_mean = isinstance(op, MeanOp) and not op.is_quantized
        if isinstance(op, FusedOp | ElementwiseOp) or (
            isinstance(op, QOp) and (op.is_primitive or is_float_mean)
        ):
            return [op.result_sizes(self)] * len(op.results)
        if not isinstance(op, TensorOp):
            raise OpenSizeError(NEEDS_STATIC_SIZE)
        # An op that is written in other ops has the sizes that those give.
        expansion = Block()
        try:
            with building(expansion.add_op, op):
                results = list(map(placed, op.expand_all(list(map(Tensor, op.operands)))))
            self.visit(expansion)
            return list(map(self.of, results))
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
        self._up_to_date.pop(value, None)

    def _pass_on(self, op: Operation) -> None:
        for value, receiver in passed_on(op):
            is_outer = not op.is_ancestor(value.owner)
            if is_outer or value in self._sizes:
                self._define(receiver, self.of(value))
