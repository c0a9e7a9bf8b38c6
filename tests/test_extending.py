"""What a user registers works wherever the built-in things do, or is refused with a reason."""

import itertools
import random
from unittest.mock import patch

import numpy as np
import pytest

import qdialect as qd
from qdialect import q
from qdialect.ir.registry import OPS
from qdialect.ir.rounding import ROUNDINGS, half_up, register_rounding
from qdialect.passes.rules import Rule, apply_rules
from qdialect.profiles.profile import PROFILES, register_profile
from support import backends, integers


@pytest.fixture(autouse=True)
def restore_registries():
    # Loads the built-in profiles first, so that they are part of what is restored.
    qd.build(lambda: q.constant(0))
    with patch.dict(ROUNDINGS), patch.dict(PROFILES), patch.dict(OPS):
        yield


def test_a_rounding():
    @register_rounding
    def ceiling(product, shift):
        return (product + (1 << shift) - 1) >> shift

    module = qd.build(lambda x: q.requant(x, 1, 2, rounding="ceiling"), qd.tensor([None], "int8"))
    inputs, expected = [np.int8([5, -6, 8, 127])], np.int8([2, -1, 2, 32])
    backends.check(qd.parse(qd.to_text(module)), inputs, expected, backends.ALL)


def test_what_a_user_registered_can_be_registered_again():
    def cell(offset):
        @register_rounding
        def biased(product, shift):
            return (product >> shift) + offset

        @qd.register_op
        class ShiftedOp(qd.ArithmeticOp):
            name = "my.shifted"

            def formula(self, x):
                return x + offset

        chip = register_profile("chip", inherits="onnx")
        chip.recipe("q.neg")(lambda op, x, *, out: out.requant(x.codes, 1, 0, "biased"))
        return qd.build(lambda x: q.apply("my.shifted", q.neg(x, profile="chip")), CODES)

    for offset in (1, 5):
        backends.check(cell(offset), [np.int8([1, 2])], np.int8([1, 2]) + 2 * offset)


def test_what_is_built_in_cannot_be_replaced():
    with pytest.raises(qd.Error, match="already a rounding"):
        register_rounding(half_up)
    with pytest.raises(qd.Error, match="already a profile"):
        register_profile("litert")
    with pytest.raises(qd.Error, match="already an op"):
        qd.register_op(type("MyOp", (qd.ArithmeticOp,), {"name": "q.neg"}))
    register_profile("child", inherits=register_profile("parent").name)
    with pytest.raises(qd.Error, match="inherit from itself"):
        register_profile("parent", inherits="child")


def test_a_profile_inherits_what_it_lacks():
    @register_profile("truncating", inherits="onnx").recipe("q.add")
    def add(op, a, b, *, out):
        return out.round((a.real() + b.real()) / out.scale, "toward_zero")

    to = qd.quantized("int8", 4.0)
    module = qd.build(
        lambda x: [f(x, x, to=to, profile="truncating") for f in (q.add, q.mul)],
        qd.tensor([None], qd.quantized("int8", 1.0)),
    )
    expected = np.int8([1, -3]), np.int8([2, 12])
    backends.check(qd.parse(qd.to_text(module)), [np.int8([3, -7])], expected, backends.ALL)


def test_a_profile_without_a_recipe_says_so():
    register_profile("empty")
    module = qd.build(lambda x: q.neg(x, profile="empty"), qd.tensor([], qd.quantized("int8", 1)))
    with pytest.raises(qd.Error, match="the empty profile has no recipe"):
        qd.evaluate(module, 1)


def lost(product, shift):
    return product & ((1 << shift) - 1)


def dither(product, shift):
    noise = (product * 0x9E3779B97F4A7C15) >> 17
    return (product + lost(noise, shift)) >> shift


# Each also runs on Python's own integers, which are the oracle.
EXACT = {
    "not equal": lambda p, s: (p >> s) | (lost(p, s) != 0),
    "equal": lambda p, s: (p >> s) + 1 - (lost(p, s) == 0),
    "sum of comparisons": lambda p, s: (p >> s) + ((p > 0) + (s > 0)) - ((p < 9) - (p < 0)),
    "negated comparison": lambda p, s: (p >> s) + (-(p < 0) & 1),
    "wide mask": lambda p, s: (p >> s) + ((p & 0xFFFF_FFFF_FFFF_FFFF) >> 63),
    "wide step": lambda p, s: ((p << 50) + (p * p & 1)) >> (s + 50),
    "absolute": lambda p, s: (abs(p) >> s) * (1 - 2 * (p < 0)),
    "built on a built-in": lambda p, s: half_up(half_up(p * 2, s), 1),
    "dither": dither,
}


def register(function):
    def mine(product, shift):
        return function(product, shift)

    register_rounding(mine)


def check_rounding(function, source, multiplier, shifts, which):
    values = integers.samples(source)
    module = qd.build(
        lambda x: [q.requant(x, multiplier, s, rounding="mine", to="int64") for s in shifts],
        qd.tensor([None], source),
    )
    expected = tuple(np.int64([function(x * multiplier, s) for x in values]) for s in shifts)
    backends.check(module, [integers.array(values, source)], expected, which)


@pytest.mark.parametrize("function", EXACT.values(), ids=EXACT)
def test_a_rounding_computes_as_python_does(function):
    register(function)
    check_rounding(function, "int32", 77, [0, 9, 35], ("evaluator", "folder", "compiled"))


def test_a_rounding_sees_the_stated_shift_however_small_the_data():
    def parity(product, shift):
        return (product >> shift) + (shift & 1)

    register(parity)
    check_rounding(parity, "int32", 1, [40, 41], ("evaluator", "folder", "compiled"))


def test_a_rounding_clips_to_values_and_takes_a_negative_count_for_zero():
    register(lambda p, s: (p >> (s - 3)).clip(-s, s))
    check_rounding(
        lambda p, s: min(max(p >> max(s - 3, 0), -s), s), "int8", 1, [1, 6], backends.ALL
    )


COUNTER = itertools.count()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda p, s: p >> s if p > 0 else -(-p >> s), "`if`"),
        (lambda p, s: p >> s if s else p, "`if`"),
        (lambda p, s: max(p, 0) >> s, "branch"),
        (lambda p, s: (p + np.random.randint(2)) >> s, "changes from call to call"),
        (lambda p, s: (p + random.getrandbits(8)) >> s, "changes from call to call"),
        (lambda p, s: (p + next(COUNTER)) >> s, "changes from call to call"),
        (lambda p, s: (p + np.random.randint(1 << s)) >> s, "numpy"),
        (lambda p, s: (p + np.random.randint(2, size=p.shape)) >> s, "no attribute 'shape'"),
        (lambda p, s: np.where(p > 0, p, 0) >> s, "numpy"),
        (lambda p, s: np.right_shift(p, s), "ufuncs"),
        (lambda p, s: (p * 0.5) >> s, "0.5 is not an integer"),
        (lambda p, s: p // (1 << s), "division"),
        (lambda p, s: ~(p < 0), "`~`"),
        (lambda p, s: 1 << p, "shift left by over"),
        (lambda p, s: None, "must return"),
        (lambda p: p, "positional argument"),
    ],
)
def test_a_rounding_that_is_not_arithmetic_is_refused(function, message):
    with pytest.raises(qd.Error, match=f"the rounding mine: .*{message}"):
        register(function)
    assert "mine" not in ROUNDINGS


def test_a_rounding_reads_its_globals_when_it_is_used():
    exec("def late(product, shift): return (product >> shift) + BIAS", names := {})
    register_rounding(names["late"])
    module = qd.build(lambda x: q.requant(x, 1, 1, rounding="late"), qd.tensor([1], "int8"))
    for names["BIAS"] in (1, 2):
        backends.check(module, [np.int8([8])], np.int8([4 + names["BIAS"]]))


CODES = qd.tensor([2], qd.quantized("int8", 1.0))


def negate(profile):
    return qd.evaluate(qd.build(lambda x: q.neg(x, profile=profile), CODES), [1, 2])


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["q.conv2d"], "the nearest is q.conv$"),
        (["q.add", "fully_connected"], "the nearest is q.fully_connected$"),
        (["q.dense_matmul"], "the nearest is q.matmul$"),
        (["ADD"], "no such op"),
        (["q.requant"], "takes none"),
        ([], "needs the names"),
        ([["q.add", "q.sub"]], "needs the names"),
        ([print], "needs the names"),
    ],
)
def test_a_recipe_that_no_op_would_use(names, message):
    parent = register_profile("parent", inherits="onnx")
    register_profile("child", inherits="parent")
    with pytest.raises(qd.Error, match=message):
        parent.recipe(*names)(lambda op, *inputs, out: None)
        negate("child")


def test_a_recipe_may_come_before_its_op():
    register_profile("chip", inherits="onnx").recipe("my.twice")(lambda op, x, *, out: x.codes + 9)

    @qd.register_op
    class TwiceOp(qd.ArithmeticOp):
        name = "my.twice"

    module = qd.build(lambda x: q.apply("my.twice", x, profile="chip"), CODES)
    backends.check(module, [np.int8([1, 2])], np.int8([10, 11]))


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        (lambda op, x, *, out: x, r"must return a qd.Tensor, not Codes \(its integers"),
        (lambda op, x, *, out: x.codes.value, "not an SSAValue"),
        (lambda op, x, *, out: np.int8([1, 2]), "not ndarray"),
        (lambda op, x, *, out: x.real(), "gave float32, not int8"),
        (lambda op, x, *, out: q.reduce_max(x.codes), r"gave the shape \(\), not \(2,\)"),
        (lambda op, x: x.codes, "wrong parameters.*'out'"),
    ],
)
def test_a_recipe_with_a_wrong_result(recipe, message):
    register_profile("chip", inherits="onnx").recipe("q.neg")(recipe)
    with pytest.raises(qd.Error, match=f"q.neg: the chip recipe .*{message}"):
        negate("chip")


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"formula": lambda self, x: None}, "formula must return a qd.Tensor, not None"),
        ({"formula": lambda self, x: x > 0}, "formula gave bool, not float32"),
        ({"formula": lambda self, x: x[:1]}, "formula gave the shape"),
        ({"formula": lambda self, x, y: x}, "takes 2 inputs, not 1"),
        ({"formula": lambda self, x, *, y: x}, "wrong parameters"),
        ({"fromula": lambda self, x: x}, "needs a formula"),
        ({"name": "op"}, "needs a name such as"),
    ],
)
def test_a_wrong_op(members, message):
    with pytest.raises(qd.Error, match=message):
        qd.register_op(type("MyOp", (qd.ArithmeticOp,), {"name": "my.op", **members}))
        qd.evaluate(qd.build(lambda x: q.apply("my.op", x), qd.tensor([2], "float32")), [1, 2])


def rule(name, op_name, replacement):
    def rewrite(self, op, rewriter):
        return replacement(op, *map(qd.Tensor, op.operands)) if op.name == op_name else None

    return type(name, (Rule,), {"rewrite": rewrite})()


def rewritten(*rules):
    module = qd.build(lambda a, b: a + b, *[qd.tensor([2], "int8")] * 2)
    apply_rules(module, rules)
    return module


@pytest.mark.parametrize(
    ("replacement", "message"),
    [
        (lambda op, a, b: a.to("int16"), "gave tensor<2xi16>, not tensor<2xi8>"),
        (lambda op, a, b: a[:1], "gave tensor<1xi8>"),
        (lambda op, a, b: a.value, "not an SSAValue"),
        (lambda op, a, b: op, "not AddOp"),
        (lambda op, a, b: qd.Tensor(op.result) * 2, "uses the result that it replaces"),
        (lambda op, a, b: b + a, "can still apply"),
        (lambda op, a, b: (a + b) + (a + 1), "can still apply"),
    ],
)
def test_a_wrong_rule_is_named(replacement, message):
    with pytest.raises(qd.Error, match=f"q.add: .*the rule Mine .*{message}"):
        rewritten(rule("Mine", "q.add", replacement))


def test_rules_that_undo_each_other_are_both_named():
    there, back = (lambda op, a, b: a - b), (lambda op, a, b: a + b)
    with pytest.raises(qd.Error, match="never settles") as caught:
        rewritten(rule("There", "q.add", there), rule("Back", "q.sub", back))
    assert "There" in str(caught.value) and "Back" in str(caught.value)


def test_a_rule_may_decline_after_it_has_built():
    hesitant = rule("Hesitant", "q.add", lambda op, a, b: [a * 3, None][1])
    assert qd.to_text(rewritten(hesitant)) == qd.to_text(rewritten())
    assert "q.xor" in qd.to_text(rewritten(hesitant, rule("Next", "q.add", lambda op, a, b: a ^ b)))
