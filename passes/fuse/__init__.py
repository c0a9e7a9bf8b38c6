"""`q-fuse`: puts every element-wise primitive into a `q.fused`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass

from qdialect.builder import building, constant, emit, placed
from qdialect.evaluator import reads
from qdialect.ir.constants import constant_of
from qdialect.ir.types import element_of, quantization_of, shape_of, tensor
from qdialect.ops.fused import FusedOp, YieldOp
from qdialect.ops.requant import RequantOp
from qdialect.passes.editing import blocks_of, building_before, clean, erase, redirect
from qdialect.passes.fuse.epilogues import mark_epilogue
from qdialect.passes.fuse.grouping import Grouping
from qdialect.sizes import SizeAnalysis


class Loop(NamedTuple):
    """What becomes one `q.fused`: its ops in order, and the results that are stored."""

    ops: list[Operation]
    outputs: list[SSAValue]


def is_scalar_constant(value: SSAValue) -> bool:
    array, grid = constant_of(value), quantization_of(value.type)
    return array is not None and array.size == 1 and (grid is None or grid.is_per_tensor)


def spell_out_parameters(op: RequantOp) -> None:
    """Turns per-axis properties into operands, as a body on scalars has no axes."""
    with building_before(op):
        names = "multiplier", "shift", "zero_point"
        parameters: dict[str, Any] = dict(zip(names, map(constant, op.stated_parameters())))
        result = emit(RequantOp(op.input, op.dtype, rounding=op.rounding.data, **parameters))
    redirect(op.result, result.value)
    erase(op)


def plan(block: Block) -> list[Loop | Operation]:
    """The block's new contents. Going backwards tells which results have to be stored."""
    grouping = Grouping(block)
    position = {op: index for index, op in enumerate(block.ops)}
    stored: set[SSAValue] = {
        result
        for op in grouping.shapes
        for result in op.results
        if any(use.operation.parent is not block for use in result.uses)
    }
    steps: list[Loop | Operation] = []
    for group in reversed(grouping.schedule()):
        if (first := group[0]) not in grouping.shapes:
            steps.append(first)
            stored.update(reads(first))
            continue
        members = set(group)
        pending = [op for op in group if not stored.isdisjoint(op.results)]
        outputs: list[SSAValue] = [r for op in pending for r in op.results if r in stored]
        body = set(pending)
        while pending:
            for operand in pending.pop().operands:
                owner = operand.owner
                if not isinstance(owner, Operation) or owner in body:
                    continue
                if owner in members or grouping.is_recomputed(owner):
                    body.add(owner)
                    pending.append(owner)
                else:
                    stored.add(operand)
        if outputs:
            steps.append(Loop(sorted(body, key=position.__getitem__), outputs))
    return steps[::-1]


def add_scalar_copy(op: Operation, body: Block, scalars: dict[SSAValue, SSAValue]) -> None:
    """Appends to `body` what `op` does to one element; `scalars` maps values to their copies."""
    operands = [scalars[operand] for operand in op.operands]
    results: Sequence[SSAValue]
    if isinstance(op, FusedOp):
        *inner_ops, last = op.block.ops
        scalars.update(zip(op.block.args, operands))
        for inner in inner_ops:
            add_scalar_copy(inner, body, scalars)
        results = [scalars[value] for value in last.operands]
    else:
        copy = op.create(
            operands=operands,
            result_types=[tensor((), element_of(op.results[0].type))],
            properties=op.properties,
            attributes=op.attributes,
            location=op.location,
        )
        copy.results[0].name_hint = op.results[0].name_hint
        body.add_op(copy)
        results = copy.results
    scalars.update(zip(op.results, results))


def fused(loop: Loop) -> FusedOp:
    inside = set(loop.ops)
    given = dict.fromkeys(v for op in loop.ops for v in op.operands if v.owner not in inside)
    operands = [value for value in given if not is_scalar_constant(value)]
    rank = len(shape_of(loop.outputs[0].type))
    if all(len(shape_of(value.type)) < rank for value in operands):
        operands += [value for value in given if len(shape_of(value.type)) == rank][:1]
    body = Block(arg_types=[tensor((), element_of(value.type)) for value in operands])
    scalars: dict[SSAValue, SSAValue] = dict(zip(operands, body.args))
    with building(body.add_op):
        for value in given:
            if value not in scalars and (array := constant_of(value)) is not None:
                scalars[value] = placed(constant(array.reshape(()), element_of(value.type)))
    for op in loop.ops:
        add_scalar_copy(op, body, scalars)
    body.add_op(YieldOp(*(scalars[value] for value in loop.outputs)))
    clean(body)
    last = loop.ops[-1]
    return FusedOp.create(
        operands=operands,
        result_types=[value.type for value in loop.outputs],
        regions=[Region(body)],
        location=last.location,
    )


def fuse(block: Block) -> None:
    for op in list(block.ops):
        if isinstance(op, RequantOp) and not op.is_uniform:
            spell_out_parameters(op)
    clean(block)
    steps = plan(block)
    # All are built before any use is redirected, as a recomputed op is in several of them.
    ops = [fused(step) if isinstance(step, Loop) else step for step in steps]
    kept = set(ops)
    for op in list(block.ops):
        block.detach_op(op)
        if op not in kept:
            op.drop_all_references()
    block.add_ops(ops)
    for step, op in zip(steps, ops):
        if isinstance(step, Loop):
            for old, new in zip(step.outputs, op.results):
                redirect(old, new)
    clean(block)
    sizes = SizeAnalysis(block)
    for op in block.ops:
        if isinstance(op, FusedOp):
            mark_epilogue(op, sizes.of)


@dataclass(frozen=True)
class FusePass(ModulePass):
    """Groups element-wise primitives into as few loops as their shapes and other ops allow.

    An op of a smaller shape than its user is computed once, in an earlier loop. But where only
    element-wise ops have `?` sizes, it is computed again in its user's loop: such a program then
    needs no arena that grows with its inputs.
    """

    name = "q-fuse"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for block in reversed(blocks_of(op)):
            fuse(block)
