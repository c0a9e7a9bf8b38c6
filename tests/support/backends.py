"""Runs one program in each of the ways that must give the same bits."""

import numpy as np
from xdsl.ir import Block

import qdialect as qd
from qdialect import builder, evaluator, text
from qdialect.ir import program, types, xdsl_fixes
from qdialect.ir.constants import constant_of
from qdialect.passes import pipeline


def same_bits(actual, expected, label="result"):
    """Asserts one dtype, one shape and equal bytes, so -0.0 and each NaN count as themselves."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.dtype == expected.dtype, f"{label}: {actual.dtype}, expected {expected.dtype}"
    assert actual.shape == expected.shape, f"{label}: {actual.shape}, expected {expected.shape}"
    got, wanted = actual.ravel(), expected.ravel()
    differing = np.flatnonzero(got.view(f"u{got.itemsize}") != wanted.view(f"u{got.itemsize}"))
    first = differing[:8]
    assert not differing.size, (
        f"{label}: {differing.size} of {got.size} elements differ; "
        f"at {first} they are {got[first]}, expected {wanted[first]}"
    )


def with_constants(module, inputs):
    """The program with these arrays in place of its inputs, and so with no `?` size."""
    function = program.entry_function(module)
    block, values = Block(), {}
    with builder.building(block.add_op):
        for argument, array in zip(function.body.block.args, inputs, strict=True):
            element = types.element_of(argument.type)
            values[argument] = builder.placed(builder.constant(array, element))
    for op in list(function.body.block.ops)[:-1]:
        copy = op.clone(values)
        shape = copy.result_shape([types.shape_of(type) for type in copy.operand_types])
        for result in copy.results:
            xdsl_fixes.set_type(result, types.tensor(shape, types.element_of(result.type)))
        block.add_op(copy)
    return program.assemble(block, [values[value] for value in program.returned(function)])


def fold(module, *inputs):
    """The results as the constant folder computes them."""
    from qdialect.passes.declutter import DeclutterPass

    folded = with_constants(module, inputs)
    DeclutterPass().apply(text.language_context(), folded)
    results = tuple(map(constant_of, program.returned(program.entry_function(folded))))
    assert all(r is not None for r in results), f"not folded:\n{text.to_text(folded)}"
    return results


BACKENDS = {
    "evaluator": evaluator.evaluate,
    "compiled": lambda module, *inputs: qd.compile(module)(*inputs),
    "generic": lambda module, *inputs: qd.compile(module, cpu="generic")(*inputs),
    "folder": fold,
}
ALL = tuple(BACKENDS)


def check(module, inputs, expected, backends=("evaluator", "compiled")):
    """Asserts that each of `backends` gives `expected`, an array or a tuple, for the `inputs`."""
    expected = expected if isinstance(expected, tuple) else (expected,)
    for name in backends:
        results = BACKENDS[name](module, *inputs)
        results = results if isinstance(results, tuple) else (results,)
        assert len(results) == len(expected), f"{name}: {len(results)} results"
        for index, (result, wanted) in enumerate(zip(results, expected)):
            same_bits(result, wanted, f"{name}, result {index}")


def optimize(module):
    """Takes any q ops to fused primitives, in place."""
    for step in (*pipeline.TO_PRIMITIVES, *pipeline.to_loops(fma=True)):
        step.apply(text.language_context(), module)
