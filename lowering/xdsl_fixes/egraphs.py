"""What xDSL's `eqsat-extract` leaves undone before its result is an ordinary program."""

import heapq
from collections import Counter, defaultdict

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation
from xdsl.rewriter import InsertPoint, Rewriter

_CLASSES = ("equivalence.class", "equivalence.const_class")


def finish_extraction(module: ModuleOp) -> None:
    """Unwraps each `equivalence.graph` that has no classes left, and orders the ops again.

    The ops of an e-graph have no order, so the cheapest of a class may stand after its users.
    """
    for op in list(module.walk(region_first=True)):
        for block in (block for region in op.regions for block in region.blocks):
            if any(child.name in _CLASSES for child in block.ops):
                continue
            _define_before_use(block)
            if op.name == "equivalence.graph":
                _unwrap(op, block)


def _unwrap(graph: Operation, body: Block) -> None:
    terminator = body.last_op
    assert terminator is not None
    results = list(terminator.operands)
    Rewriter.erase_op(terminator)
    Rewriter.inline_block(body, InsertPoint.before(graph))
    Rewriter.replace_op(graph, [], results)


def _define_before_use(block: Block) -> None:
    """A topological sort that keeps the present order wherever it is right."""
    ops = list(block.ops)
    positions: dict[object, int] = {op: position for position, op in enumerate(ops)}
    users, waiting = defaultdict[int, list[int]](list), Counter[int]()
    for position, op in enumerate(ops):
        owners = {value.owner for inner in op.walk() for value in inner.operands}
        for owner in owners & positions.keys():
            users[positions[owner]].append(position)
            waiting[position] += 1
    ready = [position for position in range(len(ops)) if not waiting[position]]
    order = []
    while ready:
        order.append(position := heapq.heappop(ready))
        for user in users[position]:
            waiting[user] -= 1
            if not waiting[user]:
                heapq.heappush(ready, user)
    # Ops on a cycle never become ready. They stay as they are, for the verifier to report.
    if len(order) == len(ops) and order != sorted(order):
        block.add_ops([block.detach_op(ops[position]) for position in order])
