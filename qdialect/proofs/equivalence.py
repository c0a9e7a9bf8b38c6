"""`qd.equivalent`: runs two programs on samples, looks for a proof, and checks counterexamples."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Literal

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from qdialect.evaluator import evaluate_all
from qdialect.ir import program, signature
from qdialect.ir.differences import first_difference
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error
from qdialect.ir.state import initial_states
from qdialect.ir.types import format_shape
from qdialect.lowering.interface import lowered_functions, signature_function
from qdialect.proofs import samples
from qdialect.proofs.prover import Prover
from qdialect.text import to_text


@dataclass(frozen=True)
class Equivalence:
    """What is known about two programs."""

    verdict: Literal["proved", "refuted", "sampled"]
    reason: str
    """How it was proved, what differs, or why there is no proof."""
    counterexample: tuple[Array, ...] | None = None
    """An array for each input, if refuted."""
    earlier_calls: tuple[tuple[Array, ...], ...] = ()
    """For programs with state: the inputs of the calls that lead up to the counterexample."""

    def __bool__(self) -> bool:
        return self.verdict == "proved"

    def __str__(self) -> str:
        return f"{'only ' * (self.verdict == 'sampled')}{self.verdict}: {self.reason}"


class Runner:
    """A program at any stage. The evaluator runs q ops, and any later stage is compiled."""

    def __init__(self, module: ModuleOp) -> None:
        self.module, self._state = module, list[Array]()
        self.function: FuncOp | None = None
        if isinstance(module, ModuleOp) and lowered_functions(module):
            from qdialect.lowering.jit import CompiledFunction

            self._compiled = CompiledFunction(module, 1, "host", None)
            self.inputs, self.outputs = self._compiled.inputs, self._compiled.outputs
            self.has_state = self._compiled.__getstate__() is not None
        else:
            self.function = function = program.entry_function(module)
            program.verify(module)
            self.inputs = signature.inputs_of(function)
            self.outputs = signature.outputs_of(function)
            self.has_state = bool(initial_states(function))

    @property
    def signature(self) -> str:
        """The arrays that it takes and gives. Scales are no part of that."""
        sides = (self.inputs, self.outputs)
        listed = (", ".join(f"{x.dtype}{format_shape(x.shape)}" for x in side) for side in sides)
        return "({}) -> ({})".format(*listed)

    def reset(self) -> None:
        self._state = []
        if self.function is None:
            self._compiled.reset()

    def __call__(self, inputs: Sequence[Array]) -> Sequence[Array]:
        if self.function is not None:
            return evaluate_all(self.module, inputs, state=self._state)
        return results if isinstance(results := self._compiled(*inputs), tuple) else [results]


def equivalent(a: ModuleOp, b: ModuleOp, timeout: float) -> Equivalence:
    return compare(Runner(a), Runner(b), signature_function(a), timeout)


def compare(a: Runner, b: Runner, domain: FuncOp, timeout: float) -> Equivalence:
    """Whether `b` has the bits of `a` on all inputs that `a` accepts and `domain`'s types allow."""
    if not isinstance(timeout, Real) or not timeout >= 0:
        raise Error(f"the timeout is a number of seconds, not {timeout!r}")
    if a.signature != b.signature:
        raise Error(f"the programs must have one signature, not {a.signature} and {b.signature}")
    everything = None if a.has_state or b.has_state else samples.every_input_set(domain)
    if everything is not None:
        count, refuted = _run_both(a, b, everything)
        proved = Equivalence("proved", f"same bits on all {count:,} inputs")
        return proved if refuted is None else refuted

    example = _accepted(a, samples.input_sets(domain))
    found = _search(a, b, domain, example, timeout)
    if found.verdict != "sampled":
        return found
    count, refuted = _run_both(a, b, samples.input_sets(domain))
    reason = f"no difference on {count:,} sets of random and extreme inputs; {found.reason}"
    return Equivalence("sampled", reason) if refuted is None else refuted


def _search(
    a: Runner, b: Runner, domain: FuncOp, example: Sequence[Array], timeout: float
) -> Equivalence:
    """A proof or a counterexample. Failing those, the reason is what stood in the way."""
    obstacle = "code of a later stage can only be run"
    if a.function is not None and b.function is not None:
        obstacle = "they keep other states"
        if _have_one_state(a.function, b.function):
            prover = Prover(a.function, b.function, domain, timeout)
            if (how := prover.prove(example)) is not None:
                return Equivalence("proved", how)
            for inputs in prover.suspects:
                if (refuted := _run_both(a, b, [inputs])[1]) is not None:
                    return refuted
            obstacle = prover.obstacle
    if (a.function is None) == (b.function is None) and to_text(a.module) == to_text(b.module):
        return Equivalence("proved", "both are the same text")
    return Equivalence("sampled", obstacle)


def _have_one_state(a: FuncOp, b: FuncOp) -> bool:
    """If so, equal outputs and equal next states in one call make all calls equal."""
    ours, theirs = initial_states(a), initial_states(b)
    return len(ours) == len(theirs) and all(
        (x.dtype, x.shape) == (y.dtype, y.shape) and x.tobytes() == y.tobytes()
        for x, y in zip(ours, theirs)
    )


def _accepted(a: Runner, input_sets: Iterable[Sequence[Array]]) -> Sequence[Array]:
    for inputs in input_sets:
        try:
            a.reset()
            a(inputs)
            return inputs
        except Error as error:
            refusal = error
    raise Error(f"found no input that the program accepts: {refusal}")


def _run_both(
    a: Runner, b: Runner, input_sets: Iterable[Sequence[Array]]
) -> tuple[int, Equivalence | None]:
    """Calls both on each set in turn, and counts the sets that `a` accepts."""
    a.reset()
    b.reset()
    calls: list[tuple[Array, ...]] = []
    for inputs in input_sets:
        try:
            wanted = a(inputs)
        except Error:
            continue
        try:
            change = _change(a, wanted, b(inputs))
        except Error as error:
            change = f"the second program fails: {error}"
        if change is not None:
            earlier = tuple(calls) if a.has_state or b.has_state else ()
            return len(calls), Equivalence("refuted", change, tuple(inputs), earlier)
        calls.append(tuple(inputs))
    return len(calls), None


def _change(a: Runner, wanted: Sequence[Array], got: Sequence[Array]) -> str | None:
    for info, x, y in zip(a.outputs, wanted, got):
        if x.shape != y.shape:
            return f"{info.name} had the shape {list(x.shape)} and now has {list(y.shape)}"
        if found := first_difference(x, y):
            place = list(found.place) or ""
            return f"{info.name}{place} was {found.ours!s} and is now {found.theirs!s}"
    return None
