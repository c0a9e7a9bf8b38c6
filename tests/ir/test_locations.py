"""An op's node lives in its location, and survives text."""

import shutil
import subprocess
from pathlib import Path

import pytest
from xdsl.transforms.common_subexpression_elimination import cse

import qdialect as qd
from qdialect.ir.errors import OpenSizeError, error_at
from qdialect.ir.locations import Node, node_of, place_of, set_node

NODES = Path(__file__).parents[1] / "stored/0.1/nodes.mlir"
TWICE = """func.func @main(%x: tensor<2xi8>) -> (tensor<2xi8>, tensor<2xi8>) {
  %a = q.neg %x {node = #q.node<0, "NEG", "a">} : (tensor<2xi8>) -> tensor<2xi8>
  %b = "q.neg"(%x) {node = #q.node<1, "NEG", "b">} : (tensor<2xi8>) -> tensor<2xi8> loc("old":7:1)
  func.return %a, %b : tensor<2xi8>, tensor<2xi8>
}"""


def nodes(module):
    return [node for op in module.walk() if (node := node_of(op))]


def negations(module):
    return [op for op in module.walk() if op.name == "q.neg"]


@pytest.mark.parametrize("generic", [False, True])
@pytest.mark.parametrize("debuginfo", [False, True])
def test_text_keeps_nodes(generic, debuginfo):
    module = qd.load(NODES)
    set_node(next(op for op in module.walk() if node_of(op)), odd := Node(0, "my op", 'é "1"\n'))
    assert nodes(module)[:2] == [odd, Node(1, "ADD", "t2")]
    assert nodes(qd.parse(qd.to_text(module, generic=generic, debuginfo=debuginfo))) == nodes(
        module
    )


def test_an_error_names_the_place_and_the_node():
    a, b = negations(qd.parse(TWICE, filename="f"))
    assert str(error_at(a, "no")) == "f:2:3: node 0 (NEG 'a'): q.neg: no"
    assert str(error_at(b, "no")) == "old:7:1: node 1 (NEG 'b'): q.neg: no"
    assert isinstance(error_at(a, OpenSizeError("no")), OpenSizeError)


def test_nodes_do_not_keep_equal_ops_apart():
    cse(module := qd.parse(TWICE))
    assert len(negations(module)) == 1


@pytest.mark.skipif(not shutil.which("mlir-opt-22"), reason="needs mlir-opt-22")
def test_a_node_passes_through_upstream_mlir():
    module = qd.parse("func.func @f() {\n  func.return\n}", filename="f")
    set_node(list(module.walk())[-1], node := Node(3, "ADD", "größe"))
    command = ["mlir-opt-22", "--mlir-print-debuginfo", "--mlir-print-local-scope"]
    printed = subprocess.check_output(command, input=qd.to_text(module, debuginfo=True), text=True)
    last = list(qd.parse(printed).walk())[-1]
    assert (node_of(last), place_of(last).line.data) == (node, 2)
