"""Works out constants while the file is read, so that they can be shapes, axes or scales."""

import math

from xdsl.ir import SSAValue

from qdialect import builder
from qdialect.builder import Tensor
from qdialect.frontends import allowance, graph
from qdialect.ir.constants import constant_of, worth_folding
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error
from qdialect.ir.types import static
from qdialect.ops.base import QOp
from qdialect.ops.elementwise import ElementwiseOp
from qdialect.ops.indexing import IndexingOp
from qdialect.ops.movement import MovementOp
from qdialect.ops.reductions import ReductionOp

_SMALL_BYTES = 1 << 16
_MAX_DEPTH = 64
"""Of the ops between a value and its constants. It keeps recursion within Python's limit."""


def folded(x: Tensor) -> Tensor:
    """`x` as a constant if its operands are."""
    op = x.value.owner
    if not (isinstance(op, QOp) and op.operands and op.is_primitive and worth_folding(op)):
        return x
    return graph.evaluated(op)


def worked_out(x: Tensor, *, any_size: bool = False) -> Tensor:
    """`x` as a constant if plain arithmetic leads from constants to it, and makes nothing large."""
    known: dict[SSAValue, Array] = {}

    def elements(value: SSAValue, depth: int) -> Array | None:
        if (found := known.get(value, constant_of(value))) is not None:
            return found
        op, result = value.owner, Tensor(value)
        is_cheap = isinstance(op, ElementwiseOp | MovementOp | ReductionOp | IndexingOp)
        if not (is_cheap and isinstance(op, QOp)) or op.is_quantized or depth > _MAX_DEPTH:
            return None
        operands = []
        for operand in op.operands:
            if (array := elements(operand, depth + 1)) is None:
                return None
            operands.append(array)
        if None in result.shape or not (any_size or _is_small(result, operands)):
            return None
        allowance.spend_on_array(result.shape, result.dtype)
        [known[value]] = op.compute(operands)
        return known[value]

    if x.constant is not None or (array := elements(x.value, 0)) is None:
        return x
    return builder.constant(array.copy(), x.element)


def _is_small(result: Tensor, operands: list[Array]) -> bool:
    most = max(sum(array.nbytes for array in operands), _SMALL_BYTES)
    return math.prod(static(result.shape)) * result.dtype.itemsize <= most


def numbers_of(x: Tensor, role: str) -> list[float]:
    """The elements of an input that decides a shape."""
    if x.constant is None or x.dtype.kind == "c":
        raise Error(f"the {role} must be constant")
    allowance.spend(allowance.NUMBER_BYTES * x.constant.size)
    return [float(value) for value in x.constant.flat]
