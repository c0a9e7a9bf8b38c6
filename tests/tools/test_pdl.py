"""xDSL's passes for PDL patterns and for equality saturation, with the verifier on."""

import re
from pathlib import Path

import numpy as np
import pytest

import qdialect as qd
from qdialect import q

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
PROGRAM, PATTERNS = str(EXAMPLES / "distributed.mlir"), str(EXAMPLES / "factor.pdl.mlir")
SATURATE = 'apply-eqsat-pdl-interp{pdl-interp-file="matcher.mlir"}'
EXTRACT = "eqsat-add-costs{default=1},eqsat-extract,dce"


@pytest.fixture
def matcher(qopt):
    passes = "convert-pdl-to-pdl-interp,convert-pdl-interp-to-eqsat-pdl-interp"
    assert qopt(PATTERNS, "-p", passes, "-o", "matcher.mlir").status == 0


def assert_factored(text):
    assert re.findall(r"= (q\.\w+)", text) == ["q.constant", "q.add", "q.mul"]
    x, y = np.array([[1, -2, 2**31 - 1, 7], [5, 0, 9, -(2**31)]], np.int32)
    assert qd.compile(qd.parse(text))(x, y).tolist() == (3 * x + 3 * y).tolist()


def test_patterns_apply_directly_and_through_a_matcher(qopt):
    assert_factored(qopt(PROGRAM, "-p", f'apply-pdl{{pdl-file="{PATTERNS}"}}').text)
    assert qopt(PATTERNS, "-p", "convert-pdl-to-pdl-interp", "-o", "m.mlir").status == 0
    assert_factored(qopt(PROGRAM, "-p", 'apply-pdl-interp{pdl-interp-file="m.mlir"},dce').text)


@pytest.mark.parametrize("create", ["eqsat-create-eclasses", "eqsat-create-egraphs"])
def test_saturation_gives_a_program_that_runs(qopt, matcher, create):
    assert_factored(qopt(PROGRAM, "-p", f"{create},\n {SATURATE},{EXTRACT}").text)


def test_an_egraph_with_a_cycle_parses_back(qopt, matcher):
    egraph = qopt(PROGRAM, "-p", f"eqsat-create-eclasses,{SATURATE}").text
    assert_factored(qopt("-p", EXTRACT, stdin=egraph).text)


def test_extraction_defines_each_value_before_its_use(qopt, matcher):
    def program(x, y):
        three = q.constant(3, "int32")
        early = q.abs(x * three + y * three)
        return early, (x + y) * three

    module = qd.build(program, *[qd.tensor([4], "int32")] * 2)
    passes = f"eqsat-create-eclasses,{SATURATE},{EXTRACT}"
    text = qopt("-p", passes, stdin=qd.to_text(module)).text
    assert text.count("q.mul") == 1
    results = qd.evaluate(qd.parse(text), [1, 2, 3, -9], [0, 1, 0, 1])
    assert [r.tolist() for r in results] == [[3, 9, 9, 24], [3, 9, 9, -24]]


def test_a_network_survives_the_round_trip(qopt):
    network = str(EXAMPLES / "network.mlir")
    after = qopt(network, "-p", f"eqsat-create-eclasses,{EXTRACT}").text
    assert qd.parse(after).is_structurally_equivalent(qd.load(network))


def test_a_bad_file_of_patterns_gives_one_message(qopt):
    passes = 'apply-pdl{pdl-file="bad.mlir"}'
    assert "apply-pdl: bad.mlir: no such file" in qopt(PROGRAM, "-p", passes).message
    Path("bad.mlir").write_text("\npdl.pattern ?")
    assert "apply-pdl: bad.mlir:2:" in qopt(PROGRAM, "-p", passes).message
    Path("bad.mlir").write_text(Path(PATTERNS).read_text().replace('"q.add"(%a,', '"q.plus"(%a,'))
    assert "q.plus" in qopt(PROGRAM, "-p", passes).message
