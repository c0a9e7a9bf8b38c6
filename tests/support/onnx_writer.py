"""Writes small .onnx files, with any operators."""

import numpy as np
from onnx import helper, numpy_helper


class Graph:
    """A graph under construction. Its methods take and return the names of values."""

    def __init__(self, prefix=""):
        """The names in a subgraph start with a `prefix` of its own."""
        self.prefix = prefix
        self.inputs, self.constants, self.nodes = [], [], []

    def input(self, name, dtype, shape):
        """A size may be a name or `None`, for one that is open."""
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.inputs.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def constant(self, values, dtype=None, name=None):
        name = name or f"{self.prefix}constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def node(self, operator, *inputs, output=None, domain="", **attributes):
        output = output or f"{self.prefix}value{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], domain=domain, **attributes))
        return output

    def node_with_outputs(self, count, operator, *inputs, **attributes):
        first = self.node(operator, *inputs, **attributes)
        self.nodes[-1].output.extend(f"{first}_{number}" for number in range(1, count))
        return list(self.nodes[-1].output)

    def parameters(self, dtype, scale, zero_point):
        return self.constant(scale, np.float32), self.constant(zero_point, dtype)

    def quantize(self, x, dtype, scale, zero_point=0, **attributes):
        parameters = self.parameters(dtype, scale, zero_point)
        return self.node("QuantizeLinear", x, *parameters, **attributes)

    def dequantize(self, x, dtype, scale, zero_point=0, **attributes):
        parameters = self.parameters(dtype, scale, zero_point)
        return self.node("DequantizeLinear", x, *parameters, **attributes)

    def giving(self, *outputs):
        """The `GraphProto`. The types of its outputs are left to be inferred."""
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        name = self.prefix or "main"
        return helper.make_graph(self.nodes, name, self.inputs, results, self.constants)

    def write(self, *outputs, opset=21):
        """The bytes of the model."""
        graph = self.giving(*outputs)
        domains = {node.domain: 1 for node in self.nodes} | {"": opset}
        imports = [helper.make_opsetid(*entry) for entry in domains.items()]
        return helper.make_model(graph, opset_imports=imports, ir_version=10).SerializeToString()


def sandwich(operator, inputs, output, shape):
    """The bytes of a model that dequantizes, applies `operator` and quantizes.

    Each of `inputs`, and `output`, is `(dtype, scale, zero_point)`. The inputs all have `shape`.
    """
    graph = Graph()
    reals = [
        graph.dequantize(graph.input(name, grid[0], shape), *grid)
        for name, grid in zip("abcdefgh", inputs)
    ]
    return graph.write(graph.quantize(graph.node(operator, *reals), *output, output="y"))
