"""`qopt --check-passes`: evaluates a program before and after a pass, and compares the bits."""

import tempfile
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass

from qdialect import api
from qdialect.evaluator import evaluate_all, evaluate_ops
from qdialect.ir import dtypes, program, types
from qdialect.ir.differences import first_difference
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error
from qdialect.lowering.interface import lowered_functions
from qdialect.ops.casts import ConstantOp, StorageCastOp
from qdialect.ops.elementwise import ElementwiseOp
from qdialect.ops.fused import FusedOp
from qdialect.tools.common import array_files
from qdialect.tools.qopt import probes

_Compiled = Callable[[Sequence[Array]], list[Array]]
_MOST_PRINTED = 16
"""Inputs with more elements than this go to a file."""


class Verdict(NamedTuple):
    differs: bool
    message: str


class PassChecker:
    """Follows a module through a pipeline; call `check` after each pass."""

    def __init__(self, module: ModuleOp) -> None:
        program.entry_function(module)
        self._last = module.clone()
        # Inputs are drawn for the earliest form, whose types and ops still say which are valid.
        self._first = self._last

    def check(self, step: ModulePass, module: ModuleOp) -> Verdict:
        name = step.name
        if lowered_functions(module):
            return self._check_lowered(step, module)
        try:
            new = program.entry_function(module)
        except Error:
            return Verdict(False, f"{name}: not checked, as it leaves no program of q ops")
        before, self._last = self._last, module.clone()
        if _signature(program.entry_function(before)) != _signature(new):
            self._first = self._last
            # That is this pass's job, and any other's mistake.
            return Verdict(name != "q-boundary", f"{name}: changed the types of inputs or results")
        differs, message = _compare(program.entry_function(self._first), before, module)
        return Verdict(differs, f"{name}: {message}")

    def _check_lowered(self, step: ModulePass, module: ModuleOp) -> Verdict:
        """Compiles and runs a later stage, against the last form that the evaluator could run."""
        from qdialect.lowering.targets import find_target

        target, host = getattr(step, "target", find_target()), find_target()
        is_foreign = target.architecture is not host.architecture or target.features - host.features
        if is_foreign and any(op.dialect_name() == "llvm" for op in module.walk()):
            return Verdict(False, f"{step.name}: not checked, as this machine cannot run its code")
        run = api.compile(module, cache=False)

        def compiled(inputs: Sequence[Array]) -> list[Array]:
            run.reset()
            return list(results) if isinstance(results := run(*inputs), tuple) else [results]

        differs, message = _compare(program.entry_function(self._first), self._last, compiled)
        return Verdict(differs, f"{step.name}: {message}")


def _signature(function: FuncOp) -> list[list[tuple[types.Shape, dtypes.DType]]]:
    sides = function.function_type.inputs, function.function_type.outputs
    return [[(types.shape_of(type), types.dtype_of(type)) for type in side] for side in sides]


def _is_pointwise(function: FuncOp) -> bool:
    """Whether the program is one function of numbers, the same at each place of its inputs."""

    def is_uniform(op: Operation) -> bool:
        if isinstance(op, ConstantOp):
            return op.value.array.ndim == 0
        has_scale = op.name == "q.check_scale" or "run_time" in op.properties
        return isinstance(op, ElementwiseOp | StorageCastOp | FusedOp | ReturnOp) and not has_scale

    block = function.body.block
    values = [*block.args, *(result for op in block.ops for result in op.results)]
    return (
        len({types.shape_of(argument.type) for argument in block.args}) == 1
        and all(map(is_uniform, block.ops))
        and all(g.is_per_tensor for v in values if (g := types.quantization_of(v.type)))
    )


def _evaluate_flat(module: ModuleOp, inputs: Sequence[Array]) -> list[Array]:
    """A pointwise program on inputs of any length, whatever shapes it states."""
    function = program.entry_function(module)
    block = function.body.block
    given = dict(zip(block.args, inputs))
    results = evaluate_ops(list(block.ops)[:-1], given, program.returned(function))
    return [np.broadcast_to(result, inputs[0].shape) for result in results]


def _compare(first: FuncOp, before: ModuleOp, after: ModuleOp | _Compiled) -> Verdict:
    old = program.entry_function(before)
    is_flat = isinstance(after, ModuleOp) and all(
        map(_is_pointwise, (first, old, program.entry_function(after)))
    )
    evaluate = _evaluate_flat if is_flat else evaluate_all
    input_sets: Iterable[list[Array]] = probes.samples(first)
    everything = None
    if is_flat:
        flat = [types.tensor([None], types.element_of(t)) for t in first.function_type.inputs]
        everything = probes.every_combination(flat)
        stand_in = program.entry_function(program.assemble(Block(arg_types=flat), []))
        input_sets = [everything] if everything else probes.samples(stand_in)

    count, refusal = 0, None
    for inputs in input_sets:
        try:
            wanted = evaluate(before, inputs)
        except Error as error:
            refusal = error
            continue
        try:
            got = evaluate(after, inputs) if isinstance(after, ModuleOp) else after(inputs)
        except Error as error:
            return Verdict(True, f"made the program fail: {error}\n  {_show(first, inputs)}")
        for name, x, y in zip(program.output_names(old), wanted, got):
            if x.shape != y.shape:
                change = f"changed the shape of {name} from {x.shape} to {y.shape}"
                return Verdict(True, f"{change}\n  {_show(first, inputs)}")
            if found := first_difference(x, y):
                at = found.place
                return Verdict(
                    True,
                    f"changed {name} in {found.elements:,} of {x.size:,} elements\n"
                    f"  {_show(first, [a[at] for a in inputs] if is_flat else inputs)}\n"
                    f"  {name}{'' if is_flat else list(at)} was {x[at]!s} and is now {y[at]!s}",
                )
        count += inputs[0].size if is_flat else 1
    if not count:
        raise Error(f"--check-passes found no input that the program accepts: {refusal}")
    if everything:
        return Verdict(False, f"same bits on all {count:,} inputs")
    return Verdict(
        False, f"only sampled, not proved: no difference on {count:,} random and extreme inputs"
    )


def _show(function: FuncOp, inputs: Sequence[Array]) -> str:
    names = program.input_names(function)
    if sum(array.size for array in inputs) <= _MOST_PRINTED:
        values = (dtypes.widened(np.asarray(array)).tolist() for array in inputs)
        return "for " + (", ".join(f"{n} = {v}" for n, v in zip(names, values)) or "no inputs")
    with tempfile.NamedTemporaryFile(prefix="qopt-", suffix=".npz", delete=False) as file:
        file.write(array_files.to_npz(names, inputs))
    return f"for the inputs in {file.name}"
