"""Finds the outputs that are an input with a few slices replaced, as a decoder's cache is.

The entry makes that copy instead of the program, and skips it if one array was given for both.
"""

from collections import defaultdict

from xdsl.ir import Operation
from xdsl.rewriter import Rewriter

from qdialect.lowering.qk.kernels import CopyOp, ScatterOp
from qdialect.lowering.qk.memory import Memory
from qdialect.lowering.qk.views import Buffer


def take_out_copies(memory: Memory) -> tuple[tuple[int, int], ...]:
    """Erases those copies. Returns the positions of the input and of the output of each."""
    ops, interface = list(memory.function.body.ops), memory.interface
    if not any(isinstance(op, ScatterOp) for op in ops):
        return ()
    users = defaultdict[Buffer, list[Operation]](list)
    for op in ops:
        for view in memory.views(op):
            users[view.buffer].append(op)
    ports = [port.buffer for port in memory.ports]
    inputs = ports[: len(interface.inputs)]
    outputs = ports[len(inputs) :][: len(interface.outputs)]
    found = []
    for position, output in enumerate(outputs):
        match users[output]:
            case [CopyOp() as copy, ScatterOp(), *_] if len(copy.inputs) == 1:
                source, target = memory.views(copy)
                is_whole = source.is_whole and target.is_whole and source.shape == target.shape
                if is_whole and source.buffer in inputs and users[source.buffer] == [copy]:
                    found.append((inputs.index(source.buffer), position))
                    Rewriter.erase_op(copy)
    return tuple(found)
