"""The upstream ops that may surround q ops: calls, branches and loops, and their scalars.

Ops are known here by name, so that a program without any does not import their dialects.
"""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from xdsl.dialects.builtin import IndexType, IntegerAttr, TensorType, i1, i8, i16, i32, i64
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.traits import SymbolTable

from qdialect.ir import dtypes
from qdialect.ir.dtypes import Array, DType
from qdialect.ir.errors import Error
from qdialect.ir.types import check_tensor_type, shape_of

BRANCH, COUNTED_LOOP, LOOP = "scf.if", "scf.for", "scf.while"
_YIELD, _CONDITION = "scf.yield", "scf.condition"
_SCALAR_TYPES = (IndexType(), i1, i8, i16, i32, i64)

_COMPARISONS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)
"""In the order of `arith.cmpi`'s predicates. The unsigned ones, which follow, are not taken."""
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "arith.constant": lambda op: op.value.value.data,
    "arith.addi": lambda op, a, b: a + b,
    "arith.subi": lambda op, a, b: a - b,
    "arith.muli": lambda op, a, b: a * b,
    "arith.cmpi": lambda op, a, b: _COMPARISONS[op.predicate.value.data](a, b),
    "arith.index_cast": lambda op, x: x,
}
_CONVERSIONS = ("tensor.extract", "tensor.from_elements")
_NAMES = {CallOp.name, BRANCH, COUNTED_LOOP, LOOP, _YIELD, _CONDITION, *_ARITHMETIC, *_CONVERSIONS}


def is_control_op(op: Operation) -> bool:
    return op.name in _NAMES


def has_control_flow(function: FuncOp) -> bool:
    return any(map(is_control_op, function.body.ops))


def evaluate_scalar(op: Operation, *operands: Array) -> Array:
    """The result of an op on scalars, which are arrays of no axes here. Integers wrap."""
    if op.name in _CONVERSIONS:
        return operands[0]
    with np.errstate(all="ignore"):
        result = _ARITHMETIC[op.name](op, *operands)
    return np.asarray(result).astype(_scalar_dtype(op.results[0].type))


def _scalar_dtype(type: Attribute) -> DType:
    return dtypes.I64 if isinstance(type, IndexType) else dtypes.from_type(type)


def callee_of(call: CallOp) -> FuncOp:
    callee = SymbolTable.lookup_symbol(call, call.callee)
    if not isinstance(callee, FuncOp) or callee.is_declaration:
        raise Error(f"the program does not define the function {call.callee}")
    return callee


def passed_on(op: Operation) -> Iterator[tuple[SSAValue, SSAValue]]:
    """For a branch or a loop: each value that it passes on, with a value that receives it."""
    blocks = [block for region in op.regions for block in region.blocks]
    yielded = [block.last_op.operands if block.last_op else () for block in blocks]
    if op.name == BRANCH:
        routes = [(values, op.results) for values in yielded]
    elif op.name == COUNTED_LOOP:
        sources, carried = (op.operands[3:], yielded[0]), blocks[0].args[1:]
        routes = [(values, target) for values in sources for target in (carried, op.results)]
    else:
        test, body = blocks
        routes = [
            *((values, test.args) for values in (op.operands, yielded[1])),
            *((yielded[0][1:], target) for target in (body.args, op.results)),
        ]
    for values, receivers in routes:
        if len(values) != len(receivers):
            raise Error(f"passes on {len(values)} values where {len(receivers)} are needed")
        yield from zip(values, receivers)


def check_control_op(op: Operation) -> None:
    """What xDSL's verifiers let pass, and the limits of the evaluator and of compiled code."""
    arguments = [a for region in op.regions for block in region.blocks for a in block.args]
    for value in (*op.results, *arguments):
        if isinstance(value.type, TensorType):
            check_tensor_type(value.type)
        elif value.type not in _SCALAR_TYPES:
            raise Error(f"a scalar must be an index or a signless integer, not {value.type}")
    types = [*op.operand_types, *op.result_types]
    if op.regions:
        _check_regions(op)
    elif op.name in _CONVERSIONS and any(isinstance(t, TensorType) and shape_of(t) for t in types):
        raise Error("takes only a tensor of no axes; use q.gather or q.reshape first")
    elif op.name in _ARITHMETIC:
        if any(isinstance(type, TensorType) for type in types) or i1 in op.operand_types:
            raise Error("takes only scalar integers here; on tensors and truths, use q ops")
        if getattr(op, "predicate", None) and _integer(op, "predicate") >= len(_COMPARISONS):
            raise Error("compares only signed integers here")


def _check_regions(op: Operation) -> None:
    endings = [_CONDITION, _YIELD] if op.name == LOOP else [_YIELD] * len(op.regions)
    for position, (region, ending) in enumerate(zip(op.regions, endings)):
        is_absent_else = op.name == BRANCH and position == 1 and not op.results
        if not region.blocks and is_absent_else:
            continue
        if len(region.blocks) != 1 or getattr(region.block.last_op, "name", None) != ending:
            raise Error(f"each of its regions must be one block, which ends with {ending}")
    for value, receiver in passed_on(op):
        if value.type != receiver.type:
            raise Error(f"passes on {value.type} where {receiver.type} is needed")
    if op.name == COUNTED_LOOP:
        step = op.operands[2].owner
        is_constant = isinstance(step, Operation) and step.name == "arith.constant"
        if not is_constant or _integer(step, "value") <= 0 or op.operands[2].type != IndexType():
            raise Error("its step must be a positive constant index")


def _integer(op: Any, name: str) -> int:
    attribute: IntegerAttr = op.properties[name]
    return attribute.value.data
