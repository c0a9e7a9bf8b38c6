"""Profiles whose names carry arguments."""

import pickle
import re

import numpy as np
import pytest

import qdialect as qd
from qdialect import q
from support.backends import check

X = np.int8([-3, -1, 1, 3, 100])


@pytest.fixture
def halving():
    defaults = {"shift": 1, "rounding": "floor", "gain": 1.0, "negate": False}
    profile = qd.register_profile("halving", inherits="onnx", parameters=defaults)

    @profile.recipe("q.abs")
    def recipe(op, x, *, out, shift, rounding, negate):
        return out.requant(x.codes, -1 if negate else 1, shift, rounding)

    return profile


def program(profile):
    return qd.build(lambda x: q.abs(x, profile=profile), qd.tensor([5], qd.quantized("int8", 1)))


def test_a_recipe_gets_the_arguments_that_it_names(halving):
    qd.register_profile("child", inherits="halving(shift=2)", parameters={"negate": True})
    wanted = {
        "halving": [-2, -1, 0, 1, 50],
        "halving(rounding=half_up, gain=2)": [-1, 0, 1, 2, 50],
        halving(shift=0, negate=True): [3, 1, -1, -3, -100],
        "child": [0, 0, -1, -1, -25],
        "child(negate=false)": [-1, -1, 0, 0, 25],
    }
    for name, codes in wanted.items():
        check(qd.parse(qd.to_text(program(name))), [X], np.int8(codes), ["evaluator"])
    report = qd.diff(program("halving"), [X], against="halving(shift=2)")
    assert [side.shift for side in report.first.sides] == [1, 2]


def test_compiled_code_is_told_apart_by_its_arguments():
    weights = q.constant(np.full((5, 1), 100), qd.quantized("int8", 1))
    x, to = qd.tensor([1, 5], qd.quantized("int8", 1)), qd.quantized("int16", 1)
    for bits in (10, 12):
        name = f"onnx(accumulator_bits={bits})"
        module = qd.build(lambda x, name=name: q.matmul(x, weights, to=to, profile=name), x)
        run = pickle.loads(pickle.dumps(qd.compile(module)))
        assert run(X[None]).item() == 2 ** (bits - 1) - 1


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("halving(shfit=2)", "unknown parameter of halving 'shfit'"),
        ("halving(shift=two)", "shift is an integer, not two"),
        ("halving(shift=1, shift=2)", "given twice"),
        ("halving(2)", "written as in npu(bits=12)"),
        ("halving(shift=2", "written as in npu(bits=12)"),
        ("halfing(shift=2)", "unknown profile"),
        ("litert(overflow=wrap)", "overflow needs accumulator_bits"),
        ("litert(accumulator_bits=1)", "`bits` is from 2 to 63"),
    ],
)
def test_wrong_arguments_are_refused(halving, name, message):
    with pytest.raises(qd.Error, match=re.escape(message)):
        program(name)
