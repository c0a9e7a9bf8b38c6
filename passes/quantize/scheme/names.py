"""Names for a program's tensors, which stay the same when it is printed, parsed or loaded again."""

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from qdialect.ir import program, types
from qdialect.ir.dtypes import F32
from qdialect.ir.errors import Error, error_at
from qdialect.ir.locations import node_of
from qdialect.ir.names import UniqueNames, name_of
from qdialect.ops.base import QOp, TensorOp
from qdialect.ops.movement import MovementOp, SliceOp


def is_float(value: SSAValue) -> bool:
    return types.dtype_of(value.type) == F32


def computed_ops(function: FuncOp) -> list[QOp]:
    """The ops that depend on an input, in order."""
    known: set[SSAValue] = set(function.body.block.args)
    ops = []
    for op in list(function.body.block.ops)[:-1]:
        if isinstance(op, TensorOp) and not isinstance(op, QOp):
            raise error_at(op, "an op with several results cannot be quantized")
        if not isinstance(op, QOp):
            raise error_at(op, "a program must be quantized before it is fused")
        if not known.isdisjoint(op.operands):
            known.add(op.result)
            ops.append(op)
    return ops


def shown_in_results(function: FuncOp) -> set[SSAValue]:
    """The results, and the tensors whose elements are all moved into one."""
    shown = set(program.returned(function))
    for op in reversed(function.body.block.ops):
        if isinstance(op, MovementOp) and not isinstance(op, SliceOp) and op.result in shown:
            shown.update(op.operands)
    return shown


def tensor_names(function: FuncOp) -> dict[SSAValue, str]:
    """A name for each float32 input and each float32 tensor that depends on an input.

    The last op of a model's node has the name of its output, and earlier ones add their own.
    """
    ops = computed_ops(function)
    last = {node_of(op): op for op in ops}
    stems: dict[SSAValue, str] = dict(zip(function.body.block.args, program.input_names(function)))
    for index, op in enumerate(ops):
        is_within_node = (node := node_of(op)) is not None and last[node] is not op
        stems[op.result] = name_of(op.result, index) + (f":{op.name}" if is_within_node else "")
    names = UniqueNames()
    found = {value: names.claim(stem) for value, stem in stems.items() if is_float(value)}
    if not found:
        raise Error("the program computes no float32 tensor, so there is nothing to quantize")
    return found


def op_labels(function: FuncOp) -> dict[QOp, list[object]]:
    """What a user may call each op: its op name, operator name, tensor name or index."""
    names = tensor_names(function)
    return {
        op: [op.name, op.name.removeprefix("q."), names.get(op.result), *(node_of(op) or [index])]
        for index, op in enumerate(computed_ops(function))
    }
