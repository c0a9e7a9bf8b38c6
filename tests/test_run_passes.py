from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from xdsl.passes import ModulePass

import qdialect as qd
from qdialect.tools import qopt

SAMPLE = Path(__file__).resolve().parents[1] / "examples" / "float_add_recip.mlir"


@dataclass(frozen=True)
class DropReturn(ModulePass):
    name = "drop-return"

    def apply(self, ctx, op):
        block = op.body.block.first_op.body.block
        block.erase_op(block.last_op)


@pytest.mark.parametrize(
    "passes", ["", "q-quantize,cse", "q-declutter,q-to-kernels", "q-to-vector{naive=true}"]
)
def test_it_gives_what_qopt_prints_and_leaves_the_module_alone(passes, capsys):
    module = qd.load(SAMPLE)
    before = qd.to_text(module)
    after = qd.run_passes(module, passes)
    assert after is not module
    assert qd.to_text(module) == before
    assert qopt.main([str(SAMPLE), "-p", passes]) == 0
    assert qd.to_text(after) == capsys.readouterr().out


def test_a_lowered_module_compiles():
    module = qd.build(lambda x: x * x + 1, qd.tensor([3], "int32"))
    run = qd.compile(qd.run_passes(module, "q-declutter,q-to-kernels"))
    assert run(np.array([1, 2, 3], np.int32)).tolist() == [2, 5, 10]


@pytest.mark.parametrize(
    ("passes", "message"),
    [
        ("q-nothing", "unknown pass 'q-nothing'"),
        ("q-declutter{fast=1}", "fast"),
        (DropReturn, "expected passes"),
        (["cse", DropReturn()], "after the pass drop-return"),
    ],
)
def test_a_mistake_is_an_error(passes, message):
    with pytest.raises(qd.Error, match=message):
        qd.run_passes(qd.load(SAMPLE), passes)
