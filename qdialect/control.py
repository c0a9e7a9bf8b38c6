"""Branches and loops for `qd.build`, as ops of upstream's scf dialect.

A body is a Python function, which is called once, while the program is built. It may use tensors
from around it, and returns one tensor or a tuple of them. The results come in the same form.
"""

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.dialects import arith, scf, tensor
from xdsl.dialects.builtin import IndexType, IntegerAttr, UnknownLoc, i64
from xdsl.ir import Block, Operation, Region, SSAValue

from qdialect import q
from qdialect.builder import Operand, Tensor, as_tensor, building, insert, placed
from qdialect.ir import dtypes, types
from qdialect.ir.constants import constant_of
from qdialect.ir.control_flow import check_control_op
from qdialect.ir.errors import Error, error_at

__all__ = ["cond", "for_loop", "while_loop"]


def cond(predicate: Operand, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    """`then()` if the one element of `predicate` is true, else `otherwise()`. Only one is run."""
    truth = _scalar(predicate, dtypes.BOOL, "a predicate")
    blocks = Block(), Block()
    for block, body in zip(blocks, (then, otherwise)):
        with building(block.add_op):
            yielded = _values(returned := body())
            insert(scf.YieldOp(*yielded))
    op = scf.IfOp(truth, [value.type for value in yielded], Region(blocks[0]), Region(blocks[1]))
    return _add(op, like=returned)


def for_loop(count: Operand, body: Callable[..., Any], *carried: Operand) -> Any:
    """Runs `carried = body(step, *carried)` for each `step`, an int64 scalar, below `count`."""
    stop = _added(arith.IndexCastOp(_scalar(count, dtypes.I64, "a count"), IndexType()))
    start, stride = (_added(arith.ConstantOp(IntegerAttr(n, IndexType()))) for n in (0, 1))
    initial = _values(carried)
    block = Block(arg_types=[IndexType(), *(value.type for value in initial)])
    with building(block.add_op):
        index, *arguments = block.args
        step = _added(arith.IndexCastOp(index, i64))
        step = _added(tensor.FromElementsOp(step, result_type=types.tensor((), i64)))
        insert(scf.YieldOp(*_values(returned := body(Tensor(step), *map(Tensor, arguments)))))
    return _add(scf.ForOp(start, stop, stride, initial, block), like=returned)


def while_loop(condition: Callable[..., Any], body: Callable[..., Any], *carried: Operand) -> Any:
    """Runs `carried = body(*carried)` for as long as `condition(*carried)` is true."""
    initial = _values(carried)
    carried_types = [value.type for value in initial]
    test, turn = Block(arg_types=carried_types), Block(arg_types=carried_types)
    with building(test.add_op):
        truth = _scalar(condition(*map(Tensor, test.args)), dtypes.BOOL, "a condition")
        insert(scf.ConditionOp(truth, *test.args))
    with building(turn.add_op):
        insert(scf.YieldOp(*_values(returned := body(*map(Tensor, turn.args)))))
    return _add(scf.WhileOp(initial, carried_types, Region(test), Region(turn)), like=returned)


def _values(returned: Any) -> Sequence[SSAValue]:
    operands = returned if isinstance(returned, tuple | list) else [returned]
    return [placed(as_tensor(operand, None)) for operand in operands]


def _added(op: Operation) -> SSAValue:
    insert(op)
    return op.results[0]


def _scalar(operand: Operand, dtype: dtypes.DType, role: str) -> SSAValue:
    x = as_tensor(operand, dtype)
    allowed, kind = ({dtype}, "bool") if dtype == dtypes.BOOL else (dtypes.INTEGERS, "integer")
    if set(x.shape) - {1} or x.dtype not in allowed or types.quantization_of(x.element):
        raise Error(f"{role} must be one {kind}, not {x.value.type}")
    x = q.reshape(x, ()).to(dtype)
    return _added(tensor.ExtractOp(placed(x), [], x.element))


def _add(op: Operation, like: Any) -> Any:
    """Adds a branch or a loop, and gives its results in the form of what its body returned."""
    # A constant enters the program where it is first used, but later ops may use it too.
    for inner in list(op.walk()):
        if inner.parent and inner.results and constant_of(inner.results[0]) is not None:
            insert(inner.parent.detach_op(inner))
    insert(op)
    for inner in op.walk():
        if isinstance(inner.location, UnknownLoc):
            inner.location = op.location
    try:
        check_control_op(op)
    except Error as error:
        raise error_at(op, error) from None
    results = tuple(map(Tensor, op.results))
    return results if isinstance(like, tuple | list) else results[0]
