"""`qopt --check-passes`: tries to prove that each pass keeps the bits of the program."""

import tempfile
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from qdialect import array_files
from qdialect.ir import dtypes, program
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error
from qdialect.lowering.interface import lowered_functions, signature_function
from qdialect.proofs.equivalence import Equivalence, Runner, compare

_MAX_PRINTED = 16
"""Inputs with more values than this go to a file."""


class Verdict(NamedTuple):
    message: str
    differs: bool = False
    is_proved: bool = False


class PassChecker:
    """Follows a module through a pipeline; call `check` after each pass."""

    def __init__(self, module: ModuleOp, timeout: float) -> None:
        self._last, self._timeout = Runner(module.clone()), timeout
        # Inputs are drawn for the earliest form, whose types and ops still say which are valid.
        self._domain = signature_function(self._last.module)

    def check(self, step: ModulePass, module: ModuleOp) -> Verdict:
        if (obstacle := _why_it_cannot_run(step, module)) is not None:
            return Verdict(f"{step.name}: not checked, as {obstacle}")
        before, after = self._last, Runner(module.clone())
        # A later stage is compared with the last form that the evaluator could run.
        if after.function is not None:
            self._last = after
        if before.signature != after.signature:
            self._domain = signature_function(after.module)
            # That is this pass's job, and any other's mistake.
            message = f"{step.name}: changed the types of inputs or results"
            return Verdict(message, differs=step.name != "q-boundary")
        found = compare(before, after, self._domain, self._timeout)
        message = f"{step.name}: {found}"
        if found.verdict == "refuted":
            message += f"\n  {_show([info.name for info in before.inputs], found)}"
        return Verdict(message, found.verdict == "refuted", found.verdict == "proved")


def _why_it_cannot_run(step: ModulePass, module: ModuleOp) -> str | None:
    if not lowered_functions(module):
        try:
            program.entry_function(module)
        except Error:
            return "it leaves no program of q ops"
    elif any(op.dialect_name() == "llvm" for op in module.walk()):
        from qdialect.lowering.targets import find_target

        target, host = getattr(step, "target", find_target()), find_target()
        if target.architecture is not host.architecture or target.features - host.features:
            return "this machine cannot run its code"
    return None


def _show(names: list[str], found: Equivalence) -> str:
    assert found.counterexample is not None
    arrays = list(found.counterexample)
    if found.earlier_calls:
        arrays = [np.stack(calls) for calls in zip(*found.earlier_calls, arrays)]
    elif sum(array.size for array in map(_condensed, arrays)) <= _MAX_PRINTED:
        values = (dtypes.widened(array).tolist() for array in map(_condensed, arrays))
        return "for " + (", ".join(f"{n} = {v}" for n, v in zip(names, values)) or "no inputs")
    with tempfile.NamedTemporaryFile(prefix="qopt-", suffix=".npz", delete=False) as file:
        file.write(array_files.to_npz(names, arrays))
    return f"for the {'last ' * bool(found.earlier_calls)}inputs in {file.name}"


def _condensed(array: Array) -> Array:
    """The one value of an array that has it at every place."""
    first = array.ravel()[:1]
    return (
        first.reshape(())
        if array.size and array.tobytes() == first.tobytes() * array.size
        else array
    )
