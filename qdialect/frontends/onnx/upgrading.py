"""Brings a model to the form that the converters read, with onnx's own tools."""

from collections import Counter
from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter

import onnx
from onnx import inliner, shape_inference, version_converter

from qdialect.frontends import allowance
from qdialect.frontends.onnx import schema
from qdialect.ir.errors import Error

OLDEST_OPSET = 10
"""That the converters know."""

_FAILURES = (
    RuntimeError,
    ValueError,
    IndexError,
    onnx.checker.ValidationError,
    version_converter.ConvertError,
    shape_inference.InferenceError,
)


def upgraded(model: onnx.ModelProto) -> onnx.ModelProto:
    """`model` without local functions, and of an opset that the converters know."""
    if model.functions:
        _spell_out_defaults(model)
        allowance.spend(_inlined_bytes(model))
        try:
            model = inliner.inline_local_functions(model, convert_version=True)
        except _FAILURES as error:
            raise Error(f"its local functions cannot be inlined: {error}") from None
    if (opset := schema.opset_of(model, OLDEST_OPSET)) < OLDEST_OPSET:
        try:
            model = version_converter.convert_version(model, OLDEST_OPSET)
        except _FAILURES as error:
            raise Error(f"opset {opset} cannot be converted to {OLDEST_OPSET}: {error}") from None
    return model


def inferred_types(model: onnx.ModelProto) -> dict[str, onnx.TypeProto]:
    """Of the main graph's tensors, as far as ONNX can tell them."""
    try:
        return schema.stated_types(shape_inference.infer_shapes(model, data_prop=True).graph)
    except _FAILURES as error:
        raise Error(f"the types of its tensors cannot be inferred: {error}") from None


def _at_any_depth(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from _at_any_depth(attribute.g.node)


def _spell_out_defaults(model: onnx.ModelProto) -> None:
    """The inliner drops an attribute that a call leaves out, even if the function has a default."""
    defaults = {(f.domain, f.name, f.overload): f.attribute_proto for f in model.functions}
    for nodes in (model.graph.node, *(function.node for function in model.functions)):
        for node in _at_any_depth(nodes):
            given = {attribute.name for attribute in node.attribute}
            for default in defaults.get((node.domain, node.op_type, node.overload), ()):
                if default.name not in given:
                    allowance.spend(default.ByteSize())
                    node.attribute.append(default)


def _inlined_bytes(model: onnx.ModelProto) -> int:
    """A function that calls another twice doubles it, and one that calls itself never ends."""
    functions = {(f.domain, f.name, f.overload): f for f in model.functions}

    def calls(nodes: Iterable[onnx.NodeProto]) -> Counter[tuple[str, str, str]]:
        keys = ((node.domain, node.op_type, node.overload) for node in _at_any_depth(nodes))
        return Counter(key for key in keys if key in functions)

    callees = {key: calls(function.node) for key, function in functions.items()}
    sizes: dict[tuple[str, str, str], int] = {}
    try:
        for key in TopologicalSorter(callees).static_order():
            own = functions[key].ByteSize() + allowance.OPERATOR_BYTES * len(functions[key].node)
            sizes[key] = own + sum(sizes[callee] * n for callee, n in callees[key].items())
    except CycleError:
        raise Error("a local function calls itself") from None
    return sum(sizes[callee] * n for callee, n in calls(model.graph.node).items())
