import re
from pathlib import Path

import numpy as np

import qdialect as qd
from qdialect import q

ROOT = Path(__file__).resolve().parents[2]
CONV = str(ROOT / "examples" / "conv.mlir")


def text_of(function, *types):
    return qd.to_text(qd.build(function, *types))


def verdicts(outcome):
    return re.findall(r"^\S+: (proved|refuted|only sampled|not checked)", outcome.err, re.MULTILINE)


def test_the_exact_passes_are_proved(qopt):
    passes = "q-declutter,q-legalize,q-strength-reduce,q-tabulate,q-fuse"
    for program in ("float.mlir", "sample.mlir"):
        outcome = qopt(program, "-p", passes, "--require-proof")
        assert "q.fused" in outcome.text
        assert verdicts(outcome) == ["proved"] * 5


def test_the_printed_pipeline_is_a_compile_and_each_of_its_passes_is_checked(qopt):
    passes = qopt("--print-pipeline").text
    outcome = qopt(CONV, "-p", passes, "--check-passes")
    assert qopt("-t", "llvm", stdin=outcome.text).text == qopt(CONV, "-t", "llvm").text
    assert len(verdicts(outcome)) == passes.count(",") + 1
    assert verdicts(outcome)[-6:] == ["only sampled"] * 6


def test_a_wrong_lowering_pass_is_refuted(qopt):
    Path("breaking.py").write_text("""if True:
        import qdialect as qd
        from xdsl.dialects import arith
        from xdsl.passes import ModulePass
        from xdsl.rewriter import Rewriter

        @qd.register_pass
        class SubtractInstead(ModulePass):
            name = "subtract-instead"

            def apply(self, ctx, op):
                for add in [add for add in op.walk() if isinstance(add, arith.AddfOp)]:
                    Rewriter.replace_op(add, arith.SubfOp(*add.operands))
    """)
    source = text_of(lambda x, y: x + y, *[qd.tensor([3], "float32")] * 2)
    passes = "q-to-vector{naive=true},subtract-instead"
    outcome = qopt("--load", "breaking.py", "-p", passes, "--check-passes", stdin=source)
    assert (outcome.status, verdicts(outcome)) == (1, ["only sampled", "refuted"])


def test_a_flag_makes_a_sample_a_failure(qopt):
    arguments = "sample.mlir", "-p", "q-to-kernels", "-o", "out.mlir"
    outcome = qopt(*arguments, "--require-proof")
    assert (outcome.status, verdicts(outcome)) == (1, ["only sampled"])
    assert not Path("out.mlir").exists()
    assert qopt(*arguments, "--check-passes").status == 0
    hurried = qopt("sample.mlir", "-p", "q-tabulate", "--require-proof", "--proof-timeout", "0")
    assert (hurried.status, "the time ran out" in hurried.err) == (1, True)


def test_the_pass_that_changes_a_bit_is_named(qopt):
    source = text_of(lambda x, y: x / y, *[qd.tensor([200], "float32")] * 2)
    passes = "cse,q-declutter{relaxed=true}"
    status, out, err = qopt("-p", passes, "--check-passes", "-o", "out.mlir", stdin=source)
    assert (status, out, Path("out.mlir").exists()) == (1, "", False)
    assert "cse: proved" in err
    assert "q-declutter: refuted: output0[0] was" in err
    x, y = map(np.float32, re.search(r"for x = (\S+), y = (\S+)", err).groups())
    assert x / y != x * (1 / y)


def test_a_large_input_that_shows_it_is_saved(qopt, monkeypatch, folder):
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    source = text_of(lambda x: (x - q.transpose(x)) / 3, qd.tensor([9, 9], "float32"))
    passes = "q-declutter{relaxed=true}"
    outcome = qopt("-p", passes, "--check-passes", stdin=source)
    x = np.load(re.search(r"inputs in (\S+)", outcome.err)[1])["x"]
    x = x - x.T
    assert outcome.status == 1
    assert (x / 3 != x * np.float32(1 / 3)).any()
