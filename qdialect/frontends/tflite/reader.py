"""The graph of a .tflite file, and what a converter sees of an operator."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from xdsl.ir import Attribute

from qdialect import builder
from qdialect.builder import Tensor
from qdialect.frontends import allowance, graph
from qdialect.frontends.graph import integers_of
from qdialect.frontends.tflite.flatbuffer import Table, decoding, entry
from qdialect.frontends.tflite.options import Options
from qdialect.frontends.tflite.schema import ENUMS
from qdialect.frontends.tflite.tensors import StoredTensor, buffer_contents
from qdialect.ir import types
from qdialect.ir.errors import Error
from qdialect.ir.types import Shape
from qdialect.ops.base import QOp

_WITH_BIAS = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")


@dataclass(frozen=True)
class Operator(graph.Operator[int]):
    operands: Sequence[StoredTensor | None]
    results: Sequence[StoredTensor]
    options: Options

    @property
    def to(self) -> Attribute:
        """The element type of the first output."""
        with graph.naming(f"tensor {self.results[0].name!r}"):
            return self.results[0].element


class _Converters(graph.Converters):
    def convert(self, op: graph.Operator[Any], inputs: Sequence[Tensor | None]) -> Sequence[Tensor]:
        results = super().convert(op, inputs)
        assert isinstance(op, Operator)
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
    axes = axes_of(integers_of(axis, "axis"), rank)
    if len(axes) != 1:
        raise Error(f"takes one axis, not {len(axes)}")
    return axes[0]


def folded(x: Tensor) -> Tensor:
    """`x` as a constant, if a primitive on constants gives it: weights, or a part of a shape."""
    op = x.value.owner
    if not isinstance(op, QOp) or not op.operands or not op.is_primitive:
        return x
    is_known = all(builder.constant_of(operand) is not None for operand in op.operands)
    return graph.evaluated(op) if is_known else x


def check_stated_type(op: Operator, option: str) -> None:
    """LiteRT takes the result's type from this option, and tflite-micro from the tensor."""
    # The first member of the enum stands for an option that is not set.
    if (stated := op.options[option]) not in ("FLOAT32", actual := op.results[0].type_name):
        raise Error(f"the option {option} is {stated}, but the output has the type {actual}")


def _operator_name(code: Table) -> str:
    """The greater of two fields counts: old files fill only one, and some new ones the other."""
    operators, name = ENUMS["BuiltinOperator"], code["builtin_code"]
    old = code["deprecated_builtin_code"]
    if name in operators.members and operators.members.index(name) < old:
        name = operators.name_of(old)
    return f"custom {code['custom_code']!r}" if name == "CUSTOM" else str(name)


class Reader(graph.GraphReader[int]):
    """Reads the first subgraph, which is the one that the interpreters run."""

    CONVERTERS: ClassVar = converts

    def __init__(self, path: Path, profile: str) -> None:
        super().__init__(profile)
        contents = graph.read_bytes(path)
        if contents[4:8] != b"TFL3":
            raise Error("not a .tflite file")
        with decoding():
            model = Table.root("Model", contents)
            main = entry(model.values("subgraphs"), 0)
            buffers = [buffer_contents(buffer, contents) for buffer in model["buffers"]]
            names = [_operator_name(code) for code in model["operator_codes"]]
            self.tensors = [
                StoredTensor.decode(tensor, index, buffers)
                for index, tensor in enumerate(main["tensors"])
            ]
            self.inputs = [self._checked(index) for index in main.values("inputs")]
            self.outputs = [self._checked(index) for index in main.values("outputs")]
            self.operators = [self._operator(op, names) for op in main["operators"]]
        # No kernel reads the scales of a bias, and files hold some that are 0 or misplaced.
        for op in self.operators:
            for key in op.inputs[2:3] if op.name in _WITH_BIAS else ():
                if key is not None and self.tensors[key].data.size and self.tensors[key].scales:
                    self.tensors[key] = replace(self.tensors[key], scales=())

    def _checked(self, index: int) -> int:
        return entry(range(len(self.tensors)), index)

    def _operator(self, op: Table, names: Sequence[str]) -> Operator:
        inputs = [None if i == -1 else self._checked(i) for i in op.values("inputs")]
        outputs = op.values("outputs")
        name = entry(names, op["opcode_index"])
        return Operator(
            name=name,
            inputs=inputs,
            outputs=outputs,
            profile=self.profile,
            operands=[None if index is None else self.tensors[index] for index in inputs],
            results=[entry(self.tensors, index) for index in outputs],
            options=Options(name, op),
        )

    def name(self, key: int) -> str:
        return self.tensors[key].name

    def input_type(self, key: int) -> tuple[Shape, Attribute]:
        return self.tensors[key].shape, self.tensors[key].element

    def constant(self, key: int) -> Tensor | None:
        stored = self.tensors[key]
        stored.check_supported()
        if not stored.data.size and 0 not in stored.shape:
            return None
        allowance.spend(stored.data.size)
        constant = builder.constant(stored.elements(), stored.element)
        types.check_tensor_type(constant.value.type)
        return constant

    def check_result(self, key: int, result: Tensor) -> None:
        # Shapes are not compared: the interpreters too infer them afresh from the inputs.
        if result.element != (stated := self.tensors[key].element):
            raise Error(f"has the type {stated}, but its operator gives {result.element}")
