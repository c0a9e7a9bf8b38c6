"""What a converter sees of a node of an .onnx file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import onnx

from qdialect import builder
from qdialect.builder import Tensor
from qdialect.frontends import allowance, graph
from qdialect.frontends.onnx import schema
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error

converts = graph.Converters()


@dataclass(frozen=True)
class Subgraph:
    """A branch, or the body of a loop."""

    inputs: Sequence[str]
    outputs: Sequence[str]
    operators: Sequence["Operator"]
    initializers: Mapping[str, schema.Stored]
    folder: Path
    reader: graph.GraphReader[str]

    @cached_property
    def captured(self) -> list[str]:
        """The tensors that it takes from the graphs around it."""
        own = {*self.inputs, *self.initializers, *(k for op in self.operators for k in op.writes())}
        read = [*(key for op in self.operators for key in op.reads()), *self.outputs]
        return [key for key in dict.fromkeys(read) if key not in own]

    @cached_property
    def constants(self) -> dict[str, Array]:
        return {key: schema.elements_of(x, self.folder) for key, x in self.initializers.items()}

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        """Builds its operators wherever ops are being built now."""
        if len(inputs) != len(self.inputs):
            raise Error(f"its subgraph takes {len(self.inputs)} inputs, not {len(inputs)}")
        allowance.spend(allowance.OPERATOR_BYTES * (1 + len(self.constants)))
        given = {key: builder.constant(array) for key, array in self.constants.items()}
        given.update(zip(self.inputs, inputs))
        return self.reader.convert_subgraph(self.operators, given, self.outputs)


@dataclass(frozen=True)
class Operator(graph.Operator[str]):
    """Outside the standard domain, its name starts with its own: `com.microsoft.QLinearAdd`."""

    attributes: Mapping[str, onnx.AttributeProto]
    subgraphs: Mapping[str, Subgraph]
    opset: int
    folder: Path
    shares_cache: bool = False
    """Whether the caller gives attention a cache that has room for the new tokens."""
    _considered: set[str] = field(default_factory=set)

    def reads(self) -> Sequence[str]:
        return [*super().reads(), *(k for body in self.subgraphs.values() for k in body.captured)]

    def nested(self) -> Sequence[graph.Operator[Any]]:
        inner = [op for body in self.subgraphs.values() for op in body.operators]
        return [*inner, *(deeper for op in inner for deeper in op.nested())]

    def wants(self, position: int) -> bool:
        """Whether the node has this optional output."""
        return any(self.outputs[position : position + 1])

    def subgraph(self, name: str) -> Subgraph:
        if self.attribute(name, "GRAPH") is None or name not in self.subgraphs:
            raise Error(f"needs the attribute {name}")
        body = self.subgraphs[name]
        body.reader.place(body.captured)
        return body

    def choice(self, name: str, *allowed: str) -> str:
        """An attribute that is one of a few words, by default the first."""
        word = graph.as_text(self.attribute(name, "STRING", allowed[0]))
        if word not in allowed:
            raise Error(f"the {name} cannot be {word}")
        return word

    def attribute(self, name: str, kind: str, default: Any = None) -> Any:
        """The attribute, which must be of an `AttributeProto` kind such as "INT" or "FLOATS"."""
        self._considered.add(name)
        if (stored := self.attributes.get(name)) is None:
            return default
        if stored.type != onnx.AttributeProto.AttributeType.Value(kind) or stored.ref_attr_name:
            raise Error(f"the attribute {name} must be of the kind {kind}")
        value = onnx.helper.get_attribute_value(stored)
        return schema.elements_of(value, self.folder) if kind.endswith("TENSOR") else value

    def allow(self, *names: str) -> None:
        """Accepts attributes that cannot change this node's result."""
        self._considered.update(names)

    def check_converted(self) -> None:
        for name in map(graph.as_text, self.attributes):
            # ONNX leaves names with two underscores to tools, for notes of their own.
            if name not in self._considered and not name.startswith("__"):
                raise Error(f"the attribute {name} is not supported here")
