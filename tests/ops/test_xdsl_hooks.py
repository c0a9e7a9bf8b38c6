"""xDSL's own passes and its interpreter, on q ops."""

from unittest.mock import patch

import numpy as np
import pytest
from xdsl.interpreter import Interpreter
from xdsl.interpreters import register_implementations
from xdsl.traits import is_side_effect_free, is_speculatable
from xdsl.transforms.canonicalize import CanonicalizePass
from xdsl.transforms.common_subexpression_elimination import cse

import qdialect as qd
from qdialect import q
from qdialect.ir import program
from qdialect.ir.control_flow import has_control_flow
from qdialect.ir.registry import OPS
from support import backends
from support.programs import random_program


def names(module):
    return [op.name for op in program.entry_function(module).body.ops][:-1]


def canonicalized(module):
    CanonicalizePass().apply(qd.new_context(), module)
    module.verify()
    return module


def interpreted(module, *inputs):
    interpreter = Interpreter(module)
    register_implementations(interpreter, qd.new_context())
    interpreter.register_implementations(qd.QFunctions())
    results = interpreter.call_op("main", inputs)
    return results[0] if len(results) == 1 else results


@pytest.mark.parametrize("seed", range(1000, 1040))
def test_canonicalize_cse_and_the_interpreter_keep_every_bit(seed):
    module, inputs = random_program(seed)
    is_straight = not has_control_flow(program.entry_function(module))
    try:
        expected = qd.evaluate(module, *inputs)
    except qd.Error as error:
        # That `?` sizes must agree is no side effect: it goes with an op that is erased.
        if "run-time scale" in str(error):
            canonicalized(module)
        with pytest.raises(qd.Error):
            (interpreted if is_straight else qd.evaluate)(module, *inputs)
        return
    if is_straight:
        for ours, theirs in zip(as_tuple(interpreted(module, *inputs)), as_tuple(expected)):
            backends.same_bits(ours, theirs)
    cse(canonicalized(module))
    backends.check(module, inputs, expected, ["evaluator"])


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def test_the_interpreter_runs_fused_ops_on_lists():
    module = qd.build(lambda x: q.reduce_sum(x * 3 + 1), qd.tensor([None], "int16"))
    assert interpreted(qd.run_passes(module, "q-fuse"), [1, 2, -4]) == 0
    with pytest.raises(qd.Error, match="must have dtype int16"):
        interpreted(module, np.float32([1]))


@patch.dict(OPS)
def test_canonicalize_folds_a_users_op():
    @qd.register_op
    class TwiceOp(qd.ArithmeticOp):
        name = "my.twice"

        def formula(self, x):
            return x + x

    module = canonicalized(qd.build(lambda: q.apply("my.twice", np.float32([1.5]))))
    assert (names(module), qd.evaluate(module)) == (["q.constant"], 3)


BYTES, SCALE, INDICES = qd.tensor([2], "int8"), qd.tensor([], "float32"), qd.tensor([1], "int32")
UNUSED = {
    "a scale": (lambda x, s: q.dequantize(q.Scaled(x, s)), SCALE, np.float32(0), np.float32(2)),
    "a computed scale of a result": (
        lambda x, s: q.quantize(x.to("float32"), q.Scaled("int8", s - 1)),
        *(SCALE, np.float32(1), np.float32(2)),
    ),
    "a check": (lambda x, s: q.check_scale(s), SCALE, np.float32("nan"), np.float32(2)),
    "a gather": (q.gather, INDICES, np.int32([2]), np.int32([1])),
    "a scatter": (lambda x, i: q.scatter(x, i, x[:1]), INDICES, np.int32([-1]), np.int32([0])),
}


@pytest.mark.parametrize(("unused", "type", "bad", "good"), UNUSED.values(), ids=UNUSED)
def test_an_unused_op_still_fails_the_call(unused, type, bad, good):
    module = qd.build(lambda x, other: [unused(x, other), -x][1], BYTES, type)
    tidied = canonicalized(qd.run_passes(module, "q-quantize,cse,dce"))
    for run in (qd.compile(module), lambda *inputs: qd.evaluate(tidied, *inputs)):
        assert run(np.int8([1, 2]), good).tolist() == [-1, -2]
        with pytest.raises(qd.Error, match=r"positive and finite|out of range"):
            run(np.int8([1, 2]), bad)


def test_an_op_that_cannot_fail_is_pure():
    def body(x):
        return x + x, q.gather(x, [1, 0]), q.dequantize(q.Scaled(x, 0.5))

    ops = list(program.entry_function(qd.build(body, BYTES)).body.ops)[:-1]
    assert all(is_side_effect_free(op) and is_speculatable(op) for op in ops)


def test_of_an_unused_op_only_a_missing_check_stays():
    def body(x, s, t):
        q.neg(q.Scaled(x, s), to=q.Scaled("int8", t))
        return q.dequantize(q.Scaled(x, s))

    module = qd.run_passes(qd.build(body, BYTES, SCALE, SCALE), "q-declutter")
    assert names(module) == ["q.check_scale", "q.dequantize"]


QUANT = """
!q = !quant.uniform<u8:f32, 0.5:128>
func.func @main(%x: tensor<?xf32>) -> (tensor<?xi8>, tensor<?xf32>) {
  %codes = quant.qcast %x : tensor<?xf32> to tensor<?x!q>
  %bits = quant.scast %codes : tensor<?x!q> to tensor<?xi8>
  %again = "quant.scast"(%bits) : (tensor<?xi8>) -> tensor<?x!q>
  %real = quant.dcast %again : tensor<?x!q> to tensor<?xf32>
  func.return %bits, %real : tensor<?xi8>, tensor<?xf32>
}
"""


def test_upstreams_casts(tmp_path):
    (path := tmp_path / "casts.mlir").write_text(QUANT)
    x = np.float32([0.25, 0.75, -1, 100])
    expected = np.uint8([128, 130, 126, 255]).view(np.int8), np.float32([0, 1, -1, 63.5])
    raw, loaded = qd.load(path, raw=True), qd.load(path, profile="onnx")
    assert "quant.qcast %x : tensor<?xf32> to tensor<?x!quant.uniform<" in qd.to_text(raw)
    assert all(name.startswith("q.") for name in names(loaded))
    for module in (qd.parse(qd.to_text(raw)), loaded):
        backends.check(module, [x], expected)


@pytest.mark.parametrize(
    ("old", "new"), [("qcast %x", "dcast %x"), ("qcast %x", "scast %x"), ("xi8", "xi16")]
)
def test_upstreams_casts_check_their_types(old, new):
    with pytest.raises(qd.Error, match=r"<text>:\d:3: quant\..cast: (takes|casts)"):
        qd.parse(QUANT.replace(old, new))
