"""Runs two sides of a program layer by layer, and tallies how they differ."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from qdialect import text
from qdialect.divergence import causes
from qdialect.divergence.explain import explain
from qdialect.divergence.plans import Plan, Side
from qdialect.divergence.recordings import Recording, match
from qdialect.divergence.report import Divergence, Report, Rounding, Row, Tally
from qdialect.ir import dtypes, program, signature
from qdialect.ir.differences import differing
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error
from qdialect.ops.products import ProductOp
from qdialect.profiles.byte_pairs import WITHOUT_VNNI

Tensors: TypeAlias = Mapping[str, Array]
_Case: TypeAlias = tuple[list[Array], Recording | None]


def diff(
    module: ModuleOp,
    inputs: Iterable[Sequence[Any]] | None = None,
    *,
    against: str | Tensors | Sequence[Tensors],
    profile: str | None = None,
    executor: Executor | None = None,
    batch_size: int = 32,
) -> Report:
    """Compares `module` under `profile` with another profile, or with recorded tensors.

    `inputs` holds a tuple of arrays for each run. Recorded tensors come by name, in one mapping
    for each run, and may hold the inputs. An `executor` gets `batch_size` runs in each task.
    """
    program.entry_function(module)
    program.verify(module)
    if batch_size < 1:
        raise Error(f"the batch size must be at least 1, not {batch_size}")
    other = against if isinstance(against, str) else None
    comparison = _Comparison(module, profile, other)
    cases = _cases(comparison.ours, inputs, against)
    # With state, each run has to wait for the one before.
    if executor is None or program.state_names(comparison.ours.function):
        return comparison.run(cases)
    # Text travels to any worker; xDSL's objects do not.
    source, listed = text.to_text(module), list(cases)
    futures = [
        executor.submit(_run_batch, source, profile, other, listed[start : start + batch_size])
        for start in range(0, len(listed), batch_size)
    ]
    try:
        return reduce(Report.merge, (future.result() for future in futures), comparison.blank)
    finally:
        for future in futures:
            future.cancel()


def agrees(module: ModuleOp, inputs: Iterable[Sequence[Array]], against: Sequence[Tensors]) -> bool:
    """Whether the program gives the recorded tensors. It stops at the first that differs."""
    side, state = Side(module, None), list[Array]()
    for arrays, recording in _cases(side, inputs, against):
        assert recording is not None
        for number, (_, ours) in enumerate(side.run(arrays, state)):
            theirs = recording.outputs.get(number, ours)
            if ours.shape != theirs.shape or differing(ours, theirs).any():
                return False
    return True


def _run_batch(source: str, profile: str | None, other: str | None, cases: list[_Case]) -> Report:
    module = text.parse(text.language_context(), source, "<program>")
    return _Comparison(module, profile, other).run(cases)


def _cases(
    side: Side, inputs: Iterable[Sequence[Any]] | None, against: str | Tensors | Sequence[Tensors]
) -> Iterable[_Case]:
    infos = signature.inputs_of(side.function)
    dumps = (
        None if isinstance(against, str) else [against] if isinstance(against, Mapping) else against
    )
    if inputs is None:
        if missing := [i.name for i in infos for dump in dumps or [{}] if i.name not in dump]:
            raise Error(f"there are no values for the input {missing[0]!r}")
        inputs = [[dump[info.name] for info in infos] for dump in dumps or [{}]]
    if dumps is not None:
        inputs = list(inputs)
        if len(inputs) != len(dumps):
            raise Error(f"there are {len(inputs)} sets of inputs, and recordings of {len(dumps)}")
    number = -1
    for number, given in enumerate(inputs):
        arrays = signature.checked_inputs(infos, [given] if hasattr(given, "dtype") else given)
        yield arrays, match(side.function, side.layers, dumps[number], arrays) if dumps else None
    if number < 0:
        raise Error("give at least one set of inputs")


class _Comparison:
    def __init__(self, module: ModuleOp, profile: str | None, other: str | None) -> None:
        self._module, self.ours = module, Side(module, profile)
        self.theirs = None if other is None else Side(module, other)
        rows = tuple(
            Row(layer.operator, layer.kind, layer.name, is_hidden=layer.is_hidden)
            for layer in self.ours.layers
        )
        self.blank = Report(profile or self.ours.profiles, other or "dump", 0, None, rows)
        self._states: Sequence[list[Array]] = [], []
        self._alike: dict[Plan, bool] = {}

    def run(self, cases: Iterable[_Case]) -> Report:
        report = self.blank
        for inputs, recording in cases:
            to_beat = len(report.layers) if report.first is None else report.first.layer
            report = report.merge(self._run_once(inputs, recording, to_beat))
        return report

    def _run_once(self, inputs: list[Array], recording: Recording | None, to_beat: int) -> Report:
        """The report on one set of inputs. It explains only a layer before `to_beat`."""
        ours, theirs = (self.ours.arguments(inputs, state) for state in self._states)
        rows, first = [], None
        for number, (layer, row) in enumerate(zip(self.ours.layers, self.blank.layers)):
            our_inputs, their_inputs = ([side[v] for v in layer.inputs] for side in (ours, theirs))
            plan = self.ours.plan(number, our_inputs)
            their_plan = self.theirs and self.theirs.plan(number, their_inputs)
            a = plan.run(our_inputs)
            # Our arithmetic on their inputs: from `a` it differs by what was inherited alone.
            is_same = all(x is y for x, y in zip(our_inputs, their_inputs))
            b = crossed = a if is_same else plan.run(their_inputs)
            if their_plan and not self._are_alike(plan, their_plan):
                b = their_plan.run(their_inputs)
            elif recording and number in recording.outputs:
                b = recording.outputs[number]
                info = signature.TensorInfo(layer.name, a.shape, a.dtype, None, None)
                signature.check_array(info, b, "the dump's")

            total = Tally.of(a, b)
            ours[layer.output], theirs[layer.output] = a, b if total.differing else a
            row = replace(row, unmodelled=plan.unmodelled + (their_plan or plan).unmodelled)
            suspects = self._unrecorded_before(number, recording) if total.differing else ()
            if recording is None or number in recording.outputs:
                row = replace(row, compared=1, total=total, lacks_inputs=bool(suspects))
                if not suspects:
                    row = replace(row, own=Tally.of(crossed, b), inherited=Tally.of(a, crossed))
            rows.append(row)
            if total.differing and first is None and number < to_beat:
                first = self._divergence(number, our_inputs, a, b, suspects)
        self._states = self.ours.next_state(ours), self.ours.next_state(theirs)
        report = replace(self.blank, inputs=1, first=first, layers=tuple(rows))
        if recording is None:
            return report
        return replace(report, wrong_constants=recording.wrong_constants, unknown=recording.unknown)

    def _unrecorded_before(self, number: int, recording: Recording | None) -> tuple[int, ...]:
        """The operators between a layer and the last recorded tensors that lead up to it."""
        layers = self.ours.layers
        if recording is None:
            return ()
        wanted, operators = set(layers[number].inputs), set()
        for earlier in reversed(range(number)):
            if layers[earlier].output in wanted and earlier not in recording.outputs:
                wanted.update(layers[earlier].inputs)
                operators.add(layers[earlier].operator)
        return tuple(sorted(operators - {layers[number].operator}))

    def _are_alike(self, ours: Plan, theirs: Plan) -> bool:
        """Whether both profiles gave a layer the same primitives, so that one run serves both."""
        if ours.block is None or theirs.block is None:
            return False
        if ours not in self._alike:
            pairs: dict[Any, Any] = {}
            is_alike = ours.block.is_structurally_equivalent(theirs.block, pairs)
            self._alike[ours] = is_alike and pairs.get(ours.result) is theirs.result
        return self._alike[ours]

    def _divergence(
        self, number: int, inputs: list[Array], a: Array, b: Array, suspects: tuple[int, ...]
    ) -> Divergence:
        place = tuple(np.argwhere(differing(a, b))[0].tolist())
        if suspects:
            # This layer may have had other inputs, so its rounding explains nothing.
            ours = Rounding(self.blank.profile, dtypes.widened(a)[place].item())
        else:
            ours = explain(self.blank.profile, self.ours.plan(number, inputs), inputs, place)
        if self.theirs is None:
            theirs = Rounding(self.blank.against, dtypes.widened(b)[place].item())
        else:
            theirs = explain(self.blank.against, self.theirs.plan(number, inputs), inputs, place)
        row = self.blank.layers[number]
        cause = None if suspects else self._cause(number, inputs, b)
        return Divergence(
            number, row.operator, row.kind, row.tensor, 0, place, (ours, theirs), suspects, cause
        )

    def _cause(self, number: int, inputs: list[Array], theirs: Array) -> str | None:
        """An overflow that accounts for the layer's difference, if there is one."""
        if not any(isinstance(op, ProductOp) for op in self.ours.layers[number].ops):
            return None
        for name, side in ((self.blank.profile, self.ours), (self.blank.against, self.theirs)):
            if side and (accumulator := causes.overflowing(side.plan(number, inputs), inputs)):
                return causes.overflow_under(name, accumulator)
        if self.theirs is not None:
            return None
        plan = Side(self._module, WITHOUT_VNNI).plan(number, inputs)
        fits = causes.overflowing(plan, inputs) and not differing(plan.run(inputs), theirs).any()
        return causes.SATURATED_PAIRS if fits else None
