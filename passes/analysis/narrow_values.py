"""Which narrow values a value depends on.

A value that element-wise ops compute from one narrow value and scalar constants has so few
cases that all can be tried. The ops in between are its subgraph.
"""

from collections.abc import Iterable

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Block, Operation, SSAValue

from qdialect.ir.dtypes import INTEGERS
from qdialect.ir.types import dtype_of
from qdialect.ops.casts import ConstantOp
from qdialect.ops.elementwise import ElementwiseOp
from qdialect.passes.editing import computing


def is_narrow(value: SSAValue) -> bool:
    """Whether `value` holds integers or codes of 4 or 8 bits."""
    if not isinstance(value.type, TensorType):
        return False
    dtype = dtype_of(value.type)
    return dtype in INTEGERS and dtype.itemsize == 1


def is_uniform(op: Operation) -> bool:
    """Whether `op` computes the same function at every place."""
    if isinstance(op, ConstantOp):
        return op.value.array.size == 1
    return isinstance(op, ElementwiseOp) and op.is_uniform


class NarrowSubgraphs:
    """The largest subgraphs in a block that have one narrow source."""

    def __init__(self, block: Block) -> None:
        self.sources: dict[SSAValue, frozenset[SSAValue]] = {}
        """For each value in a subgraph, in order, the earliest narrow values that decide it."""
        self._positions: dict[Operation, int] = {}
        for op in block.ops:
            if is_uniform(op) and all(v in self.sources or is_narrow(v) for v in op.operands):
                found = frozenset[SSAValue]().union(
                    *(self.sources.get(v, [v]) for v in op.operands)
                )
                if len(found) <= 1:
                    self.sources[op.results[0]] = found
                    self._positions[op] = len(self._positions)

    def outputs(self) -> list[SSAValue]:
        """The values inside a subgraph that are used outside it."""
        return [
            value
            for value, sources in self.sources.items()
            if sources
            and any(
                not use.operation.results or self.sources.get(use.operation.results[0]) != sources
                for use in value.uses
            )
        ]

    def ops(self, values: Iterable[SSAValue]) -> list[Operation]:
        """The ops, in order, that compute `values` from their sources."""
        return computing(values, self._positions)
