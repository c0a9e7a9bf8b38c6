"""MiniLM, an encoder, and SmolLM2, a decoder, beside ONNX Runtime. Both come from the model hub."""

import logging
import os
import tempfile
import time
from functools import cache, partial
from pathlib import Path

import numpy as np
import onnx
import peers
from harness import (
    CASES,
    DATA,
    Case,
    Row,
    Skipped,
    Work,
    best_times,
    duration,
    multiple,
    race,
    size,
)
from processes import in_new_process, memory

import qdialect as qd
from support.language_models import MINILM, as_function, empty_cache, step, write_smollm

if not (DATA / "transformers").is_dir():
    raise Skipped("set QDIALECT_TEST_DATA to the folder that has transformers/")

PROMPT, GENERATED, MOST_ROUNDS, PROCESSES = 128, 32, 7, 3
TOKENS = np.random.default_rng(0).integers(1000, 30000, PROMPT + GENERATED).tolist()


@cache
def workspace():
    return tempfile.TemporaryDirectory()


def minilm_file(name):
    from huggingface_hub import hf_hub_download

    try:
        return hf_hub_download(MINILM, f"onnx/{name}.onnx")
    except OSError as error:
        raise Skipped(f"the model hub does not give MiniLM: {error}") from None


@cache
def minilm(bits=None, accuracy_level=None):
    """The quantized file, or the float one in blocks, from ONNX Runtime's quantizer."""
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    if bits is None:
        return Path(minilm_file("model_quantized"))
    logging.getLogger(MatMulNBitsQuantizer.__module__).setLevel(logging.WARNING)
    floats = onnx.load(minilm_file("model"))
    quantizer = MatMulNBitsQuantizer(floats, bits, block_size=32, accuracy_level=accuracy_level)
    quantizer.process()
    path = Path(workspace().name, f"minilm_{bits}_{accuracy_level}.onnx")
    onnx.save(quantizer.model.model, path)
    return path


def encoding(length, **scheme):
    tokens, path = np.int64([TOKENS[:length]]), minilm(**scheme)
    inputs = [tokens, np.ones_like(tokens), np.zeros_like(tokens)]
    return Work(
        qd.load(path), inputs, {"ONNX Runtime": peers.onnxruntime(path.read_bytes(), inputs)}
    )


@cache
def smollm():
    try:
        return write_smollm(DATA, Path(workspace().name))
    except OSError as error:
        raise Skipped(f"the model hub does not give SmolLM2: {error}") from None


def session(path, threads):
    from onnxruntime import InferenceSession, SessionOptions

    options = SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    return InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


@cache
def decoders(threads):
    """Ours and ONNX Runtime's, which agree to 20 dB, and an empty cache."""
    ours, theirs = (
        qd.compile(qd.load(smollm()), threads=threads),
        as_function(session(smollm(), threads)),
    )
    empty = empty_cache(ours.outputs)
    logits, wanted = (step(run, TOKENS[:PROMPT], empty)[0] for run in (ours, theirs))
    if np.sum((logits - wanted) ** 2) > np.sum(wanted**2) / 100:
        raise AssertionError("the logits are far from ONNX Runtime's")
    return ours, theirs, empty


def one_at_a_time(run, cache):
    for token in TOKENS[PROMPT:]:
        cache = step(run, [token], cache)[1]


def tokens_a_second(name, is_prompt, threads, target):
    def measure(rounds, _):
        *runs, empty = decoders(threads)
        calls = [partial(step, run, TOKENS[:PROMPT], empty) for run in runs]
        if not is_prompt:
            calls = [partial(one_at_a_time, run, call()[1]) for run, call in zip(runs, calls)]
        times = best_times(calls, min(rounds, MOST_ROUNDS), settle=threads > 1)
        ours, theirs = ((PROMPT if is_prompt else GENERATED) / seconds for seconds in times)
        return Row(
            name, f"{ours:.0f} tokens/s", f"ONNX Runtime {theirs:.0f}", ours / theirs, target
        )

    CASES.append(Case(name, measure))


def start_ours(path, cache_folder, _):
    """The seconds to load and compile, and the peak of memory after a prompt and a token."""
    os.environ["QDIALECT_CACHE"] = cache_folder
    import qdialect.frontends.onnx
    import qdialect.lowering.jit  # noqa: F401

    start = time.perf_counter()
    run = qd.compile(qd.load(path))
    seconds = time.perf_counter() - start
    step(run, [1], step(run, TOKENS[:PROMPT], empty_cache(run.outputs))[1])
    return seconds, memory("VmHWM")


def start_theirs(path, _):
    import onnxruntime  # noqa: F401

    start = time.perf_counter()
    loaded = session(path, 1)  # noqa: F841  (freeing it is not to be timed)
    return time.perf_counter() - start


@cache
def starts(rounds):
    """The least seconds for ONNX Runtime, a cold cache and a warm one, and the last one's peak."""
    found = []
    for turn in range(min(rounds, PROCESSES)):
        with tempfile.TemporaryDirectory() as folder:
            cold, warm = (in_new_process(start_ours, smollm(), folder, n) for n in range(2))
        found.append((in_new_process(start_theirs, smollm(), turn), cold[0], *warm))
    return [min(column) for column in zip(*found)]


def starting(name, column, limit):
    def measure(rounds, _):
        theirs, ours = starts(rounds)[0], starts(rounds)[column]
        peer = f"ONNX Runtime {duration(theirs)}, so {multiple(ours / theirs)} as long"
        within = ours < limit * theirs
        return Row(name, duration(ours), peer, limit=f"{limit}x as long", is_within_limit=within)

    CASES.append(Case(name, measure))


def peak_memory(rounds, _):
    peak, limit = (
        starts(rounds)[3],
        3 * sum(f.stat().st_size for f in smollm().parent.glob("model.*")),
    )
    name = "SmolLM2, peak memory from a warm cache"
    return Row(name, size(peak), limit=size(limit), is_within_limit=peak < limit)


for length in (16, 128):
    race(f"MiniLM dynamic int8, {length} tokens", partial(encoding, length), target=1)
    for bits in (4, 8):
        for level, inputs in ((None, "float"), (4, "int8")):
            name = f"MiniLM {bits}-bit blocks, {inputs} inputs, {length} tokens"
            race(name, partial(encoding, length, bits=bits, accuracy_level=level), target=1)
tokens_a_second("SmolLM2, one token at a time", False, 1, 1.5)
tokens_a_second(f"SmolLM2, a prompt of {PROMPT}", True, 1, 1.25)
tokens_a_second("SmolLM2, one token at a time, two threads", False, 2, 1)
tokens_a_second(f"SmolLM2, a prompt of {PROMPT}, two threads", True, 2, 1)
starting("SmolLM2, load and compile", 1, 15)
starting("SmolLM2, load and compile from a warm cache", 2, 3)
CASES.append(Case("SmolLM2, peak memory from a warm cache", peak_memory))
