"""Branches, loops and recurrent layers, against ONNX Runtime."""

import numpy as np
import pytest
from numpy import float32, int32, int64
from onnx import TensorProto

import qdialect as qd
from support.onnx_checks import MICROSOFT, Drawn, agree, compiles_once


def branches(graph, condition, then, otherwise):
    bodies = {}
    for name, build in (("then_branch", then), ("else_branch", otherwise)):
        body = Drawn(prefix=f"{graph.prefix}{name}{len(graph.nodes)}")
        bodies[name] = body.giving(build(body))
    return graph.node("If", condition, **bodies)


def is_positive(graph, x):
    return graph.node("Greater", graph.node("ReduceSum", x), graph.constant(0, float32))


@pytest.mark.parametrize("sign", [1, -1])
def test_nested_branches_see_the_tensors_around_them(model_file, sign):
    graph = Drawn()
    x, shared = graph.given(sign * abs(graph.reals(2, 3)), ["n", 3]), graph.weights(3)

    def inner(body):
        y = body.node("Add", x, shared)
        steps = (lambda b, o=o: b.node(o, y, b.weights(3)) for o in ("Mul", "Sub"))
        return branches(body, is_positive(body, y), *steps)

    result = branches(graph, is_positive(graph, x), inner, lambda b: b.node("Mul", x, shared))
    result = graph.node("Reshape", graph.node("Add", result, shared), graph.node("Shape", x))
    agree(model_file(graph.write(result)), graph.arrays, compiled=True)


def looped(graph, limit, condition, x, *, until=None, stacks=False, grows=False):
    """Each turn adds its number to `x`."""
    body = Drawn(prefix="body")
    step, truth = body.input("step", int64, []), body.input("truth", bool, [])
    carried = body.input("carried", float32, None)
    y = body.node("Add", carried, body.node("Cast", step, to=TensorProto.FLOAT))
    if until is not None:
        truth = body.node(
            "Less", body.node("ReduceMax", y, keepdims=0), body.constant(until, float32)
        )
    y = body.node("Concat", y, carried, axis=0) if grows else y
    outputs = body.node("Identity", truth), y, *[body.node("Neg", y)] * stacks
    return graph.node_with_outputs(
        1 + stacks, "Loop", limit, condition, x, body=body.giving(*outputs)
    )


LOOPS = {
    "counted": lambda g, x: looped(g, g.given(int64(5)), "", x),
    "never": lambda g, x: looped(g, g.given(int64(5)), g.given(False), x),
    "until": lambda g, x: looped(g, "", g.constant(True), x, until=20),
    "both": lambda g, x: looped(g, g.given(int64(3)), g.given(True), x, until=20),
    "stacked": lambda g, x: looped(g, g.integers(4), g.constant(True), x, stacks=True),
    "as long as x": lambda g, x: looped(g, g.node("Size", x), "", x, stacks=True),
    "growing": lambda g, x: looped(g, g.integers(3), "", g.given(g.reals(2)), grows=True),
    "from a constant": lambda g, x: looped(g, "", g.constant(True), g.weights(2), until=9),
}


@pytest.mark.parametrize("name", LOOPS)
def test_loops(model_file, name):
    graph = Drawn()
    outputs = LOOPS[name](graph, graph.given(graph.reals(2, 3), ["n", 3]))
    assert compiles_once(agree(model_file(graph.write(*outputs)), graph.arrays, compiled=True))


REFUSALS = {
    "depend on when its condition fails": lambda g, x: looped(
        g, g.integers(4), g.constant(True), x, until=9, stacks=True
    )[0],
    "must keep its shape": lambda g, x: looped(g, g.given(int64(4)), "", x, grows=True)[0],
    "branches must give tensors of the same shapes": lambda g, x: branches(
        g, g.given(True), lambda b: b.node("Neg", x), lambda b: b.node("Transpose", x)
    ),
    "unsupported operator: Det; .* cut the model with outputs=..value0..$": lambda g, x: (
        lambda y: branches(g, g.given(True), lambda b: b.node("Det", y), lambda b: b.node("Abs", y))
    )(g.node("Neg", x)),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals(model_file, message):
    graph = Drawn()
    with pytest.raises(qd.Error, match=message):
        qd.load(model_file(graph.write(REFUSALS[message](graph, graph.given(graph.reals(2, 3))))))


def test_a_scan_backwards_along_an_open_axis(model_file):
    graph, body = Drawn(), Drawn(prefix="body")
    total = body.node("Add", *(body.input(name, float32, [2]) for name in ("sum", "term")))
    layout = {f"scan_{s}_{n}": [1] for s in ("input", "output") for n in ("axes", "directions")}
    inputs = graph.weights(2), graph.given(graph.reals(2, 5), [2, "t"])
    attributes = {"body": body.giving(total, body.node("Neg", total)), "num_scan_inputs": 1}
    outputs = graph.node_with_outputs(2, "Scan", *inputs, **attributes, **layout)
    agree(model_file(graph.write(*outputs)), graph.arrays, compiled=True)


@pytest.mark.sampled(10)
@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("operator, gates", [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_recurrent_layers(model_file, operator, gates, seed):
    graph = Drawn(seed)
    direction = graph.pick("forward", "reverse", "bidirectional")
    sides, steps, size = 1 + (direction == "bidirectional"), graph.pick(1, 4), 5
    states = 1 + (operator == "LSTM")

    def perhaps(make, *arguments):
        return make(*arguments) if graph.pick(False, True) else ""

    inputs = [
        graph.given(graph.reals(steps, 2, 3), ["t", "n", 3] if seed % 2 else None),
        *(graph.weights(sides, gates * size, columns) for columns in (3, size)),
        perhaps(graph.weights, sides, 2 * gates * size),
        perhaps(graph.given, int32([steps, (steps + 1) // 2]), ["n"]),
        *(
            perhaps(graph.given, graph.reals(sides, 2, size), [sides, "n", size])
            for _ in range(states)
        ),
        *[perhaps(graph.weights, sides, 3 * size)] * (states - 1),
    ]
    options = {"GRU": {"linear_before_reset": seed % 2}, "LSTM": {"input_forget": int(seed == 3)}}
    options = options.get(operator, {}) | graph.pick({}, {"clip": 0.7})
    if seed > 7:
        functions = ["HardSigmoid", "Softsign", "Relu"][: min(gates, 2) + states - 1] * sides
        options |= {"activations": functions, "activation_alpha": [0.3, 0.1][:sides]}
        options |= {"activation_beta": [0.4, 0.6][:sides]}
    outputs = graph.node_with_outputs(
        1 + states, operator, *inputs, hidden_size=size, direction=direction, **options
    )
    path = model_file(graph.write(*outputs))
    assert compiles_once(agree(path, graph.arrays, least=110, compiled=seed < 2))


@pytest.mark.parametrize("per_channel", [False, True])
def test_a_dynamically_quantized_lstm(model_file, per_channel):
    graph, grid = Drawn(), (2, 20) if per_channel else (2,)
    codes = [graph.constant(graph.rng.integers(-63, 64, (2, n, 20)), "int8") for n in (3, 5)]
    grids = [
        graph.parameters("int8", graph.rng.uniform(0.004, 0.01, grid), np.zeros(grid))
        for _ in codes
    ]
    inputs = graph.given(graph.reals(4, 2, 3), ["t", "n", 3]), *codes, graph.weights(2, 40)
    options = {"hidden_size": 5, "direction": "bidirectional", **MICROSOFT}
    outputs = graph.node_with_outputs(
        3, "DynamicQuantizeLSTM", *inputs, *[""] * 4, *grids[0], *grids[1], **options
    )
    agree(model_file(graph.write(*outputs)), graph.arrays, least=110, compiled=per_channel)
