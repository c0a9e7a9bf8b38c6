"""The graph of an .onnx file, and what a converter sees of a node."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import onnx
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute

from qdialect import builder
from qdialect.builder import Tensor
from qdialect.frontends import graph
from qdialect.frontends.onnx import schema
from qdialect.frontends.onnx.edges import quantize_edges
from qdialect.ir import dtypes
from qdialect.ir.errors import Error
from qdialect.ir.types import Shape

converts = graph.Converters()


@dataclass(frozen=True)
class Operator(graph.Operator[str]):
    """Outside the standard domain, its name starts with its own: `com.microsoft.QLinearAdd`."""

    attributes: Mapping[str, onnx.AttributeProto]
    opset: int
    folder: Path
    _considered: set[str] = field(default_factory=set)

    def attribute(self, name: str, kind: str, default: Any = None) -> Any:
        """The attribute, which must be of an `AttributeProto` kind such as "INT" or "FLOATS"."""
        self._considered.add(name)
        if (stored := self.attributes.get(name)) is None:
            return default
        if stored.type != onnx.AttributeProto.AttributeType.Value(kind) or stored.ref_attr_name:
            raise Error(f"the attribute {name} must be of the kind {kind}")
        value = onnx.helper.get_attribute_value(stored)
        return schema.elements_of(value, self.folder) if kind == "TENSOR" else value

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
        main, self.opset = schema.open_model(graph.read_bytes(path))
        if main.sparse_initializer:
            name = self.name(main.sparse_initializer[0].values.name)
            raise Error(f"tensor {name!r}: sparse tensors are not supported")
        self.folder = Path(path).parent
        self.initializers = {tensor.name: tensor for tensor in main.initializer}
        self.input_types = {entry.name: entry.type for entry in main.input}
        # Older exporters list the weights among the inputs.
        self.inputs = [name for name in self.input_types if name not in self.initializers]
        self.outputs = [entry.name for entry in main.output]
        self.operators = [self._operator(node) for node in main.node]
        written = [name for node in main.node for name in node.output if name]
        self._check_distinct([*(tensor.name for tensor in main.initializer), *written])
        self._check_distinct([entry.name for entry in main.input])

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
            opset=self.opset,
            folder=self.folder,
        )

    def read(
        self, shapes: graph.Shapes, inputs: graph.Names = None, outputs: graph.Names = None
    ) -> ModuleOp:
        module = super().read(shapes, inputs, outputs)
        quantize_edges(module)
        return module

    def name(self, key: str) -> str:
        # Protobuf gives bytes for a name that is not UTF-8.
        return graph.as_text(key)

    def input_type(self, key: str) -> tuple[Shape | None, Attribute]:
        if not (type := self.input_types.get(key, onnx.TypeProto())).HasField("tensor_type"):
            raise Error("only tensors are supported as inputs")
        element = dtypes.to_type(schema.dtype_of(type.tensor_type.elem_type))
        return schema.shape_of(type.tensor_type), element

    def constant(self, key: str) -> Tensor | None:
        if key not in self.initializers:
            return None
        return builder.constant(schema.elements_of(self.initializers[key], self.folder))
