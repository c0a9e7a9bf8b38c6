"""Which `?` sizes are provably equal.

A `?` never broadcasts, so an element-wise op equates it with the other operands' sizes on that
axis, except those declared as 1.
"""

from typing import NamedTuple, TypeAlias

from xdsl.dialects.builtin import TensorType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import IsTerminator

from qdialect.ir.errors import error_at
from qdialect.ir.types import Shape, shape_of
from qdialect.ops.base import ProfiledOp
from qdialect.ops.casts import CheckScaleOp
from qdialect.ops.elementwise import ElementwiseOp
from qdialect.ops.fused import FusedOp


class Symbol(NamedTuple):
    """The size of an axis of one of the function's inputs."""

    input: int
    axis: int


Size: TypeAlias = int | tuple[SSAValue, int]
"""A static size, or the `?` on an axis of a value."""


def _shape(value: SSAValue) -> Shape:
    return shape_of(value.type) if isinstance(value.type, TensorType) else ()


def _sizes(value: SSAValue) -> list[Size]:
    return [(value, axis) if size is None else size for axis, size in enumerate(_shape(value))]


def _checks_open_temporary(op: Operation) -> bool:
    """A computed scale is stored to be checked, and the arena has no room of unknown size."""
    scales = list(op.operands) if isinstance(op, CheckScaleOp) else []
    if isinstance(op, ProfiledOp):
        *inputs, result = op.grouped(op.operands)
        scales = [*(scale for group in inputs for scale in group[1:2]), *result[:1]]
    return any(None in _shape(s) and not isinstance(s.owner, Block | CheckScaleOp) for s in scales)


class SizeClasses:
    """A union-find over the sizes in a block. A class with a static size is named by it."""

    def __init__(self, block: Block) -> None:
        self._parents: dict[Size, Size] = {}
        self.is_complete = True
        """Whether every op that touches a `?` has a known rule for it."""
        for op in block.ops:
            values = [*op.operands, *op.results]
            if op.has_trait(IsTerminator, value_if_unregistered=False):
                continue
            if not any(None in _shape(value) for value in values):
                continue
            if isinstance(op, ElementwiseOp | FusedOp | CheckScaleOp):
                self._equate(op, [_sizes(value) for value in values])
                self.is_complete &= not _checks_open_temporary(op)
            else:
                self.is_complete = False

    def of(self, value: SSAValue) -> tuple[Size, ...]:
        """The class of each of `value`'s sizes."""
        return tuple(map(self._find, _sizes(value)))

    def _find(self, size: Size) -> Size:
        root = size
        while root in self._parents:
            root = self._parents[root]
        while size != root:
            parent, self._parents[size] = self._parents[size], root
            size = parent
        return root

    def _equate(self, op: Operation, shapes: list[list[Size]]) -> None:
        for axis in range(-max(map(len, shapes)), 0):
            roots = [self._find(s[axis]) for s in shapes if -axis <= len(s) and s[axis] != 1]
            known = sorted({root for root in roots if isinstance(root, int)})
            if len(known) > 1:
                raise error_at(op, f"a `?` size would have to be both {known[0]} and {known[1]}")
            for root in roots:
                if root != (chosen := known[0] if known else roots[0]):
                    self._parents[root] = chosen


def size_symbols(function: FuncOp) -> dict[SSAValue, tuple[int | Symbol, ...]] | None:
    """The sizes of each argument and result: a number, or else the first input axis equal to it.

    `None` if an op that is not element-wise touches a `?`; such a function has to be specialized.
    """
    block = function.body.block
    classes = SizeClasses(block)
    if not classes.is_complete:
        return None
    symbols: dict[Size, Symbol] = {}
    for argument in block.args:
        for axis, size in enumerate(classes.of(argument)):
            symbols.setdefault(size, Symbol(argument.index, axis))
    return {
        value: tuple(size if isinstance(size, int) else symbols[size] for size in classes.of(value))
        for value in (*block.args, *(result for op in block.ops for result in op.results))
    }
