"""How a model file, its runtime and a board refer to the tensors of a program."""

import re
from collections import defaultdict
from functools import cached_property
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from qdialect import api
from qdialect.divergence.layers import Layer, layers_of
from qdialect.ir import dtypes, program, types

Key = int | str
"""The index of a tensor in a .tflite file, or its name in an .onnx file."""

_INDEX = re.compile(r"(?:t|tensor)?[-_ ]?([0-9]{1,9})", re.IGNORECASE)


class TensorKeys:
    """For the program that was read from `path`. The file is read again only if need be."""

    def __init__(self, path: str, module: ModuleOp) -> None:
        self._path, self._format = Path(path), api.format_of(path)
        self.function = program.entry_function(module)
        self._aliases: dict[str, Key] = {}

    @cached_property
    def layers(self) -> list[Layer]:
        return layers_of(self.function)

    @cached_property
    def names(self) -> dict[Key, str]:
        """For each tensor of the file that is an input or a layer, the name that we have for it."""
        if self._format == "mlir":
            return {}
        from qdialect.frontends.messages import reading

        with reading(self._path):
            return self._of_tflite() if self._format == "tflite" else self._of_onnx()

    def name_for(self, key: str) -> str:
        """Our name for an array of a dump, which may have a tensor's index or an alias instead."""
        if key in self._own_names:
            return key
        names, index = self.names, _INDEX.fullmatch(key)
        fallback = int(index[1]) if index and self._format == "tflite" else key
        return names.get(self._aliases.get(key, fallback), key)

    @cached_property
    def _own_names(self) -> set[str]:
        return {*program.input_names(self.function), *(layer.name for layer in self.layers)}

    def _returned_layers(self) -> dict[str, str]:
        """By the name of an output. That is another name if its operator changes nothing."""
        names = {layer.output: layer.name for layer in self.layers}
        outputs = zip(program.output_names(self.function), program.returned(self.function))
        return {name: names[value] for name, value in outputs if value in names}

    def _of_tflite(self) -> dict[Key, str]:
        from qdialect.frontends.tflite import Reader

        reader = Reader(self._path, "litert")
        written = [index for op in reader.operators for index in op.writes()]
        by_name = {reader.name(index): index for index in reversed([*reader.inputs, *written])}
        self._aliases = {**reader.aliases(), **by_name}
        names: dict[Key, str] = {by_name[n]: n for n in program.input_names(self.function)}
        for layer in self.layers:
            # Names need not be unique, so only the layer's own operator is asked.
            indices = reader.operators[layer.operator].writes() if layer.tensor else ()
            names |= {i: layer.name for i in indices if reader.name(i) == layer.tensor}
        returned = self._returned_layers().items()
        return {by_name[output]: name for output, name in returned if output in by_name} | names

    def _of_onnx(self) -> dict[Key, str]:
        import onnx

        model = onnx.load(self._path, load_external_data=False)
        graph = onnx.shape_inference.infer_shapes(model).graph
        floats = {
            info.name
            for info in (*graph.value_info, *graph.output)
            if "FLOAT" in onnx.TensorProto.DataType.Name(info.type.tensor_type.elem_type)
        }
        written, quantized = set[str](), defaultdict[str, list[str]](list)
        for node in graph.node:
            written.update(node.output)
            if node.op_type == "QuantizeLinear":
                quantized[node.input[0]].append(node.output[0])
        names: dict[Key, str] = {name: name for name in program.input_names(self.function)}
        for layer in self.layers:
            if layer.tensor is None or layer.tensor not in written:
                continue
            # A fused group holds the codes of the QuantizeLinear that ends it.
            has_codes = types.dtype_of(layer.output.type) not in dtypes.FLOATS
            if has_codes and layer.kind == "DequantizeLinear":
                continue  # It only gave a scale to the codes of an earlier layer.
            if has_codes and len(quantized[layer.tensor]) == 1:
                names.setdefault(quantized[layer.tensor][0], layer.name)
            elif not has_codes or not (layer.tensor in floats or quantized[layer.tensor]):
                names.setdefault(layer.tensor, layer.name)
        for output, name in self._returned_layers().items():
            names.setdefault(output, name)
        return names
