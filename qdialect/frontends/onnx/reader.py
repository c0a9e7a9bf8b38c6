"""The graph of an .onnx file."""

import warnings
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

import onnx
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block

from qdialect import builder
from qdialect.builder import Tensor
from qdialect.frontends import graph
from qdialect.frontends.cuts import Part
from qdialect.frontends.onnx import open_sizes, schema, upgrading
from qdialect.frontends.onnx.edges import quantize_edges
from qdialect.frontends.onnx.folding import worked_out
from qdialect.frontends.onnx.nodes import Operator, Subgraph, converts
from qdialect.frontends.onnx.rare_forms import warn_of_rare_forms
from qdialect.ir import dtypes, program, signature
from qdialect.ir.errors import Error
from qdialect.ir.types import Shape
from qdialect.profiles.fusion import fusion_under


class Reader(graph.GraphReader[str]):
    CONVERTERS: ClassVar = converts

    def __init__(self, path: Path, profile: str, *, share_cache: bool = False) -> None:
        super().__init__(profile)
        self.shares_cache = share_cache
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
        return Subgraph(inputs, outputs, operators, dict(constants), self.folder, self)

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
            shares_cache=self.shares_cache,
        )

    def read(
        self, shapes: graph.Shapes, inputs: graph.Names = None, outputs: graph.Names = None
    ) -> ModuleOp:
        if self.shares_cache and not any(
            op.name == "com.microsoft.GroupQueryAttention"
            for outer in self.operators
            for op in (outer, *outer.nested())
        ):
            raise Error("only GroupQueryAttention can share its cache, and the model has none")
        if inputs is not None:
            self.types = upgrading.inferred_types(self.model)
            for key in self._keys(inputs, "inputs"):
                if not self.types.get(key, onnx.TypeProto()).tensor_type.HasField("shape"):
                    self._work_out_type(key)
        with open_sizes.for_one_graph():
            module = super().read(shapes, inputs, outputs)
        quantize_edges(module)
        return module

    def _work_out_type(self, key: str) -> None:
        """Reads the model up to a tensor, as ONNX infers nothing behind another domain's operator.

        If that part cannot be read either, the user hears that the tensor has no type or shape.
        """
        with suppress(Error), open_sizes.for_one_graph(), warnings.catch_warnings(action="ignore"):
            before = super().read(None, outputs=self.name(key))
            [info] = signature.outputs_of(program.entry_function(before))
            element = onnx.helper.np_dtype_to_tensor_dtype(info.dtype)
            self.types[key] = onnx.helper.make_tensor_type_proto(element, info.shape)
        self._values.clear()

    def finish(self, block: Block, results: Sequence[Tensor], part: Part[str]) -> ModuleOp:
        if fusion_under(self.profile).MINDS_SPELLING:
            nodes = {place: op for place, op in part.operators.items() if isinstance(op, Operator)}
            warn_of_rare_forms(nodes, self._values)
        return super().finish(block, results, part)

    def simplified(self, result: Tensor) -> Tensor:
        return worked_out(result)

    def name(self, key: str) -> str:
        # Protobuf gives bytes for a name that is not UTF-8.
        return graph.as_text(key)

    def input_type(self, key: str) -> tuple[Shape | None, Attribute]:
        if (type := self.types.get(key)) is None or type.WhichOneof("value") is None:
            raise Error("the file does not say what type it has, and that cannot be inferred")
        if not type.HasField("tensor_type"):
            raise Error("only tensors are supported as inputs")
        element = dtypes.to_type(schema.dtype_of(type.tensor_type.elem_type))
        return schema.shape_of(type.tensor_type), element

    def constant(self, key: str) -> Tensor | None:
        if key not in self.initializers:
            return None
        return builder.constant(schema.elements_of(self.initializers[key], self.folder))
