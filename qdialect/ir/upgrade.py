"""What stored text says in another way than an op holds it.

An op calls this as it is made, so it works with any parser, and in the generic form too.
"""

from contextlib import suppress

from xdsl.dialects.builtin import DenseArrayBase, i64
from xdsl.ir import Operation
from xdsl.irdl import IRDLOperation

from qdialect.ir.attributes import NodeAttr
from qdialect.ir.errors import Error
from qdialect.ir.locations import set_node
from qdialect.ir.segments import SEGMENTS, layout_of, segment_sizes

NODE = "node"
"""In text, `node = #q.node<...>` stands for a part of the op's location."""

RUN_TIME = "run_time"
"""Release 0.1 had this property for segment sizes: the `parameters` of `segment_sizes`."""


def move_node_to_location(op: Operation) -> None:
    if isinstance(node := op.attributes.get(NODE), NodeAttr):
        del op.attributes[NODE]
        set_node(op, node.data)


def fill_segment_sizes(op: IRDLOperation) -> None:
    """An op that states no segment sizes has those of its `run_time`, or else only inputs."""
    if SEGMENTS in op.properties or not layout_of(type(op)).scaled:
        return
    stated = op.properties.get(RUN_TIME)
    with suppress(Error):  # The verifier reports it, with the op's location.
        if stated is None:
            op.properties[SEGMENTS] = segment_sizes(type(op), (0,) * (len(op.operands) + 1))
        elif isinstance(stated, DenseArrayBase) and stated.elt_type == i64:
            op.properties[SEGMENTS] = segment_sizes(type(op), tuple(stated.get_values()))
            del op.properties[RUN_TIME]
