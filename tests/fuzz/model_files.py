"""Damaged .tflite and .onnx files, for the readers, the evaluator and the compiler."""

import random
import warnings

from fuzz import running
from fuzz.models import MODELS
from fuzz.mutations import mutated

import qdialect as qd
from qdialect.ir import program

LONGEST_MESSAGE = 4000
LARGEST_ORIGINAL = 40_000
PROFILES = ["litert", "tflite-micro", "xnnpack", "onnx", "onnxruntime", "tract"]


def cases(format, seed, corpus=()):
    rng = random.Random(seed)
    given = [path.read_bytes() for path in corpus if 8 < path.stat().st_size < LARGEST_ORIGINAL]
    models = MODELS[format]() + given
    while True:
        yield mutated(rng, rng.choice(models))


def exercise(path, compiles=True):
    # The contents choose the profile, so a saved case needs nothing beside it.
    rng = random.Random(path.read_bytes())
    profile = rng.choice([None] * len(PROFILES) + PROFILES)
    with warnings.catch_warnings(action="ignore"):
        try:
            module = qd.load(path, profile=profile)
        except qd.Error as error:
            message = str(error).replace(str(path), "")
            assert len(message) <= LONGEST_MESSAGE and message.isprintable(), message
            return "refused"
        program.verify(module)
        return running.compare(rng, module, compiles)
