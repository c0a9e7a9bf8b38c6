"""What stored text says in another way than an op holds it.

An op calls this as it is made, so it works with any parser, and in the generic form too.
"""

from xdsl.ir import Operation

from qdialect.ir.attributes import NodeAttr
from qdialect.ir.locations import set_node

NODE = "node"
"""In text, `node = #q.node<...>` stands for a part of the op's location."""


def move_node_to_location(op: Operation) -> None:
    if isinstance(node := op.attributes.get(NODE), NodeAttr):
        del op.attributes[NODE]
        set_node(op, node.data)
