"""Writes small .tflite files, with any operators."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema


@dataclass(eq=False)
class Tensor:
    """Quantized if it has a `scale` (or a list, along `axis`); constant if it has `data`."""

    shape: Sequence[int]
    dtype: Any
    scale: Any = None
    zero_point: Any = 0
    data: Any = None
    name: str | None = None
    axis: int = 0
    signature: Sequence[int] | None = None
    is_variable: bool = False
    sparsity: Any = None


@dataclass
class Operator:
    """`code` is a builtin's name, such as "ADD"; any other name is a custom operator."""

    code: str
    inputs: Sequence[Tensor | None]
    outputs: Sequence[Tensor]
    options: Any = None
    """A table, or the bytes of a custom operator's options."""
    intermediates: Sequence[Tensor] = ()


def options(table, activation=None, **fields):
    """An options table: `options("Add", activation="RELU6", potScaleInt16=False)`."""
    result = getattr(schema, f"{table}OptionsT")()
    if activation is not None:
        fields["fusedActivationFunction"] = getattr(schema.ActivationFunctionType, activation)
    for name, value in fields.items():
        assert hasattr(result, name), f"{table}Options has no field {name}"
        setattr(result, name, value)
    return result


def single(code, inputs, output, options=None):
    """The bytes of a model of one operator."""
    return write([Operator(code, inputs, [output], options)])


def binary(code, a, b, output, activation="NONE", **fields):
    """The bytes of a model of one ADD, SUB, MUL or DIV."""
    return single(code, [a, b], output, options(code.title(), activation, **fields))


def write(operators, inputs=None, outputs=None, subgraphs=()):
    """The bytes of a model. By default its edges are the tensors that nothing writes, or reads.

    Each of the further `subgraphs` is its operators, its inputs and its outputs.
    """
    graphs = [(operators, inputs, outputs), *subgraphs]
    codes = list(dict.fromkeys(op.code for graph in graphs for op in graph[0]))
    model = schema.ModelT()
    model.version, model.buffers = 3, [schema.BufferT()]
    model.operatorCodes = [_operator_code(code) for code in codes]
    model.subgraphs = [_subgraph(*graph, codes, model.buffers) for graph in graphs]
    return packed(model)


def _subgraph(operators, inputs, outputs, codes, buffers):
    read = list(dict.fromkeys(t for op in operators for t in op.inputs if t is not None))
    written = [t for op in operators for t in op.outputs]
    if inputs is None:
        inputs = [t for t in read if t not in written and t.data is None and not t.is_variable]
    if outputs is None:
        outputs = [t for t in written if t not in read]
    inner = [t for op in operators for t in op.intermediates]
    tensors = list(dict.fromkeys([*inputs, *read, *written, *outputs, *inner]))

    def indices(chosen):
        return [-1 if t is None else tensors.index(t) for t in chosen]

    graph = schema.SubGraphT()
    graph.tensors = [_tensor(t, i, buffers) for i, t in enumerate(tensors)]
    graph.inputs, graph.outputs, graph.operators = indices(inputs), indices(outputs), []
    for op in operators:
        entry = schema.OperatorT()
        entry.opcodeIndex = codes.index(op.code)
        entry.inputs, entry.outputs = indices(op.inputs), indices(op.outputs)
        entry.intermediates = indices(op.intermediates) or None
        if isinstance(op.options, bytes):
            entry.customOptions = list(op.options)
        elif hasattr(schema.BuiltinOptions, kind := type(op.options).__name__[:-1]):
            entry.builtinOptions = op.options
            entry.builtinOptionsType = getattr(schema.BuiltinOptions, kind)
        elif op.options is not None:
            entry.builtinOptions2 = op.options
            entry.builtinOptions2Type = getattr(schema.BuiltinOptions2, kind)
        graph.operators.append(entry)
    return graph


def packed(table):
    builder = flatbuffers.Builder()
    builder.Finish(table.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def edited(model_bytes, edit):
    """The bytes of a model after `edit` has changed its `ModelT`."""
    model = schema.ModelT.InitFromPackedBuf(model_bytes)
    edit(model)
    return packed(model)


def integers(values):
    """A constant such as a shape or a list of axes."""
    return Tensor(np.shape(values), np.int32, data=values)


def _operator_code(name):
    code = schema.OperatorCodeT()
    code.builtinCode = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
    code.deprecatedBuiltinCode = min(code.builtinCode, 127)
    code.version = 2 if name == "BROADCAST_TO" else 1  # It never had a first.
    if code.builtinCode == schema.BuiltinOperator.CUSTOM:
        code.customCode = name
    return code


def _tensor(tensor, index, buffers):
    entry = schema.TensorT()
    entry.name = tensor.name or f"tensor{index}"
    entry.shape, entry.shapeSignature = list(tensor.shape), tensor.signature
    entry.isVariable, entry.sparsity = tensor.is_variable, tensor.sparsity
    is_named = str(tensor.dtype) in ("string", "resource")
    type_name = tensor.dtype if is_named else np.dtype(tensor.dtype).name
    entry.type = getattr(schema.TensorType, type_name.upper())
    if tensor.scale is not None:
        scale = np.atleast_1d(np.asarray(tensor.scale, np.float32))
        entry.quantization = schema.QuantizationParametersT()
        entry.quantization.scale = scale.tolist()
        entry.quantization.zeroPoint = np.broadcast_to(tensor.zero_point, scale.shape).tolist()
        entry.quantization.quantizedDimension = tensor.axis
    if tensor.data is not None:
        entry.buffer = len(buffers)
        buffers.append(schema.BufferT())
        buffers[-1].data = np.frombuffer(np.asarray(tensor.data, tensor.dtype).tobytes(), np.uint8)
        if np.dtype(tensor.dtype).name in ("int4", "uint4"):
            nibbles = np.append(buffers[-1].data & 15, np.uint8(0))
            buffers[-1].data = nibbles[:-1:2] | nibbles[1::2] << 4
    return entry
