"""A program as layers: its named tensors, each with the ops that compute it from earlier ones."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import TensorType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, OpResult, SSAValue

from qdialect.evaluator import reads
from qdialect.ir import program
from qdialect.ir.constants import constant_of
from qdialect.ir.dtypes import Array
from qdialect.ir.locations import Node, node_of
from qdialect.ir.names import UniqueNames, name_of


@dataclass(frozen=True, eq=False)
class Layer:
    operator: int
    """The position of the operator in the model file, or else of the op in its function."""
    kind: str
    name: str
    ops: Sequence[Operation]
    inputs: Sequence[SSAValue]
    """Inputs and states of the program, and outputs of earlier layers."""
    output: SSAValue
    constants: dict[str, Array]
    tensor: str | None
    """The name of the tensor in the model file that the output stands for, if there is one."""

    @property
    def is_hidden(self) -> bool:
        """Whether it is a result of an operator that the model file does not show."""
        node = node_of(self.ops[-1])
        return node is not None and bool(node.output) and self.tensor is None


def layers_of(function: FuncOp) -> list[Layer]:
    """The layers in order. No two inputs, states, layers or constants have the same name."""
    positions = {op: position for position, op in enumerate(function.body.block.ops)}
    outputs = [value for op in positions for value in op.results if _is_output(value)]
    known = {*function.body.block.args, *outputs}
    unique = UniqueNames([*program.input_names(function), *program.state_names(function)]).claim
    nodes = {v: node_of(v.op) or Node(positions[v.op], v.op.name, "") for v in outputs}
    tensors = _model_tensors(function, nodes)
    layers = []
    # The model's tensors choose their names first, and its operators' further results after them.
    names = {value: unique(tensor) for value, tensor in tensors.items()}
    for number, (value, node) in enumerate(nodes.items()):
        if value not in names:
            stem = name_of(value, number) + ("/result" if node.output else "")
            names[value] = unique(stem)
    for output, node in nodes.items():
        ops, name = sorted(_computing(output.op, known), key=positions.__getitem__), names[output]
        read = dict.fromkeys(operand for op in ops for operand in reads(op))
        arrays = (array for array in map(constant_of, read) if array is not None)
        constants = {unique(f"{name}/constant{n}"): array for n, array in enumerate(arrays)}
        inputs = [value for value in read if value in known]
        place = node.position, node.operator, name
        layers.append(Layer(*place, ops, inputs, output, constants, tensors.get(output)))
    return layers


def _model_tensors(function: FuncOp, nodes: dict[OpResult, Node]) -> dict[OpResult, str]:
    """The values that are tensors of the model file, unlike the next state of an LSTM.

    An op records only one tensor's name, which says nothing where a loop has several results.
    """
    output_names = dict(zip(program.returned(function), program.output_names(function)))

    def is_only_a_state(value: OpResult) -> bool:
        last = function.body.block.last_op
        return value not in output_names and set(_readers(value)) == {last}

    per_node = Counter(nodes.values())
    named = [
        v for v, n in nodes.items() if n.output and (per_node[n] == 1 or not is_only_a_state(v))
    ]
    per_op = Counter(value.op for value in named)
    return {
        value: nodes[value].output if per_op[value.op] == 1 else output_names[value]
        for value in named
        if per_op[value.op] == 1 or value in output_names
    }


def _readers(value: OpResult) -> list[Operation | None]:
    """For a use within a loop or a branch, that op as a whole."""
    block = value.op.parent
    assert block is not None
    return [block.find_ancestor_op_in_block(use.operation) for use in value.uses]


def _is_output(value: OpResult) -> bool:
    """Whether `value` is computed, and is more than a step within an operator of a model."""
    if constant_of(value) is not None or not isinstance(value.type, TensorType):
        return False
    node = node_of(value.op)
    # A step stays one even if another operator shares it, as two convolutions may a transpose.
    readers = [reader and node_of(reader) for reader in _readers(value)]
    if not readers and value.op.regions and len(value.op.results) > 1:
        return False
    return node is None or node not in readers or None in readers


def _computing(last: Operation, known: set[SSAValue]) -> Iterator[Operation]:
    seen, pending = {last}, [last]
    while pending:
        yield (op := pending.pop())
        for value in reads(op):
            is_step = isinstance(value, OpResult) and value.op.parent is last.parent
            if is_step and value not in known and (step := value.owner) not in seen:
                assert isinstance(step, Operation)
                seen.add(step)
                pending.append(step)
