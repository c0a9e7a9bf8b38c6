"""The reference evaluator: numpy for primitives, and its own expansion for every other op."""

from collections import ChainMap, Counter
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp, TensorType
from xdsl.dialects.func import CallOp
from xdsl.ir import Block, Operation, SSAValue

from qdialect.ir import control_flow, program, signature
from qdialect.ir.constants import constant_of
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error, error_at
from qdialect.ir.limits import check_shape
from qdialect.ir.locations import node_of
from qdialect.ir.names import UniqueNames, name_of
from qdialect.ir.state import initial_states, output_count
from qdialect.ops.base import TensorOp
from qdialect.ops.fused import FusedOp

Observer = Callable[[Operation, Sequence[Array], Sequence[Array]], None]
"""Called with each op, the arrays of its operands and those of its results."""

_Values = MutableMapping[SSAValue, Array]
_NO_MEMORY = "there is not enough memory"


def evaluate(module: ModuleOp, *inputs: Any, state: list[Array] | None = None) -> Any:
    """The program's result for these arrays; several results come as a tuple.

    To carry a program's state from call to call, pass each the same list as `state`. An empty list
    stands for the initial values, and the call leaves the next ones in it.
    """
    results = evaluate_all(module, inputs, state=state)
    return results[0] if len(results) == 1 else tuple(results)


def trace(module: ModuleOp, *inputs: Any, state: list[Array] | None = None) -> dict[str, Array]:
    """Every tensor that the program computes for these arrays, in order, less its constants.

    An operator of a model gives one, under the name of its output. Any other op gives its results
    under their SSA names, or else as `%position`. A name that is taken gets `#2`, `#3` and so on.
    A tensor inside a loop has the value of the last turn. `state` is as for `evaluate`.
    """
    found: dict[object, tuple[str, Array]] = {}

    def keep(op: Operation, operands: Sequence[Array], results: Sequence[Array]) -> None:
        node = node_of(op)
        for value, array in zip(op.results, results):
            if constant_of(value) is not None or not isinstance(value.type, TensorType):
                continue
            key = node or value
            found.pop(key, None)  # The last op of a node gives its output, and its place.
            found[key] = name_of(value, len(found)), array

    evaluate_all(module, inputs, keep, state)
    names = UniqueNames()
    return {names.claim(name): _copy(array) for name, array in found.values()}


def evaluate_all(
    module: ModuleOp,
    inputs: Sequence[Any],
    observe: Observer | None = None,
    state: list[Array] | None = None,
) -> list[Array]:
    """The outputs. A call that fails leaves `state` as it was."""
    function = program.entry_function(module)
    program.verify(module)
    if state is not None and not isinstance(state, list):
        raise Error(f"state is a list, which the call updates, not {type(state).__name__}")
    arrays = signature.checked_inputs(signature.inputs_of(function), inputs)
    kept = state or initial_states(function)
    if len(kept) != len(infos := signature.states_of(function)):
        raise Error(f"the program has {len(infos)} states, not {len(kept)}")
    arrays += signature.checked_inputs(infos, kept)
    results = list(map(_copy, _Run(observe, True).block(function.body.block, arrays, {})))
    if state is not None:
        state[:] = results[output_count(function) :]
    return results[: output_count(function)]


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
    return _Run(observe, check_shapes).ops(ops, dict(given), wanted)


def reads(op: Operation) -> Iterator[SSAValue]:
    """The operands of `op` and of the ops inside it."""
    return (operand for inner in op.walk() for operand in inner.operands)


@dataclass(frozen=True)
class _Run:
    observe: Observer | None
    check_shapes: bool

    def block(self, block: Block, arguments: Sequence[Array], outer: _Values) -> list[Array]:
        """The operands of the block's last op. `outer` has the values from around the block."""
        *ops, last = block.ops
        own: dict[SSAValue, Array] = dict(zip(block.args, arguments))
        return self.ops(ops, ChainMap(own, outer) if outer else own, last.operands)

    def ops(
        self, ops: Sequence[Operation], values: _Values, wanted: Sequence[SSAValue]
    ) -> list[Array]:
        uses = Counter([*wanted, *(operand for op in ops for operand in reads(op))])

        def array_of(value: SSAValue) -> Array:
            array = values[value] if value in values else constant_of(value)
            assert array is not None
            return array

        for op in ops:
            operands = [array_of(operand) for operand in op.operands]
            try:
                results = self._results(op, operands, values)
            except Error as error:
                raise error_at(op, error) from None
            except MemoryError:
                raise error_at(op, _NO_MEMORY) from None
            if self.observe is not None:
                self.observe(op, operands, results)
            values.update(zip(op.results, results))
            for operand in reads(op):
                uses[operand] -= 1
                if not uses[operand]:
                    values.pop(operand, None)  # Of a ChainMap, this takes only the block's own.
        return [array_of(value) for value in wanted]

    def _results(self, op: Operation, operands: list[Array], values: _Values) -> list[Array]:
        if isinstance(op, TensorOp | FusedOp):
            if self.check_shapes:
                for shape in op.result_shapes([array.shape for array in operands]):
                    check_shape(shape)
            return op.compute(operands)
        if isinstance(op, CallOp):
            return self.block(control_flow.callee_of(op).body.block, operands, {})
        match op.name:
            case control_flow.BRANCH:
                taken = op.regions[0 if operands[0] else 1]
                return self.block(taken.block, [], values) if taken.blocks else []
            case control_flow.COUNTED_LOOP:
                bounds, carried = operands[:3], operands[3:]
                for step in range(*map(int, bounds)):
                    arguments = [np.array(step, np.int64), *carried]
                    carried = self.block(op.regions[0].block, arguments, values)
                return carried
            case control_flow.LOOP:
                test, body = (region.block for region in op.regions)
                goes_on, *passed = self.block(test, operands, values)
                while goes_on:
                    goes_on, *passed = self.block(test, self.block(body, passed, values), values)
                return passed
        return [control_flow.evaluate_scalar(op, *operands)]
