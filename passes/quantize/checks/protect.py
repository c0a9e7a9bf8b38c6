"""Finds the ops whose grids would destroy a tensor, or a part of one, so that they stay in float.

A tensor's own noise does not tell: rounding away all but its largest values costs little power,
yet a later op may need just the small ones. So each op in turn is run on codes, alone, and its
result is followed through the float ops after it.

The way ends at the next quantized product, which is tried on the same grid itself. Ops are tried
from the last to the first: once a product stays in float, the way leads through it, and the ops
before it that share the fault are found too.
"""

import copy
import heapq
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from xdsl.ir import Block, SSAValue

from qdialect.ir.dtypes import FLOATS, Array
from qdialect.ir.errors import Error, error_at
from qdialect.ir.locations import node_of
from qdialect.ops.base import QOp
from qdialect.ops.movement import MovementOp
from qdialect.ops.products import ProductOp
from qdialect.passes.quantize.calibration.ranges import Ranges
from qdialect.passes.quantize.calibration.runner import Runner
from qdialect.passes.quantize.checks import damage
from qdialect.passes.quantize.checks.trial import Trial
from qdialect.passes.quantize.rewriting.grids import SQUASHING_OPS
from qdialect.passes.quantize.rewriting.rewrite import Rewriter
from qdialect.passes.quantize.scheme.names import shown_in_results
from qdialect.passes.quantize.scheme.options import Precision
from qdialect.passes.quantize.scheme.plan import Plan, selects_elements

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
    plan: Plan, ranges: Ranges, runner: Runner, is_clipping_meant: bool
) -> dict[str, str]:
    """The reason for each op that has to stay in float, by the name of its result.

    It is judged on the runner's sample. With `is_clipping_meant`, the loss of values outside
    `ranges` is no damage.
    """
    trial = copy.copy(plan)
    trial.precisions = {op: _ordinary(precision) for op, precision in plan.precisions.items()}
    trial.kept = {op for op in plan.precisions if not plan.works_on_codes(op)}
    with np.errstate(all="ignore"):
        return _Search(trial, ranges, runner, is_clipping_meant).run()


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
    def __init__(self, plan: Plan, ranges: Ranges, runner: Runner, clips: bool) -> None:
        self.plan, self.ranges, self.clips = plan, ranges, clips
        self.runner, self.ops = runner, runner.ops
        self.positions = {op: position for position, op in enumerate(self.ops)}
        self.shown = shown_in_results(plan.function)
        runs = [runner.constants | tensors for tensors in runner.sample]
        self.runs = list(map(self._run_with_clipping, runs)) if clips else runs
        """Every tensor of the float program, for each sampled set."""

    def run(self) -> dict[str, str]:
        reasons = {}
        for op in reversed(self.ops):
            if (reason := self._reason_to_keep(op)) is not None:
                self.plan.kept.add(op)
                reasons[self.plan.names[op.result]] = reason
        return dict(reversed(reasons.items()))

    def _run_with_clipping(self, tensors: dict[SSAValue, Array]) -> dict[SSAValue, Array]:
        tensors.update({v: self._clipped(v, tensors[v]) for v in self.runner.arguments})
        for op in self.ops:
            tensors[op.result] = self._in_float(op, [tensors[value] for value in op.operands])
        return tensors

    def _in_float(self, op: QOp, operands: Sequence[Array]) -> Array:
        return self._clipped(op.result, self.runner.evaluate(op, operands))

    def _clipped(self, value: SSAValue, array: Array) -> Array:
        if not self.clips or value not in self.plan.names:
            return array
        low, high = self.ranges(self.plan.names[value], self.plan.format_of(value))
        return np.where(np.isfinite(array), array.clip(low, high), array)

    def _reason_to_keep(self, op: QOp) -> str | None:
        try:
            if (trial := Trial.of(op, self.plan, self.ranges, self.runner)) is None:
                return None
        except Error:
            return None  # The op is wrong on any grid, which building the program will say.
        arrays = [trial.result([run[value] for value in op.operands]) for run in self.runs]
        for change in self._followed(_Change(op.result, arrays, 0, True, _squashes(op))):
            if (found := self._damage(change)) is not None:
                part, step = found.part.format(self._name(change.value)), trial.coarsest_step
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
