"""What a converter sees of an operator."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from xdsl.ir import Attribute

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends import allowance, graph
from qdialect.frontends.tflite.constants import integer_of
from qdialect.frontends.tflite.options import Options
from qdialect.frontends.tflite.tensors import StoredTensor
from qdialect.frontends.tflite.variables import Resource, Variables
from qdialect.ir.errors import Error

_SUBGRAPH_OPTIONS = {
    "IF": ("then_subgraph_index", "else_subgraph_index"),
    "WHILE": ("cond_subgraph_index", "body_subgraph_index"),
    "CALL_ONCE": ("init_subgraph_index",),
    "STABLEHLO_COMPOSITE": ("decomposition_subgraph_index",),
}
_RECURRENT = ("UNIDIRECTIONAL_SEQUENCE_LSTM", "SVDF")
"""The operators that update their variable tensors in place."""


class Subgraph(NamedTuple):
    inputs: Sequence[int]
    outputs: Sequence[int]
    operators: Sequence["Operator"]


class Model(Protocol):
    """The reader, for the operators that reach beyond their own tensors."""

    subgraphs: list[Subgraph]
    variables: Variables
    handles: dict[int, Resource]
    """The variable that each output of a VAR_HANDLE stands for."""

    def run(self, subgraph: Subgraph, inputs: Sequence[Tensor]) -> list[Tensor]:
        """Builds the ops of a subgraph on these inputs, and gives its outputs."""


@dataclass(frozen=True)
class Operator(graph.Operator[int]):
    operands: Sequence[StoredTensor | None]
    results: Sequence[StoredTensor]
    intermediates: Sequence[StoredTensor]
    """Tensors that only give the scales of values within the kernel."""
    options: Options
    custom_options: bytes
    model: Model = field(repr=False, compare=False)

    @property
    def to(self) -> Attribute:
        """The element type of the first output."""
        if not self.results:
            raise Error("has no output")
        with graph.naming(f"tensor {self.results[0].name!r}"):
            return self.results[0].element

    def copied(self, x: Tensor) -> Tensor:
        """`x` as the output of a kernel that moves bytes, whatever the output's scale."""
        return q.storage_cast(x, self.to)

    def subgraphs(self) -> list[Subgraph]:
        """Those that it runs itself, in the order of its options."""
        indices, count = self._subgraph_indices(), len(self.model.subgraphs)
        if wrong := [index for index in indices if not 0 < index < count]:
            raise Error(f"cannot run subgraph {wrong[0]} of {count}")
        return [self.model.subgraphs[index] for index in indices]

    def _subgraph_indices(self) -> list[int]:
        return [self.options[name] for name in _SUBGRAPH_OPTIONS.get(self.name, ())]

    def nested(self) -> Sequence["Operator"]:
        found: list[Operator] = []
        pending, seen = self._subgraph_indices(), {0}
        while pending:
            if (index := pending.pop()) not in seen and 0 < index < len(self.model.subgraphs):
                seen.add(index)
                operators = self.model.subgraphs[index].operators
                allowance.spend(allowance.NUMBER_BYTES * len(operators))
                found += operators
                pending += [inner for op in operators for inner in op._subgraph_indices()]
        return found

    def variable_tensors(self) -> dict[int, StoredTensor]:
        pairs = zip(self.inputs, self.operands)
        return {key: x for key, x in pairs if key is not None and x and x.is_variable}

    def variables_read(self) -> Collection[Hashable]:
        ops = (self, *self.nested())
        resources = {name for op in ops if op.name == "READ_VARIABLE" for name in op.resources()}
        return {*resources, *(key for op in ops for key in op.variable_tensors())}

    def variables_written(self) -> Collection[Hashable]:
        ops = (self, *self.nested())
        resources = {name for op in ops if op.name == "ASSIGN_VARIABLE" for name in op.resources()}
        tensors = {key for op in ops if op.name in _RECURRENT for key in op.variable_tensors()}
        # An operator that writes nothing is refused, but a subgraph may well be empty.
        nothing = [None] if self.name in _SUBGRAPH_OPTIONS else []
        return {*resources, *tensors} or nothing

    def resources(self) -> Collection[Resource]:
        """What the first input may be a handle of. One that a subgraph is given may be of any."""
        handles, key = self.model.handles, next(iter(self.inputs), None)
        if key in handles:
            return [handles[key]]
        allowance.spend(allowance.NUMBER_BYTES * len(handles))
        return set(handles.values())


class _Converters(graph.Converters):
    def convert(self, op: graph.Operator[Any], inputs: Sequence[Tensor | None]) -> Sequence[Tensor]:
        assert isinstance(op, Operator)
        if op.name not in _RECURRENT and (tensors := op.variable_tensors()):
            inputs = [
                op.model.variables.read(key, tensors[key]) if key in tensors else x
                for key, x in zip(op.inputs, inputs)
            ]
        results = super().convert(op, inputs)
        op.options.check_all_read()
        return results


converts = _Converters()


def axes_of(axes: Sequence[int], rank: int) -> list[int]:
    """`axes` counted from the front."""
    if outside := [axis for axis in axes if not -rank <= axis < rank]:
        raise Error(f"axis {outside[0]} is out of range for rank {rank}")
    return [axis % rank for axis in axes]


def axis_of(axis: Tensor, rank: int) -> int:
    """The one axis that an input names, counted from the front."""
    return axes_of([integer_of(axis, "axis")], rank)[0]


def all_present(inputs: Sequence[Tensor | None]) -> list[Tensor]:
    if any(x is None for x in inputs):
        raise Error("cannot leave out an input")
    return [x for x in inputs if x is not None]


def check_stated_type(op: Operator, option: str) -> None:
    """LiteRT takes the result's type from this option, and tflite-micro from the tensor."""
    # The first member of the enum stands for an option that is not set.
    if (stated := op.options[option]) not in ("FLOAT32", actual := op.results[0].type_name):
        raise Error(f"the option {option} is {stated}, but the output has the type {actual}")
