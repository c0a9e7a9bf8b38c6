"""Reads and runs lists of passes, for `qopt -p` and `qd.run_passes`."""

import dataclasses
import os
import re
from collections.abc import Generator, Mapping, Sequence

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.universe import Universe
from xdsl.utils.arg_spec import ArgSpec, parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError, DiagnosticException, ParseError

from qdialect import lowering, passes
from qdialect.ir import program
from qdialect.ir.errors import Error, brief, call_extension
from qdialect.lowering.xdsl_fixes.egraphs import finish_extraction

Pipeline = str | ModulePass | Sequence[str | ModulePass]
"""Passes as `qopt -p` spells them, a pass object, or a list of either."""


def run_passes(context: Context, module: ModuleOp, pipeline: Pipeline) -> ModuleOp:
    """A copy of `module` after the passes. It is verified before them and after each one."""
    if not isinstance(module, ModuleOp):
        raise Error(f"expected a module, such as qd.load returns, not {type(module).__name__}")
    steps: list[ModulePass] = []
    for part in pipeline if isinstance(pipeline, list | tuple) else [pipeline]:
        if not isinstance(part, str | ModulePass):
            raise Error(f'expected passes such as "q-declutter,cse" or MyPass(), not {part!r}')
        steps += parse_passes(part, {}) if isinstance(part, str) else [part]
    program.verify(module)
    module = module.clone()
    for step in steps:
        apply_pass(step, context, module)
        verify_after(step, module)
    return module


def parse_passes(pipeline: str, machine: Mapping[str, str]) -> list[ModulePass]:
    """The passes of `pipeline`. The lowering passes take the options of `machine` as defaults."""
    # xDSL takes no space around a comma, but a long list wants line breaks. Strings are kept.
    pipeline = re.sub(r'("(?:[^"\\]|\\.)*")|\s*,\s*', lambda m: m[1] or ",", pipeline.strip())
    try:
        specs = list(parse_pipeline(pipeline))
    except ArgSpecParseError as error:
        advice = '\nA value such as a file\'s name goes in double quotes: {option="a.npy"}'
        raise Error(str(error).rstrip() + advice * ("=" in pipeline)) from None
    return [_create(spec, machine) for spec in specs]


def _create(spec: ArgSpec, machine: Mapping[str, str]) -> ModulePass:
    ours = {**passes.PASSES, **lowering.PASSES}
    load = ours.get(spec.name) or Universe.get_multiverse().all_passes.get(spec.name)
    if load is None:
        raise Error(
            f"unknown pass {spec.name!r}; choose from {', '.join(ours)}, or xDSL's passes. "
            "A pass of your own needs its module imported, or given to --load"
        )
    if spec.name in lowering.PASSES:
        defaults = {option: (value,) for option, value in machine.items()}
        spec = dataclasses.replace(spec, parameters={**defaults, **spec.parameters})
    try:
        return load().from_spec(spec)
    except ValueError as error:
        raise Error(f"{spec.name}: {error}") from None


def apply_pass(step: ModulePass, context: Context, module: ModuleOp) -> None:
    """Changes `module` in place."""
    if type(step).__module__.startswith("xdsl."):
        _apply_pass_of_xdsl(step, context, module)
        return
    try:
        returned = call_extension(f"the pass {step.name}", step.apply, context, module)
    except DiagnosticException as error:
        raise Error(f"{step.name}: {error}") from None
    # The body of a function with `yield` has not even run.
    if isinstance(returned, ModuleOp | Generator) and returned is not module:
        raise Error(f"the pass {step.name} must change the module in place; its result is not used")


def _apply_pass_of_xdsl(step: ModulePass, context: Context, module: ModuleOp) -> None:
    """xDSL's passes meet a missing file or a pattern that they can't run with any exception."""
    paths = [path for option, path in vars(step).items() if option.endswith("_file") and path]
    if missing := [path for path in paths if not os.path.isfile(path)]:
        raise Error(f"{step.name}: {missing[0]}: no such file")
    try:
        step.apply(context, module)
    except (Error, MemoryError):
        raise
    except ParseError as error:
        at = error.span.get_location()
        place = f"{paths[0]}:{at.line}:{at.col}: " if paths else ""
        raise Error(f"{step.name}: {place}{brief(error.msg)}") from None
    except Exception as error:
        raise Error(f"{step.name}: {brief(error) or type(error).__name__}") from None
    if step.name == "eqsat-extract":
        finish_extraction(module)


def verify_after(step: ModulePass, module: ModuleOp) -> None:
    try:
        program.verify(module)
    except Error as error:
        raise Error(f"{error} (after the pass {step.name})") from None
