"""Runs one float program on many sets of inputs, with the evaluator's bits but less overhead."""

import functools
from collections.abc import Iterator, Sequence

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error, error_at
from qdialect.ir.limits import check_shape
from qdialect.ops.base import QOp, compute_block
from qdialect.passes.quantize.calibration.sets import InputSets
from qdialect.passes.quantize.scheme.names import computed_ops

# A grid that destroys a tensor does so on most inputs, so a sample of them shows it.
_MAX_SAMPLED_SETS = 16
_MAX_SAMPLED_ELEMENTS = 1 << 23
"""No further set is taken once the tensors that are held have so many."""


class Runner:
    """Computes the constants once, and expands each op once for each shape of its operands."""

    def __init__(self, function: FuncOp, sets: InputSets) -> None:
        self.function, self.sets = function, sets
        self.sample: list[dict[SSAValue, Array]] = []
        """After `keep_sample`: what `tensors` gives for each of the first few sets."""
        self.arguments, self.ops = function.body.block.args, computed_ops(function)
        self._last_users = {value: op for op in self.ops for value in op.operands}
        self._expansion = functools.lru_cache(4 * len(self.ops))(QOp.expansion)
        self.constants: dict[SSAValue, Array] = {}
        """The tensors that no input has a say in."""
        computed = set(self.ops)
        for op in function.body.block.ops:
            if isinstance(op, QOp) and op not in computed:
                operands = [self.constants[value] for value in op.operands]
                self.constants[op.result] = self.evaluate(op, operands)

    def evaluate(self, op: QOp, operands: Sequence[Array]) -> Array:
        shapes = tuple(array.shape for array in operands)
        try:
            check_shape(op.result_shape(shapes))
            if op.is_primitive:
                return op.compute(operands)[0]
            block, results = self._expansion(op, shapes)
            return compute_block(block, operands, results)[0]
        except Error as error:
            raise error_at(op, error) from None
        except MemoryError:
            raise error_at(op, "there is not enough memory") from None

    def keep_sample(self) -> None:
        held = 0
        for inputs in self.sets[:_MAX_SAMPLED_SETS]:
            self.sample.append(dict(self._run(inputs)))
            held += sum(array.size for array in self.sample[-1].values())
            if held >= _MAX_SAMPLED_ELEMENTS:
                return

    def tensors(self) -> Iterator[tuple[SSAValue, Array]]:
        """For one set after the other: the inputs, and each tensor that depends on them."""
        for run in self.sample:
            yield from run.items()
        for inputs in self.sets[len(self.sample) :]:
            yield from self._run(inputs)

    def _run(self, inputs: Sequence[Array]) -> Iterator[tuple[SSAValue, Array]]:
        yield from zip(self.arguments, inputs)
        alive = self.constants | dict(zip(self.arguments, inputs))
        for op in self.ops:
            alive[op.result] = self.evaluate(op, [alive[value] for value in op.operands])
            yield op.result, alive[op.result]
            for value in op.operands:
                if self._last_users[value] is op:
                    alive.pop(value, None)
