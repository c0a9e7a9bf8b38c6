"""Shows an analysis each op of a program as the primitives that it stands for."""

from collections.abc import Iterator
from typing import NamedTuple

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from qdialect.builder import Tensor, building, constant, placed
from qdialect.ir.constants import constant_of, constants_of
from qdialect.ir.control_flow import COUNTED_LOOP, evaluate_scalar, is_control_op
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error, error_at
from qdialect.ir.locations import node_of
from qdialect.ir.types import element_of
from qdialect.ops.base import QOp, TensorOp
from qdialect.ops.fused import FusedOp
from qdialect.passes.editing import building_before, erase, redirect


class Expansion(NamedTuple):
    op: TensorOp | FusedOp
    label: str
    """The model's node, or else the name that the result has in the printed program."""
    constants: dict[SSAValue, Array]
    """The operands that no input has a say in."""
    block: Block
    """Primitives, with an argument for each operand, and all constants folded however large."""
    results: list[SSAValue]
    turns: int = 1
    """How often the loops around it run it. One whose count is not constant counts as one turn."""


def expansions(function: FuncOp) -> Iterator[Expansion]:
    """One for each op that depends on an input, also within branches and loops."""
    known: dict[SSAValue, Array] = {}
    unnamed = sum(not argument.name_hint for argument in function.body.block.args)
    for op, turns in _with_turns(function.body.block, 1):
        if not isinstance(op, TensorOp | FusedOp):
            continue
        label = f"%{op.results[0].name_hint or unnamed}"
        unnamed += sum(not result.name_hint for result in op.results)
        if (node := node_of(op)) is not None:
            label = f"{node.position} {node.operator}"
        constants = {operand: known[operand] for operand in op.operands if operand in known}
        try:
            if constants.keys() == set(op.operands):
                known.update(zip(op.results, op.compute([known[v] for v in op.operands])))
            else:
                yield Expansion(op, label, constants, *_expand(op, constants), turns)
        except Error as error:
            raise error_at(op, error) from None


def _with_turns(block: Block, turns: int) -> Iterator[tuple[Operation, int]]:
    for op in block.ops:
        yield op, turns
        if is_control_op(op):
            for inner in (inner for region in op.regions for inner in region.blocks):
                yield from _with_turns(inner, turns * _count(op))


def _count(op: Operation) -> int:
    bounds = [_scalar(value) for value in op.operands[:3]] if op.name == COUNTED_LOOP else []
    known = [int(bound) for bound in bounds if bound is not None]
    return len(range(*known)) if len(known) == 3 else 1


def _scalar(value: SSAValue) -> Array | None:
    """Its value, if constants decide that."""
    if not isinstance(op := value.owner, Operation) or op.regions or not is_control_op(op):
        return constant_of(value)
    operands = [array for array in map(_scalar, op.operands) if array is not None]
    return evaluate_scalar(op, *operands) if len(operands) == len(op.operands) else None


def _expand(
    op: TensorOp | FusedOp, constants: dict[SSAValue, Array]
) -> tuple[Block, list[SSAValue]]:
    block = Block(arg_types=op.operand_types)
    with building(block.add_op, op, primitives_only=True):
        operands = [
            constant(constants[v], element_of(v.type)) if v in constants else Tensor(argument)
            for v, argument in zip(op.operands, block.args)
        ]
        if isinstance(op, TensorOp) and not op.is_primitive:
            results = list(map(placed, op.expand_all(operands)))
        else:
            copy = op.clone({v: placed(x) for v, x in zip(op.operands, operands)})
            block.add_op(copy)
            results = list(copy.results)
    for primitive in list(block.ops):
        arrays = constants_of(primitive.operands)
        if arrays and isinstance(primitive, QOp) and primitive.result not in results:
            [array] = primitive.compute(arrays)
            with building_before(primitive):
                folded = placed(constant(array, element_of(primitive.result.type)))
            redirect(primitive.result, folded)
            erase(primitive)
    return block, results
