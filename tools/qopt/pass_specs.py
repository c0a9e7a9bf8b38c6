"""Pass pipelines as `qopt -p` spells them."""

import dataclasses
from collections.abc import Callable, Generator, Mapping

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import ArgSpec, parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError, DiagnosticException

from qdialect import lowering
from qdialect.ir.errors import Error, call_extension
from qdialect.passes import PASSES

Factories = Mapping[str, Callable[[], type[ModulePass]]]


def parse_passes(pipeline: str, known: Factories, machine: Mapping[str, str]) -> list[ModulePass]:
    """The passes of `pipeline`. The lowering passes take the options of `machine` as defaults."""
    try:
        specs = list(parse_pipeline(pipeline))
    except ArgSpecParseError as error:
        raise Error(str(error).rstrip()) from None
    return [_create(spec, {**known, **lowering.PASSES}, machine) for spec in specs]


def _create(spec: ArgSpec, known: Factories, machine: Mapping[str, str]) -> ModulePass:
    if spec.name not in known:
        ours = ", ".join([*PASSES, *lowering.PASSES])
        raise Error(f"unknown pass {spec.name!r}; choose from {ours}, or xDSL's passes")
    if spec.name in lowering.PASSES:
        defaults = {option: (value,) for option, value in machine.items()}
        spec = dataclasses.replace(spec, parameters={**defaults, **spec.parameters})
    try:
        return known[spec.name]().from_spec(spec)
    except ValueError as error:
        raise Error(f"{spec.name}: {error}") from None


def apply_pass(step: ModulePass, context: Context, module: ModuleOp) -> None:
    try:
        returned = call_extension(f"the pass {step.name}", step.apply, context, module)
    except DiagnosticException as error:
        raise Error(f"{step.name}: {error}") from None
    # The body of a function with `yield` has not even run.
    if isinstance(returned, ModuleOp | Generator) and returned is not module:
        raise Error(f"the pass {step.name} must change the module in place; its result is not used")
