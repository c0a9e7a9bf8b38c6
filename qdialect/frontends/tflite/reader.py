"""The graph of a .tflite file, and what a converter sees of an operator."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from xdsl.ir import Attribute

from qdialect import builder, dtypes, types
from qdialect.builder import Tensor
from qdialect.errors import Error
from qdialect.frontends import allowance, graph
from qdialect.frontends.graph import integers_of
from qdialect.frontends.tflite import schema
from qdialect.frontends.tflite.schema import StoredTensor, decoding, entry, tables, vector
from qdialect.ops.base import QOp
from qdialect.types import Shape

converts = graph.Converters()

_WITH_BIAS = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")


@dataclass(frozen=True)
class Operator(graph.Operator[int]):
    operands: Sequence[StoredTensor | None]
    results: Sequence[StoredTensor]
    options: Any

    @property
    def to(self) -> Attribute:
        """The element type of the first output."""
        with graph.naming(f"tensor {self.results[0].name!r}"):
            return self.results[0].element

    def option(self, field: str) -> Any:
        """A field of the operator's options. As in LiteRT, it is 0 if the table is absent."""
        with decoding():
            return getattr(self.options, field)() if hasattr(self.options, field) else 0

    def option_list(self, field: str) -> list[int]:
        """A vector field of the operator's options; empty if it is absent."""
        with decoding():
            return vector(self.options, field) if hasattr(self.options, field) else []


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


def check_not_hybrid(op: Operator, *inputs: Tensor) -> None:
    """A hybrid kernel quantizes its floats as it runs, so float arithmetic would not match it."""
    elements = [*(x.element for x in inputs), op.to]
    is_float = [types.dtype_of(element) in dtypes.FLOATS for element in elements]
    if any(is_float) and not all(is_float):
        raise Error("hybrid operators, which mix float and quantized tensors, are not supported")


class Reader(graph.GraphReader[int]):
    """Reads the first subgraph, which is the one that the interpreters run."""

    CONVERTERS: ClassVar = converts

    def __init__(self, path: Path, profile: str) -> None:
        super().__init__(profile)
        contents = graph.read_bytes(path)
        with decoding():
            model = schema.open_model(contents)
            main = entry(list(tables(model, "Subgraphs")), 0)
            buffers = [schema.buffer_contents(b, contents) for b in tables(model, "Buffers")]
            names = [schema.operator_name(code) for code in tables(model, "OperatorCodes")]
            self.tensors = [
                StoredTensor.decode(tensor, index, buffers)
                for index, tensor in enumerate(tables(main, "Tensors"))
            ]
            self.inputs = [self._checked(index) for index in vector(main, "Inputs")]
            self.outputs = [self._checked(index) for index in vector(main, "Outputs")]
            self.operators = [self._operator(op, names) for op in tables(main, "Operators")]
        # No kernel reads the scales of a bias, and files hold some that are 0 or misplaced.
        for op in self.operators:
            for key in op.inputs[2:3] if op.name in _WITH_BIAS else ():
                if key is not None and self.tensors[key].data.size and self.tensors[key].scales:
                    self.tensors[key] = replace(self.tensors[key], scales=[])

    def _checked(self, index: int) -> int:
        return entry(range(len(self.tensors)), index)

    def _operator(self, op: Any, names: Sequence[str]) -> Operator:
        inputs = [None if i == -1 else self._checked(i) for i in vector(op, "Inputs")]
        outputs = vector(op, "Outputs")
        return Operator(
            name=entry(names, op.OpcodeIndex()),
            inputs=inputs,
            outputs=outputs,
            profile=self.profile,
            operands=[None if index is None else self.tensors[index] for index in inputs],
            results=[entry(self.tensors, index) for index in outputs],
            options=schema.options_of(op),
        )

    def name(self, key: int) -> str:
        return self.tensors[key].name

    def input_type(self, key: int) -> tuple[Shape, Attribute]:
        return self.tensors[key].shape, self.tensors[key].element

    def constant(self, key: int) -> Tensor | None:
        stored = self.tensors[key]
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
