"""Transformers from the model hub, and ways to give a decoder its tokens."""

import subprocess
import sys

import numpy as np

MINILM, SMOLLM = "Xenova/all-MiniLM-L6-v2", "HuggingFaceTB/SmolLM2-135M-Instruct"


def write_smollm(data, folder):
    """The path of SmolLM2 with 4-bit weights. `data` is the folder of the test data."""
    script = data / "transformers" / "smollm2.py"
    done = subprocess.run(
        [sys.executable, script, folder], capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise OSError(done.stderr.strip().rpartition("\n")[2])
    return folder / "model.onnx"


def empty_cache(outputs):
    """For a decoder with these outputs, of which the first is the logits."""
    return [np.zeros((1, x.shape[1], 0, x.shape[3]), np.float32) for x in outputs[1:]]


def step(run, tokens, cache):
    """The logits of some further tokens, and the longer cache."""
    mask = np.ones((1, cache[0].shape[2] + len(tokens)), np.int64)
    logits, *cache = run(np.int64([tokens]), mask, *cache)
    return logits[0], cache


def in_chunks(run, tokens, cache, size):
    parts = []
    for start in range(0, len(tokens), size):
        logits, cache = step(run, tokens[start : start + size], cache)
        parts.append(logits)
    return np.concatenate(parts)


def as_function(session):
    """An ONNX Runtime session that takes its inputs by position."""
    names = [entry.name for entry in session.get_inputs()]
    return lambda *inputs: session.run(None, dict(zip(names, inputs, strict=True)))
