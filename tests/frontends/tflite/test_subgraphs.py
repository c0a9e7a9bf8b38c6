"""IF, WHILE and variables, against both runtimes."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from numpy import float32, int8, int32

import qdialect as qd
from support.tflite_checks import agrees
from support.tflite_writer import Operator, Tensor, edited, integers, options, write

RUNTIMES = ["litert", "tflite-micro"]
CALLS = [[float32([a, -2, 0.5]), np.array([a % 3 > 0])] for a in range(1, 7)]


def floats(name=None):
    return Tensor([3], float32, name=name)


def arithmetic(code, a, b):
    table = options(code.title()) if code in ("ADD", "SUB", "MUL") else None
    return Operator(code, [a, b], [Tensor(a.shape, bool if code == "LESS" else a.dtype)], table)


def handle(name):
    table = options("VarHandle", container="", sharedName=name)
    return Operator("VAR_HANDLE", [], [Tensor([], "resource")], table)


def read(named):
    return Operator("READ_VARIABLE", named.outputs, [floats()])


def assign(named, value):
    return Operator("ASSIGN_VARIABLE", [*named.outputs, value], [])


def call_once(index):
    return Operator("CALL_ONCE", [], [], options("CallOnce", initSubgraphIndex=index))


def initializer():
    named = handle("total")
    return [named, assign(named, Tensor([3], float32, data=[1, 2, 3]))], [], []


def accumulation(x, named=None):
    """Operators that add `x` to a variable. The last but one gives the sum."""
    own = [] if named else [named := handle("total")]
    old = read(named)
    total = arithmetic("ADD", old.outputs[0], x)
    return [*own, old, total, assign(named, total.outputs[0])]


def branch(truth, x, y, then=1, otherwise=2):
    table = options("If", thenSubgraphIndex=then, elseSubgraphIndex=otherwise)
    return Operator("IF", [truth, x], [y], table)


def applying(code):
    op = arithmetic(code, x := floats(), x)
    return [op], [x], op.outputs


@pytest.mark.parametrize("profile", RUNTIMES)
def test_a_variable_that_only_one_branch_changes(model_file, profile):
    x, truth, y, inner = floats(), Tensor([1], bool), floats(), floats()
    named, adding = handle("total"), accumulation(inner)
    after = read(named)
    subgraphs = [applying("MUL"), (adding, [inner], adding[-2].outputs), initializer()]
    operators = [call_once(3), branch(truth, x, y), named, after]
    model = write(operators, [x, truth], [y, *after.outputs], subgraphs)
    agrees(model_file(model), CALLS, profile, compiled=profile == "litert")


def counting_loop(body_of, carried, results, limit=3):
    """WHILE, and its subgraphs. `body_of(step, *others)` gives operators and the next others."""

    def arguments():
        return [Tensor([1], int32), *(Tensor(t.shape, t.dtype) for t in carried)]

    tested, given = arguments(), arguments()
    test = arithmetic("LESS", tested[0], integers([limit]))
    advance, (operators, others) = arithmetic("ADD", given[0], integers([1])), body_of(*given)
    table = options("While", condSubgraphIndex=1, bodySubgraphIndex=2)
    loop = Operator("WHILE", [integers([0]), *carried], [Tensor([1], int32), *results], table)
    body = [advance, *operators], given, [*advance.outputs, *others]
    return loop, [([test], tested, test.outputs), body]


@pytest.mark.parametrize("profile", RUNTIMES)
def test_a_loop_that_changes_a_variable(model_file, profile):
    def body(step, x):
        operators = accumulation(x)
        return operators, operators[-2].outputs

    loop, subgraphs = counting_loop(body, [x := floats()], [y := floats()])
    path = model_file(write([call_once(3), loop], [x], [y], [*subgraphs, initializer()]))
    assert "scf.while" in qd.to_text(qd.load(path))
    agrees(path, [inputs[:1] for inputs in CALLS], profile, compiled=profile == "litert")


def test_a_handle_passes_through_a_loop(model_file):
    def body(step, x, given):
        operators = accumulation(x, Operator("VAR_HANDLE", [], [given]))
        return operators, [*operators[-2].outputs, given]

    named, x, y = handle("total"), floats(), floats()
    loop, subgraphs = counting_loop(body, [x, *named.outputs], [y, Tensor([], "resource")])
    model = write([call_once(3), named, loop], [x], [y], [*subgraphs, initializer()])
    agrees(model_file(model), [inputs[:1] for inputs in CALLS])


def test_a_loop_that_fills_a_list_is_unrolled(model_file):
    """As the converter writes the outputs of a Keras GRU."""

    def body(step, rows):
        item, before, after = (Tensor([1], float32) for _ in range(3))
        squared, following = arithmetic("MUL", item, item), arithmetic("ADD", step, integers([1]))
        joined = floats()
        return [
            Operator("GATHER", [rows, step], [item], options("Gather")),
            squared,
            following,
            Operator("SLICE", [rows, integers([0]), step], [before]),
            Operator("SLICE", [rows, *following.outputs, integers([-1])], [after]),
            Operator(
                "CONCATENATION",
                [before, *squared.outputs, after],
                [joined],
                options("Concatenation"),
            ),
        ], [joined]

    loop, subgraphs = counting_loop(body, [x := floats()], [y := floats()])
    run = qd.compile(qd.load(model_file(write([loop], [x], [y], subgraphs))))
    assert run(float32([3, -2, 0.5])).tolist() == [9, 4, 0.25]


def test_a_composite_is_its_decomposition(model_file):
    table = options("StableHLOComposite", name="square", decompositionSubgraphIndex=1)
    op = Operator("STABLEHLO_COMPOSITE", [floats()], [floats()], table)
    module = qd.load(model_file(write([op], subgraphs=[applying("MUL")])))
    assert qd.evaluate(module, float32([3, -2, 0.5])).tolist() == [9, 4, 0.25]


def test_a_cut_keeps_the_operators_that_update_its_variable(model_file):
    operators = accumulation(x := floats("x"))
    operators[1].outputs[0].name = "before"
    unknown = Operator("Mine", operators[1].outputs, [floats()])
    model = write([call_once(1), *operators, unknown], [x], unknown.outputs, [initializer()])
    run = qd.compile(qd.load(model_file(model), outputs=["before"]))
    assert [run(float32([1, 1, 1])).tolist() for _ in range(2)] == [[1, 2, 3], [2, 3, 4]]
    run.reset()
    assert run(float32([1, 1, 1])).tolist() == [1, 2, 3]


def test_a_variable_tensor_starts_at_its_zero_point(model_file):
    x, y = Tensor([3], int8, 0.5), Tensor([3], int8, 0.5)
    kept = Tensor([3], int8, 0.5, 7, is_variable=True)
    agrees(
        model_file(write([Operator("ADD", [x, kept], [y], options("Add"))])), [[int8([1, 2, 3])]]
    )


def test_the_names_of_a_signature_are_aliases(model_file):
    def sign(model):
        inputs, outputs = ([schema.TensorMapT(name=n, tensorIndex=i)] for i, n in enumerate("ab"))
        model.signatureDefs = [schema.SignatureDefT(inputs, outputs, "serving_default")]

    model = write([Operator("NEG", [floats("serving_default_a:0")], [floats("Call:0")])])
    run = qd.compile(qd.load(model_file(edited(model, sign)), shapes={"a": [5]}, outputs=["b"]))
    edges = [(info.name, info.shape) for info in (*run.inputs, *run.outputs)]
    assert edges == [("serving_default_a:0", (5,)), ("Call:0", (5,))]


def with_branches(*subgraphs, **indices):
    return write([branch(Tensor([1], bool), floats(), floats(), **indices)], subgraphs=subgraphs)


def recursive():
    x, y = floats(), floats()
    return [branch(Tensor([1], bool, data=[True]), x, y, 1, 1)], [x], [y]


def endless():
    def body(step, x):
        part = Operator(
            "SLICE", [x, integers([0]), arithmetic("SUB", step, step).outputs[0]], [floats()]
        )
        return [Operator("SUB", [step, step], part.inputs[2:], options("Sub")), part], [x]

    loop, subgraphs = counting_loop(body, [x := floats()], [y := floats()], limit=2**31 - 1)
    return write([loop], [x], [y], subgraphs)


def reshaping():
    named, x = handle("total"), Tensor([4], float32)
    return write([call_once(1), named, assign(named, x)], [x], [x], [initializer()])


def late_initializer():
    operators = accumulation(x := floats())
    return write([*operators, call_once(1)], [x], operators[-2].outputs, [initializer()])


UNKNOWN = [Operator("Mine", [GIVEN := floats()], [MADE := floats()])], [GIVEN], [MADE]
MALFORMED = {
    "cannot run subgraph 2 of 2": with_branches(applying("MUL")),
    "unsupported operator: custom 'Mine'": with_branches(applying("MUL"), UNKNOWN),
    "has 1 outputs, and its subgraph 0": with_branches(applying("MUL"), ([], [floats()], [])),
    "gives 1 inputs to a subgraph of 0": with_branches(applying("MUL"), initializer()),
    "nested at most 24 deep": with_branches(recursive(), otherwise=1),
    r"cannot change its shape from \[3\] to \[4\]": reshaping(),
    "before their first use": late_initializer(),
    "needs the handle of a variable": write([Operator("READ_VARIABLE", [floats()], [floats()])]),
    "far more data than its file holds": endless(),
    "a variable tensor cannot be": write(
        [Operator("NEG", [floats()], [Tensor([3], float32, is_variable=True)])]
    ),
}


@pytest.mark.parametrize("message", MALFORMED)
def test_malformed_model(model_file, message, monkeypatch):
    monkeypatch.setattr("qdialect.frontends.allowance.BYTES_FOR_ANY_MODEL", 1 << 22)
    with pytest.raises(qd.Error, match=message):
        qd.load(model_file(MALFORMED[message]))
