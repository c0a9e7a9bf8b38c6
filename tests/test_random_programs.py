"""Every way to run a random program gives the same bits."""

import pytest

import qdialect as qd
from qdialect import text
from qdialect.ir.registry import OPS
from qdialect.passes import PASSES
from support import backends
from support.programs import random_program

PIPELINE = ["q-declutter", "q-legalize", "q-declutter", "q-strength-reduce", "q-tabulate", "q-fuse"]
PIPELINE += ["q-tabulate"]


def has_scale_operands(op):
    return getattr(op, "has_run_time_scales", False)


def covering_seeds(count):
    """The first `count` seeds, and each later one that reaches an op which no earlier one did."""
    reached = set()
    for seed in range(400):
        uses = {(op.name, has_scale_operands(op)) for op in random_program(seed)[0].walk()}
        if seed < count or not uses <= reached:
            yield seed
        reached |= uses


SEEDS = list(covering_seeds(45))


def check_program(seed):
    module, inputs = random_program(seed)
    try:
        expected = qd.evaluate(module, *inputs)
    except qd.Error:
        # Two `?` sizes met and differ, or a scale is 0, which compiled code has to refuse too.
        with pytest.raises(qd.Error):
            qd.compile(module)(*inputs)
        return
    backends.check(module, inputs, expected, ["compiled", "generic"])
    backends.check(qd.parse(qd.to_text(module)), inputs, expected, ["evaluator"])
    for name in PIPELINE:
        PASSES[name]()().apply(text.language_context(), module)
        backends.check(module, inputs, expected, ["evaluator"])
    backends.check(qd.parse(qd.to_text(module)), inputs, expected, ["evaluator"])


@pytest.mark.parametrize("seed", SEEDS)
def test_all_stages_agree(seed):
    check_program(seed)


def test_the_programs_reach_every_op():
    ops = [op for seed in SEEDS for op in random_program(seed)[0].walk()]
    built_in = {name for name, op in OPS.items() if op.__module__.startswith("qdialect.")}
    missing = built_in - {op.name for op in ops}
    # A rare op gets the first further program that has it.
    for seed in range(len(SEEDS), 100 * len(SEEDS)):
        if missing and (found := missing & {op.name for op in random_program(seed)[0].walk()}):
            check_program(seed)
            missing -= found
    assert missing == set()
    assert {"q.add", "q.matmul", "q.dequantize"} <= {
        op.name for op in ops if has_scale_operands(op)
    }
