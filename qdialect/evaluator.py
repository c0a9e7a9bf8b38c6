"""The reference evaluator: numpy for primitives, and its own expansion for every other op."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from qdialect.builder import Tensor, building, constant_of, placed
from qdialect.ir import program, signature, types
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error, error_at
from qdialect.ir.limits import check_shape
from qdialect.ir.locations import node_of
from qdialect.ops.base import QOp
from qdialect.ops.fused import FusedOp

Observer = Callable[[Operation, Sequence[Array], Sequence[Array]], None]
"""Called with each op, the arrays of its operands and those of its results."""

_NO_MEMORY = "there is not enough memory"


def evaluate(module: ModuleOp, *inputs: Any) -> Any:
    """The program's result for these arrays; several results come as a tuple."""
    results = evaluate_all(module, inputs)
    return results[0] if len(results) == 1 else tuple(results)


def trace(module: ModuleOp, *inputs: Any) -> dict[str, Array]:
    """Every tensor that the program computes for these arrays, in order, less its constants.

    An operator of a model gives one, under the name of its output. Any other op gives its results
    under their SSA names, or else as `%position`. A name that is taken gets `#2`, `#3` and so on.
    """
    found: dict[object, tuple[str, Array]] = {}

    def keep(op: Operation, operands: Sequence[Array], results: Sequence[Array]) -> None:
        node = node_of(op)
        for value, array in zip(op.results, results):
            if constant_of(value) is not None:
                continue
            key, name = (node, node.output) if node else (value, None)
            found.pop(key, None)  # The last op of a node gives its output, and its place.
            found[key] = name or value.name_hint or f"%{len(found)}", array

    evaluate_all(module, inputs, keep)
    tensors: dict[str, Array] = {}
    repeats = Counter[str]()
    for name, array in found.values():
        unique = name
        while unique in tensors:
            repeats[name] += 1
            unique = f"{name}#{repeats[name] + 1}"
        tensors[unique] = _copy(array)
    return tensors


def evaluate_all(
    module: ModuleOp, inputs: Sequence[Any], observe: Observer | None = None
) -> list[Array]:
    function = program.entry_function(module)
    program.verify(module)
    arrays = signature.checked_inputs(signature.inputs_of(function), inputs)
    block = function.body.block
    known = dict(zip(block.args, arrays))
    results = evaluate_ops(list(block.ops)[:-1], known, program.returned(function), observe, True)
    return [_copy(result) for result in results]


def _copy(array: Array) -> Array:
    """`array` with memory of its own. Until now it may have been a broadcast view."""
    try:
        return np.array(array, order="C")
    except MemoryError:
        raise Error(f"{_NO_MEMORY} for a result of shape {list(array.shape)}") from None


def evaluate_ops(
    ops: Sequence[Operation],
    given: dict[Any, Array],
    wanted: Sequence[SSAValue],
    observe: Observer | None = None,
    check_shapes: bool = False,
) -> list[Array]:
    """Runs `ops` in order from the `given` values and from constants.

    Without `check_shapes`, element-wise ops take arrays of any shapes that broadcast.
    """
    values = dict(given)
    uses = Counter([*wanted, *(operand for op in ops for operand in op.operands)])

    def array_of(value: SSAValue) -> Array:
        array = values[value] if value in values else constant_of(value)
        assert array is not None
        return array

    for op in ops:
        assert isinstance(op, QOp | FusedOp)
        operands = [array_of(operand) for operand in op.operands]
        try:
            if check_shapes:
                check_shape(op.result_shape([array.shape for array in operands]))
            results = evaluate_op(op, operands)
        except Error as error:
            raise error_at(op, error) from None
        except MemoryError:
            raise error_at(op, _NO_MEMORY) from None
        if observe is not None:
            observe(op, operands, results)
        values.update(zip(op.results, results))
        for operand in op.operands:
            uses[operand] -= 1
            if not uses[operand]:
                values.pop(operand, None)
    return [array_of(value) for value in wanted]


def evaluate_op(op: QOp | FusedOp, operands: Sequence[Array]) -> list[Array]:
    if isinstance(op, FusedOp):
        *body, last = op.block.ops
        results = evaluate_ops(body, dict(zip(op.block.args, operands)), last.operands)
        shape = np.broadcast_shapes(*(array.shape for array in operands))
        return [np.broadcast_to(result, shape) for result in results]
    if op.is_primitive:
        with np.errstate(all="ignore"):
            return [np.asarray(op.evaluate(*operands))]
    block, result = expansion(op, [array.shape for array in operands])
    return evaluate_ops(list(block.ops), dict(zip(block.args, operands)), [result])


def expansion(op: QOp, shapes: Sequence[types.Shape]) -> tuple[Block, SSAValue]:
    """`op` as primitives, in a block of its own whose arguments have `shapes`, and the result."""
    elements = map(types.element_of, op.operand_types)
    block = Block(arg_types=list(map(types.tensor, shapes, elements)))
    with building(block.add_op, op, primitives_only=True):
        return block, placed(op.expand([Tensor(argument) for argument in block.args]))
