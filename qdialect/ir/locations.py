"""Where an op came from: a place in a text, an operator of a model file, or both.

Both are kept in the op's `location`, in builtin attributes that any MLIR tool can read. Operator 3
of a model, an ADD that writes "sum", is `loc("sum"("node 3 ADD"("file.mlir":7:5)))`.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from xdsl.dialects.builtin import (
    ArrayAttr,
    CallSiteLoc,
    FileLineColLoc,
    FusedLoc,
    LocationAttr,
    NameLoc,
    NoneAttr,
    StringAttr,
)
from xdsl.ir import Attribute, Operation

_OPERATOR = re.compile(r"node (-?\d{1,20}) (.*)", re.DOTALL)


class Node(NamedTuple):
    """An operator of a model file."""

    position: int
    operator: str
    output: str
    """The name of the tensor that the operator writes."""

    def __str__(self) -> str:
        return f"node {self.position} ({self.operator} {self.output!r})"

    def location(self, place: FileLineColLoc | None = None) -> LocationAttr:
        """The location of an op that came from this operator, and stands at `place` in a text."""
        operator = NameLoc(StringAttr(f"node {self.position} {self.operator}"), place or NoneAttr())
        return NameLoc(StringAttr(self.output), operator)


def node_of(op: Operation) -> Node | None:
    """The operator of a model file that `op` came from, if any."""
    for outer in _parts(op.location):
        if (
            isinstance(outer, NameLoc)
            and isinstance(inner := outer.location, NameLoc)
            and (found := _OPERATOR.fullmatch(inner.desc.data))
        ):
            return Node(int(found[1]), found[2], outer.desc.data)
    return None


def set_node(op: Operation, node: Node) -> None:
    op.location = node.location(place_of(op))


def place_of(op: Operation) -> FileLineColLoc | None:
    """The file, line and column that `op` came from, if any."""
    return next((part for part in _parts(op.location) if isinstance(part, FileLineColLoc)), None)


def _parts(location: Attribute) -> Iterator[Attribute]:
    """`location` and those within it. Other tools fuse locations, and wrap them as they inline."""
    yield location
    if isinstance(location, NameLoc):
        yield from _parts(location.location)
    elif isinstance(location, CallSiteLoc):
        yield from _parts(location.callee)
    elif isinstance(location, FusedLoc) and isinstance(location.locations, ArrayAttr):
        for part in location.locations:
            yield from _parts(part)
