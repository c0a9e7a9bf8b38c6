"""Compares a .tflite file's program with the runtime of its profile, over calls in a row."""

from functools import partial

import numpy as np

import qdialect as qd
from support.backends import same_bits
from support.runtimes import tflite_calls

PROFILES = ("litert", "tflite-micro", "xnnpack")


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def decibels(found, expected):
    """The signal-to-noise ratio."""
    signal, noise = (np.square(x, dtype=float).sum() for x in (expected, found - expected))
    return 10 * np.log10(signal / noise) if noise else np.inf


def agrees(path, calls, profile="litert", *, compiled=False, least_decibels=100):
    """Floats must reach `least_decibels`, and anything else must be equal."""
    module = qd.load(path, profile=profile)
    run = qd.compile(module) if compiled else partial(qd.evaluate, module, state=[])
    results = [as_tuple(run(*inputs)) for inputs in calls]
    expected = tflite_calls(path.read_bytes(), profile, calls, len(results[0]))
    for call, pair in enumerate(zip(results, map(as_tuple, expected))):
        for index, (found, wanted) in enumerate(zip(*pair, strict=True)):
            label = f"call {call}, output {index}"
            if wanted.dtype == np.float32:
                assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype), label
                assert decibels(found, wanted) >= least_decibels, label
            else:
                same_bits(found, wanted, label)
