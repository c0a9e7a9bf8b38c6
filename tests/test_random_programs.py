"""Every way to run a random program gives the same bits."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import qdialect as qd
from qdialect import text
from qdialect.passes import PASSES
from support import backends
from support.programs import random_program

PIPELINE = ["q-declutter", "q-legalize", "q-declutter", "q-strength-reduce", "q-tabulate", "q-fuse"]


def check_program(seed):
    module, inputs = random_program(seed)
    try:
        expected = qd.evaluate(module, *inputs)
    except qd.Error:
        # Two `?` sizes met and differ, which compiled code has to refuse too.
        with pytest.raises(qd.Error):
            qd.compile(module)(*inputs)
        return
    backends.check(module, inputs, expected, ["compiled", "generic"])
    backends.check(qd.parse(qd.to_text(module)), inputs, expected, ["evaluator"])
    for name in PIPELINE:
        PASSES[name]()().apply(text.language_context(), module)
        backends.check(module, inputs, expected, ["evaluator"])
    backends.check(qd.parse(qd.to_text(module)), inputs, expected, ["evaluator"])


@settings(max_examples=60)
@given(st.integers(0, 2**32))
def test_all_stages_agree(seed):
    check_program(seed)
