"""The graph of an .onnx file, and what a converter sees of a node."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import onnx
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute

from qdialect import builder
from qdialect.builder import Tensor
from qdialect.frontends import allowance, graph
from qdialect.frontends.onnx import open_sizes, schema, upgrading
from qdialect.frontends.onnx.edges import quantize_edges
from qdialect.frontends.onnx.folding import worked_out
from qdialect.ir import dtypes
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error
from qdialect.ir.types import Shape

converts = graph.Converters()


@dataclass(frozen=True)
class Subgraph:
    """A branch, or the body of a loop."""

    inputs: Sequence[str]
    outputs: Sequence[str]
    operators: Sequence["Operator"]
    initializers: Mapping[str, schema.Stored]
    reader: "Reader"

    @cached_property
    def captured(self) -> list[str]:
        """The tensors that it takes from the graphs around it."""
        own = {*self.inputs, *self.initializers, *(k for op in self.operators for k in op.writes())}
        read = [*(key for op in self.operators for key in op.reads()), *self.outputs]
        return [key for key in dict.fromkeys(read) if key not in own]

    @cached_property
    def constants(self) -> dict[str, Array]:
        folder = self.reader.folder
        return {key: schema.elements_of(x, folder) for key, x in self.initializers.items()}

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


class Reader(graph.GraphReader[str]):
    CONVERTERS: ClassVar = converts

    def __init__(self, path: Path, profile: str) -> None:
        super().__init__(profile)
        self.model = upgrading.upgraded(schema.open_model(graph.read_bytes(path)))
        self.opset = schema.opset_of(self.model, upgrading.OLDEST_OPSET)
        self.folder = Path(path).parent
        self.types = schema.stated_types(self.model.graph)
        main = self._graph(self.model.graph)
        self.initializers, self.outputs = main.initializers, main.outputs
        self.operators = main.operators
        # Older exporters list the weights among the inputs.
        self.inputs = [name for name in main.inputs if name not in self.initializers]

    def _graph(self, stored: onnx.GraphProto) -> Subgraph:
        constants: list[tuple[str, schema.Stored]] = [(x.name, x) for x in stored.initializer]
        constants += [(x.values.name, x) for x in stored.sparse_initializer]
        written = [name for node in stored.node for name in node.output if name]
        self._check_distinct([*(name for name, _ in constants), *written])
        self._check_distinct(inputs := [entry.name for entry in stored.input])
        outputs, operators = [x.name for x in stored.output], list(map(self._operator, stored.node))
        return Subgraph(inputs, outputs, operators, dict(constants), self)

    def _check_distinct(self, names: Sequence[str]) -> None:
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise Error(f"tensor {self.name(repeated[0])!r}: is written twice")

    def _operator(self, node: onnx.NodeProto) -> Operator:
        domain = "" if node.domain in schema.STANDARD_DOMAINS else f"{graph.as_text(node.domain)}."
        return Operator(
            name=domain + graph.as_text(node.op_type),
            inputs=[name or None for name in node.input],
            outputs=[name or None for name in node.output],
            profile=self.profile,
            attributes={attribute.name: attribute for attribute in node.attribute},
            subgraphs={a.name: self._graph(a.g) for a in node.attribute if a.HasField("g")},
            opset=self.opset,
            folder=self.folder,
        )

    def read(
        self, shapes: graph.Shapes, inputs: graph.Names = None, outputs: graph.Names = None
    ) -> ModuleOp:
        if inputs is not None:
            self.types = upgrading.inferred_types(self.model)
        with open_sizes.for_one_graph():
            module = super().read(shapes, inputs, outputs)
        quantize_edges(module)
        return module

    def place(self, keys: Sequence[str]) -> None:
        """Brings the constants among these tensors into the program, for subgraphs to use."""
        for key in keys:
            builder.placed(self._value(key))

    def simplified(self, result: Tensor) -> Tensor:
        return worked_out(result)

    def name(self, key: str) -> str:
        # Protobuf gives bytes for a name that is not UTF-8.
        return graph.as_text(key)

    def input_type(self, key: str) -> tuple[Shape | None, Attribute]:
        if (type := self.types.get(key)) is None or type.WhichOneof("value") is None:
            raise Error("the file does not say what type it has")
        if not type.HasField("tensor_type"):
            raise Error("only tensors are supported as inputs")
        element = dtypes.to_type(schema.dtype_of(type.tensor_type.elem_type))
        return schema.shape_of(type.tensor_type), element

    def constant(self, key: str) -> Tensor | None:
        if key not in self.initializers:
            return None
        return builder.constant(schema.elements_of(self.initializers[key], self.folder))
