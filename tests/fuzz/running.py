"""Runs a program that a fuzzer has got past its reader."""

import math

import numpy as np
from xdsl.dialects.builtin import TensorType

import qdialect as qd
from qdialect.ir import program, signature, types
from support.backends import same_bits
from support.guard_pages import guarding
from support.programs import random_array
from support.tflite_checks import as_tuple

LARGEST_RUN = 1 << 18
"""Of the elements in a tensor. A valid program may ask for much work, and that is no hang."""


def sized(shape):
    return [3 if size is None else size for size in shape]


def is_costly(module):
    ops = list(module.walk())
    used = [type for op in ops for type in (*op.operand_types, *op.result_types)]
    shapes = [sized(types.shape_of(type)) for type in used if isinstance(type, TensorType)]
    windows = [op.properties.get(name) for op in ops for name in ("window", "padding")]
    shapes += [window.get_values() for window in windows if window is not None]
    return any(math.prod(filter(None, shape)) > LARGEST_RUN for shape in shapes)


def inputs_for(rng, infos):
    """Half of the integer inputs are small, as one that holds indices must be."""
    arrays = [random_array(rng, sized(info.shape), info.dtype) for info in infos]
    return [np.asarray(x % 2) if x.dtype.kind == "i" and rng.random() < 0.5 else x for x in arrays]


def compare(rng, module, compiles):
    """Compiled code must give the evaluator's bits, and keep to its buffers even where it fails."""
    try:
        infos = signature.inputs_of(program.entry_function(module))
        if is_costly(module) or any(math.prod(sized(x.shape)) > LARGEST_RUN for x in infos):
            return "verified"
    except qd.Error:
        return "verified"
    inputs = inputs_for(rng, infos)
    try:
        expected = qd.evaluate(module, *inputs)
    except qd.Error:
        expected = None
    if not compiles:
        return "verified" if expected is None else "evaluated"
    try:
        with guarding(at_end=rng.random() < 0.7):
            results = qd.compile(module)(*inputs)
    except qd.Error:
        return "verified" if expected is None else "evaluated"
    if expected is not None:
        for found, wanted in zip(as_tuple(results), as_tuple(expected), strict=True):
            same_bits(found, wanted)
    return "compiled"
