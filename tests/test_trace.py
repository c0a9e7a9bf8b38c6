"""`qd.trace` gives each intermediate tensor once, in order, under a name of its own."""

import numpy as np

import qdialect as qd

SOURCE = """
func.func @main(%x: tensor<2xi8>) -> tensor<2xi8> {
  %c = q.constant dense<[1, 2]> : tensor<2xi8>
  %sum = q.add %x, %c : (tensor<2xi8>, tensor<2xi8>) -> tensor<2xi8>
  %0 = q.neg %sum : (tensor<2xi8>) -> tensor<2xi8>
  %1 = q.add %0, %x {node = #q.node<0, "ADD", "layer">}
      : (tensor<2xi8>, tensor<2xi8>) -> tensor<2xi8>
  %2 = q.abs %1 {node = #q.node<0, "ADD", "layer">} : (tensor<2xi8>) -> tensor<2xi8>
  %3 = q.neg %2 {node = #q.node<1, "NEG", "sum">} : (tensor<2xi8>) -> tensor<2xi8>
  %4 = q.neg %3 {node = #q.node<2, "NEG", "">} : (tensor<2xi8>) -> tensor<2xi8>
  func.return %4 : tensor<2xi8>
}
"""


def test_names_and_order():
    tensors = qd.trace(qd.parse(SOURCE), [10, 20])
    assert [(name, array.tolist()) for name, array in tensors.items()] == [
        ("sum", [11, 22]),
        ("%1", [-11, -22]),
        ("layer", [1, 2]),
        ("sum#2", [-1, -2]),
        ("%4", [1, 2]),
    ]


def test_the_arrays_are_copies():
    x = np.int8([1, 2, 3])
    [reversed_x] = qd.trace(qd.build(lambda x: x[::-1], qd.tensor([3], "int8")), x).values()
    assert reversed_x.tolist() == [3, 2, 1] and not np.shares_memory(x, reversed_x)
