"""Roundings and profiles that a user registers work wherever the built-in ones do."""

from unittest.mock import patch

import numpy as np
import pytest

import qdialect as qd
from qdialect import q
from qdialect.profiles.profile import PROFILES, register_profile
from qdialect.rounding import ROUNDINGS, register_rounding
from support import backends


@pytest.fixture(autouse=True)
def restore_registries():
    # Loads the built-in profiles first, so that they are part of what is restored.
    qd.build(lambda: q.constant(0))
    with patch.dict(ROUNDINGS), patch.dict(PROFILES):
        yield


def test_a_rounding():
    @register_rounding
    def ceiling(product, shift):
        return (product + (1 << shift) - 1) >> shift

    module = qd.build(lambda x: q.requant(x, 1, 2, rounding="ceiling"), qd.tensor([None], "int8"))
    inputs, expected = [np.int8([5, -6, 8, 127])], np.int8([2, -1, 2, 32])
    backends.check(qd.parse(qd.to_text(module)), inputs, expected, backends.ALL)
    with pytest.raises(qd.Error, match="already a rounding"):
        register_rounding(ceiling)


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
