"""Finds the ops whose grids would destroy a tensor, or a part of one, so that they stay in float.

A tensor's own noise does not tell: rounding away all but its largest values costs little power,
yet a later op may need just the small ones. So each op in turn is run on codes, alone, and its
result is followed through the float ops after it.

The way ends at the next quantized product, which is tried on the same grid itself. Ops are tried
from the last to the first: once a product stays in float, the way leads through it, and the ops
before it that share the fault are found too.
"""

import copy
import functools
import heapq
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from xdsl.ir import Block, SSAValue

from qdialect import q
from qdialect.builder import Tensor, building
from qdialect.evaluator import evaluate_ops
from qdialect.ir.dtypes import FLOATS, Array
from qdialect.ir.errors import Error, error_at
from qdialect.ir.locations import node_of
from qdialect.ir.types import quantization_of
from qdialect.ops.base import QOp
from qdialect.ops.movement import MovementOp
from qdialect.ops.products import ProductOp
from qdialect.ops.reductions import ArgmaxOp
from qdialect.passes.quantize.calibration.ranges import Ranges
from qdialect.passes.quantize.calibration.sets import InputSets
from qdialect.passes.quantize.checks import damage
from qdialect.passes.quantize.rewriting.grids import SQUASHING_OPS
from qdialect.passes.quantize.rewriting.rewrite import Rewriter
from qdialect.passes.quantize.scheme.names import shown_in_results
from qdialect.passes.quantize.scheme.options import Precision
from qdialect.passes.quantize.scheme.plan import Plan, selects_elements

# A grid that destroys a tensor does so on most inputs, so a sample of them shows it.
_MAX_SETS = 16
_MAX_ELEMENTS = 1 << 23
"""No further set is taken once the tensors that are held have so many."""

_MAX_DISTANCE = 6
"""How many ops a change is followed through, less those that only choose or that stay in float."""


class _Change(NamedTuple):
    """A tensor as it is when one op before it works on codes."""

    value: SSAValue
    arrays: list[Array]
    distance: int
    is_clipped: bool
    """Whether it is still on the op's own grid, whose range may be that of a later relu."""
    is_squashed: bool
    """Whether it has passed a softmax or the like, whose small results are meant to vanish."""


def destructive_ops(
    plan: Plan, ranges: Ranges, sets: InputSets, is_clipping_meant: bool
) -> dict[str, str]:
    """The reason for each op that has to stay in float, by the name of its result.

    With `is_clipping_meant`, the loss of values outside `ranges` is no damage.
    """
    if not any(map(plan.works_on_codes, plan.precisions)):
        return {}
    trial = copy.copy(plan)
    trial.precisions = {op: _ordinary(precision) for op, precision in plan.precisions.items()}
    trial.kept = {op for op in plan.precisions if not plan.works_on_codes(op)}
    with np.errstate(all="ignore"):
        return _Search(trial, ranges, sets, is_clipping_meant).run()


def _ordinary(precision: Precision) -> Precision:
    """Narrow codes and coarse scales are noisy by request, in every layer, so none is tried."""
    bits = max(precision.activation_format.width, 8)
    return Precision(activation_bits=bits, per_channel=precision.per_channel)


def warn_of_protected_ops(rewriter: Rewriter, reasons: Mapping[QOp, str]) -> None:
    plan, shown = rewriter.plan, shown_in_results(rewriter.plan.function)
    for op, reason in reasons.items():
        if selects_elements(op) and not rewriter.has_codes(op):
            continue  # It would have stayed in float anyway.
        reads_input = any(isinstance(value.owner, Block) for value in op.operands)
        if reads_input and plan.scheme.takes_codes:
            reason += "; the grid of a quantized input_type may do the same"
        if op.result in shown and plan.scheme.gives_codes:
            reason += "; the grid of a quantized output_type may do the same"
        name = "" if node_of(op) else f"{plan.names[op.result]!r} "
        warnings.warn(str(error_at(op, f"{name}stays in float, as {reason}")), stacklevel=5)


class _Search:
    def __init__(self, plan: Plan, ranges: Ranges, sets: InputSets, clips: bool) -> None:
        self.plan, self.ranges, self.clips = plan, ranges, clips
        self.ops = list(plan.precisions)
        self.positions = {op: position for position, op in enumerate(self.ops)}
        self.shown = shown_in_results(plan.function)
        self.constants: dict[SSAValue, Array] = {}
        self.runs: list[dict[SSAValue, Array]] = []
        """Every tensor of the float program, for each sampled set."""
        self._expansion = functools.cache(QOp.expansion)
        self._record(sets)

    def run(self) -> dict[str, str]:
        reasons = {}
        for op in reversed(self.ops):
            if (reason := self._reason_to_keep(op)) is not None:
                self.plan.kept.add(op)
                reasons[self.plan.names[op.result]] = reason
        return dict(reversed(reasons.items()))

    def _record(self, sets: InputSets) -> None:
        block = self.plan.function.body.block
        for op in block.ops:
            if isinstance(op, QOp) and op not in self.positions:
                operands = [self.constants[value] for value in op.operands]
                self.constants[op.result] = self._evaluate(op, operands)
        held = 0
        for inputs in sets[:_MAX_SETS]:
            tensors = dict(self.constants)
            tensors.update((v, self._clipped(v, array)) for v, array in zip(block.args, inputs))
            held += sum(array.size for array in inputs)
            for op in self.ops:
                tensors[op.result] = self._in_float(op, [tensors[v] for v in op.operands])
                held += tensors[op.result].size
            self.runs.append(tensors)
            if held >= _MAX_ELEMENTS:
                return

    def _evaluate(self, op: QOp, operands: Sequence[Array]) -> Array:
        """Expands each op once for all sets: on small tensors, that is most of the time."""
        if op.is_primitive:
            return op.compute(operands)[0]
        block, results = self._expansion(op, tuple(array.shape for array in operands))
        return evaluate_ops(list(block.ops), dict(zip(block.args, operands)), results)[0]

    def _run(self, block: Block, inputs: Sequence[Array]) -> dict[SSAValue, Array]:
        tensors: dict[SSAValue, Array] = dict(zip(block.args, inputs))
        for op in block.ops:
            assert isinstance(op, QOp)
            tensors[op.result] = self._evaluate(op, [tensors[value] for value in op.operands])
        return tensors

    def _in_float(self, op: QOp, operands: Sequence[Array]) -> Array:
        return self._clipped(op.result, self._evaluate(op, operands))

    def _clipped(self, value: SSAValue, array: Array) -> Array:
        if not self.clips or value not in self.plan.names:
            return array
        low, high = self.ranges(self.plan.names[value], self.plan.format_of(value))
        return np.where(np.isfinite(array), array.clip(low, high), array)

    def _alone(self, op: QOp) -> tuple[Block, SSAValue] | None:
        """`op` on codes, from float operands to a float result; `None` if it brings no new grid."""
        if op in self.plan.kept or isinstance(op, ArgmaxOp):
            return None
        rewriter, block = Rewriter(self.plan, self.ranges), Block(arg_types=op.operand_types)
        with building(block.add_op, op):
            for value, argument in zip(op.operands, block.args):
                known = self.constants.get(value)
                rewriter.replacements[value] = (
                    Tensor(argument) if known is None else q.constant(known)
                )
            if selects_elements(op) and rewriter.keeps_grid(op):
                return None
            codes = rewriter.on_codes(op)
            return None if codes is None else (block, q.dequantize(codes).value)

    def _reason_to_keep(self, op: QOp) -> str | None:
        try:
            if (trial := self._alone(op)) is None:
                return None
            block, result = trial
            arrays = [self._run(block, [run[v] for v in op.operands])[result] for run in self.runs]
        except Error:
            return None  # The op is wrong on any grid, which building or running it will say.
        for change in self._followed(_Change(op.result, arrays, 0, True, _squashes(op))):
            if (found := self._damage(change)) is not None:
                used = (quantization_of(inner.results[0].type) for inner in block.ops)
                step = max(grid.scales[0] for grid in used if grid and grid.is_per_tensor)
                part = found.part.format(self._name(change.value))
                return f"a grid with steps of {step:.3g} would destroy {part} ({found.measure})"
        return None

    def _name(self, value: SSAValue) -> str:
        if value in self.plan.names:
            return repr(self.plan.names[value])
        assert isinstance(value.owner, QOp)
        return f"the result of a {value.owner.name}"

    def _followed(self, first: _Change) -> Iterator[_Change]:
        """`first`, then what it changes in the float ops after it, in the program's order."""
        changes: dict[SSAValue, _Change] = {}
        pending: list[int] = []
        change = first
        while True:
            yield change
            # A decision that has flipped would make any later tensor look bad.
            if change.arrays[0].dtype in FLOATS:
                changes[change.value] = change
                for position in self._users(change) - set(pending):
                    heapq.heappush(pending, position)
            if not pending:
                return
            change = self._passed_on(self.ops[heapq.heappop(pending)], changes)

    def _users(self, change: _Change) -> set[int]:
        def is_on_the_way(op: QOp) -> bool:
            is_near = change.distance < _MAX_DISTANCE and not isinstance(op, ProductOp)
            return is_near or self._is_free(op)

        users = (use.operation for use in change.value.uses)
        return {self.positions[op] for op in users if isinstance(op, QOp) and is_on_the_way(op)}

    def _is_free(self, op: QOp) -> bool:
        return selects_elements(op) or op in self.plan.kept

    def _passed_on(self, op: QOp, changes: Mapping[SSAValue, _Change]) -> _Change:
        arrays = [
            self._in_float(
                op, [changes[v].arrays[n] if v in changes else run[v] for v in op.operands]
            )
            for n, run in enumerate(self.runs)
        ]
        causes = [changes[value] for value in op.operands if value in changes]
        distance = min(cause.distance for cause in causes) + (not self._is_free(op))
        is_squashed = _squashes(op) or all(cause.is_squashed for cause in causes)
        is_clipped = selects_elements(op) and any(cause.is_clipped for cause in causes)
        return _Change(op.result, arrays, distance, is_clipped, is_squashed)

    def _damage(self, change: _Change) -> damage.Damage | None:
        value, got = change.value, change.arrays
        exact = [run[value] for run in self.runs]
        if got[0].dtype not in FLOATS:
            return damage.of_decisions(exact, got)
        is_judged = self.plan.ends_layer(value) or not change.is_clipped
        if is_judged and (found := damage.of_whole(exact, got)):
            return found
        # Within the program, a lost part matters only if a later tensor shows it.
        if value not in self.shown or change.is_squashed:
            return None
        sources = self._sources(value)
        return (
            (damage.of_sources(exact, got, sources) if sources else None)
            or damage.of_slices(exact, got)
            or damage.of_variation(exact, got)
        )

    def _sources(self, value: SSAValue) -> list[Array] | None:
        """If `value` joins several tensors: for each element, the number of its operand."""
        op = value.owner
        if not isinstance(op, MovementOp) or len(op.operands) < 2:
            return None
        shapes = ([run[operand].shape for operand in op.operands] for run in self.runs)
        return [op.evaluate(*map(np.full, each, range(len(each)))) for each in shapes]


def _squashes(op: QOp) -> bool:
    return op.name in SQUASHING_OPS
