"""Works out the tensors that depend on no input: weights, shapes, axes and initial states."""

from xdsl.ir import Operation

from qdialect import builder, evaluator
from qdialect.builder import Tensor
from qdialect.frontends import allowance, graph
from qdialect.ir.constants import constants_of
from qdialect.ir.errors import Error
from qdialect.ir.types import dtype_of, shape_of
from qdialect.ops.base import QOp


def folded(x: Tensor) -> Tensor:
    """`x` as a constant, if a primitive on constants gives it: weights, or a part of a shape."""
    op = x.value.owner
    if not isinstance(op, QOp) or not op.operands or not op.is_primitive:
        return x
    return x if constants_of(op.operands) is None else graph.evaluated(op)


def computed(x: Tensor) -> Tensor:
    """`x` as a constant, if any number of ops give it from constants alone."""
    ordered: dict[Operation, None] = {}  # Each op comes after those that it reads.
    pending = [x.value]
    while pending:
        allowance.spend(allowance.NUMBER_BYTES)
        if not isinstance(op := pending[-1].owner, QOp):
            return x
        if unseen := [operand for operand in op.operands if operand.owner not in ordered]:
            pending += unseen
        else:
            ordered[op] = None
            pending.pop()
    if not (ops := [op for op in ordered if op.operands]):
        return x
    for op in ops:
        allowance.spend(allowance.OPERATOR_BYTES)
        allowance.spend_on_array(shape_of(op.results[0].type), dtype_of(op.results[0].type))
    [elements] = evaluator.evaluate_ops(ops, {}, [x.value])
    return builder.constant(elements.copy(), x.element)


def integers_of(x: Tensor, role: str) -> list[int]:
    """The elements of an input that decides a shape."""
    return graph.integers_of(computed(x), role)


def integer_of(x: Tensor, role: str) -> int:
    if len(values := integers_of(x, role)) != 1:
        raise Error(f"takes one {role}, not {len(values)}")
    return values[0]


def sizes_of(shape: Tensor) -> list[int]:
    if min(sizes := integers_of(shape, "shape"), default=0) < 0:
        raise Error(f"{sizes} is not a shape")
    return sizes
