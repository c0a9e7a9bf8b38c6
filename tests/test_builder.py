"""Programs written in Python, and the arrays that they accept."""

import functools
import subprocess
import sys

import numpy as np
import pytest
from xdsl.builder import ImplicitBuilder
from xdsl.dialects.func import ReturnOp
from xdsl.ir import Block

import qdialect as qd
from qdialect import q
from support import backends

INT8 = qd.quantized("int8", 0.5, -3)


def test_numbers_take_the_type_of_the_tensor_on_either_side():
    def function(x):
        return 7 - x, x * 3, 1 << x, 12 & x, np.int16([1, 2, 3]) + x, x >= 2, 2 > x  # noqa: SIM300

    x = np.int16([1, 2, 5])
    backends.check(qd.build(function, qd.tensor([3], "int16")), [x], function(x))


@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_equality_is_element_wise_and_counts_as_0_or_1(dtype):
    def function(x):
        others = np.array([0, 1, -5], dtype)
        return x == 0, 2 != x, x == -x, others == x, x + (x != 0), (x > 0) * x  # noqa: SIM300

    x = np.array([0, 2, -5], dtype)
    backends.check(qd.build(function, qd.tensor([3], dtype)), [x], function(x))


def test_tensors_stay_hashable_and_unequal_to_other_things():
    def function(a, b):
        assert {a: 1, b: 2}[b] == 2 and a in {a} and a not in {b}
        assert (a == None, a != None, a == "a") == (False, True, False)  # noqa: E711
        return a

    qd.build(function, *[qd.tensor([3], "int8")] * 2)


def test_a_constant_is_the_first_thing_that_a_process_builds():
    script = "import qdialect as qd; print(qd.q.constant(1, 'int8').constant)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1\n"


def test_a_constant_from_outside_serves_several_programs():
    three = q.constant(3, "int8")
    for _ in range(2):
        module = qd.build(lambda x: (x * three, three), qd.tensor([2], "int8"))
        backends.check(module, [np.int8([1, 2])], (np.int8([3, 6]), np.int8(3)))


@pytest.mark.parametrize("product", [q.matmul, q.fully_connected])
def test_a_bias_of_none_is_no_bias(product):
    weights = np.float32([[1, 2], [2, 5]])
    module = qd.build(lambda x: product(x, weights, None), qd.tensor([1, 2], "float32"))
    assert qd.evaluate(module, [[1, 10]]).tolist() == [[21, 52]]


def test_an_implicit_builder_gets_none_of_our_ops():
    x = np.float32([1, 2])
    with ImplicitBuilder(block := Block()):
        module = qd.build(lambda x: q.recip(x * 2), qd.tensor([2], "float32"))
        backends.check(qd.parse(qd.to_text(module)), [x], np.float32([0.5, 0.25]))
        assert "quant.uniform" in qd.to_text(qd.quantize(module, [x]))
        own = ReturnOp()
    assert list(block.ops) == [own]


def test_inferred_types():
    def function(a, b, x):
        assert (a + b).shape == (None, 4)
        assert (a + b).element == INT8
        assert q.dequantize(a).dtype == "float32"
        assert q.storage_cast(b).dtype == "uint8"
        assert (x < 1).dtype == "bool"
        assert q.requant(x, 1, 1).dtype == "int32"
        return q.recip(a, to=b.element)

    other = qd.quantized("uint8", 2.0)
    module = qd.build(
        function, qd.tensor([None, 1], INT8), qd.tensor([4], other), qd.tensor([], "int32")
    )
    assert "-> tensor<?x1x!quant.uniform<u8:f32, 2.0>> {" in qd.to_text(module)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x + 300, "300 is not a value of int8"),
        (lambda x: x * 0.5, "0.5 is not a value of int8"),
        (lambda x: x + np.int16([1, 2, 3]), "i8 and i16 must be equal"),
        (lambda x: x + np.int8([1, 2]), r"shapes \[3\] and \[2\] do not match"),
        (lambda x: x if x > 0 else -x, "no truth value"),
        (lambda x: x if x == 0 else -x, "no truth value"),
        (lambda x: x.to("float32") + None, "not None"),
        (lambda x: x.to("float32") + "1.5", "not of str"),
        (lambda x: q.requant(x, 1, 0.75), "`shift` must be an integer or a list of integers"),
        (lambda x: 3, "must return tensors"),
        (lambda x: q.add(x), "takes 2 inputs, not 1"),
        (lambda x: q.recip(x), "not defined on i8"),
        (lambda x: q.add(x, x, profile="lite"), "unknown profile 'lite'"),
        (lambda x: q.requant(x, 2**63, 0), "not a value of int64"),
        (lambda x: q.requant(x, 1, -1), "shift must lie"),
        (lambda x: q.requant(x, 1, 1, rounding="up"), "unknown rounding 'up'"),
        (lambda x: q.requant(x, [1, 2, 3], 1), "needs an `axis`"),
        (lambda x: q.requant(x, x, [1, 2, 3], axis=0), "tensors broadcast"),
        (lambda x: q.requant(x, 1, 1, zero_point=np.int8([1, 2, 3])), "zero point"),
        (lambda x: q.select(x > 0, 1, 2), "needs a tensor or an array"),
        (lambda x: q.apply("q.nothing", x), "unknown op"),
        (lambda x: q.apply("q.conv2d", x), "the nearest is q.conv$"),
        (lambda x: x.to("text"), "not an element type"),
        (lambda x, y: x, "does not fit 1 input"),
    ],
)
def test_mistakes(function, message):
    with pytest.raises(qd.Error, match=message):
        qd.build(function, qd.tensor([3], "int8"))


def test_a_tensor_belongs_to_one_program():
    kept = []
    qd.build(lambda x: kept.append(x) or x, qd.tensor([3], "int8"))
    with pytest.raises(qd.Error, match="only inside a function"):
        kept[0] + 1
    with pytest.raises(qd.Error, match="defined outside"):
        qd.build(lambda y: y + kept[0], qd.tensor([3], "int8"))


@pytest.fixture(scope="module", params=["evaluator", "compiled"])
def add(request):
    module = qd.build(lambda a, b: a + b, *[qd.tensor([None, 3], "int32")] * 2)
    evaluate = functools.partial(qd.evaluate, module)
    return qd.compile(module) if request.param == "compiled" else evaluate


GOOD = np.arange(12, dtype="int32").reshape(4, 3)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([GOOD], "takes 2 inputs"),
        ([GOOD, GOOD.astype("int64")], "'b' must have dtype int32, not int64"),
        ([GOOD.T, GOOD], r"'a' must have shape \[\?, 3\], not \[3, 4\]"),
        ([GOOD, GOOD[0]], "must have shape"),
        ([GOOD, GOOD[:1]], None),
        ([GOOD, GOOD[:2]], None),
        ([GOOD, None], "must have dtype"),
    ],
)
def test_wrong_arrays(add, inputs, message):
    with pytest.raises(qd.Error, match=message):
        add(*inputs)


@pytest.mark.parametrize(
    "x",
    [
        GOOD[::-1],
        np.asfortranarray(GOOD),
        np.broadcast_to(GOOD[1], (4, 3)),
        GOOD.astype(">i4"),
        np.frombuffer(b"\0" + GOOD.tobytes(), "int32", offset=1).reshape(4, 3),
        GOOD.tolist(),
    ],
    ids=["strided", "transposed", "broadcast", "big-endian", "read-only and unaligned", "list"],
)
def test_any_layout(add, x):
    backends.same_bits(add(x, GOOD), np.int32(x) + GOOD)
