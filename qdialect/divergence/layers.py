"""A program as layers: its named tensors, each with the ops that compute it from earlier ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, OpResult, SSAValue

from qdialect.builder import constant_of
from qdialect.ir import program
from qdialect.ir.dtypes import Array
from qdialect.ir.locations import Node, node_of


@dataclass(frozen=True, eq=False)
class Layer:
    operator: int
    """The position of the operator in the model file, or else of the op in its function."""
    kind: str
    name: str
    ops: Sequence[Operation]
    inputs: Sequence[SSAValue]
    """Inputs of the program, and outputs of earlier layers."""
    output: SSAValue
    constants: dict[str, Array]


def layers_of(function: FuncOp) -> list[Layer]:
    """The layers in order. No two inputs, layers or constants have the same name."""
    positions = {op: position for position, op in enumerate(function.body.block.ops)}
    outputs = [value for op in positions for value in op.results if _is_output(value)]
    known = {*function.body.block.args, *outputs}
    taken = set(program.input_names(function))

    def unique(name: str) -> str:
        variants = (name if number == 1 else f"{name}#{number}" for number in count(1))
        taken.add(free := next(variant for variant in variants if variant not in taken))
        return free

    nodes = [node_of(v.op) or Node(positions[v.op], v.op.name, "") for v in outputs]
    names = [
        unique(node.output or value.name_hint or f"%{number}")
        for number, (node, value) in enumerate(zip(nodes, outputs))
    ]
    layers = []
    for node, name, output in zip(nodes, names, outputs):
        ops = sorted(_cone(output.op, known), key=positions.__getitem__)
        read = dict.fromkeys(operand for op in ops for operand in op.operands)
        arrays = (array for array in map(constant_of, read) if array is not None)
        constants = {unique(f"{name}/constant{n}"): array for n, array in enumerate(arrays)}
        inputs = [value for value in read if value in known]
        layers.append(Layer(node.position, node.operator, name, ops, inputs, output, constants))
    return layers


def _is_output(value: OpResult) -> bool:
    """Whether `value` is computed, and is more than a step within an operator of a model."""
    if constant_of(value) is not None:
        return False
    node = node_of(value.op)
    # A step stays one even if another operator shares it, as two convolutions may a transpose.
    readers = [node_of(use.operation) for use in value.uses]
    return node is None or node not in readers or None in readers


def _cone(last: Operation, known: set[SSAValue]) -> Iterator[Operation]:
    seen, pending = {last}, [last]
    while pending:
        yield (op := pending.pop())
        for value in op.operands:
            if isinstance(value, OpResult) and value not in known and value.op not in seen:
                seen.add(value.op)
                pending.append(value.op)
