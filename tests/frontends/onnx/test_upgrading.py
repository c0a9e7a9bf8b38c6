"""Older opsets, local functions, sparse tensors and cuts."""

import numpy as np
import onnx
import pytest
from numpy import float32, int64
from onnx import helper, numpy_helper

import qdialect as qd
from support.backends import check
from support.onnx_checks import Drawn, agree


@pytest.mark.parametrize("opset", [7, 8, 9])
def test_older_opsets(model_file, opset):
    graph = Drawn()
    x = graph.node("Slice", graph.given(graph.reals(1, 3, 4, 5)), starts=[1], ends=[3], axes=[1])
    if opset < 9:
        x = graph.node("Upsample", x, scales=[1.0, 1.0, 2.0, 3.0])
    else:
        x = graph.node("Upsample", x, graph.constant([1, 1, 2, 3], float32), mode="linear")
    statistics = [graph.constant([0.5, 2], float32) for _ in range(4)]
    x = graph.node("Dropout", graph.node("BatchNormalization", x, *statistics))
    outputs = graph.node_with_outputs(2, "TopK", graph.node("Softmax", x), k=2, axis=1)
    agree(model_file(graph.write(*outputs, opset=opset)), graph.arrays, least=120)


def test_an_opset_from_before_numpy_broadcasting(model_file):
    graph = Drawn()
    x, bias = graph.reals(2, 3, 4), graph.reals(4)
    result = graph.node("Add", graph.given(x), graph.constant(bias), broadcast=1)
    check(qd.load(model_file(graph.write(result, opset=6))), [x], x + bias, ["evaluator"])


def test_what_the_converter_cannot_upgrade_is_refused(model_file):
    graph = Drawn()
    result = graph.node("Add", graph.given(graph.reals(2, 3)), graph.weights(5), broadcast=1)
    with pytest.raises(qd.Error, match="opset 6 cannot be converted to 10"):
        qd.load(model_file(graph.write(result, opset=6)))


def with_functions(graph, result, **bodies):
    """Each body is a list of nodes from `a` to `b`."""
    model = onnx.load_from_string(graph.write(result))
    for name, nodes in bodies.items():
        imports = model.opset_import
        model.functions.append(helper.make_function("my", name, ["a"], ["b"], nodes, imports))
    return model


def call(name, a, b, **attributes):
    return helper.make_node(name, [a], [b], domain="my", **attributes)


def test_local_functions_with_attributes_and_defaults(model_file):
    graph = Drawn()
    result = graph.node("Twice", graph.given(graph.reals(9)), domain="my")
    leaky = helper.make_node("LeakyRelu", ["a"], ["b"])
    leaky.attribute.add(name="alpha", ref_attr_name="slope", type=onnx.AttributeProto.FLOAT)
    twice = [call("Leak", "a", "t", slope=0.5), call("Leak", "t", "b")]
    model = with_functions(graph, result, Leak=[leaky], Twice=twice)
    model.functions[0].attribute_proto.append(helper.make_attribute("slope", 0.25))
    agree(model_file(model.SerializeToString()), graph.arrays)


@pytest.mark.parametrize("last, message", [("F0", "calls itself"), ("Neg", "far more data")])
def test_functions_that_never_end(model_file, last, message):
    graph = Drawn()
    bodies = {
        f"F{i}": [call(f"F{i + 1}", "a", "t"), call(f"F{i + 1}", "t", "b")] for i in range(40)
    }
    result = graph.node("F0", graph.given(graph.reals(1)), domain="my")
    model = with_functions(graph, result, **bodies, F40=[call(last, "a", "b")])
    with pytest.raises(qd.Error, match=message):
        qd.load(model_file(model.SerializeToString()))


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]], [1, 6]])
def test_sparse_weights(model_file, indices):
    graph = Drawn()
    model = onnx.load_from_string(graph.write(graph.node("Add", graph.given(float32(1)), "w")))
    parts = numpy_helper.from_array(float32([3, 4]), "w"), numpy_helper.from_array(int64(indices))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 3]))
    path = model_file(model.SerializeToString())
    if 6 in indices:
        with pytest.raises(qd.Error, match="'w': its sparse indices do not fit"):
            qd.load(path)
    else:
        check(qd.load(path), graph.arrays, float32([[1, 4, 1], [1, 1, 5]]), ["evaluator"])


def test_a_cut_takes_the_types_that_onnx_infers(model_file):
    graph = Drawn()
    graph.node("Det", graph.given(graph.reals(2, 3, 3), ["n", 3, 3]), output="middle")
    path = model_file(graph.write(graph.node("Neg", "middle")))
    module = qd.load(path, inputs=["middle"])
    assert 'tensor<?xf32> {q.name = "middle"}' in qd.to_text(module)
    check(module, [float32([1, -2, 3])], np.float32([-1, 2, -3]), ["evaluator"])


def test_a_cut_behind_an_operator_that_onnx_does_not_know(model_file):
    graph = Drawn()
    x, grid = graph.input("x", np.uint8, ["n", 3]), graph.parameters(np.uint8, 0.1, 120)
    middle = graph.node("QLinearSigmoid", x, *grid, *grid, domain="com.microsoft", output="middle")
    module = qd.load(model_file(graph.write(graph.node("Add", middle, middle))), inputs=["middle"])
    check(module, [np.uint8([[1, 2, 3]])], np.uint8([[2, 4, 6]]), ["evaluator"])
