"""The graphs of a .tflite file."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block

from qdialect import builder, q
from qdialect.builder import Tensor, building
from qdialect.frontends import allowance, cuts, graph
from qdialect.frontends.tflite.flatbuffer import Table, decoding, entry
from qdialect.frontends.tflite.nodes import Operator, Subgraph, converts
from qdialect.frontends.tflite.options import Options
from qdialect.frontends.tflite.schema import ENUMS
from qdialect.frontends.tflite.tensors import StoredTensor, buffer_contents
from qdialect.frontends.tflite.variables import Resource, Variables, at_rest
from qdialect.ir import program, types
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error
from qdialect.ir.types import Shape

_BIASES = {
    "CONV_2D": [2],
    "DEPTHWISE_CONV_2D": [2],
    "FULLY_CONNECTED": [2],
    "TRANSPOSE_CONV": [3],
    "SVDF": [3],
    "UNIDIRECTIONAL_SEQUENCE_LSTM": [12, 13, 14, 15, 17],
}
"""Their places among the inputs."""


def _operator_name(code: Table) -> str:
    """The greater of two fields counts: old files fill only one, and some new ones the other."""
    operators, name = ENUMS["BuiltinOperator"], code["builtin_code"]
    old = code["deprecated_builtin_code"]
    if name in operators.members and operators.members.index(name) < old:
        name = operators.name_of(old)
    return f"custom {code['custom_code']!r}" if name == "CUSTOM" else str(name)


class Reader(graph.GraphReader[int]):
    """Reads the first subgraph, which is the one that the interpreters run, and those it calls.

    A tensor's key is its index in `tensors`, where the first subgraph's come first.
    """

    CONVERTERS: ClassVar = converts
    operators: Sequence[Operator]

    def __init__(self, path: Path, profile: str) -> None:
        super().__init__(profile)
        contents = graph.read_bytes(path)
        if contents[4:8] != b"TFL3":
            raise Error("not a .tflite file")
        self.tensors: list[StoredTensor] = []
        self.variables = Variables()
        self._constants: dict[int, Tensor] = {}
        with decoding():
            model = Table.root("Model", contents)
            buffers = [buffer_contents(buffer, contents) for buffer in model["buffers"]]
            names = [_operator_name(code) for code in model["operator_codes"]]
            self.subgraphs = [self._subgraph(each, buffers, names) for each in model["subgraphs"]]
            self.inputs, self.outputs, self.operators = entry(self.subgraphs, 0)
            self._aliases = self._signature_names(model)
        operators = [op for subgraph in self.subgraphs for op in subgraph.operators]
        self.handles = {
            key: Resource(op.options["container"], op.options["shared_name"])
            for op in operators
            if op.name == "VAR_HANDLE"
            for key in op.writes()
        }
        # No kernel reads the scales of a bias, and files hold some that are 0 or misplaced.
        for op in operators:
            for key in (key for i, key in enumerate(op.inputs) if i in _BIASES.get(op.name, ())):
                if key is not None and self.tensors[key].data.size and self.tensors[key].scales:
                    self.tensors[key] = replace(self.tensors[key], scales=())

    def _subgraph(self, table: Table, buffers: Sequence[Array], names: Sequence[str]) -> Subgraph:
        first = len(self.tensors)
        for tensor in table["tensors"]:
            self.tensors.append(StoredTensor.decode(tensor, len(self.tensors), buffers))
        keys = range(first, len(self.tensors))
        inputs, outputs = ([entry(keys, i) for i in table.values(e)] for e in ("inputs", "outputs"))
        operators = [self._operator(op, keys, names) for op in table["operators"]]
        return Subgraph(inputs, outputs, operators)

    def _operator(self, op: Table, keys: range, names: Sequence[str]) -> Operator:
        inputs = [None if i == -1 else entry(keys, i) for i in op.values("inputs")]
        outputs = [entry(keys, i) for i in op.values("outputs")]
        name = entry(names, op["opcode_index"])
        allowance.spend(len(op["custom_options"]))
        return Operator(
            name=name,
            inputs=inputs,
            outputs=outputs,
            profile=self.profile,
            operands=[None if key is None else self.tensors[key] for key in inputs],
            results=[self.tensors[key] for key in outputs],
            intermediates=[self.tensors[entry(keys, i)] for i in op.values("intermediates")],
            options=Options(name, op),
            custom_options=bytes(op["custom_options"]),
            model=self,
        )

    def _signature_names(self, model: Table) -> dict[str, int]:
        """An input and an output may share a name, which then means the input."""
        edges = {*self.inputs, *self.outputs}
        return {
            named["name"]: named["tensor_index"]
            for side in ("outputs", "inputs")
            for signature in model["signature_defs"]
            if signature["subgraph_index"] == 0
            for named in signature[side]
            if named["tensor_index"] in edges
        }

    def name(self, key: int) -> str:
        return self.tensors[key].name

    def aliases(self) -> Mapping[str, int]:
        return self._aliases

    def input_type(self, key: int) -> tuple[Shape, Attribute]:
        return self.tensors[key].shape, self.tensors[key].element

    def constant(self, key: int) -> Tensor | None:
        """Of a variable tensor it is the initial value; its operators ask for the current one."""
        stored = self.tensors[key]
        stored.check_supported()
        if stored.is_variable:
            return at_rest(stored.shape, stored.element)
        if not stored.is_stored and 0 not in stored.shape:
            return None
        # A subgraph that is converted many times shares its weights.
        if key not in self._constants:
            allowance.spend(stored.data.size)
            self._constants[key] = builder.constant(stored.elements(), stored.element)
            types.check_tensor_type(self._constants[key].value.type)
        return self._constants[key]

    def check_result(self, key: int, result: Tensor) -> None:
        # Shapes are not compared: the interpreters too infer them afresh from the inputs.
        stored = self.tensors[key]
        if stored.is_variable:
            raise Error("a variable tensor cannot be an input, or the output of an operator")
        if stored.is_handle:
            self.variables.resource_of(result)
        elif result.element != stored.element:
            raise Error(f"has the type {stored.element}, but its operator gives {result.element}")

    def run(self, subgraph: Subgraph, inputs: Sequence[Tensor]) -> list[Tensor]:
        if len(inputs) != len(subgraph.inputs):
            raise Error(f"gives {len(inputs)} inputs to a subgraph of {len(subgraph.inputs)}")
        allowance.spend(allowance.OPERATOR_BYTES)
        given = {
            key: x if self.tensors[key].is_handle else q.storage_cast(x, self.tensors[key].element)
            for key, x in zip(subgraph.inputs, inputs)
        }
        outputs = self.convert_subgraph(subgraph.operators, given, subgraph.outputs)
        return list(map(self._current, subgraph.outputs, outputs))

    def finish(self, block: Block, results: Sequence[Tensor], part: cuts.Part[int]) -> ModuleOp:
        if handles := [self.name(key) for key in part.outputs if self.tensors[key].is_handle]:
            raise Error(f"tensor {handles[0]!r}: the handle of a variable cannot be an output")
        with building(block.add_op):
            outputs = list(map(self._current, part.outputs, results))
            values, initial = self.variables.become_arguments(block, outputs)
        input_names, output_names = (list(map(self.name, k)) for k in (part.inputs, part.outputs))
        return program.assemble(block, values, input_names, output_names, initial)

    def _current(self, key: int, x: Tensor) -> Tensor:
        return self.variables.read(key, self.tensors[key]) if self.tensors[key].is_variable else x
